"""Real bugs buried in real models are found, and healthy models draw no false alarm."""

import pytest
from support import models
from support.cases import ONNX_CASES
from support.command import faulty, hunt, nodes_of, report_of, reproduce
from support.graft import graft
from support.graphs import OPENVINO

full = pytest.mark.full
EXACT_OPENVINO = f"{OPENVINO},dynamic_quantization=off"


def bury(host, folder, *names):
    saved, guilty = graft(host, [ONNX_CASES[name] for name in names], folder)
    return saved, sorted(guilty)


def test_a_fusion_bug_in_minilm(tmp_path, python_without_culpa):
    saved, guilty = bury(models.minilm(), tmp_path, "ort-layernorm-keepdims-off")
    report = hunt(saved, "onnxruntime", "--out", tmp_path / "found")

    assert nodes_of(report) == guilty
    assert report["healed"]
    assert report["compiles"] <= 8
    assert reproduce(tmp_path / "found" / "culprit-1", python_without_culpa).returncode == 1


@pytest.mark.parametrize(
    ("host", "target", "cases", "most_compiles"),
    [
        (models.minilm, OPENVINO, ["ov-uint8-sub-saturates", "ov-int32-div-inexact"], 8),
        (models.minilm, "onnxruntime", ["ort-relu-clip-float64"], 30),
        pytest.param(
            models.minilm,
            "onnxruntime",
            ["ort-layernorm-keepdims-off", "ort-relu-clip-float64", "ort-layernorm-wide-scale"],
            80,
            marks=full,
        ),
        pytest.param(models.resnet18, "tvm", ["tvm-resize-linear-fractional"], 8, marks=full),
        pytest.param(models.resnet18, "iree", ["iree-depth-to-space-crd"], 8, marks=full),
        pytest.param(models.piper, "onnxruntime", ["ort-layernorm-keepdims-off"], 9, marks=full),
    ],
    ids=lambda value: "+".join(value) if isinstance(value, list) else None,
)
def test_buried_bugs(host, target, cases, most_compiles, tmp_path):
    saved, guilty = bury(host(), tmp_path, *cases)
    report = hunt(saved, target)

    assert nodes_of(report) == guilty
    assert report["healed"]
    assert report["compiles"] <= most_compiles


HEALTHY = [
    pytest.param(
        model, target, marks=[full] if model is models.piper or target == "openvino" else []
    )
    for model in (models.minilm, models.minilm_int8, models.resnet18, models.piper)
    for target in ("onnxruntime", OPENVINO, "openvino")
]
HEALTHY += [
    pytest.param(model, target, marks=full)
    for model in (models.minilm, models.resnet18)
    for target in ("tvm", "iree")
]


@pytest.mark.parametrize(("model", "target"), HEALTHY)
def test_no_false_alarm(model, target):
    report = hunt(model(), target)

    assert (report["verdict"], report["culprits"]) == ("pass", [])


@full
@pytest.mark.parametrize("target", ["onnxruntime", EXACT_OPENVINO])
@pytest.mark.parametrize(
    "model",
    [
        models.minilm_float16,
        models.resnet18_float16,
        models.minilm_int4,
        models.minilm_int4_fast,
        models.minilm_int8_dynamic,
        models.resnet18_int8_qdq,
        models.resnet18_int8_operators,
    ],
)
def test_no_false_alarm_on_a_converted_model(model, target):
    report = hunt(model(), target)

    if (model, target) == (models.resnet18_int8_operators, EXACT_OPENVINO):
        # Its QLinearAdd wraps round where it should saturate.
        found = {(each["kind"], *each["ops"]) for each in report["culprits"]}
        assert found == {("unsupported", "QGemm"), ("wrong-value", "QLinearAdd")}
    else:
        assert (report["verdict"], report["culprits"]) == ("pass", [])


@full
def test_dynamic_quantisation_is_a_loss_of_precision_with_a_workaround():
    report = hunt(models.resnet18_int8_qdq(), OPENVINO)

    found = [(each["kind"], *each["ops"]) for each in report["culprits"]]
    if found:  # OpenVINO does it only on CPUs with 8-bit dot products.
        assert found == [("precision", "Gemm")]
        assert "dynamic_quantization=off" in report["workaround"]["spec"]
    else:
        assert report["verdict"] == "pass"


@full
@pytest.mark.parametrize(
    "model", [models.minilm, models.minilm_int8, models.resnet18, models.piper]
)
def test_no_false_alarm_in_declared_bfloat16(model):
    """OpenVINO picks bfloat16 only on some CPUs, so a tool that rounds every value stands in."""
    report = hunt(model(), faulty("--round-to", "BFLOAT16", precision="bf16"))

    assert (report["verdict"], report["culprits"]) == ("pass", [])


@pytest.mark.parametrize(
    "model", [models.minilm, models.resnet18, pytest.param(models.piper, marks=full)]
)
def test_inputs_are_made(model):
    report = report_of("hunt", model().model, "--target", "onnxruntime")

    assert report["verdict"] == "pass"
    assert not [note for note in report["notes"] if "NaN" in note]
