"""`culpa.hunt`, and inputs that culpa makes."""

import json
import os
import pty
import re
import subprocess
import sys

import numpy as np
import pytest
from support.cases import ONNX_CASES, load_arrays
from support.command import CULPA, hunt, nodes_of, report_of
from support.graphs import BYTES, OPENVINO, chain, parse, write

import culpa

SUBTRACT = "g (uint8[N] a, uint8[N] b) => (uint8[N] y) { [sub] y = Sub (a, b) }"


def test_python_gives_the_same_report_as_the_command(tmp_path):
    case = ONNX_CASES["ort-relu-clip-float64"]
    saved = case.write(tmp_path)
    report = culpa.hunt(saved.model, target="onnxruntime", inputs=case.inputs())
    printed = hunt(saved, "onnxruntime")

    assert (report.verdict, report.culprits[0].nodes) == ("fail", case.culprit)
    assert not report and report.target.name == "onnxruntime"
    assert str(report).startswith(report.summary)
    for field in ("format", "summary", "compiles", "culprits", "healed", "workaround"):
        assert json.loads(report.to_json())[field] == printed[field]


def test_the_failing_sample_is_carried_through(tmp_path):
    harmless = {"a": BYTES["a"], "b": np.zeros(4, np.uint8)}
    report = culpa.hunt(
        parse(SUBTRACT), target=OPENVINO, inputs=[harmless, BYTES], out=tmp_path / "found"
    )

    assert "sample 2 of 2" in report.culprits[0].notes[0]
    kept = load_arrays(tmp_path / "found" / "culprit-1" / "original" / "inputs.npz")
    assert kept["b"].tolist() == BYTES["b"].tolist()


def test_bad_input_is_a_value_error():
    with pytest.raises(ValueError, match="lacks the input 'b'"):
        culpa.hunt(parse(SUBTRACT), target=OPENVINO, inputs={"a": BYTES["a"]})


def test_every_flag_is_a_keyword():
    text = subprocess.run([CULPA, "hunt", "--help"], capture_output=True, text=True).stdout
    options = re.findall(r"^  (-\S+)", text, re.MULTILINE)
    flags = set(re.findall(r"--([\w-]+)", " ".join(options))) - {"help"}
    assert flags >= {"cluster", "junit", "baseline", "save-inputs", "attempts", "no-cache"}

    for flag in flags:
        keywords = {"target": "onnx", flag.replace("-", "_"): None}
        with pytest.raises(ValueError, match=r"missing\.onnx|either a target"):
            culpa.hunt("missing.onnx", **keywords)
    with pytest.raises(TypeError, match="'colour'"):
        culpa.hunt("missing.onnx", target="onnx", colour=None)


def test_keywords_reach_the_files_of_ci(tmp_path):
    def run(**keywords):
        return culpa.hunt(parse(SUBTRACT), target=OPENVINO, cache=False, **keywords)

    saved, out = tmp_path / "inputs.npz", tmp_path / "found"
    assert run(inputs=BYTES, seed=3, out=out, save_inputs=saved).verdict == "fail"
    again = run(load_inputs=saved, baseline=out / "report.json", junit=tmp_path / "j", json=True)

    assert (again.verdict, len(again.known)) == ("pass", 1)
    assert "<skipped" in (tmp_path / "j").read_text()
    assert str(again) == again.to_json()


def test_a_check_as_a_keyword(tmp_path):
    check = [sys.executable, "-c", "pass"]
    assert culpa.hunt(chain(tmp_path, 2).model, check=check, attempts=1).verdict == "pass"


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"input_shapes": {"a": [-1]}}, "input_shapes has 'a:[-1]'"),
        ({"input_shapes": {"z": [1]}}, "input_shapes names the input 'z'"),
        ({"max_seconds": 0}, "max_seconds is '0'; expected a positive"),
        ({"all_values": True}, "all_values has no effect alone; expected save_outputs"),
        ({"junit": ["a", "b"]}, "junit has 2 values"),
    ],
)
def test_an_error_names_the_keyword(keywords, message):
    with pytest.raises(ValueError, match="^" + re.escape(message)):
        culpa.hunt(parse(SUBTRACT), target="onnxruntime", **keywords)


def test_polygraphy_spellings(tmp_path):
    model = write(tmp_path, SUBTRACT, {}).model
    flags = ["--target", OPENVINO, "--input-shapes", "a:[7]", "--seed", "3", "--iterations", "2"]
    safe = report_of("hunt", model, *flags, "--val-range", "[0,9]", "a:[10,20]")
    wrapping = report_of("hunt", model, *flags, "--val-range", "[0,9]", "b:[10,20]")

    assert safe["verdict"] == "pass"
    assert safe["notes"] == ["Inputs were made from seed 3: 'a' uint8[7] and 'b' uint8[7]."]
    assert nodes_of(wrapping) == [["sub"]]


def test_a_terminal_gets_a_bar_and_a_log_gets_lines(tmp_path):
    command = [CULPA, "hunt", chain(tmp_path, 2).model, "--target", "onnx"]
    ours, theirs = pty.openpty()
    subprocess.run(
        command, stderr=theirs, stdout=subprocess.DEVNULL, env=os.environ | {"TERM": "xterm"}
    )

    assert b"\r\x1b[K[>" in os.read(ours, 1 << 16)
    log = subprocess.run(command, capture_output=True).stderr
    assert b"s] Running the whole model\n" in log
    assert b"\r" not in log
