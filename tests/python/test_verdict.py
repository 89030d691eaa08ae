"""No false pass and no false alarm, with no tolerance given."""

import ml_dtypes
import numpy as np
import pytest
from support.command import faulty, hunt, nodes_of
from support.graphs import BYTES, OPENVINO, chain, normal, write

DTYPES = {"float": np.float32, "float16": np.float16, "bfloat16": ml_dtypes.bfloat16}


def matmul(folder, name):
    text = f"g ({name}[8,4096] a, {name}[4096,8] b) => ({name}[8,8] y) {{ [mm] y = MatMul (a, b) }}"
    dtype = DTYPES[name]
    return write(
        folder, text, {"a": normal(8, 4096, dtype=dtype), "b": normal(4096, 8, dtype=dtype, seed=1)}
    )


@pytest.mark.parametrize("name", DTYPES)
@pytest.mark.parametrize("fault", ["zeros", "scale", "element"])
def test_a_spoilt_matmul_fails(name, fault, tmp_path):
    report = hunt(matmul(tmp_path, name), faulty("--spoil", fault))

    assert nodes_of(report) == [["mm"]]
    assert report["culprits"][0]["kind"] == "wrong-value"


@pytest.mark.parametrize("name", DTYPES)
def test_a_healthy_matmul_passes(name, tmp_path):
    report = hunt(matmul(tmp_path, name), "iree")

    assert (report["verdict"], report["unchecked"], report["suspects"]) == ("pass", [], [])


def test_tolerances_replace_the_noise(tmp_path):
    saved = matmul(tmp_path, "float")

    assert hunt(saved, faulty("--spoil", "scale"), "--rtol", "0.11")["verdict"] == "pass"
    assert hunt(saved, faulty("--spoil", "scale"), "--rtol", "float16:0.11")["verdict"] == "fail"
    assert hunt(saved, "iree", "--rtol", "0", "--atol", "0")["verdict"] == "fail"


@pytest.mark.full
def test_undeclared_low_precision_is_one_finding(tmp_path):
    saved = chain(tmp_path, 12, dict.fromkeys(range(0, 12, 2), "Tanh"), op="Sin")

    (culprit,) = hunt(saved, faulty("--round-to", "FLOAT16"))["culprits"]
    assert (culprit["kind"], len(culprit["nodes"])) == ("precision", 12)
    assert "float16" in culprit["notes"][0].split()
    assert hunt(saved, faulty("--round-to", "FLOAT16", precision="f16"))["verdict"] == "pass"


@pytest.mark.full
def test_error_that_only_builds_up_has_no_culprit(tmp_path):
    body = " ".join(f"v{k + 1} = Mul (v{k}, gain)" for k in range(100))
    text = f"g (float[8] v0) => (float[8] v100) <float gain = {{-1}}> {{ {body} }}"
    report = hunt(write(tmp_path, text, {"v0": normal(8)}), faulty("--spoil", "bias"))

    assert (report["verdict"], report["culprits"]) == ("fail", [])
    assert "no small part" in report["summary"]
    errors = [row["accumulated"]["relative_rms_error"] for row in report["rows"]]
    assert errors == sorted(errors)
    assert errors[-1] > 50 * errors[0] > 0


def test_random_draws_come_from_the_reference(tmp_path):
    text = """g (float[64] x) => (float[64] y) {
        [draw] r = RandomNormalLike (x)  [add] s = Add (x, r)  [tanh] y = Tanh (s) }"""
    report = hunt(write(tmp_path, text, {"x": normal(64)}), OPENVINO)

    assert report["verdict"] == "pass"
    assert [entry["name"] for entry in report["unchecked"]] == ["draw"]


def test_nothing_compared_is_no_pass(tmp_path):
    text = "g (float[64] x) => (float[64] y) { y = RandomNormalLike (x) }"

    assert hunt(write(tmp_path, text, {"x": normal(64)}), OPENVINO)["verdict"] == "inconclusive"


def test_the_first_nan_is_named_when_the_reference_makes_it_too(tmp_path):
    saved = chain(tmp_path, 5, {2: "Sqrt"})
    report = hunt(saved, "onnx")

    assert report["verdict"] == "pass"
    assert "on the reference as well. Sqrt node 'n2' is the first" in report["notes"][0]


def test_check_gives_a_row_per_node(tmp_path):
    text = """g (uint8[4] a, uint8[4] b) => (float[4] y) {
        [sub] d = Sub (a, b)  [cast] f = Cast <to = 1> (d)  [neg] y = Neg (f) }"""
    inputs = {"a": np.uint8([5, 200, 250, 0]), "b": np.uint8([10, 100, 10, 50])}
    report = hunt(write(tmp_path, text, inputs), OPENVINO, command="check")

    assert report["verdict"] == "fail"
    rows = [(r["name"], r["local"]["verdict"], r["accumulated"]["verdict"]) for r in report["rows"]]
    assert rows == [("sub", "fail", "fail"), ("cast", "pass", "fail"), ("neg", "pass", "fail")]


@pytest.mark.full
def test_a_length_that_rounds_the_other_way_is_no_crash(tmp_path):
    """The reference's draws have the reference's length."""
    text = """g (float[1] x) => (float[N] y) <float[1] one = {1}> {
        scaled = Mul (x, one)
        up = Ceil (scaled)
        length = Cast <to = 7> (up)
        ones = Expand (one, length)
        draws = RandomNormalLike (ones)
        y = Add (ones, draws)
    }"""
    saved = write(tmp_path, text, {"x": np.array([3.003], np.float32)})
    report = hunt(saved, faulty("--round-to", "BFLOAT16", precision="bf16"))

    assert report["culprits"] == [] and report["verdict"] != "fail"
    assert any("can change a shape" in each["reason"] for each in report["unchecked"])


@pytest.mark.full
def test_optimisers_that_ignore_a_new_attribute_blame_nobody(tmp_path):
    text = """g (float[1, 2, 4, 4] x) => (float[1, 8, 2, 2] y) {
        y = SpaceToDepth <blocksize = 2, mode = "CRD"> (x) }"""
    saved = write(tmp_path, text, {"x": normal(1, 2, 4, 4)}, opset=28)

    assert hunt(saved, "onnxruntime", command="check")["verdict"] == "pass"


def test_the_specification_is_asked_before_an_optimiser_that_is_wrong(tmp_path):
    saved = write(tmp_path, "g (uint8[4] a, uint8[4] b) => (uint8[4] y) { y = Sub (a, b) }", BYTES)
    report = hunt(saved, "onnxruntime", command="check")

    assert (report["verdict"], report["suspects"]) == ("pass", [])
    assert [note.split()[0] for note in report["notes"]] == ["onnx"]


@pytest.mark.full
def test_optimisers_that_share_a_mistake_do_not_blame_the_standard(tmp_path):
    """Since this opset the window's constants are 0.54 and 0.46, and they keep the old ones."""
    text = "g (int32 size) => (float[N] y) { y = HammingWindow (size) }"
    saved = write(tmp_path, text, {"size": np.array(10, np.int32)}, opset=29)
    (culprit,) = hunt(saved, OPENVINO, "--reference", "onnx", command="check")["culprits"]

    assert culprit["blame"] == "target"


@pytest.mark.parametrize(
    ("op", "x"),
    [
        ("GlobalAveragePool", np.full((1, 16, 112, 112), 114 / 255, np.float32)),
        ("ReduceL2", normal(1, 1 << 18)),
    ],
)
def test_a_long_sum_in_another_order_passes(op, x, tmp_path):
    sizes, ones = ",".join(map(str, x.shape)), ",".join("?" * x.ndim)
    text = f"g (float[{sizes}] x) => (float[{ones}] y) {{ y = {op} (x) }}"

    assert hunt(write(tmp_path, text, {"x": x}), OPENVINO)["verdict"] == "pass"


def test_the_tail_of_a_fast_sigmoid_passes(tmp_path):
    text = "g (float[1, 1] x) => (float[1, 1] y) { y = Sigmoid (x) }"
    saved = write(tmp_path, text, {"x": np.float32([[-9.5]])}, opset=17)

    assert hunt(saved, "onnxruntime")["verdict"] == "pass"


@pytest.mark.parametrize(
    ("body", "x", "target"),
    [
        ("float[1, 2] x) => (float[1, 2] y) { y = LogSoftmax (x) }", [[0, -18]], "onnxruntime"),
        (
            "float[1, 2] x) => (float[1] y) <int64[1] label = {0}> "
            '{ y = SoftmaxCrossEntropyLoss <reduction = "none"> (x, label) }',
            [[0, -18]],
            "onnxruntime",
        ),
        (
            "float[1, 10, 10, 1] x) => (float[1, 10, 10, 2] y) { y = DFT <axis = 2> (x) }",
            np.arange(100).reshape(1, 10, 10, 1),
            "onnxruntime",
        ),
        (
            "float[3] x) => (uint8[3] y) { y, step, zero = DynamicQuantizeLinear (x) }",
            [2, -3, -2.5],
            OPENVINO,
        ),
    ],
    ids=["log-softmax", "loss", "fourier", "quantise"],
)
def test_rounding_inside_an_op_passes_on_round_numbers(body, x, target, tmp_path):
    saved = write(tmp_path, f"g ({body}", {"x": np.float32(x)})

    assert hunt(saved, target, command="check")["verdict"] == "pass"
