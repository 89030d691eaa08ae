"""Hunts of unchanged scripts: real bugs are found, and healthy scripts draw no false alarm."""

import json
import sys
import textwrap
from pathlib import Path

import pytest
from support.cases import PROGRAM_CASES
from support.command import LITERT_PYTHON, ROOT, culpa, error_of, report_of, reproduce
from support.plain_scripts import assert_plain

import culpa as api

full = pytest.mark.full
SCRIPTS = Path(__file__).with_name("scripts")
IN_CI = {("aliased-input-view", None)}
CURES = {
    "late-hook-ignored": "torch._dynamo.config.skip_nnmodule_hook_guards=False",
    "memory-budget-dropout": "torch._functorch.config.activation_memory_budget=1.0",
    "stale-float-eps": "torch._inductor.config.force_disable_caches=True",
}
FEWEST_CALLS = {"late-hook-ignored": [1, 2], "dynamic-round-size": [1, 2]}


def script(folder, source):
    """`compiled` needs no C++ compiler, and `faulty` changes each result by a function."""
    prelude = """
    import os, sys, time, torch

    def compiled(function):
        return torch.compile(function, backend="eager")

    def faulty(function, change):
        backend = lambda graph, _: lambda *inputs: [change(each) for each in graph(*inputs)]
        return torch.compile(function, backend=backend)
    """
    path = folder / "script.py"
    path.write_text(textwrap.dedent(prelude) + textwrap.dedent(source))
    return path


def reasons(report):
    return " ".join(each["reason"] for each in report["unchecked"])


@pytest.mark.parametrize(
    ("case", "python"),
    [
        pytest.param(
            case,
            python,
            id=f"{case.name}-{'old' if python else 'pinned'}",
            marks=[] if (case.name, python) in IN_CI else [full],
        )
        for case in PROGRAM_CASES.values()
        for python in (None, LITERT_PYTHON)
    ],
)
def test_case(case, python, tmp_path):
    target = ["--target", f"inductor:python={python}"] if python else []
    report = report_of("hunt", case.path, *target, "--out", tmp_path / "found")

    if report["target"]["version"] in case.passes_on:
        assert report["verdict"] == "pass"
        return
    assert report["target"]["version"] in case.fails_on
    (culprit,) = report["culprits"]
    assert culprit["stage"] == (case.stage or culprit["stage"])
    assert set(culprit["ops"]) == set(case.culprit_ops)
    assert all(node["source"].startswith(str(case.path)) for node in culprit["details"])
    assert culprit["kind"] == case.kind
    assert culprit["calls"] == FEWEST_CALLS.get(case.name, culprit["calls"])
    if case.name in CURES:
        assert culprit["passes"][0] == CURES[case.name]
        assert CURES[case.name].replace("=", " = ") in report["workaround"]["code"]
    folder = tmp_path / "found" / "culprit-1"
    assert culprit["reproduces"]
    assert_plain(folder, python or sys.executable)
    if python and case.passes_on:
        assert reproduce(folder).returncode == 0
        assert report_of("replay", folder, "--target", "inductor")["verdict"] == "pass"
    elif (case.name, python) in IN_CI:
        assert report_of("replay", folder)["culprits"][0]["ops"] == culprit["ops"]


@full
def test_a_lowering_of_the_scripts_own_is_found_and_cured(tmp_path):
    report = report_of("hunt", ROOT / "examples" / "train.py", "--out", tmp_path / "found")

    (culprit,) = report["culprits"]
    (node,) = culprit["details"]
    assert (node["op"], node["module"]) == ("aten.tanh.default", "block")
    assert node["source"].endswith("return x + self.down(self.up(x).tanh())")
    assert (culprit["call"], culprit["event"]["direction"]) == (1, "forward")
    assert (culprit["stage"], culprit["blame"]) == ("inductor", "target")
    assert culprit["passes"] == ["lowering:aten.tanh.default"]
    assert "fallback_handler(torch.ops.aten.tanh.default)" in report["workaround"]["code"]


@full
def test_training_under_autocast_with_dropout_draws_no_false_alarm():
    report = report_of("hunt", SCRIPTS / "autocast_training.py")

    assert report["verdict"] == "pass"
    assert (report["script"]["calls"], report["script"]["backward_passes"]) == (20, 20)
    assert report["script"]["runs"] == 2
    assert "fallback_random" in report["notes"][0]


@full
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_generating_draws_no_false_alarm(dtype):
    report = report_of("hunt", SCRIPTS / "generate.py", "--", dtype)

    assert (report["verdict"], report["script"]["calls"]) == ("pass", 8)


@full
def test_a_fault_in_decode_steps_only_has_its_step_op_module_and_line():
    report = report_of("hunt", SCRIPTS / "generate.py", "--", "float32", "--faulty")

    (culprit,) = report["culprits"]
    (node,) = culprit["details"]
    assert (culprit["call"], node["op"]) == (2, "aten.rsqrt.default")
    assert node["module"] == "model.layers.0.input_layernorm"
    assert "torch.rsqrt(" in node["source"]
    assert "generate.py" in culprit["event"]["source"]


def test_every_way_of_compiling_is_seen_and_pytorchs_own_is_left_alone(tmp_path):
    path = script(
        tmp_path,
        """
        import copy
        assert sys.argv[1:] == ["--steps", "", "[0,1]"]
        x = torch.randn(3, 4, requires_grad=True)
        model = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.BatchNorm1d(4))
        inner = compiled(lambda x: torch.cond(x.sum() > 0, torch.sin, torch.cos, (x,)))

        @torch.compile(backend="aot_eager")
        def decorated(x):
            y = inner(x) * 2
            print("a graph break")
            return inner(y), y.sum().item(), None

        print(decorated(x)[0], copy.deepcopy(compiled(model))(x))
        assert "_orig_mod.0.weight" in compiled(model).state_dict()
        model.compile(backend="aot_eager")
        print(torch.autograd.grad(model(x).square().sum(), x))
        optimizer = torch.optim.Adam(model.parameters())
        model(x)[0].sum().backward()
        compiled(optimizer.step)()
        torch.cond(x.sum() > 0, torch.sin, torch.cos, (x,))
        """,
    )
    run = culpa("hunt", path, "--json", "--", "--steps", "", "[0,1]")
    report = json.loads(run.stdout)

    assert report["verdict"] == "pass", run.stdout
    assert (report["script"]["calls"], report["script"]["backward_passes"]) == (5, 2)
    assert "will run at least twice" in run.stderr.splitlines()[0]


@full
@pytest.mark.parametrize(
    ("change", "kind"),
    [
        ("y * 1.001", "wrong-value"),
        ("y.double()", "wrong-shape"),
        ("1 / 0", "crash"),
        ("time.sleep(1000)", "timeout"),
        ("os.abort()", "crash"),
    ],
)
def test_a_later_call_goes_wrong(change, kind, tmp_path):
    path = script(
        tmp_path,
        f"""
        function = faulty(lambda x: x.sin(), lambda y: {change} if y[0] < 0 else y)
        for start in (1.1, 2.1, -1.1):
            function(torch.tensor([start, 0.3]))
        open("finished", "w").close()
        """,
    )
    run = culpa("hunt", path, "--json", "--timeout", 30, "--out", "found", cwd=tmp_path)

    (culprit,) = json.loads(run.stdout)["culprits"]
    assert (culprit["kind"], culprit["call"], culprit["stage"]) == (kind, 3, None)
    assert (culprit["ops"], culprit["blame"]) == (["aten.sin.default"], "target")


@full
def test_a_wrong_step_of_a_compiled_optimiser(tmp_path):
    path = script(
        tmp_path,
        """
        weight = torch.nn.Parameter(torch.randn(8))
        weight.grad, optimizer = torch.randn(8), torch.optim.SGD([weight], lr=0.1)
        twice = lambda graph, _: lambda *inputs: (graph(*inputs), graph(*inputs))[1]

        @torch.compile(backend=twice)
        def step():
            optimizer.step()

        step()
        """,
    )

    (culprit,) = report_of("hunt", path)["culprits"]
    assert culprit["mismatch"]["value"] == "optimizer.param_groups[0]['params'][0]"


@full
def test_calls_bounds_an_endless_script_whose_timings_vary(tmp_path):
    path = script(
        tmp_path,
        """
        function = compiled(lambda x: x.sin())
        while True:
            start = time.time()
            print(function(torch.randn(2)), f"took {time.time() - start:.3f} s")
        """,
    )
    report = api.hunt(path, calls=3)

    assert (report.verdict, report.script.calls) == ("pass", 3), report
    assert "changes from run to run" in report.notes[0]


@full
def test_a_script_that_is_not_repeatable_says_so(tmp_path):
    path = script(tmp_path, "compiled(lambda x: x.sin())(torch.tensor(float(os.getpid())))")
    report = report_of("hunt", path)

    assert (report["verdict"], report["culprits"]) == ("inconclusive", [])
    assert "not repeatable" in reasons(report)


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        ("torch.ones(2).sin()", "calls nothing that torch.compile gave it"),
        pytest.param(
            "torch.compiler.set_stance('force_eager'); compiled(torch.sin)(torch.ones(2))",
            "captured no graph",
            marks=full,
        ),
    ],
)
def test_a_script_that_compiles_nothing_is_no_pass(source, reason, tmp_path):
    report = report_of("hunt", script(tmp_path, source))

    assert report["verdict"] == "inconclusive"
    assert reason in reasons(report)


@full
def test_values_beyond_the_disk_budget_stop_the_hunt(tmp_path):
    path = script(tmp_path, "compiled(lambda x: x + 1)(torch.ones(1 << 20))")
    report = report_of("hunt", path, "--max-recording", "1M")

    assert report["verdict"] == "inconclusive"
    assert "--max-recording 17M" in report["stopped"]


@full
def test_a_reference_that_no_longer_fits_on_disk_is_run_again(tmp_path):
    path = script(
        tmp_path,
        """
        function = faulty(lambda x: x + 1, lambda y: y + (y[0] > 3))
        for start in range(4):
            function(torch.full([50_000], float(start)))
        """,
    )

    (culprit,) = report_of("hunt", path, "--max-recording", "1M")["culprits"]
    assert (culprit["call"], culprit["ops"]) == (4, ["aten.add.Tensor"])


@pytest.mark.parametrize(
    ("source", "arguments", "cause"),
    [
        ("\nraise KeyError('lost')", [], "script.py:2: 'lost'"),
        ("import sys; sys.exit(4)", [], "exited with 4"),
        ("import os; os.abort()", [], "SIGABRT"),
        ("def (", [], "SyntaxError"),
        ("", ["--target", "eager"], "model.py:build"),
        ("", ["--inputs", "x.npz"], "--inputs is not for a script"),
        ("", ["--calls", "0"], "--calls"),
    ],
)
def test_a_job_that_cannot_be_done(source, arguments, cause, tmp_path):
    (tmp_path / "script.py").write_text(source)

    assert cause in error_of("hunt", tmp_path / "script.py", *arguments)


def test_only_a_script_takes_its_options():
    assert "only for a script" in error_of("hunt", "m.onnx", "--target", "onnx", "--calls", 1)
