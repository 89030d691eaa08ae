"""`Culprit.code` fails as its culprit does, and passes on a target without the bug."""

import pytest
import torch
from support.modules import Lambda

import culpa


def spoiling_sine(spoil):
    """A compiler whose sines are spoilt, unless the environment says that it is fixed."""

    def compile_(module, _):
        import os

        if "aten.sin" not in str(module.graph) or "FIXED" in os.environ:
            return module
        return lambda *tensors: [spoil(each) for each in module(*tensors)]

    return compile_


def run(code):
    exec(code, {"__name__": __name__})


@pytest.mark.parametrize(
    ("spoil", "kind", "message"),
    [
        (lambda y: y * 1.0001, "wrong-value", "not close"),
        (lambda y: y.where(y > 0.5, torch.nan), "nan", "not close"),
        (lambda y: y[1:], "wrong-shape", "shape"),
        (lambda y: y.no_such_method(), "crash", "no_such_method"),
    ],
    ids=["wrong-value", "nan", "wrong-shape", "crash"],
)
def test_each_kind_fails_until_it_is_fixed(spoil, kind, message, monkeypatch):
    inputs = (torch.linspace(0.1, 1.3, 99),)
    target = spoiling_sine(spoil)
    (culprit,) = culpa.find_culprits(
        Lambda(lambda x: x.sin()), inputs, target=target, numerics=True
    )

    assert culprit.kind == kind
    with pytest.raises((AssertionError, AttributeError), match=message):
        run(culprit.code)
    monkeypatch.setenv("FIXED", "1")
    run(culprit.code)


def test_a_loss_of_precision_fails():
    def in_float16(module, _):
        return lambda *xs: [each.float() for each in module(*(x.half() for x in xs))]

    model = Lambda(lambda x: x.sin().exp().cos().tanh().sqrt().sigmoid())
    inputs = (torch.linspace(-1.3, 0.1, 99),)
    (culprit,) = culpa.find_culprits(model, inputs, target=in_float16, numerics=True)

    assert culprit.kind == "precision"
    with pytest.raises(AssertionError, match="not close"):
        run(culprit.code)
