"""Every real bug is found exactly where it exists, and nowhere else."""

import sys

import pytest
from support.cases import ONNX_CASES
from support.command import OLD_PYTHON, hunt, nodes_of, reproduce, saturates
from support.pins import assert_pinned
from support.plain_scripts import assert_plain, on_onnxs_evaluator, run_alone


def spec_of(case, python):
    options = ["precision=f32"] if case.backend == "openvino" else []
    options += [f"python={python}"] if python else []
    return case.backend + (":" + ",".join(options) if options else "")


@pytest.mark.parametrize("case", ONNX_CASES.values(), ids=ONNX_CASES)
@pytest.mark.parametrize(
    "python",
    [pytest.param(None, id="pinned"), pytest.param(OLD_PYTHON, id="old", marks=pytest.mark.full)],
)
def test_case(case, python, tmp_path):
    report = hunt(case.write(tmp_path), spec_of(case, python), "--out", tmp_path / "found")

    if not python and not case.depends_on_cpu:
        assert_pinned(report, "onnx", case)
    if report["target"]["version"] in case.refused_by:
        kinds = {each["kind"] for each in report["culprits"]}
        assert kinds and kinds <= {"unsupported", "compile-error"}
        return
    is_affected = report["target"]["version"] in case.fails_on
    if not is_affected or (case.depends_on_cpu and not saturates()):
        assert (report["verdict"], report["suspects"]) == ("pass", [])
        return
    (culprit,) = report["culprits"]
    assert (culprit["nodes"], culprit["kind"]) == (case.culprit, case.kind)
    assert culprit["blame"] == "target"
    assert report["healed"]
    if case.optimizer:
        assert set(culprit["passes"]) & set(case.optimizer)
    folder = tmp_path / "found" / culprit["reproducer"]
    assert culprit["reproduces"]
    script = assert_plain(folder, python or sys.executable)
    if not python:
        healthy = run_alone(on_onnxs_evaluator(script))
        assert healthy.returncode == 0, script + healthy.stderr
    if python and len(case.passes_on) > 0:
        assert reproduce(folder).returncode == 0, "the pinned version has the fix"


def test_a_wrong_reference_is_blamed(tmp_path):
    saved = ONNX_CASES["ov-uint8-sub-saturates"].write(tmp_path)
    report = hunt(saved, "onnxruntime", "--reference", "openvino", "--out", tmp_path / "found")

    (culprit,) = report["culprits"]
    assert (culprit["nodes"], culprit["blame"]) == (["Sub_0"], "reference")
    assert report["summary"].startswith("The reference, openvino")
    assert reproduce(tmp_path / "found" / "culprit-1").returncode == 1


@pytest.mark.full
def test_a_bug_that_the_reference_shares_is_caught(tmp_path, monkeypatch):
    monkeypatch.setenv("CULPA_PYTHON", str(OLD_PYTHON))
    report = hunt(ONNX_CASES["ort-cast-int-bool"].write(tmp_path), "onnxruntime")

    assert report["reference"]["version"] == report["target"]["version"] == "1.24.1"
    assert nodes_of(report) == [["Cast_0", "Cast_1"]]
    assert report["culprits"][0]["blame"] == "target"


def test_a_kernel_that_both_sides_share_is_checked_by_a_third(tmp_path):
    saved = ONNX_CASES["ov-uint8-sub-saturates"].write(tmp_path)
    report = hunt(saved, "openvino", "--reference", "openvino:precision=f32")

    (culprit,) = report["culprits"]
    assert (culprit["nodes"], culprit["blame"]) == (["Sub_0"], "target")


@pytest.mark.full
def test_an_upgrade_is_hunted_with_the_old_version_as_the_reference(tmp_path):
    saved = ONNX_CASES["ov-fused-softsign"].write(tmp_path)
    old = f"openvino:precision=f32,python={OLD_PYTHON}"
    report = hunt(saved, old, "--reference", "openvino:precision=f32")

    assert (report["target"]["version"], report["reference"]["version"]) == ("2025.2.0", "2026.5.1")
    assert nodes_of(report) == [["Relu_1", "Softsign_2"]]
