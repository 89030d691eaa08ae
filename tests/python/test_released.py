"""What a release wrote opens in every later one. Never edit or regenerate tests/released."""

import json
import shutil

import pytest
from support.cases import Saved
from support.command import ROOT, hunt, report_of

RELEASED = ROOT / "tests" / "released"


@pytest.mark.parametrize(
    ("folder", "ops", "healthy"),
    [("onnx-1", ["Sub"], "onnxruntime"), ("torch-1", ["aten.div.Tensor"], "eager")],
)
def test_a_culprit_replays(folder, ops, healthy):
    culprit = RELEASED / folder / "culprit-1"

    assert [each["ops"] for each in report_of("replay", culprit)["culprits"]] == [ops]
    assert report_of("replay", culprit, "--target", healthy)["verdict"] == "pass"


def test_an_output_folder_is_known_as_ours_and_no_field_is_lost(tmp_path):
    out = shutil.copytree(RELEASED / "onnx-1", tmp_path / "found")
    old = json.loads((out / "report.json").read_text())
    saved = Saved.in_folder(RELEASED / "onnx-1" / "culprit-1")
    new = hunt(saved, old["target"]["spec"], "--out", out)

    assert old.keys() <= new.keys()
    assert old["culprits"][0].keys() <= new["culprits"][0].keys()
    assert old["culprits"][0]["mismatch"].keys() <= new["culprits"][0]["mismatch"].keys()


def test_a_dump_of_a_launcher_replays():
    report = report_of("replay", RELEASED / "launcher-1" / "culprit-1")

    assert [each["nodes"] for each in report["culprits"]] == [["subtract"]]
