"""ResNet-18 and a transformer on LiteRT's accelerators, and PyTorch models on ExecuTorch."""

import fcntl
import subprocess
from pathlib import Path

import pytest
import torch
from support import device_models, modules
from support.command import EXECUTORCH_PYTHON, LITERT_PYTHON, report_of, reproduce
from support.models import CACHE
from support.plain_scripts import assert_plain

import culpa

full = pytest.mark.full
SOURCE = Path(device_models.__file__)
GPU = "litert:accelerator=gpu"


def converted(name):
    """Each model is converted once, into all its forms."""
    folder, model = CACHE / "tflite", name.partition("-")[0]
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / f"{model}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / f"{model}-weights.tflite").exists():
            subprocess.run([LITERT_PYTHON, SOURCE, folder, model], check=True, capture_output=True)
    return folder / f"{name}.tflite"


def hunt(name, target, *arguments, command="hunt"):
    return report_of(command, converted(name), "--target", target, *arguments)


@full
def test_a_pad_in_the_middle_of_resnet18(tmp_path, software_gpu, python_without_culpa):
    report = hunt("resnet18_with_a_pad", GPU, "--out", tmp_path / "found")

    (culprit,) = report["culprits"]
    assert (culprit["ops"], report["healed"]) == (["PAD"], True)
    assert "PadOfRankThree" in culprit["nodes"][0]
    assert report["compiles"] <= 8
    assert_plain(tmp_path / "found" / "culprit-1", python_without_culpa)


FORMS = [
    model + form for model in ("transformer", "resnet18") for form in ("", "-int8", "-weights")
]
EACH_FORM = [pytest.param(each, marks=[full] * each.startswith("resnet18")) for each in FORMS]


@pytest.mark.parametrize("name", EACH_FORM)
def test_no_false_alarm_on_xnnpack(name):
    report = hunt(name, "litert")

    assert (report["verdict"], report["suspects"]) == ("pass", [])


@pytest.mark.parametrize("name", ["transformer", pytest.param("resnet18", marks=full)])
def test_no_false_alarm_on_the_gpu(name, software_gpu):
    report = hunt(name, GPU)

    assert (report["verdict"], report["suspects"]) == ("pass", [])


@full
@pytest.mark.parametrize("name", [each for each in FORMS if "-" in each])
def test_quantised_models_meet_only_the_gpus_real_bugs(name, software_gpu):
    """They are those of tests/bugs/tflite. Without them, the models pass."""
    report = hunt(name, GPU)

    assert report["healed"]
    if name.startswith("resnet18"):
        shortcuts = [each["details"][0]["attributes"] for each in report["culprits"]]
        assert shortcuts == ["padding=VALID, stride_w=2, stride_h=2"] * 3
    else:
        assert {each["kind"] for each in report["culprits"]} == {"compile-error"}


@pytest.mark.parametrize("name", EACH_FORM)
def test_each_piece_gives_the_values_that_it_had_in_the_whole(name):
    plugin = SOURCE.with_name("tflite_backend.py")
    report = hunt(name, plugin, "--rtol", "0", "--atol", "0", command="check")

    assert (report["verdict"], report["unchecked"]) == ("pass", [])
    assert len(report["rows"]) == report["node_count"] > 30
    assert {row["local"]["relative_rms_error"] for row in report["rows"]} == {0}


def test_a_fault_of_the_conversion_is_named_against_the_source():
    source = "--reference-model", f"{SOURCE}:transformer"
    assert hunt("transformer", "litert", *source)["verdict"] == "pass"

    (culprit,) = hunt("transformer_with_a_wrong_activation", "litert", *source)["culprits"]
    assert (culprit["ops"], culprit["blame"]) == (["LOGISTIC", "MUL"], "exporter")
    assert [each["module"] for each in culprit["counterpart_details"]] == ["2.mlp.1"]


@pytest.mark.parametrize("form", ["int8", "weights"])
def test_a_quantised_file_against_the_float_one(form):
    report = hunt(f"transformer-{form}", "litert", "--reference-model", converted("transformer"))

    assert (report["verdict"], report["culprits"]) == ("pass", [])


@full
def test_the_accelerator_and_the_converter_are_told_apart(tmp_path, software_gpu):
    target = f"{GPU},python={LITERT_PYTHON}"
    pad = device_models.PadOfRankThree(), torch.randn(16, 32)
    (culprit,) = culpa.hunt(*pad, target=target, out=tmp_path / "found").culprits

    assert (culprit.ops, culprit.blame) == (["aten.pad.default"], "target")
    assert "The accelerator is at fault" in culprit.notes[0]
    assert_plain(tmp_path / "found" / "culprit-1", LITERT_PYTHON)
    grouped = torch.nn.ConvTranspose2d(16, 16, (1, 5), (1, 2), (0, 2), groups=2)
    x = torch.randn(1, 16, 3, 33)
    with pytest.raises(ValueError, match="took none of the converted ops"):
        culpa.hunt(grouped, x, target=target)
    model = torch.nn.Sequential(torch.nn.Tanh(), grouped)
    (culprit,) = culpa.hunt(model, x, target=target).culprits
    assert (culprit.blame, "The converter is at fault" in culprit.notes[0]) == ("exporter", True)


@full
@pytest.mark.parametrize("kernels", ["xnnpack", "portable"])
def test_no_false_alarm_on_executorch(kernels):
    target = f"executorch:kernels={kernels},python={EXECUTORCH_PYTHON}"
    report = culpa.hunt(*device_models.resnet18(), target=target)

    assert (report.verdict, report.suspects) == ("pass", []), report


@full
def test_an_op_that_executorch_lacks(tmp_path):
    model = modules.Lambda(lambda x: torch.special.airy_ai(x.sin()).cos())
    target = f"executorch:python={EXECUTORCH_PYTHON}"
    (culprit,) = culpa.hunt(model, torch.randn(4), target=target, out=tmp_path / "found").culprits

    assert (culprit.ops, culprit.kind) == (["aten.special_airy_ai.default"], "unsupported")
    assert reproduce(tmp_path / "found" / "culprit-1", EXECUTORCH_PYTHON).returncode == 1
