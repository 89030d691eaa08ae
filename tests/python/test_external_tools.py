"""Any vendor's tool, through `exec` and `--check`, as the examples show."""

import shlex
import sys
from pathlib import Path

import pytest
from support.cases import ONNX_CASES
from support.command import ROOT, error_of, hunt, nodes_of, report_of, reproduce
from support.graphs import chain

EXAMPLES = ROOT / "examples"


def check(saved, *arguments):
    return report_of("hunt", saved.model, "--inputs", saved.inputs, *arguments)


def script(code):
    """A check in which `model` is the piece's bytes."""
    prelude = "import sys; model = open(sys.argv[1], 'rb').read()"
    return ["--check", sys.executable, "-c", f"{prelude}\n{code}"]


def test_the_vendor_tool_example(tmp_path):
    case = ONNX_CASES["ort-layernorm-keepdims-off"]
    command = shlex.join([sys.executable, str(EXAMPLES / "vendor_tool.py")])

    report = hunt(case.write(tmp_path), f"exec:cmd={command}", "--out", tmp_path / "found")
    assert nodes_of(report) == [case.culprit]
    assert report["workaround"]["model"] == "patched/model.onnx"


@pytest.mark.full
def test_the_polygraphy_example(tmp_path):
    case = ONNX_CASES["ort-relu-clip-float64"]
    polygraphy = [Path(sys.executable).with_name("polygraphy"), "run", "{model}", "--onnxrt"]
    loader = ["--data-loader-script", EXAMPLES / "polygraphy_inputs.py"]
    report = check(
        case.write(tmp_path), "--out", tmp_path / "found", "--check", *polygraphy, *loader
    )

    assert nodes_of(report) == [case.culprit]
    assert reproduce(tmp_path / "found" / "culprit-1").returncode == 1


def test_a_command_never_reaches_a_shell(tmp_path):
    marker = tmp_path / "ran"
    saved = chain(tmp_path, 2)
    error_of("hunt", saved.model, "--target", f"exec:cmd=true ; touch {marker} $(touch {marker})")

    assert not marker.exists()


def test_skipped_pieces_are_not_taken_for_good_or_bad(tmp_path):
    saved = chain(tmp_path, 32, {20: "Cos"})
    skip_some = "sys.exit(125 if model.count(b'Neg') % 3 == 2 else b'Cos' in model)"

    assert nodes_of(check(saved, *script(skip_some))) == [["n20"]]
    assert check(saved, *script("sys.exit(125)"))["verdict"] == "inconclusive"


def test_a_check_can_abort(tmp_path):
    assert "abort" in error_of("hunt", chain(tmp_path, 2).model, *script("sys.exit(200)"))


@pytest.mark.parametrize("code", [0, 1])
def test_fail_regex_decides(code, tmp_path):
    saved = chain(tmp_path, 16, {3: "Sin", 11: "Cos"})
    talk = f"print('E42: bad cosine' * (b'Cos' in model)); sys.exit({code} * (b'Cos' in model))"

    assert nodes_of(check(saved, "--fail-regex", r"E\d+: bad", *script(talk))) == [["n11"]]
