"""The built-in back ends: the conformance suite, and what only some of them can do."""

import ast
import importlib.metadata
import json

import ml_dtypes
import numpy as np
import pytest
from culpa._worker.registry import metadata_in
from support.command import ROOT, culpa, faulty, hunt
from support.graphs import OPENVINO, chain, normal, write

from culpa import conformance

TARGETS = {
    "onnxruntime": "onnxruntime:threads=1,provider=cpu",
    "openvino": OPENVINO,
    "onnx": "onnx",
    "tvm": "tvm",
    "iree": "iree",
    "exec": faulty(),
}


@pytest.fixture(params=TARGETS)
def target(request):
    return TARGETS[request.param]


def assert_all_checked(saved, target):
    report = hunt(saved, target, "--reference", "onnx" if target != "onnx" else "onnxruntime")
    assert (report["verdict"], report["unchecked"], report["suspects"]) == ("pass", [], [])
    return report


@pytest.mark.parametrize("case", conformance.CASES["onnx"])
def test_conformance(target, case):
    reference = "onnx" if target != "onnx" else "onnxruntime"
    assert conformance.problem_with(target, case, reference) == ""


def test_an_op_that_it_lacks_is_a_finding(target, tmp_path):
    if target.startswith(("onnxruntime", "exec")):
        text, reference = "g (double[3] x) => (double[3] y) { [odd] y = Asinh (x) }", "onnx"
    else:
        text = "g (double[2,2] x) => (double[2,2] y) { [odd] y = com.microsoft.Inverse (x) }"
        reference = "onnxruntime"
    x = normal(3, dtype=float) if reference == "onnx" else np.eye(2)
    saved = write(tmp_path, text, {"x": x}, domains=', "com.microsoft": 1')
    (culprit,) = hunt(saved, target, "--reference", reference)["culprits"]

    assert (culprit["nodes"], culprit["kind"]) == (["odd"], "unsupported")


def test_another_environment(target, tmp_path, python_without_culpa):
    separator = "," if ":" in target else ":"
    assert_all_checked(chain(tmp_path, 2), f"{target}{separator}python={python_without_culpa}")


def test_an_old_opset_is_raised_for_iree(tmp_path):
    saved = write(
        tmp_path,
        "g (float[2,3] x) => (float[2,3] y) { y = Softmax (x) }",
        {"x": normal(2, 3)},
        opset=11,
    )

    assert "raised from opset 11 to 17" in assert_all_checked(saved, "iree")["notes"][0]


def test_backends_lists_versions_and_advice(environment_with, monkeypatch):
    python = environment_with(lambda name: name.startswith(("numpy", "onnxruntime")))
    monkeypatch.setenv("CULPA_PYTHON", str(python))
    listed = json.loads(culpa("backends", "--json").stdout)
    for_onnx = {entry["name"]: entry for entry in listed if entry["format"] == "onnx"}

    assert list(for_onnx) == list(TARGETS)
    assert for_onnx["onnxruntime"]["version"] == importlib.metadata.version("onnxruntime")
    assert for_onnx["tvm"]["version"] is None
    assert "pip install apache-tvm" in for_onnx["tvm"]["advice"]


def test_every_file_that_declares_itself_is_listed():
    """C++ reads METADATA as JSON, and must find what Python does."""
    declared = set()
    for file in (ROOT / "python" / "culpa" / "backends").glob("*.py"):
        metadata = metadata_in(ast.parse(file.read_text()))
        if metadata and "visibility" not in metadata:
            declared.add((metadata.get("name", file.stem), metadata.get("format", "onnx")))
    listed = json.loads(culpa("backends", "--json").stdout)

    assert {(entry["name"], entry["format"]) for entry in listed} == declared
    in_other_environments = {("litert", "torch"), ("executorch", "torch")}
    missing = {(entry["name"], entry["format"]) for entry in listed if not entry["version"]}
    assert missing <= in_other_environments


@pytest.mark.parametrize("target", ["onnxruntime", OPENVINO])
def test_formats_that_numpy_lacks_cross(target, tmp_path):
    text = """g (bfloat16[4] x, float8e5m2[4] q) => (bfloat16[4] y) {
        a = Cast <to = 1> (x)  b = Cast <to = 1> (q)  s = Add (a, b)  y = Cast <to = 16> (s) }"""
    inputs = {
        "x": normal(4, dtype=ml_dtypes.bfloat16),
        "q": normal(4, dtype=ml_dtypes.float8_e5m2, seed=1),
    }

    assert_all_checked(write(tmp_path, text, inputs, opset=19), target)


def test_narrow_floats_do_not_cost_every_compile_an_import(tmp_path, monkeypatch):
    log = tmp_path / "imports"
    (tmp_path / "sitecustomize.py").write_text(f"""
import sys
def note(event, arguments):
    if event == "import" and arguments[0] == "ml_dtypes":
        with open({str(log)!r}, "a") as file:
            file.write("x")
sys.addaudithook(note)
""")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    text = "g (bfloat16[4] x) => (float[4] y) { y = Cast <to = 1> (x) }"
    saved = write(tmp_path / "model", text, {"x": normal(4, dtype=ml_dtypes.bfloat16)})
    samples = ["--inputs", saved.inputs] * 3
    report = hunt(saved, "onnxruntime", "--reference", "onnx", *samples)

    # By the reference, the target's first child, and the worker behind that.
    assert 0 < len(log.read_text()) <= 3 < report["total_compiles"]


@pytest.mark.parametrize("target", ["onnxruntime", OPENVINO])
@pytest.mark.parametrize(("name", "code", "least"), [("int4", 22, -8), ("uint4", 21, 0)])
def test_four_bit_integers_cross_both_ways(target, name, code, least, tmp_path):
    text = f"""g ({name}[3,5] q, float[3,5] x) => (float[3,5] y, {name}[3,5] z) {{
        y = Cast <to = 1> (q)  z = Cast <to = {code}> (x) }}"""
    numbers = np.arange(least, least + 15).reshape(3, 5)
    inputs = {"q": numbers.astype(getattr(ml_dtypes, name)), "x": np.float32(numbers[::-1])}
    saved = write(tmp_path, text, inputs, opset=21)
    report = hunt(saved, target, "--reference", "onnx", "--dtype", f"q:{name}")

    assert (report["verdict"], report["unchecked"]) == ("pass", [])


def test_an_input_that_cannot_be_handed_over_accuses_no_node(tmp_path):
    text = "g (int4[4] q) => (float[4] y) { y = Cast <to = 1> (q) }"
    saved = write(tmp_path, text, {"q": np.arange(4).astype(ml_dtypes.int4)}, opset=21)
    report = hunt(saved, "tvm", "--dtype", "q:int4")

    assert (report["verdict"], report["culprits"]) == ("inconclusive", [])
    assert "no int4 input" in report["unchecked"][0]["reason"]
