"""How many faulty and healthy kernels get the right verdict, by each way of checking one."""

import pytest
import torch
from support.labelled_kernels import FAULTY, HEALTHY

import culpa


def by_checked(case):
    kernel = culpa.checked(case.kernel, case.reference, max_dump_bytes=1)
    kernel(*case.inputs())
    return kernel.report


def by_golden(case):
    return culpa.golden.check(
        case.kernel, lambda *x: case.reference(*x), case.inputs(), returns=True
    )


def by_hunt(case):
    """The kernel stands for the whole graph, as a fusion does. Any other piece runs in eager."""
    inputs, whole = case.inputs(), []

    class Model(torch.nn.Module):
        def forward(self, *x):
            return case.reference(*x)

    def target(module, examples):
        fits = [(x.shape, x.dtype) for x in examples] == [(x.shape, x.dtype) for x in inputs]
        ops = [str(node.target) for node in module.graph.nodes if node.op == "call_function"]
        if fits and not whole:
            whole.append(ops)
        return (lambda *x: (case.kernel(*x),)) if fits and ops == whole[0] else module

    report = culpa.hunt(Model(), tuple(inputs), target=target, cache=False, max_seconds=20)
    assert whole, "the kernel never ran"
    return report


ROUTES = [by_checked, *(pytest.param(by, marks=pytest.mark.full) for by in (by_golden, by_hunt))]
pytestmark = [pytest.mark.parametrize("route", ROUTES), pytest.mark.filterwarnings("ignore")]


@pytest.fixture(autouse=True)
def no_workers(monkeypatch):
    """With no worker to start, a hunt stays in this process and is quick."""
    monkeypatch.setenv("CULPA_PYTHON", "false")


def names(cases):
    return [f"{case.name} in {case.dtype}" for case in cases]


def test_faulty_kernels_fail(route):
    cases = [case for case in FAULTY if case.changes_a_bit()]
    missed = [case for case in cases if route(case).verdict != "fail"]

    assert len(missed) <= 0.15 * len(cases), names(missed)
    assert names(case for case in missed if case.relative_error() >= 0.02) == []


def test_healthy_kernels_do_not_fail(route):
    accused = [case for case in HEALTHY if route(case).verdict == "fail"]

    assert len(accused) <= 0.05 * len(HEALTHY), names(accused)
