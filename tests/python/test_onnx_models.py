"""Every form that an ONNX model takes is read, cut and searched."""

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from support.cases import ONNX_CASES, Saved, save
from support.command import hunt, nodes_of, report_of, reproduce
from support.graphs import BYTES, OPENVINO, normal, parse, write

SUBTRACT = """g (uint8[4] a, uint8[4] b) => (float[4] y) {
    [first] c = Identity (a)  [sub] d = Sub (c, b)  [last] y = Cast <to = 1> (d) }"""


def test_unnamed_nodes_go_by_op_and_position(tmp_path):
    model = parse(SUBTRACT)
    for node in model.graph.node:
        node.name = ""

    assert nodes_of(hunt(save(model, BYTES, tmp_path), OPENVINO)) == [["Sub#1"]]


def test_duplicate_names_are_kept_and_told_apart(tmp_path):
    model = parse(SUBTRACT)
    for node in model.graph.node:
        node.name = "same"
    saved = save(model, BYTES, tmp_path)

    (culprit,) = hunt(saved, OPENVINO)["culprits"]
    assert (culprit["nodes"], culprit["details"][0]["position"]) == (["same"], 1)
    assert hunt(saved, "onnxruntime")["verdict"] == "pass"


def test_nodes_out_of_order(tmp_path):
    model = parse(SUBTRACT)
    model.graph.node.reverse()

    assert nodes_of(hunt(save(model, BYTES, tmp_path), OPENVINO)) == [["sub"]]


def test_a_piece_keeps_its_nodes_byte_for_byte(tmp_path):
    case = ONNX_CASES["ort-layernorm-keepdims-off"]
    model = case.model()
    for node in model.graph.node:
        node.doc_string = "kept"
        node.MergeFromString(b"\xf8\x07\x2a")  # A field of some later ONNX.
    hunt(save(model, case.inputs(), tmp_path), "onnxruntime", "--out", tmp_path / "found")

    piece = onnx.load(tmp_path / "found" / "culprit-1" / "model.onnx")
    originals = [n.SerializeToString() for n in model.graph.node if n.name in case.culprit]
    assert [node.SerializeToString() for node in piece.graph.node] == originals


def test_external_data(tmp_path):
    case = ONNX_CASES["ort-layernorm-keepdims-off"]
    saved = case.write(tmp_path)
    onnx.save(case.model(), saved.model, save_as_external_data=True, size_threshold=0)
    report = hunt(saved, "onnxruntime", "--out", tmp_path / "found")

    assert nodes_of(report) == [case.culprit]
    assert reproduce(tmp_path / "found" / "culprit-1").returncode == 1


@pytest.mark.parametrize("ir_version", [3, 10])
def test_initializers_listed_as_inputs(ir_version, tmp_path):
    model = parse("g (float[3] x, float[3] w) => (float[3] y) { s = Add (x, w)  y = Relu (s) }", 8)
    model.graph.initializer.append(numpy_helper.from_array(normal(3, seed=1), "w"))
    model.ir_version = ir_version
    report = hunt(save(model, {"x": normal(3)}, tmp_path), OPENVINO)

    assert (report["verdict"], report["unchecked"]) == ("pass", [])


def test_an_input_overrides_its_initializer(tmp_path):
    model = parse(SUBTRACT)
    model.graph.initializer.append(numpy_helper.from_array(np.zeros(4, np.uint8), "b"))
    report = hunt(save(model, BYTES, tmp_path), "onnxruntime", "--reference", "onnx")

    assert (report["verdict"], report["unchecked"]) == ("pass", [])


def test_omitted_inputs_sequences_and_a_vendor_domain(tmp_path):
    text = """g (float[2,4] x) => (float[2,4] y) <float top = {0.5}, int64 one = {1}> {
        c = Clip (x, "", top)
        s = SequenceConstruct (x, c)
        e = SequenceAt (s, one)
        y = com.microsoft.Gelu (e) }"""
    saved = write(tmp_path, text, {"x": normal(2, 4)}, domains=', "com.microsoft": 1')
    report = hunt(saved, "onnxruntime:opt=basic", command="check")

    assert [row["verdict"] for row in report["rows"]] == ["pass"] * 4


def test_outputs_that_are_inputs_constants_and_empty(tmp_path):
    text = """g (float[2] x, float[0,3] e, float s) => (float[2] x, float k, float[0,3] r, float n)
        <float k = {2}> { r = Relu (e)  n = Neg (s) }"""
    inputs = {"x": normal(2), "e": normal(0, 3), "s": np.float32(3)}
    report = hunt(write(tmp_path, text, inputs), "onnxruntime", "--reference", "onnx")

    assert (report["verdict"], report["unchecked"]) == ("pass", [])


BODIES = {
    "if": """g (uint8[4] a, uint8[4] b, bool p) => (uint8[4] y) {
        [outer] y = If (p) <
            then_branch = t () => (uint8[4] r) { [same] c = Identity (a)  [inner] r = Sub (c, b) },
            else_branch = e () => (uint8[4] q) { [other] q = Sub (b, a) }> }""",
    "loop": """g (uint8[4] a, uint8[4] b, bool p) => (uint8[4] y)
        <int64 n = {4}, uint8[4] start = {25, 250, 25, 120}> {
        [outer] y = Loop (n, p, start) <
            body = l (int64 i, bool go, uint8[4] s) => (bool on, uint8[4] r) {
                on = Identity (go)  [inner] r = Sub (s, b) }> }""",
    "scan": """g (uint8[4] a, uint8[4] b, bool p) => (uint8[4] y)
        <uint8[2,4] rows = {0, 0, 0, 0, 9, 9, 9, 9}> {
        [outer] y = Scan (a, rows) <num_scan_inputs = 1,
            body = l (uint8[4] s, uint8[4] x) => (uint8[4] r) { [inner] r = Sub (s, x) }> }""",
    "function": """g (uint8[4] a, uint8[4] b, bool p) => (float[4] y) {
            [outer] y = local.F <kind = 1> (a, b) }
        <domain: "local", opset_import: ["": 18]>
        F <kind> (u, v) => (w) { [inner] r = Sub (u, v)  w = Cast <to: int = @kind> (r) }""",
}


@pytest.mark.parametrize("form", BODIES)
def test_the_search_goes_inside(form, tmp_path):
    saved = write(tmp_path, BODIES[form], {**BYTES, "p": np.True_}, domains=', "local": 1')
    report = hunt(saved, OPENVINO, "--out", tmp_path / "found")

    (culprit,) = report["culprits"]
    assert (culprit["nodes"], culprit["within"]) == (["inner"], ["outer"])
    assert report["healed"]
    assert reproduce(tmp_path / "found" / "culprit-1").returncode == 1


def test_a_model_that_the_default_reference_cannot_run(tmp_path):
    text = "g (double[3] x) => (double[3] y) { y = Asinh (x) }"
    report = hunt(write(tmp_path, text, {"x": normal(3, dtype=np.float64)}), "onnxruntime")

    assert report["reference"]["name"] != "onnxruntime"
    assert [culprit["kind"] for culprit in report["culprits"]] == ["unsupported"]


def test_paths_with_spaces_and_accents(tmp_path):
    saved = write(tmp_path / "mes modèles", SUBTRACT, BYTES)
    renamed = Saved(saved.model.rename(saved.model.with_name("Été.ONNX")), saved.inputs)
    report = hunt(renamed, OPENVINO, "--out", tmp_path / "what's found")

    assert nodes_of(report) == [["sub"]]
    assert "'\\''s found/culprit-1/repro.py'" in report["culprits"][0]["command"]


def test_a_model_in_a_download_cache_gives_the_result_of_a_copy(tmp_path):
    model = parse("g (float[1, 8] x) => (float[1, 512] y) { m = MatMul (x, w)  y = Tanh (m) }")
    model.graph.initializer.append(onnx.numpy_helper.from_array(normal(8, 512), "w"))
    blobs, snapshot = tmp_path / "blobs", tmp_path / "snapshots" / "abc"
    blobs.mkdir()
    snapshot.mkdir(parents=True)
    onnx.save(model, snapshot / "model.onnx", save_as_external_data=True, location="weights")
    for name, blob in (("model.onnx", "1a2b"), ("weights", "3c4d")):
        (snapshot / name).rename(blobs / blob)
        (snapshot / name).symlink_to(f"../../blobs/{blob}")

    for target in (OPENVINO, "onnx"):
        assert report_of("hunt", snapshot / "model.onnx", "--target", target)["verdict"] == "pass"


# ONNX Runtime has kernels for its own dropouts only on a GPU.
DRAWING_BACKEND = """import numpy as np


class Backend:
    def describe(self):
        return {"version": "1"}

    def compile(self, path, inputs, outputs):
        return lambda arrays: [np.random.default_rng().random((4, 8), "f") for _ in outputs]
"""


def test_a_random_op_of_onnx_runtime_is_not_compared(tmp_path):
    text = """g (float[4, 8] x, float[8] bias) => (float[4, 8] y)
        <float ratio = {0.5}, bool on = {1}> {
        [dropout] y = com.microsoft.BiasDropout (x, bias, "", ratio, on) }"""
    inputs = {"x": normal(4, 8), "bias": normal(8)}
    saved = write(tmp_path, text, inputs, domains=', "com.microsoft": 1')
    (tmp_path / "draws.py").write_text(DRAWING_BACKEND)

    report = hunt(saved, tmp_path / "draws.py", "--reference", tmp_path / "draws.py")

    assert (report["verdict"], report["culprits"]) == ("inconclusive", [])
