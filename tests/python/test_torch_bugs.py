"""Real bugs of PyTorch's compilers are found, and healthy models draw no false alarm."""

import json
import runpy
import sys

import pytest
import torch
from support import modules
from support.cases import TORCH_CASES
from support.command import LITERT_PYTHON, report_of, reproduce
from support.pins import assert_pinned
from support.plain_scripts import assert_plain

import culpa

full = pytest.mark.full
IN_CI = {("tvm-int-true-division", None), ("litert-grouped-conv-transpose", LITERT_PYTHON)}
RUNS = [
    pytest.param(
        case,
        python,
        id=f"{case.name}-{'old' if python else 'pinned'}",
        marks=[] if (case.name, python) in IN_CI else [full],
    )
    for case in TORCH_CASES.values()
    for python in (None, LITERT_PYTHON)
    if python or case.backend != "litert"
]


@pytest.mark.parametrize(("case", "python"), RUNS)
def test_case(case, python, tmp_path):
    module, args = runpy.run_path(str(case.path))["build"]()
    target = f"{case.backend}:python={python}" if python else case.backend
    report = culpa.hunt(module, args, target=target, out=tmp_path / "found")

    if not python and "overrun" not in case.name:
        assert_pinned(json.loads(report.to_json()), "torch", case)
    if report.target.version not in case.fails_on:
        assert report.verdict == "pass"
        return
    assert report.culprits
    for culprit in report.culprits:
        assert set(culprit.ops) <= set(case.culprit_ops)
        assert all(node.source.startswith(str(case.path)) for node in culprit.details)
        # An overrun does what the heap lets it.
        assert culprit.kind == case.kind or "overrun" in case.name
        assert culprit.blame == "target"
        assert (culprit.flaky is not None) >= (case.name == "litert-transposed-constants")
    if case.backend == "inductor":
        assert report.culprits[0].passes
        assert "torch" in report.workaround.code
    folder = tmp_path / "found" / "culprit-1"
    assert report.culprits[0].reproduces
    assert_plain(folder, python or sys.executable)
    if python and case.passes_on:
        assert reproduce(folder).returncode == 0, "the pinned version has the fix"


@full
def test_a_bug_among_residual_layers():
    model, args = modules.residual_with_a_byte_minimum()
    report = culpa.hunt(model, args, target="inductor")

    (culprit,) = report.culprits
    assert culprit.ops == ["aten.min.default"]
    assert culprit.details[0].source.endswith("x = x + data.min()")
    assert culprit.passes
    assert "torch._inductor" in report.workaround.code
    assert report.compiles <= 10
    assert report.healed


class ByteMinima(torch.nn.Module):
    """Inductor takes every such minimum for 0, which is right in all layers but one."""

    def __init__(self):
        super().__init__()
        for k in range(6):
            self.register_buffer(f"data{k}", torch.arange(18, dtype=torch.uint8) + 2 * (k == 4))

    def forward(self, x):
        for data in self.buffers():
            x = x + data.min()
        return x


def test_layers_that_share_a_compile_are_judged_on_their_own_weights():
    report = culpa.hunt(ByteMinima(), (torch.rand(4),), target="inductor")

    assert [culprit.nodes for culprit in report.culprits] == [["min_5"]]
    assert report.compiles == 2
    assert report.healed


def test_a_header_whose_build_was_killed_is_built_again(tmp_path):
    from culpa.backends.inductor import remove_unfinished

    (tmp_path / "locks").mkdir()
    for name, start in {"whole": b"gpch+014", "begun": b"gpcWrite", "empty": b""}.items():
        (tmp_path / f"{name}.h.gch").write_bytes(start)
    remove_unfinished(tmp_path)

    assert [each.name for each in tmp_path.glob("*.gch")] == ["whole.h.gch"]


def resnet18(dtype):
    import timm

    model = timm.create_model("resnet18.a1_in1k", pretrained=True).eval().to(dtype)
    return model, (torch.randn(1, 3, 64, 64, generator=torch.manual_seed(0)).to(dtype),), {}


def distilgpt2(dtype):
    import transformers

    model = transformers.AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2", dtype=dtype)
    ids = torch.randint(50000, (1, 16), generator=torch.manual_seed(0))
    return model.eval(), (ids,), {"use_cache": False}


HEALTHY = [
    (model, dtype, "inductor")
    for model in (resnet18, distilgpt2)
    for dtype in (torch.float32, torch.bfloat16)
]
HEALTHY += [
    (resnet18, torch.float32, target)
    for target in ("onnxruntime", "openvino", "tvm", "iree", f"litert:python={LITERT_PYTHON}")
]


@full
@pytest.mark.parametrize(
    ("make", "dtype", "target"),
    HEALTHY,
    ids=lambda each: getattr(each, "__name__", str(each).partition(":")[0]),
)
def test_no_false_alarm(make, dtype, target):
    model, args, kwargs = make(dtype)
    report = culpa.hunt(model, args, kwargs=kwargs, target=target)

    assert (report.verdict, report.culprits) == ("pass", []), report


@pytest.mark.parametrize(
    "target", ["onnxruntime", "openvino", "iree", pytest.param("tvm", marks=full)]
)
def test_a_small_model_on_each_target(target):
    model = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.GELU())
    report = culpa.hunt(model, torch.randn(4, 2).t(), target=target)

    assert (report.verdict, report.unchecked, report.suspects) == ("pass", [], []), report


@full
def test_the_exporter_and_the_runtime_are_told_apart():
    def forward(a, b, x):
        return a - b, torch.special.airy_ai(x)

    args = (
        torch.tensor([5, 200], dtype=torch.uint8),
        torch.tensor([10, 100], dtype=torch.uint8),
        torch.ones(2),
    )
    report = culpa.hunt(modules.Lambda(forward), args, target="openvino:precision=f32")

    blames = {culprit.ops[0]: culprit.blame for culprit in report.culprits}
    assert blames == {"aten.special_airy_ai.default": "exporter", "aten.sub.Tensor": "target"}


def test_the_command_takes_a_function_and_replays(tmp_path):
    case = TORCH_CASES["tvm-int-true-division"]
    report = report_of("hunt", f"{case.path}:build", "--target", "tvm", "--out", tmp_path / "found")

    assert report["culprits"][0]["details"][0]["source"].endswith("return x / 2")
    assert (
        report_of("replay", tmp_path / "found" / "culprit-1", "--target", "eager")["verdict"]
        == "pass"
    )
    # A compiler that works from examples must get them in a replay too.
    assert (
        report_of("replay", tmp_path / "found" / "culprit-1", "--target", "onnx")["verdict"]
        == "pass"
    )
