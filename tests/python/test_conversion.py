"""`culpa check --reference-model`, on what ONNX Runtime's own tools make."""

import pytest
from support import models
from support.command import error_of, faulty, nodes_of, report_of
from support.conversions import layers, to_float16, to_int8


def check(converted, source, *flags):
    files = "--reference-model", source.model, "--inputs", source.inputs
    return report_of("check", converted, *files, *flags)


def printed_options(report):
    options = {}
    exec(report["workaround"]["code"], {}, options)
    assert [*options.values()] == [report["keep_in_float32"]] and report["healed"]
    return options


@pytest.mark.parametrize("keep_io_types", [True, False])
def test_an_overflow_is_named_and_the_printed_list_avoids_it(tmp_path, keep_io_types):
    source, limits = layers(tmp_path, gain=300), ("--rtol", "0.02", "--atol", "0.01")
    report = check(to_float16(source.model, tmp_path / "a.onnx", keep_io_types), source, *limits)

    assert (report["first_overflow"], nodes_of(report)) == ("square", [["square"]])
    assert set(report["keep_in_float32"]) <= {"square", "mean", "root"}
    again = to_float16(source.model, tmp_path / "b.onnx", keep_io_types, **printed_options(report))
    assert check(again, source, *limits)["verdict"] == "pass"


def test_with_no_tolerance_the_rounding_of_the_narrow_format_decides(tmp_path):
    for gain, verdict in ((1, "pass"), (300, "fail")):
        source = layers(tmp_path, gain)
        assert check(to_float16(source.model, tmp_path / "a.onnx"), source)["verdict"] == verdict


def test_with_no_tolerance_a_quantised_model_gets_a_verdict(tmp_path):
    for outlier, verdict in ((1, "pass"), (300, "fail")):
        source = layers(tmp_path, outlier=outlier)
        assert check(to_int8(source, tmp_path / "a.onnx"), source)["verdict"] == verdict


def test_the_layer_that_quantises_worst_is_kept(tmp_path):
    source, limits = layers(tmp_path, outlier=300), ("--rtol", "0.05", "--atol", "0.1")
    report = check(to_int8(source, tmp_path / "a.onnx"), source, *limits)

    assert report["ranking"][0]["name"] == "third" and report["culprits"][0]["kind"] == "precision"
    assert {each["name"] for each in report["ranking"]} == {"first", "second", "third"}
    assert "third" in report["keep_in_float32"] and len(report["keep_in_float32"]) < 3
    again = to_int8(source, tmp_path / "b.onnx", **printed_options(report))
    assert check(again, source, *limits)["verdict"] == "pass"


def test_a_relu_that_was_folded_into_a_quantisation_is_no_error(tmp_path):
    source = layers(tmp_path)
    report = check(to_int8(source, tmp_path / "a.onnx", is_static=True), source)

    assert 0 < report["ranking"][0]["relative_rms_error"] < 0.1


def test_a_tolerance_that_nothing_meets(tmp_path):
    source = layers(tmp_path)
    half = to_float16(source.model, tmp_path / "a.onnx", keep_io_types=False)
    report = check(half, source, "--rtol", "1e-7", "--atol", "0")

    assert (report["verdict"], report["keep_in_float32"], report["healed"]) == ("fail", None, False)


def test_a_target_that_hangs_is_stopped_at_the_timeout(tmp_path):
    source = layers(tmp_path)
    half = to_float16(source.model, tmp_path / "a.onnx")
    files = "--reference-model", source.model, "--inputs", source.inputs
    message = error_of("check", half, *files, "--target", faulty("--do", "hang"), "--timeout", "1")

    assert "cannot be run" in message and "1 s" in message


@pytest.mark.full
def test_the_real_int8_minilm_is_ranked():
    report = check(models.minilm_int8().model, models.minilm(), "--rtol", "0", "--atol", "0.25")

    errors = [each["relative_rms_error"] for each in report["ranking"]]
    assert errors == sorted(errors, reverse=True) and 1e-2 < errors[0] < 1
    assert {each["op"] for each in report["ranking"][:36]} <= {"MatMul", "Gather"}
    assert report["healed"] and 0 < len(report["keep_in_float32"]) < 36


@pytest.mark.full
def test_a_large_loss_is_no_pass_though_quantisation_explains_it():
    report = check(models.minilm_int8().model, models.minilm())
    assert report["verdict"] == "inconclusive" and "over 10%" in report["unchecked"][-1]["reason"]
