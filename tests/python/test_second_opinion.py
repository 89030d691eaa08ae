"""A pass needs an independent check of every node, and an accusation needs a valid model."""

import ml_dtypes
import numpy as np
import pytest
from onnx import numpy_helper
from support.cases import ONNX_CASES, save
from support.command import error_of, faulty, hunt, nodes_of
from support.graphs import OPENVINO, normal, parse, write

DOMAINS = ', "com.microsoft": 1, "ai.onnx.ml": 3'


@pytest.fixture
def only_the_extra(environment_with, monkeypatch):
    """What `pip install culpa[onnxruntime]` brings."""
    others = ("openvino", "tvm", "iree", "apache")
    python = environment_with(lambda name: not name.startswith(others))
    monkeypatch.setenv("CULPA_PYTHON", str(python))


def with_a_foreign_op(folder, gain):
    """Only ONNX Runtime has CDist. Its Normalizer overflows on a large row."""
    text = """g (float[2, 4] x) => (float[2, 2] y) {
        [norm] n = ai.onnx.ml.Normalizer <norm = "L2"> (x)
        [tanh] t = Tanh (n)
        [foreign] y = com.microsoft.CDist <metric = "sqeuclidean"> (n, t) }"""
    return write(folder, text, {"x": normal(2, 4) * np.float32([[1], [gain]])}, domains=DOMAINS)


@pytest.mark.parametrize("command", ["hunt", "check"])
def test_an_op_that_the_witness_lacks_hides_no_other(command, tmp_path, only_the_extra):
    report = hunt(with_a_foreign_op(tmp_path, 1e25), "onnxruntime", command=command)

    assert nodes_of(report) == [["norm"]]
    assert report["culprits"][0]["blame"] == "target"


def test_a_node_that_nothing_independent_runs_is_no_pass(tmp_path, only_the_extra):
    saved = with_a_foreign_op(tmp_path, 1)

    for arguments, verdict in ([], "inconclusive"), (["--reference", "onnxruntime"], "pass"):
        report = hunt(saved, "onnxruntime", *arguments)
        assert report["verdict"] == verdict
        assert [each["name"] for each in report["unchecked"]] == ["foreign"]


def test_a_witness_with_no_formula_is_no_evidence(tmp_path, only_the_extra):
    text = """g (float[2, 2] x) => (int64[2] label, float[2, 3] p) {
        [svm] label, p = ai.onnx.ml.SVMClassifier <classlabels_ints = [0, 1, 2],
            vectors_per_class = [1, 1, 1], support_vectors = [1.0, 0.0, 0.0, 1.0, -1.0, 0.5],
            coefficients = [1.0, -1.0, -0.5, 0.5, 1.0, -1.0], rho = [0.1, 0.2, 0.3],
            kernel_params = [1.0, 0.0, 3.0],
            prob_a = [-2.0, -1.0, -3.0], prob_b = [0.0, 0.1, 0.2]> (x) }"""
    report = hunt(write(tmp_path, text, {"x": normal(2, 2)}, domains=DOMAINS), "onnxruntime")

    assert (report["verdict"], report["unchecked"][0]["name"]) == ("inconclusive", "svm")


def test_a_library_alone_is_no_evidence(tmp_path, environment_with, monkeypatch):
    python = environment_with(lambda name: name.startswith(("numpy", "onnxruntime")))
    monkeypatch.setenv("CULPA_PYTHON", str(python))
    report = hunt(ONNX_CASES["ort-cast-int-bool"].write(tmp_path), "onnxruntime")

    assert report["verdict"] == "inconclusive"
    assert {"Cast_0", "Cast_1"} <= {each["name"] for each in report["unchecked"]}


def test_two_back_ends_that_are_wrong_alike_do_not_pass(tmp_path, only_the_extra):
    saved = ONNX_CASES["ort-tree-logistic-skipped"].write(tmp_path)

    assert nodes_of(hunt(saved, faulty(), command="check")) == [["TreeEnsembleClassifier_0"]]


def with_weights(folder, text, **weights):
    model = parse(text, opset=21, domains=DOMAINS)
    model.graph.initializer.extend(numpy_helper.from_array(v, k) for k, v in weights.items())
    return save(model, {"x": normal(2, 64)}, folder)


@pytest.mark.parametrize("target", [OPENVINO, "onnxruntime"])
def test_a_product_that_may_quantise_its_input_passes(target, tmp_path):
    text = """g (float[2, 64] x) => (float[2, 8] y) { y = com.microsoft.MatMulNBits
        <K = 64, N = 8, bits = 4, block_size = 32, accuracy_level = 4> (x, w, s) }"""
    packed = np.random.default_rng(0).integers(0, 256, (8, 2, 16), np.uint8)
    saved = with_weights(tmp_path, text, w=packed, s=normal(16))

    assert hunt(saved, target)["verdict"] == "pass"
    assert hunt(saved, faulty("--spoil", "scale"))["verdict"] == "fail"


def test_a_product_that_quantises_its_input_unasked_loses_precision(tmp_path):
    text = """g (float[2, 64] x) => (float[2, 8] y) {
        w = DequantizeLinear <axis = 0, block_size = 32> (q, s)  [product] y = MatMul (x, w) }"""
    nibbles = np.random.default_rng(0).integers(-8, 8, (64, 8)).astype(ml_dtypes.int4)
    report = hunt(with_weights(tmp_path, text, q=nibbles, s=normal(2, 8)), "onnxruntime")

    assert [(each["kind"], each["nodes"]) for each in report["culprits"]] == [
        ("precision", ["product"])
    ]


def test_a_result_that_the_standard_leaves_open_convicts_nobody(tmp_path):
    text = "g (float[4] x) => (int64 y) { [pick] y = ArgMax <keepdims = 0> (x) }"
    report = hunt(write(tmp_path, text, {"x": np.float32([1, np.nan, 3, 2])}), "onnxruntime")

    assert (report["verdict"], report["suspects"]) == ("pass", [])
    assert "leaves open" in report["unchecked"][0]["reason"]


@pytest.mark.parametrize(
    ("body", "target", "cause"),
    [
        ("y = Mod (x, x)", "onnxruntime", "needs fmod=1"),
        ("y = Mod (x, x)", OPENVINO, "needs fmod=1"),
        ("y = Gelu (x)", "onnxruntime", "opset 16 does not have"),
        ("y = Relu <alpha = 1.0> (x)", "onnxruntime", "alpha"),
        (
            'p = Constant <value_ints = [0, 0]> ()  y = Pad <mode = "wrap"> (x, p)',
            faulty("--spoil", "scale"),
            "no mode 'wrap'",
        ),
        ("i = Cast <to = 7> (x)  y = Add (x, i)", "onnxruntime", "int64"),
    ],
)
def test_an_invalid_model_is_not_the_targets_fault(body, target, cause, tmp_path):
    text = f"g (float[4] x) => (float[4] y) {{ {body} }}"
    saved = write(tmp_path, text, {"x": normal(4)}, opset=16)
    message = error_of("hunt", saved.model, "--target", target)

    assert "the model is invalid" in message and cause in message
