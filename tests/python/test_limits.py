"""A file past a limit is refused at once, and in little memory."""

import resource
import struct
import zipfile

import numpy as np
import pytest
from support.command import culpa
from support.graphs import chain, parse


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(tag, payload):
    return varint(tag << 3 | 2) + varint(len(payload)) + payload


def model_of(graph):
    return b"\x08\x08" + field(7, graph + field(12, field(1, b"y"))) + field(8, b"\x10\x12")


def nested(depth):
    node = field(4, b"If")
    for _ in range(depth):
        node = field(4, b"If") + field(5, field(6, field(1, node)))
    return model_of(field(1, node))


def npy(header):
    return b"\x93NUMPY\x02\x00" + struct.pack("<I", len(header)) + header


def refusal(*arguments):
    def confine():
        resource.setrlimit(resource.RLIMIT_DATA, (300 << 20, 300 << 20))
        # Time on the CPU, unlike that on the clock, does not depend on what else runs.
        resource.setrlimit(resource.RLIMIT_CPU, (1, 1))

    run = culpa(*arguments, preexec_fn=confine)
    assert run.returncode == 2, run.stderr
    return run.stderr


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: model_of(b"\x0a\x00" * 20_000_000), "more than 1000000 nodes"),
        (lambda: model_of(b"\x5a\x00" * 20_000_000), "more than 1000000 weights, inputs"),
        (lambda: model_of(field(1, b"\x2a\x00" * 20_000_000)), "attributes of a node"),
        (lambda: model_of(field(5, b"\x08\x01" * 65)), "more than 64 axes"),
        (lambda: nested(2000), "nest more than 64 deep"),
    ],
)
def test_models(tmp_path, make, words):
    (tmp_path / "model.onnx").write_bytes(make())
    np.save(tmp_path / "x.npy", 0)
    assert words in refusal("diff", *[tmp_path / "x.npy"] * 2, "--model", tmp_path / "model.onnx")


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("a.npy", npy(b"{'shape': (" + b"1," * 1000), "more than 64 axes"),
        ("a.npy", npy(b" " * (2 << 20)), "bytes in the header"),
        ("a.safetensors", struct.pack("<Q", 1 << 40) + b"{}", "header claims"),
        ("a.json", b"[" * 1_000_000, "nest more than 100 deep"),
    ],
    ids=["rank", "header", "safetensors", "nesting"],
)
def test_tensor_files(tmp_path, name, content, words):
    (tmp_path / name).write_bytes(content)
    assert words in refusal("diff", tmp_path / name, tmp_path / name)


def test_an_archive_that_unpacks_to_too_much(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.npz", "w", zipfile.ZIP_DEFLATED) as archive:
        for number in range(20):
            archive.writestr(f"{number}.npy", b"")
            archive.infolist()[-1].file_size = 1 << 30
    assert "bytes to unpack" in refusal("diff", tmp_path / "a.npz", tmp_path / "a.npz")


def test_an_input_too_large_to_make_up(tmp_path):
    model = parse("g (float[100000, 100000] x) => (float[100000, 100000] y) { y = Neg (x) }")
    path = chain(tmp_path, 1).model
    path.write_bytes(model.SerializeToString())
    run = culpa("hunt", path, "--target", "onnxruntime")
    assert run.returncode == 2 and "which would be made up" in run.stderr
