"""`culpa.check_kernels` blames the kernels of Inductor that are wrong, and no others."""

import json
import os
import re
import runpy
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
import torch._inductor.config as inductor_config
from support.cases import TORCH_CASES
from support.command import LITERT_PYTHON, report_of, reproduce
from test_torch_bugs import distilgpt2, resnet18
from torch._inductor.utils import run_and_get_code
from torch.nn import functional

import culpa
from culpa import _core

full = pytest.mark.full
pytestmark = [
    pytest.mark.filterwarnings("ignore::culpa._hooks.hook.MismatchWarning"),
    pytest.mark.usefixtures("dumps_are_tried"),
]
RELU_BUG = {"cpp.inject_relu_bug_TESTING_ONLY": "accuracy"}


@pytest.fixture(autouse=True)
def fresh_state(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    torch.manual_seed(0)
    yield
    torch.compiler.reset()


def layers(x, w):
    hidden = (x @ w).relu()
    return (hidden @ w).sin()


def operands(rows=8):
    return torch.randn(rows, 8), torch.randn(8, 8)


def watch(function, *args, **options):
    with culpa.check_kernels(quiet=True, **options) as run:
        result = torch.compile(function)(*args)
    return run.report, result


def blamed(report):
    return sorted(name for culprit in report["culprits"] for name in culprit["nodes"])


def assert_healthy(report):
    assert (report.verdict, report.unchecked) == ("pass", []), report


def share_checked_alone(report):
    alone = sum(row.checked for row in report.rows if " + " not in row.name)
    return alone / sum(row.calls for row in report.rows)


def in_own_process(program, python=sys.executable, **variables):
    script = Path(__file__).parent / "support" / "watched_kernels.py"
    run = subprocess.run(
        [python, script, program], capture_output=True, text=True, env=os.environ | variables
    )
    assert run.returncode == 0, run.stderr
    return json.loads(run.stdout)


def test_each_launch_has_a_row():
    report, _ = watch(layers, *operands())

    assert_healthy(report)
    assert [(row.name, row.op, row.checked) for row in report.rows] == [
        ("extern_kernels.mm", "aten.mm.default", 1),
        ("cpp_fused_relu_0", "aten.relu.default", 1),
        ("extern_kernels.mm#2", "aten.mm.default", 1),
        ("cpp_fused_sin_1", "aten.sin.default", 1),
    ]


def test_the_kernels_are_those_of_an_unchecked_run():
    def lines(code):
        kept = (line for line in code.splitlines() if "culpa_" not in line)
        return [line for line in kept if not line.lstrip().startswith("#")]

    args = operands()
    with inductor_config.patch(fx_graph_cache=False):
        expected, (stock,) = run_and_get_code(torch.compile(layers), *args)
    with culpa.check_kernels(quiet=True):
        actual, (checked,) = run_and_get_code(torch.compile(layers), *args)

    assert checked != stock
    assert lines(checked) == lines(stock)
    assert actual.equal(expected)


@inductor_config.patch(RELU_BUG)
def test_a_wrong_kernel_is_blamed_and_healed():
    args = operands()
    with pytest.warns(RuntimeWarning, match="cpp_fused_relu_0"):
        report, result = watch(layers, *args, on_mismatch="fallback")

    (culprit,) = report.culprits
    assert (culprit.nodes, culprit.ops) == (["cpp_fused_relu_0"], ["aten.relu.default"])
    assert re.search(r"kernels.py:\d+: hidden = \(x @ w\).relu", culprit.details[0].source)
    torch.testing.assert_close(result, layers(*args))


@inductor_config.patch(RELU_BUG)
def test_raising_stops_at_the_wrong_kernel():
    with (
        culpa.check_kernels(on_mismatch="raise", quiet=True) as run,
        pytest.raises(AssertionError, match="cpp_fused_relu_0"),
    ):
        torch.compile(layers)(*operands())

    assert [row.checked for row in run.report.rows] == [1, 1, 0, 0]


@pytest.mark.parametrize("fall_back", ["cpp_fused_relu_0", True])
@inductor_config.patch(RELU_BUG)
def test_forced_fallback_needs_no_check(fall_back):
    args = operands()
    report, result = watch(layers, *args, fall_back=fall_back, skip="relu")

    assert report.verdict == "pass"
    torch.testing.assert_close(result, layers(*args))


def test_same_names_in_two_graphs_are_told_apart():
    with culpa.check_kernels(quiet=True) as run:
        torch.compile(layers)(*operands())
        with inductor_config.patch(RELU_BUG):
            torch.compile(lambda x, w: layers(x, w))(*operands())

    assert blamed(run.report) == ["cpp_fused_relu_0#2"]


@inductor_config.patch(RELU_BUG)
def test_a_dump_fails_again(tmp_path):
    watch(layers, *operands(), out=tmp_path / "found", dump_all=True)

    assert len(list(tmp_path.glob("found/kernel-*/repro.py"))) == 4
    assert reproduce(tmp_path / "found" / "culprit-1").returncode == 1
    issue = (tmp_path / "found" / "culprit-1" / "issue.md").read_text()
    assert re.findall(r"torch._inductor.config.(\S+) = ", issue) == list(RELU_BUG)


@inductor_config.patch(RELU_BUG)
def test_a_culprit_has_its_module_and_the_users_line():
    net = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.Sequential(torch.nn.ReLU()))

    def predict(x):
        return net(x)

    with torch.no_grad():
        (culprit,) = watch(predict, torch.randn(4, 8))[0].culprits

    assert culprit.details[0].module.endswith("1.0")
    assert re.search(r"kernels.py:\d+: return net\(x\)", culprit.details[0].source)


WRONG_FOR_DYNAMIC_SIZES = """
import torch
from torch._inductor.lowering import lowerings

cos, sin = lowerings[torch.ops.aten.cos.default], lowerings[torch.ops.aten.sin.default]
lowerings[torch.ops.aten.cos.default] = lambda x: (cos if x.get_size()[0].is_number else sin)(x)
"""


@full
@pytest.mark.parametrize("is_installed", [True, False])
def test_a_kernel_that_is_right_by_itself_is_tried_in_its_graph(
    is_installed, tmp_path, monkeypatch
):
    """Unless the fault is installed for every process, no reproducer can show it."""
    from torch._inductor.lowering import lowerings

    cos = torch.ops.aten.cos.default
    monkeypatch.setitem(lowerings, cos, lowerings[cos])
    exec(WRONG_FOR_DYNAMIC_SIZES, {})
    monkeypatch.setenv("TORCHINDUCTOR_FX_GRAPH_CACHE", "0")
    if is_installed:
        (tmp_path / "sitecustomize.py").write_text(WRONG_FOR_DYNAMIC_SIZES)
        monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    with culpa.check_kernels(quiet=True, out=tmp_path / "found") as run:
        torch.compile(lambda x: x.cos(), dynamic=True)(torch.randn(9))

    (culprit,) = run.report.culprits
    assert (culprit.reproducer, culprit.reproduces) == (
        "graph-1" if is_installed else "culprit-1",
        is_installed,
    )
    assert reproduce(tmp_path / "found" / culprit.reproducer).returncode == is_installed
    assert ("Reproduce:" in str(run.report)) == is_installed


@full
@inductor_config.patch(RELU_BUG)
def test_dumps_replay(tmp_path):
    found = tmp_path / "found"
    with culpa.check_kernels(quiet=True, out=found, dump_all=True):
        torch.compile(layers, dynamic=True)(*operands(5))

    assert report_of("replay", found / "culprit-1")["verdict"] == "fail"
    assert report_of("replay", found / "culprit-1", "--target", "eager")["verdict"] == "pass"
    assert reproduce(found / "kernel-1").returncode == 0


def test_a_backward_kernel_is_blamed(monkeypatch):
    from torch._inductor.lowering import lowerings

    cos = torch.ops.aten.cos.default
    monkeypatch.setitem(lowerings, cos, lowerings[torch.ops.aten.sin.default])
    x, w = (each.requires_grad_() for each in operands())
    with culpa.check_kernels(on_mismatch="fallback", quiet=True) as run:
        actual = torch.autograd.grad(torch.compile(layers)(x, w).sum(), (x, w))

    (culprit,) = run.report.culprits
    assert str(cos) in culprit.ops
    torch.testing.assert_close(actual, torch.autograd.grad(layers(x, w).sum(), (x, w)))


def test_dynamic_shapes():
    def scaled(x, w):
        return (x @ w).reshape(-1) / x.shape[0] + torch.arange(x.numel())

    with culpa.check_kernels(once="signature", quiet=True) as run:
        compiled = torch.compile(scaled, dynamic=True)
        for rows in (5, 7, 5):
            compiled(*operands(rows))

    assert run.report.verdict == "pass"
    assert [(row.calls, row.checked) for row in run.report.rows] == [(3, 2), (3, 2)]


def test_mutated_inputs():
    def update(x, w, rows):
        x.index_put_((rows,), w[:2])
        product = x @ w
        x[1:3].mul_(2)
        return x @ product

    x, w = operands()
    expected_x, rows = x.clone(), torch.tensor([1, 5])
    report, result = watch(update, x, w, rows, fall_back=True)

    assert_healthy(report)
    torch.testing.assert_close((result, x), (update(expected_x, w, rows), expected_x))


def test_an_optimiser_steps_once():
    def step(compile_):
        torch.manual_seed(0)
        weight = torch.randn(8, requires_grad=True)
        weight.grad = torch.randn(8)
        compile_(torch.optim.SGD([weight], lr=0.1, foreach=True).step)()
        return weight

    with culpa.check_kernels(quiet=True) as run:
        actual = step(torch.compile)

    assert_healthy(run.report)
    torch.testing.assert_close(actual, step(lambda function: function))


def test_bfloat16_draws_no_false_alarm():
    def normalised(x, w):
        return ((x @ w).exp() * 3 + 1).log().softmax(-1) @ w

    report, _ = watch(normalised, *(each.bfloat16() / 2 for each in operands()))

    assert_healthy(report)


def test_a_joint_check_names_both_launches():
    def scatter(x, w):
        product = x @ w
        return product, product.scatter_add(0, w.long().abs(), x)

    report, _ = watch(scatter, *operands())

    first, joint = report.rows[1:]
    assert (first.name, joint.checked) == (joint.name.partition(" + ")[0], 1)
    assert " + aten.scatter" in joint.name


def test_random_kernels_are_listed_and_draw_once():
    def noisy(x, w):
        return functional.dropout(x @ w, 0.5) @ w

    args = operands()
    torch.manual_seed(1)
    report, actual = watch(noisy, *args)
    torch.manual_seed(1)

    assert report.verdict == "inconclusive"
    assert "as a whole, since it draws random numbers" in report.summary
    assert {each.reason for each in report.unchecked} == {"it draws random numbers"}
    assert "graph" in [each.name for each in report.unchecked]
    assert actual.equal(torch.compile(noisy)(*args))


def test_code_compiled_before_the_block_is_checked_and_runs_on_after_it():
    compiled, args = torch.compile(layers), operands()
    expected = compiled(*args)
    with culpa.check_kernels(quiet=True) as run:
        compiled(*args)

    assert compiled(*args).equal(expected)
    assert [row.calls for row in run.report.rows] == [1, 1, 1, 1]


def test_nothing_compiled_is_no_pass():
    with culpa.check_kernels(quiet=True) as run:
        layers(*operands())

    assert run.report.verdict == "inconclusive"


def test_threads_share_a_compiled_graph():
    batches = [operands() for _ in range(40)]
    with culpa.check_kernels(quiet=True) as run, ThreadPoolExecutor(4) as pool:
        compiled = torch.compile(layers)
        list(pool.map(lambda args: compiled(*args), batches))

    assert_healthy(run.report)
    assert sum(row.checked for row in run.report.rows) == 4 * len(batches)


def test_a_real_bug_is_blamed_on_its_kernel():
    minimum, (data,) = runpy.run_path(str(TORCH_CASES["inductor-uint8-min"].path))["build"]()
    report, _ = watch(lambda x, w, data: layers(x + minimum(data), w), *operands(), data)

    (culprit,) = report.culprits
    assert "aten.min.default" in culprit.ops


def replace_sine(graph):
    for node in graph.nodes:
        if node.target in ("sin", torch.ops.aten.sin.default):
            node.target = "cos" if node.target == "sin" else torch.ops.aten.cos.default


@pytest.mark.parametrize(
    "stage", ["pre_grad_custom_pass", "joint_custom_post_pass", "post_grad_custom_post_pass"]
)
def test_a_faulty_pass_points_to_hunt(stage):
    args = operands()
    with (
        inductor_config.patch({stage: replace_sine}),
        culpa.check_kernels(on_mismatch="fallback", quiet=True) as run,
    ):
        compiled = torch.compile(layers)
        results = [compiled(*args) for _ in range(2)]

    assert (run.report.verdict, run.report.culprits) == ("fail", [])
    assert "culpa hunt" in str(run.report)
    torch.testing.assert_close(results, [layers(*args)] * 2)


def test_a_mask_does_not_hide_a_faulty_pass():
    def attend(scores, mask):
        return (scores + (1 - mask) * torch.finfo().min).softmax(-1)

    def wrong_scale(graph):
        (output,) = graph.find_nodes(op="output")
        with graph.inserting_before(output):
            output.args = ((graph.call_function(torch.mul, (output.args[0][0], 1.01)),),)

    # Were the mask's values perturbed, one of a fully masked row would take all of its weight.
    mask = torch.ones(4, 8)
    mask[0] = 0
    with inductor_config.patch(pre_grad_custom_pass=wrong_scale):
        report, _ = watch(attend, torch.randn(4, 8), mask)

    assert (report.verdict, report.culprits) == ("fail", [])


def test_triton_in_its_interpreter():
    report = in_own_process("triton", TRITON_INTERPRET="1", TORCHINDUCTOR_COMPILE_THREADS="1")

    (name,) = blamed(report)
    assert name.startswith("triton_") and "relu" in name
    assert report["unchecked"] == []


def test_an_untested_version_draws_a_warning(monkeypatch):
    monkeypatch.setattr(torch, "__version__", "2.99.0")
    with pytest.warns(RuntimeWarning, match="not with 2.99.0"), culpa.check_kernels(quiet=True):
        pass


def test_a_missing_hook_is_named_and_leaves_nothing_installed(monkeypatch):
    from torch._inductor import graph, scheduler

    run_node = graph.GraphLowering.run_node
    monkeypatch.delattr(scheduler.BaseSchedulerNode, "mark_run")
    with pytest.raises(RuntimeError, match=r"has no .*mark_run"), culpa.check_kernels():
        pass

    assert graph.GraphLowering.run_node is run_node


def test_bad_use():
    with pytest.raises(TypeError, match="fall_back is 3"):
        culpa.check_kernels(fall_back=3)
    with (
        culpa.check_kernels(quiet=True),
        pytest.raises(ValueError, match="nested"),
        culpa.check_kernels(),
    ):
        pass


@full
@pytest.mark.parametrize(
    ("name", "is_in_a_kernel"),
    [("inductor-attention-softmax-dim", False), ("inductor-adaptive-pool-indices", True)],
)
def test_real_bugs_of_an_older_pytorch(name, is_in_a_kernel, tmp_path):
    package = tmp_path / "packages" / "culpa"
    package.mkdir(parents=True)
    for entry in [*Path(culpa.__file__).parent.iterdir(), Path(_core.__file__)]:
        if not (package / entry.name).exists():
            (package / entry.name).symlink_to(entry)
    report = in_own_process(TORCH_CASES[name].path, LITERT_PYTHON, PYTHONPATH=str(package.parent))

    assert (report["verdict"], len(report["culprits"])) == ("fail", is_in_a_kernel)


@full
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_a_training_step(dtype):
    model = torch.nn.Sequential(
        torch.nn.Conv2d(3, 8, 3),
        torch.nn.BatchNorm2d(8),
        torch.nn.ReLU(),
        torch.nn.MaxPool2d(2),
        torch.nn.Flatten(2),
        torch.nn.TransformerEncoderLayer(16, 2, 32, dropout=0, batch_first=True),
    ).to(dtype)
    with culpa.check_kernels(quiet=True) as run:
        result = torch.compile(model)(torch.randn(2, 3, 10, 10).to(dtype))
        result.backward(torch.randn_like(result))

    assert run.report.verdict == "pass", run.report
    assert model[1].num_batches_tracked == 1


@full
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
@pytest.mark.parametrize("make", [resnet18, distilgpt2])
@torch.no_grad()
def test_real_models(make, dtype):
    model, args, kwargs = make(dtype)
    with culpa.check_kernels(quiet=True) as run:
        torch.compile(model)(*args, **kwargs)

    assert run.report.verdict == "pass", run.report
    assert share_checked_alone(run.report) >= 0.95, run.report


@full
@inductor_config.patch(RELU_BUG)
@torch.no_grad()
def test_exactly_the_relu_kernels_of_resnet18_are_blamed():
    model, args, _ = resnet18(torch.float32)
    report, result = watch(model, *args, on_mismatch="fallback")

    assert set(blamed(report)) == {row.name for row in report.rows if "aten.relu" in row.op}
    assert sum(row.failed for row in report.rows) == 17
    torch.testing.assert_close(result, model(*args), rtol=1e-4, atol=1e-4)


def test_a_decomposition_that_spoils_only_a_gradient_fails(monkeypatch):
    from torch._inductor import decomposition

    def without_second_term(gradient, x, approximate="none"):
        return gradient * 0.5 * (1 + torch.erf(x * 0.5**0.5))

    op = torch.ops.aten.gelu_backward.default
    monkeypatch.setitem(decomposition.decompositions, op, without_second_term)
    decomposition.fast_random_decomps.cache_clear()
    x = torch.linspace(-2, 2, 64, requires_grad=True)
    with culpa.check_kernels(quiet=True) as run, pytest.warns(match="gradients of graph"):
        torch.compile(lambda x: functional.gelu(x).sum())(x).backward()
    decomposition.fast_random_decomps.cache_clear()

    assert (run.report.verdict, run.report.culprits) == ("fail", [])
    assert run.report.mismatch.value == "gradient of input 0"


def test_a_random_graph_is_compared_if_it_draws_as_eager_does():
    with torch._inductor.config.patch(fallback_random=True):
        report, _ = watch(lambda x, w: functional.dropout(x @ w, 0.5) @ w, *operands())

    assert report.verdict == "pass"
