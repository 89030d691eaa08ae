"""`culpa.lockstep`, on real back ends. Planted faults go through a user's compile function."""

import copy
import json
import threading

import pytest
import torch
from support.command import LITERT_PYTHON, error_of, report_of, reproduce
from support.command import culpa as command
from test_plugins import TORCH
from torch import nn

import culpa

pytestmark = pytest.mark.usefixtures("dumps_are_tried")


def rows_of(run):
    return {row.name: row for row in run.report.rows}


def small_model():
    torch.manual_seed(0)
    layers = nn.Conv2d(2, 3, 3, bias=False), nn.BatchNorm2d(3), nn.ReLU(inplace=True), nn.Flatten()
    return nn.Sequential(*layers, nn.Linear(48, 4))


def train_step(model):
    torch.manual_seed(1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    loss = nn.functional.cross_entropy(model(torch.randn(5, 2, 6, 6)), torch.arange(5) % 4)
    loss.backward()
    optimizer.step()
    return loss


def spoiling(op, spoil):
    """A compiler that is wrong on one op."""

    def compile_(module, inputs):
        if not any(op in str(node.target) for node in module.graph.nodes):
            return module
        return lambda *tensors: [spoil(each) for each in module(*tensors)]

    return compile_


@pytest.mark.parametrize(
    ("target", "bugs"),
    [
        pytest.param("iree", [], marks=pytest.mark.full),
        ("eager:dtype=bfloat16", []),
        pytest.param("inductor", [], marks=pytest.mark.full),
        # TVM's importer gives zeros for running statistics, and drops `alpha`.
        pytest.param("tvm", ["native_batch_norm.default", "add_.Tensor"], marks=pytest.mark.full),
        # The exporter drops the training mode, and gives 1 for the total weight.
        pytest.param(
            "onnxruntime",
            ["native_batch_norm.default", "nll_loss_forward.default"],
            marks=pytest.mark.full,
        ),
    ],
)
def test_a_training_step_is_checked_and_left_as_it_was(target, bugs):
    model = small_model()
    plain = copy.deepcopy(model)
    with culpa.lockstep(target=target) as run:
        loss = train_step(model)

    assert run.report.verdict == ("fail" if bugs else "pass"), run.report
    blame = "unclear" if target == "onnxruntime" else "target"
    found = [(each.nodes, each.blame) for each in run.report.culprits]
    assert found == [([f"aten.{op}"], blame) for op in bugs]
    assert torch.equal(loss, train_step(plain))
    for ours, theirs in zip(model.parameters(), plain.parameters(), strict=True):
        assert torch.equal(ours, theirs) and torch.equal(ours.grad, theirs.grad)
    assert torch.equal(model[1].running_var, plain[1].running_var)
    rows = rows_of(run)
    assert rows["aten.randn.default"].reasons == {"it is random": 1}
    assert (
        rows["aten.convolution.default"].checked
        == rows["aten.threshold_backward.default"].checked
        == 1
    )
    if target in ("iree", "eager:dtype=bfloat16"):
        assert [each.reason for each in run.report.unchecked] == ["it is random"]
    assert run.report.summary.startswith(f"Checked {run.report.coverage.checked} of ")

    if target in ("iree", "tvm", "onnxruntime"):
        model = small_model()
        with culpa.lockstep(target=target) as again:
            train_step(model)
        assert (run.report.compiles > 10, again.report.compiles) == (True, 0)
        assert again.report.coverage == run.report.coverage


@pytest.mark.full
def test_every_computing_op_of_resnet18_is_checked_on_iree():
    import timm

    model = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    image = torch.randn(1, 3, 64, 64)
    for compiles in (range(20, 40), [0]):
        with torch.no_grad(), culpa.lockstep(target="iree") as run:
            logits = model(image)
        report = run.report
        assert (report.verdict, report.unchecked, report.suspects) == ("pass", [], [])
        assert report.coverage.checked == report.coverage.calls >= 68
        assert report.compiles in compiles
    with torch.no_grad():
        assert torch.equal(logits, model(image))


@pytest.mark.full
def test_litert_runs_from_its_own_environment():
    for compiles in (1, 0):
        with culpa.lockstep(target=f"litert:python={LITERT_PYTHON}", only="tanh") as run:
            torch.linspace(-1, 1, 8).tanh()
        assert (run.report.coverage.checked, run.report.compiles) == (1, compiles)
        assert run.report.verdict == "pass"


def test_a_real_bug_is_caught_in_a_running_program(tmp_path, python_without_culpa):
    counts, totals = torch.tensor([7, 9, 1]), torch.tensor([2, 4, 8])
    with pytest.warns(RuntimeWarning) as caught, culpa.lockstep("tvm", out=tmp_path / "o") as run:
        for _ in range(3):
            shares = (counts + 1) / totals

    assert shares.tolist() == [4, 2.5, 0.25]
    (culprit,) = run.report.culprits
    assert (culprit.nodes, culprit.blame) == (["aten.div.Tensor"], "target")
    assert rows_of(run)["aten.div.Tensor"].failed == 3
    (warning,) = caught
    assert "int64[3]" in str(warning.message) and __file__ in str(warning.message)
    assert json.loads((tmp_path / "o" / "report.json").read_text())["verdict"] == "fail"
    dump = tmp_path / "o" / culprit.reproducer
    assert reproduce(dump, python_without_culpa).returncode == 1
    assert report_of("replay", dump, "--target", "eager")["verdict"] == "pass"


def awkward_ops():
    base = torch.linspace(-2, 3, 24).reshape(4, 6)
    column = base[:, 1]
    column.mul_(1.7)
    out = torch.empty(0)
    torch.add(base.t(), 0.3, alpha=2, out=out)
    values, indices = out.max(dim=1)
    pair = [values.clone(), base[0].clone()]
    torch._foreach_add_(pair, 0.1)
    with torch.inference_mode():
        mixed = nn.functional.linear(base, base.expand(4, 6)).softmax(-1)
    return base, column, out, indices, *pair, mixed, torch.tensor(2.5).sqrt()


def test_the_targets_results_flow_through_views_and_writes():
    with culpa.lockstep("eager:dtype=bfloat16", flow="target") as run:
        results = awkward_ops()

    assert (run.report.verdict, run.report.unchecked) == ("pass", [])
    base, column, out, *_ = results
    assert column.data_ptr() == base[:, 1].data_ptr()
    assert torch.equal(column, column.bfloat16().float()) and torch.equal(
        out, out.bfloat16().float()
    )
    for got, want in zip(results, awkward_ops(), strict=True):
        torch.testing.assert_close(got, want, rtol=0.05, atol=0.05)
        assert got.stride() == want.stride()
    growth = [step.relative_rms_error for step in run.report.growth]
    assert growth == sorted(growth) and 1e-4 < growth[-1] < 0.1


@pytest.mark.full
def test_error_builds_up_only_where_it_flows():
    def chain():
        value = torch.linspace(1, 2, 50)
        for _ in range(8):
            value = value * 1.1
        return value

    target = spoiling("mul", lambda result: result * 1.01)
    with pytest.warns(RuntimeWarning), culpa.lockstep(target, flow="target") as run:
        drifted = chain()
    row = rows_of(run)["aten.mul.Tensor"]
    assert row.local.relative_rms_error == pytest.approx(0.01, rel=0.01)
    assert row.accumulated.relative_rms_error == pytest.approx(1.01**8 - 1, rel=0.01)
    torch.testing.assert_close(drifted, chain() * 1.01**8)

    with (
        pytest.warns(RuntimeWarning),
        culpa.lockstep(target, flow="target", on_mismatch="fallback"),
    ):
        healed = chain()
    torch.testing.assert_close(healed, chain())


def test_ops_that_the_target_cannot_run_are_listed():
    def compile_(module, inputs):
        import os

        ops = str(module.graph)
        if "sin" in ops:
            raise NotImplementedError("no sine here")
        return (lambda *_: os.abort()) if "cos" in ops else module

    value = torch.linspace(-1, 1, 5)
    with culpa.lockstep(compile_) as run:
        result = value.sin().cos().neg().log()
    assert result.isnan().all()
    reasons = {each.name: each.reason for each in run.report.unchecked}
    assert reasons["aten.sin.default"] == "unsupported: NotImplementedError: no sine here"
    assert "SIGABRT" in reasons["aten.cos.default"]
    assert rows_of(run)["aten.neg.default"].checked == 1
    assert (run.report.first_nan.name, run.report.first_nan.call) == ("aten.log.default", 4)


def test_the_command_watches_an_unedited_script(tmp_path):
    script = tmp_path / "my script.py"
    script.write_text("import sys, torch\nprint(sys.argv[1:], torch.ones(3).exp().sum().item())")
    run = command("watch", "--json", "--lockstep", "eager", script, "--json", "--check", "x")
    assert run.returncode == 0, run.stderr
    assert "['--json', '--check', 'x'] 8.15" in run.stderr
    assert json.loads(run.stdout)["coverage"]["checked"] == 3

    assert "either --kernels or --lockstep" in error_of("watch", script)
    assert "missing.py" in error_of("watch", "--kernels", tmp_path / "missing.py")
    script.write_text("def (")
    assert "not a Python script" in error_of("watch", "--kernels", script)


@pytest.mark.full
def test_a_script_that_fails_is_no_pass(tmp_path):
    script = tmp_path / "fails.py"
    script.write_text("import torch\ntorch.ones(3).exp()\nraise KeyError('batch')")
    assert "raised KeyError" in error_of("watch", "--lockstep", "eager", script)
    script.write_text("import torch")
    assert report_of("watch", "--kernels", script)["verdict"] == "inconclusive"


def test_an_unknown_target_is_refused():
    with pytest.raises(ValueError, match="unknown back end 'irea'"), culpa.lockstep("irea"):
        pass
    assert not torch.utils._python_dispatch._get_current_dispatch_mode_stack()


def test_a_function_that_cannot_be_pickled_is_refused():
    lock = threading.Lock()
    with pytest.raises(ValueError, match=r"cannot be pickled \(.*lock"):
        culpa.lockstep(lambda module, _: lock and module)


def test_a_plugins_dump_runs_without_its_file(tmp_path, python_without_culpa):
    plugin = tmp_path / "vendor.py"
    plugin.write_text(TORCH)
    with pytest.warns(RuntimeWarning), culpa.lockstep(str(plugin), out=tmp_path / "o"):
        torch.ones(3).cos()

    plugin.unlink()
    assert reproduce(tmp_path / "o" / "culprit-1", python_without_culpa).returncode == 1


@pytest.mark.full
def test_the_command_can_leave_the_cache_alone(tmp_path):
    script = tmp_path / "script.py"
    script.write_text("import torch\ntorch.ones(3).exp()")
    assert report_of("watch", "--lockstep", "iree", "--no-cache", script)["verdict"] == "pass"
    assert not list(tmp_path.glob("cache/culpa/ops-*"))


@pytest.mark.parametrize("quiet", [False, True])
def test_a_slow_run_shows_its_progress(quiet, monkeypatch, capsys):
    monkeypatch.setattr("culpa._hooks.hook.PROGRESS_SECONDS", 0)
    x = torch.ones(3)
    with culpa.lockstep(lambda module, inputs: module, quiet=quiet):
        x.sin().cos()

    assert ("calls compared: 2, wrong: 0" in capsys.readouterr().err) != quiet
