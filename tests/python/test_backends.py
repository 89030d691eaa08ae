"""One conformance suite, which every back end passes."""

import importlib.metadata
import json

import ml_dtypes
import numpy as np
import pytest
from support.command import culpa, faulty, hunt
from support.graphs import OPENVINO, chain, normal, write

TARGETS = {
    "onnxruntime": "onnxruntime:threads=1,provider=cpu",
    "openvino": OPENVINO,
    "onnx": "onnx",
    "tvm": "tvm",
    "iree": "iree",
    "exec": faulty(),
}
DTYPES = {
    "float": np.float32,
    "float16": np.float16,
    "double": np.float64,
    "int8": np.int8,
    "uint8": np.uint8,
    "int32": np.int32,
    "int64": np.int64,
    "bool": np.bool_,
}


@pytest.fixture(params=TARGETS)
def target(request):
    return TARGETS[request.param]


def assert_all_checked(saved, target):
    report = hunt(saved, target, "--reference", "onnx" if target != "onnx" else "onnxruntime")
    assert (report["verdict"], report["unchecked"], report["suspects"]) == ("pass", [], [])
    return report


def test_tensors_of_each_dtype_cross(target, tmp_path):
    inputs = ", ".join(f"{name}[2,3] x_{name}" for name in DTYPES)
    outputs = ", ".join(f"{name}[3,2] y_{name}" for name in DTYPES)
    nodes = " ".join(f"y_{name} = Transpose (x_{name})" for name in DTYPES)
    values = np.array([[0, 1, 200], [3, 0, 100]])
    arrays = {f"x_{name}": values.astype(dtype) for name, dtype in DTYPES.items()}

    assert_all_checked(
        write(tmp_path, f"g ({inputs}) => ({outputs}) {{ {nodes} }}", arrays), target
    )


def test_scalars_weights_dynamic_shapes_and_unused_inputs(target, tmp_path):
    weights = ", ".join(map(str, normal(600)))
    text = f"""g (float unused, float[N,300] x, float s) => (float[N,2] y, float t)
        <float[300,2] w = {{{weights}}}> {{ p = MatMul (x, w)  y = Mul (p, s)  t = Neg (s) }}"""
    inputs = {"unused": np.float32(0), "x": np.asfortranarray(normal(3, 300)), "s": np.float32(1.5)}

    assert_all_checked(write(tmp_path, text, inputs), target)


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


def test_pieces_of_a_model_with_several_opsets(target, tmp_path):
    text = "g (float[3] x) => (float[3] y) { t = Relu (x)  y = Neg (t) }"
    domains = ', "com.microsoft": 1, "ai.onnx.ml": 3'
    assert_all_checked(write(tmp_path, text, {"x": normal(3)}, domains=domains), target)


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
