"""Inputs that culpa makes up fit the model, and hard ones find more without a false alarm."""

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from support.cases import load_arrays
from support.command import error_of, faulty, nodes_of, report_of, reproduce
from support.graphs import OPENVINO, normal, parse

import culpa

DOMAINS = ', "com.microsoft": 1, "ai.onnx.ml": 3'
RECURRENT = """g (float[?, ?, 4] x, float[1, ?, 3] state) => (float[1, ?, 3] next) {
    t = Transpose <perm = [1, 0, 2]> (x)
    [cell] y, next = LSTM <hidden_size = 3> (t, w, r, "", "", state, state) }"""
LSTM_WEIGHTS = {"w": normal(1, 12, 4), "r": normal(1, 12, 3)}
ATTENTION = """g (float[b, seq, 32] q, float[b, seq, 16] k, float[b, 1, past, 16] cache, %s)
    => (float[b, seq, 32] y, float[b, 1, ?, 16] keys) { %s
    y, keys, values = com.microsoft.GroupQueryAttention <num_heads = 2, kv_num_heads = 1>
        (q, k, k, cache, cache, last, count) }"""


def model_in(folder, text, **weights):
    model = parse(text, opset=21, domains=DOMAINS)
    model.graph.initializer.extend(numpy_helper.from_array(v, k) for k, v in weights.items())
    onnx.save(model, folder / "model.onnx")
    return folder / "model.onnx"


def made_up(model):
    saved = model.with_name("inputs.npz")
    culpa.hunt(model, target="onnxruntime", reference="onnxruntime:opt=none", save_inputs=saved)
    return load_arrays(saved)


def test_a_recurrent_state_has_the_batch_of_the_data(tmp_path):
    inputs = made_up(model_in(tmp_path, RECURRENT, **LSTM_WEIGHTS))
    assert (inputs["x"].shape, inputs["state"].shape) == ((1, 16, 4), (1, 1, 3))


def test_a_state_that_does_not_fit_is_not_the_fault_of_the_target(tmp_path):
    model = model_in(tmp_path, RECURRENT, **LSTM_WEIGHTS)
    shapes = ("--input-shapes", "x:[1,5,4]", "state:[1,2,3]")
    assert "cell" in error_of("hunt", model, "--target", "onnxruntime", *shapes)


def test_a_first_axis_that_is_time_gets_longer(tmp_path):
    text = """g (float[?, 2] x) => (float[1, 3, ?] y) <int64[1] zero = {0}> {
        t = Transpose (x)  u = Unsqueeze (t, zero)  y = Conv (u, w) }"""
    assert made_up(model_in(tmp_path, text, w=normal(3, 2, 5)))["x"].shape == (16, 2)


def test_audio_is_long_enough_for_its_window(tmp_path):
    text = "g (float[?, 1, ?] x) => (float[?, 2, ?] y) { y = Conv <strides = [160]> (x, w) }"
    assert made_up(model_in(tmp_path, text, w=normal(2, 1, 400)))["x"].shape == (1, 1, 16000)


def test_axes_without_names_are_found_to_add_up(tmp_path):
    text = """g (float[1, ?] new, float[1, ?] old, float[1, ?] weights) => (float[1, ?] y) {
        all = Concat <axis = 1> (old, new)  y = Mul (all, weights) }"""
    inputs = made_up(model_in(tmp_path, text))
    assert [each.shape[1] for each in inputs.values()] == [16, 16, 32]


def test_an_axis_may_be_a_multiple_of_another(tmp_path):
    text = """g (float[1, s0] half, float[1, "2*s0 + 1"] whole) => (float[1, ?] y) {
        y = Concat <axis = 1> (half, whole) }"""
    inputs = made_up(model_in(tmp_path, text))
    assert [each.shape[1] for each in inputs.values()] == [16, 33]


def test_lengths_count_the_cache_and_the_new_tokens(tmp_path):
    inputs = made_up(model_in(tmp_path, ATTENTION % ("int32[b] last, int32 count", "")))
    assert (inputs["last"].tolist(), inputs["count"].tolist()) == ([31], 32)


def test_a_mask_that_gives_a_length_is_not_padded(tmp_path):
    lengths = """one = Constant <value = int32 {1}> ()  axis = Constant <value_ints = [1]> ()
        sum = ReduceSum <keepdims = 0> (mask, axis)  last = Sub (sum, one)
        size = Shape <start = 1> (mask)  count = Cast <to = 6> (size)"""
    inputs = made_up(model_in(tmp_path, ATTENTION % ("int32[b, total] mask", lengths)))
    assert inputs["mask"].tolist() == [[1] * 32]


def test_inputs_that_cannot_be_guessed_are_asked_for(tmp_path):
    text = "g (float[1, ?] x) => (float[1, 2] y) { y = MatMul (x, w) }"
    message = error_of("hunt", model_in(tmp_path, text, w=normal(77, 2)), "--target", OPENVINO)
    assert "'x' float32[1, 16]" in message
    assert "--input-shapes" in message


def test_a_lenient_back_end_does_not_vouch_for_a_refused_guess(tmp_path):
    # ONNX's evaluator broadcasts the bias, which the op does not allow.
    text = """g (float[1, 2, 4] x, float[?] b) => (float[1, 2, 4] y) {
        one = ReduceSum (b)  y = InstanceNormalization (x, s, one) }"""
    message = error_of("hunt", model_in(tmp_path, text, s=normal(2)), "--target", "onnxruntime")
    assert "on made-up inputs" in message


def test_an_undefined_result_is_not_the_fault_of_the_target(tmp_path):
    text = "g (float[8] x) => (uint8[8] y) { big = Mul (x, c)  [cast] y = Cast <to = 2> (big) }"
    model, target = (
        model_in(tmp_path, text, c=np.float32(-1e4)),
        faulty("--spoil", "zeros", "--on", "Cast"),
    )
    message = error_of("hunt", model, "--target", target)
    assert "may be undefined" in message


@pytest.mark.parametrize(
    "text",
    [
        "g (int64[4] x) => (int64[4] y) <int64 axis = {0}> { [bad] y = CumSum (x, axis) }",
        "g (int32[n] a, int32[n] b) => (int32[n] y) { [bad] y = Div (a, b) }",
    ],
    ids=["cumsum", "div"],
)
def test_large_integers_find_a_bug(tmp_path, text):
    out = tmp_path / "found"
    report = report_of("hunt", model_in(tmp_path, text), "--target", OPENVINO, "--out", out)
    assert nodes_of(report) == [["bad"]]
    assert "It showed on made-up inputs with large integers." in report["culprits"][0]["notes"]
    assert reproduce(out / "culprit-1").returncode == 1


@pytest.mark.parametrize(
    ("text", "traits"),
    [
        # An offset of 100 overflows, and one of 8 does not.
        ("g (float[8] x) => (float[8] y) { y = Exp (x) }", "rounding ties and an offset"),
        # What a negative float becomes as a byte is open, and what a large one does.
        (
            "g (float[8] x) => (uint8[8] y) { s = Mul (x, x)  y = Cast <to = 2> (s) }",
            "rounding ties and an offset",
        ),
        # The integers are a shape.
        ("g (int64[1] n) => (float[?] y) { y = ConstantOfShape (n) }", None),
    ],
    ids=["overflow", "cast", "shape"],
)
def test_hard_inputs_stay_where_the_result_is_defined(tmp_path, text, traits):
    report = report_of("hunt", model_in(tmp_path, text), "--target", OPENVINO)
    assert report["verdict"] == "pass"
    tried = [note for note in report["notes"] if note.startswith("Harder")]
    assert tried == ([f"Harder inputs were tried too, with {traits}."] if traits else [])


def test_a_range_from_the_user_is_kept(tmp_path):
    model = model_in(tmp_path, "g (int32[n] a) => (int32[n] y) { y = Div (a, d) }", d=np.int32(11))
    report = report_of("hunt", model, "--target", OPENVINO, "--val-range", "[1,99]")
    assert report["verdict"] == "pass"
