"""A folder of models, with the findings grouped by bug."""

import json

from support.cases import ONNX_CASES
from support.command import error_of, report_of, reproduce
from support.graphs import BYTES, OPENVINO, chain, write

SUB = "g (uint8[4] a, uint8[4] b) => (uint8[4] y) {{ [{}] y = Sub (a, b) }}"


def test_findings_are_grouped_by_bug(tmp_path):
    models, out = tmp_path / "models", tmp_path / "models" / "found"
    write(models / "a", SUB.format("one"), BYTES)
    ONNX_CASES["ov-int32-div-inexact"].write(models / "b")
    write(models / "c" / "deep", SUB.format("two"), BYTES)
    chain(models / "d", 3)

    def run(*flags):
        return report_of("hunt", models, "--target", OPENVINO, "--jobs", "2", *flags)

    report = run("--out", out)
    assert [each["verdict"] for each in report["models"]] == ["fail", "fail", "fail", "pass"]
    assert [(each["model"], each["group"]) for each in report["culprits"]] == [
        ("a/model.onnx", 1),
        ("b/model.onnx", 2),
        ("c/deep/model.onnx", 1),
    ]
    assert reproduce(out / report["culprits"][2]["reproducer"]).returncode == 1

    (tmp_path / "old.json").write_text(json.dumps(report))
    (models / "broken.onnx").write_text("no model")
    again = run("--baseline", tmp_path / "old.json")
    assert (again["verdict"], len(again["known"]), len(again["models"])) == ("inconclusive", 3, 5)
    assert [each["name"] for each in again["unchecked"]] == ["broken.onnx"]


def test_a_folder_with_nothing_to_do(tmp_path):
    assert "holds no .onnx or .tflite file" in error_of(
        "check", tmp_path, "--target", "onnxruntime"
    )
    (tmp_path / "broken.onnx").write_text("no model")
    assert "no model could be done" in error_of("check", tmp_path, "--target", "onnxruntime")
