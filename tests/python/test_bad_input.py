"""Bad input gets one message that names the cause and what was expected, and exit code 2."""

import gzip
import lzma

import numpy as np
import onnx
import pytest
from support.cases import ONNX_CASES, save
from support.command import error_of, faulty, hunt
from support.graphs import chain, normal, parse

CASE = ONNX_CASES["ort-layernorm-keepdims-off"]


@pytest.fixture
def saved(tmp_path):
    return CASE.write(tmp_path / "model")


def hunt_error(saved, *arguments, target="onnxruntime"):
    return error_of("hunt", saved.model, "--inputs", saved.inputs, "--target", target, *arguments)


def test_missing_files(saved):
    saved.inputs.unlink()
    assert "inputs.npz: No such file" in hunt_error(saved)
    saved.model.unlink()
    assert "model.onnx: No such file" in hunt_error(saved)


def test_a_model_cut_anywhere(saved):
    whole = saved.model.read_bytes()
    for length in range(0, len(whole), 7):
        saved.model.write_bytes(whole[:length])
        assert "ONNX model" in hunt_error(saved), length


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"Hello, world. This is text.\n", "not an ONNX model"),
        (b"PK\x03\x04" + bytes(range(40)), "zip archive"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (b"\x14\0\0\0ORTM" + bytes(40), ".ort format"),
        (b"\x1c\0\0\0TFL3" + bytes(40), "LiteRT"),
        (b"<!DOCTYPE html><title>404</title>", "web page"),
    ],
)
def test_other_files(saved, content, cause):
    saved.model.write_bytes(content)
    assert cause in hunt_error(saved)


@pytest.mark.parametrize("form", ["onnxtxt", "textproto", "json"])
@pytest.mark.filterwarnings("ignore:The onnxtxt format is experimental")
def test_a_model_as_text(saved, form):
    onnx.save(onnx.load(saved.model), saved.model, format=form)
    assert "an ONNX model as text" in hunt_error(saved)


@pytest.mark.parametrize(("pack", "cause"), [(gzip.compress, "gunzip"), (lzma.compress, "unxz")])
def test_a_packed_model(saved, pack, cause):
    saved.model.write_bytes(pack(saved.model.read_bytes()))
    assert cause in hunt_error(saved)


@pytest.mark.parametrize(
    ("nodes", "cause"),
    [
        ("[p] a = Add (x, b)  [q] b = Neg (a)  [r] y = Neg (b)", "has a cycle: node '"),
        ("[p] y = Add (x, ghost)", "node 'p' names the value 'ghost'"),
        ("y = Neg (x)  y = Abs (x)", "'y' is defined twice"),
        ("y = Imaginary (x)", "cannot run the model"),
    ],
)
def test_ill_formed_graphs(nodes, cause, tmp_path):
    model = parse(f"g (float[2] x) => (float[2] y) {{ {nodes} }}")
    assert cause in hunt_error(save(model, {"x": normal(2)}, tmp_path))


@pytest.mark.parametrize(
    ("location", "cause"),
    [
        ("gone.data", "is missing"),
        ("short.data", "cut short"),
        ("../secret", "outside the model's folder"),
        ("{outside}", "outside the model's folder"),
        ("link", "outside the model's folder"),
    ],
)
def test_bad_external_data(saved, location, cause, tmp_path):
    (tmp_path / "secret").write_bytes(bytes(64))
    (saved.model.parent / "short.data").write_bytes(bytes(2))
    (saved.model.parent / "link").symlink_to(tmp_path / "secret")
    model = CASE.model()
    tensor = model.graph.initializer[0]
    onnx.external_data_helper.set_external_data(tensor, "x", 0, 4)
    tensor.external_data[0].value = location.format(outside=tmp_path / "secret")
    tensor.ClearField("raw_data")
    saved.model.write_bytes(model.SerializeToString())

    assert cause in hunt_error(saved)


@pytest.mark.parametrize(
    ("inputs", "cause"),
    [
        ({"z": normal(4, 4)}, "names the input 'z'"),
        ({}, "lacks the input 'x'"),
        ({"x": normal(4, 5)}, "as float32[4, 5]"),
        ({"x": normal(16)}, "as float32[16]"),
        ({"x": np.ones((4, 4), bool)}, "as bool[4, 4]"),
    ],
)
def test_inputs_that_do_not_fit(saved, inputs, cause):
    np.savez(saved.inputs, **inputs)
    message = hunt_error(saved)

    assert cause in message
    assert "float32[4, 4]" in message.partition("expected")[2]


@pytest.mark.parametrize(
    ("target", "cause"),
    [
        ("tensorrt", "expected one of onnxruntime, openvino"),
        ("onnxruntime:opt=most", "expected one of none, basic, extended, all"),
        ("onnxruntime:speed=9", "no option 'speed'; expected one of opt"),
        ("onnxruntime:provider=abacus", "no provider abacus"),
        ("onnxruntime:opt", "expected key=value"),
        ("openvino:device=ABACUS", "no device ABACUS"),
        ("onnxruntime:python=/no/such/python", "cannot start /no/such/python"),
        ("onnxruntime:python=/bin/true", "ended unexpectedly"),
        ("exec", "needs a command"),
        ("exec:cmd=no-such-tool", "no-such-tool was not found"),
        ("exec:cmd=false", "fails even on a model that only copies its input"),
    ],
)
def test_bad_back_ends(saved, target, cause):
    assert cause in hunt_error(saved, target=target)


def test_a_check_accuses_no_node_on_a_target_that_runs_nothing(saved):
    assert "only copies its input" in error_of("check", saved.model, "--target", "exec:cmd=false")


def test_a_back_end_that_is_not_installed(saved, environment_with):
    python = environment_with(lambda name: name.startswith("numpy"))
    message = hunt_error(saved, target=f"openvino:python={python}")

    assert f"{python} -m pip install openvino" in message


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--rtol", "-1"], "not negative"),
        (["--max-memory", "lots"], "as in 512M"),
        (["--timeout", "0"], "--timeout"),
        (["--input-shapes", "x:[4,5]"], "expected float32[4, 4]"),
        (["--val-range", "z:[0,1]"], "names the input 'z'"),
        (["--val-range", "[2,1]"], "a low and a high end"),
        (["--check", "true"], "either --target SPEC or --check CMD"),
        (["--colour"], "--colour"),
    ],
)
def test_bad_flags(saved, flags, cause):
    assert cause in error_of("hunt", saved.model, "--target", "onnxruntime", *flags)


def test_an_out_folder_with_other_files_is_left_alone(saved, tmp_path):
    out = tmp_path / "found"
    out.mkdir()
    (out / "report.json").write_text("mine")

    assert "culpa did not write" in hunt_error(saved, "--out", out)
    assert [(path.name, path.read_text()) for path in out.iterdir()] == [("report.json", "mine")]


def test_an_earlier_report_is_replaced_but_survives_a_failed_job(saved, tmp_path):
    out = tmp_path / "found"
    hunt(saved, "onnxruntime", "--out", out)
    hunt_error(saved, "--out", out, target="tensorrt")
    assert (out / "culprit-1" / "repro.py").is_file()

    hunt(chain(tmp_path, 2), faulty(), "--out", out)
    assert {path.name for path in out.glob("[!.]*")} == {"report.json", "report.html"}


def test_an_index_out_of_range_is_not_blamed_on_the_back_end_that_notices(tmp_path):
    model = parse("g (float[3] x, int64[1] i) => (float[1] y) { y = Gather (x, i) }")
    saved = save(model, {"x": normal(3), "i": np.array([7])}, tmp_path)

    assert "Check the inputs" in hunt_error(saved)
