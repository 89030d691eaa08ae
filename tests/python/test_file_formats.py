"""Files that the real libraries write, and that they read."""

import json
import os
import pickle

import ml_dtypes
import numpy as np
import onnx
import pytest
import safetensors.numpy
import safetensors.torch
import torch
from onnx import numpy_helper
from polygraphy.comparator import RunResults
from polygraphy.json import load_json, save_json
from support.cases import load_arrays
from support.command import error_of, report_of
from support.graphs import write

from culpa import _core

# A negative zero, a subnormal and a NaN with a payload; integers that no float64 holds.
FLOATS = np.array([[0x80000000, 1, 0x7FC00123], [0x3DCCCCCD, 0xFF800000, 0x7F7FFFFF]], np.uint32)
INPUTS = {"x": FLOATS.view(np.float32), "ids": np.array([2**63 - 1, -(2**53) - 1])}
MODEL = """g (float[N, 3] x, int64[2] ids) => (float[N, 3] y, int64[2] z) {
    y = Identity (x)
    z = Identity (ids)
}"""
FORMATS = [
    *(np.dtype(code).name for code in "?bhiqBHIQefdF"),
    *("bfloat16", "float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz"),
]


def arrays_of(formats):
    values = np.arange(1, 7).reshape(2, 3)
    return {name: values.astype(getattr(ml_dtypes, name, name)) for name in formats}


def to_torch(arrays):
    return {
        name: torch.from_numpy(array.view(np.uint8).copy()).view(getattr(torch, array.dtype.name))
        for name, array in arrays.items()
    }


def save_results(runners, path):
    results = RunResults()
    for name, samples in runners.items():
        results.add(samples, runner_name=name)
    results.save(str(path))


def save_data_set(arrays, path, role="input", named=False):
    folder = path / "test_data_set_0"
    folder.mkdir(parents=True)
    for k, (name, array) in enumerate(arrays.items()):
        tensor = numpy_helper.from_array(array, name if named else None)
        onnx.save_tensor(tensor, folder / f"{role}_{k}.pb")


def save_each(arrays, path, extension, save):
    path.mkdir()
    for name, array in arrays.items():
        with (path / f"{name}{extension}").open("wb") as file:
            save(file, array)


def bits_of(arrays):
    return {name: (array.dtype, array.shape, array.tobytes()) for name, array in arrays.items()}


def diff(expected, actual, *arguments):
    return report_of("diff", expected, actual, "--rtol", 0, "--atol", 0, *arguments)["verdict"]


@pytest.fixture
def model(tmp_path):
    return write(tmp_path, MODEL, INPUTS).model


def check(model, *arguments):
    return report_of("check", model, "--target", "onnxruntime", "--reference", "onnx", *arguments)


def refusal(model, *arguments):
    return error_of("check", model, "--target", "onnxruntime", *arguments)


def test_inputs_are_read_bit_for_bit(model, tmp_path):
    writers = {
        "positional.NPZ": lambda path: np.savez(path.open("wb"), *INPUTS.values()),
        "npy files": lambda path: save_each(INPUTS, path, ".NPY", np.save),
        "bare données": lambda path: save_each(INPUTS, path, ".raw", lambda f, a: a.tofile(f)),
        "a.safetensors": lambda path: safetensors.numpy.save_file(INPUTS, path),
        "sets": lambda path: save_data_set(INPUTS, path),
        "tuple.PTH": lambda path: torch.save(tuple(to_torch(INPUTS).values()), path),
        "feeds.json": lambda path: save_json([INPUTS, INPUTS], str(path)),
    }
    arguments = []
    for name, save in writers.items():
        save(tmp_path / name)
        arguments += ["--inputs", tmp_path / name]
    report = check(model, *arguments, "--save-inputs", tmp_path / "all.json")

    assert list(map(bits_of, load_json(str(tmp_path / "all.json")))) == [bits_of(INPUTS)] * 8
    assert not any("cast" in note for note in report["notes"])


def test_the_libraries_read_what_culpa_writes(model, tmp_path):
    inputs, outputs = tmp_path / "in.safetensors", tmp_path / "out.json"
    saves = ["--save-inputs", inputs, "--save-outputs", outputs]
    check(model, "--inputs", tmp_path / "inputs.npz", *saves)

    assert bits_of(safetensors.numpy.load_file(inputs)) == bits_of(INPUTS)
    [[result]] = RunResults.load(str(outputs)).values()
    assert bits_of(result) == bits_of({"y": INPUTS["x"], "z": INPUTS["ids"]})


@pytest.mark.parametrize(
    ("name", "more_formats", "save"),
    [
        ("a.safetensors", ["float8_e8m0fnu"],
         lambda arrays, path: safetensors.torch.save_file(to_torch(arrays), path, {"by": "me"})),
        ("a.pt", ["complex128"], lambda arrays, path: torch.save(to_torch(arrays), path)),
        ("sets", ["complex128", "int4", "uint4", "float4_e2m1fn"],
         lambda arrays, path: save_data_set(arrays, path, "output", named=True)),
    ],
)  # fmt: skip
def test_every_dtype_of_a_format(name, more_formats, save, tmp_path):
    arrays = arrays_of(FORMATS + more_formats)
    save(arrays, tmp_path / name)
    _core.write_npz(tmp_path / "expected.npz", arrays)
    assert diff(tmp_path / "expected.npz", tmp_path / name) == "pass"


def test_nested_and_strided_pytorch_tensors(tmp_path):
    weight = torch.arange(6.0).reshape(2, 3).requires_grad_()
    nest = {"t": weight.T, "past": [(weight[1, 1], None, weight[:0])], "step": 3}
    torch.save(nest, tmp_path / "a.pt")
    values = weight.detach().numpy()
    flat = {"t": values.T, "past/0/0": values[1, 1], "past/0/2": values[:0], "step": 3}
    np.savez(tmp_path / "a.npz", **flat)
    assert diff(tmp_path / "a.npz", tmp_path / "a.pt") == "pass"


class MakesFolder:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


def test_nothing_is_unpickled_beyond_weights(tmp_path):
    torch.save({"x": MakesFolder(tmp_path / "ran")}, tmp_path / "a.pt")
    save_json([{"x": torch.ones(2)}], str(tmp_path / "a.json"))
    (tmp_path / "a.npy").write_bytes(pickle.dumps(MakesFolder(tmp_path / "ran")))

    for name, cause in [("a.pt", "only weights"), ("a.json", "pickled"), ("a.npy", ".npy")]:
        assert cause in error_of("diff", tmp_path / name, tmp_path / name).partition(": ")[2]
    assert not (tmp_path / "ran").exists()


def test_runners_must_agree(tmp_path):
    one, other = {"y": np.ones(3)}, {"y": np.zeros(3)}
    np.savez(tmp_path / "one.npz", **one)
    save_results({"a": [one], "b": [one]}, tmp_path / "agree.json")
    save_results({"a": [one], "b": [other]}, tmp_path / "differ.json")

    assert diff(tmp_path / "one.npz", tmp_path / "agree.json") == "pass"
    assert "'a' and 'b'" in error_of("diff", tmp_path / "one.npz", tmp_path / "differ.json")


def test_polygraphys_folder_of_iterations(tmp_path):
    samples = [{"y": np.full(3, k)} for k in range(2)]
    save_results({"a": samples}, tmp_path / "all.json")
    (tmp_path / "each").mkdir()
    for k, sample in enumerate(samples):
        save_results({"a": [sample]}, tmp_path / "each" / f"{k:010}.json")
    assert diff(tmp_path / "all.json", tmp_path / "each") == "pass"


def test_bare_data_needs_a_shape_that_fits(tmp_path):
    path = tmp_path / "y.bin"
    np.arange(6, dtype=np.int16).tofile(path)
    np.save(tmp_path / "y.npy", np.arange(6, dtype=np.int16).reshape(2, 3))

    assert diff(path, tmp_path / "y.npy", "--shape", "y:2x3", "--dtype", "int16") == "pass"
    assert "--shape" in error_of("diff", path, path)
    assert "takes 24" in error_of("diff", path, path, "--shape", "2x3", "--dtype", "float32")


def test_plain_json_is_cast_with_a_note(model, tmp_path):
    path = tmp_path / "typed.JSON"
    lists = {"ids": INPUTS["ids"].tolist(), "x:0": [[0.1, -np.inf, 2]]}
    path.write_text(json.dumps(lists, indent=1), encoding="utf-16", newline="\r\n")
    report = check(model, "--inputs", path, "--save-inputs", tmp_path / "read.npz")

    expected = {**INPUTS, "x": np.array(lists["x:0"], np.float32)}
    assert bits_of(load_arrays(tmp_path / "read.npz")) == bits_of(expected)
    [note] = [note for note in report["notes"] if "cast" in note]
    assert "'x'" in note and "from float64 to float32" in note


def test_inputs_that_cannot_be_cast_or_placed(model, tmp_path):
    np.savez(tmp_path / "huge.npz", x=np.full((1, 3), 1e300), ids=INPUTS["ids"])
    np.save(tmp_path / "lone.npy", INPUTS["x"])
    assert "'x' as float64[1, 3]" in refusal(model, "--inputs", tmp_path / "huge.npz")
    assert "holds one array, but the model" in refusal(model, "--inputs", tmp_path / "lone.npy")


LOADER = """
import numpy as np
from neighbour import COUNT

def feeds():
    x = np.zeros((1, 3), ">f4")
    for k in range(COUNT):
        x[:] = k
        print("made", k)
        yield {"x": x, "ids": [k, 7]}

def load_data():
    yield {"x": 1 / 0}

def endless():
    while True:
        yield {}

def starts_a_daemon():
    import os, subprocess
    subprocess.Popen(["sleep", "600"], close_fds=False)
    os._exit(7)

def reads_the_environment():
    import os
    raise ValueError("telemetry is off: " + os.environ["ORT_DISABLE_TELEMETRY"])

def dies():
    import os
    os.abort()
"""


@pytest.fixture
def loader(tmp_path):
    (tmp_path / "neighbour.py").write_text("COUNT = 3")
    (tmp_path / "loader.py").write_text(LOADER, encoding="utf-8-sig", newline="\r\n")
    return tmp_path / "loader.py"


def test_a_data_loader_may_reuse_its_arrays(model, loader, tmp_path):
    check(model, "--data-loader-script", f"{loader}:feeds", "--save-inputs", tmp_path / "in.json")
    assert [bits_of(feed) for feed in load_json(str(tmp_path / "in.json"))] == [
        bits_of({"x": np.full((1, 3), k, np.float32), "ids": np.array([k, 7])}) for k in range(3)
    ]


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        ("", "ZeroDivisionError at line 13"),
        (":absent", "no function 'absent'"),
        (":endless", "over 10000 samples"),
        (":dies", "died of SIGABRT"),
        (":starts_a_daemon", "exited with 7"),
    ],
)
def test_a_data_loader_that_fails(model, loader, function, cause):
    assert cause in refusal(model, "--data-loader-script", f"{loader}{function}")


def test_a_data_loader_runs_with_telemetry_off(model, loader, monkeypatch):
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY")
    script = f"{loader}:reads_the_environment"
    assert "telemetry is off: 1" in refusal(model, "--data-loader-script", script)
