import io
import zipfile

import ml_dtypes
import numpy as np
import pytest

from culpa import _core

NUMPY_FORMATS = [np.dtype(code) for code in "?bhiqBHIQefdFD"]
ML_FORMATS = [
    np.dtype(getattr(ml_dtypes, name))
    for name in ["int4", "uint4", "float4_e2m1fn", "float8_e4m3fn", "float8_e4m3fnuz",
                 "float8_e5m2", "float8_e5m2fnuz", "float8_e8m0fnu", "bfloat16"]
]  # fmt: skip


def sample(dtype):
    return np.arange(1, 25).reshape(2, 3, 4).astype(dtype)


def assert_same(actual, expected):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    assert actual.tobytes() == expected.tobytes()


def npy_with_header(text):
    return b"\x93NUMPY\x01\x00" + len(text).to_bytes(2, "little") + text.encode() + bytes(8)


@pytest.fixture
def npy(tmp_path):
    return tmp_path / "array.npy"


@pytest.fixture
def npz(tmp_path):
    return tmp_path / "arrays.npz"


@pytest.mark.parametrize("dtype", NUMPY_FORMATS, ids=str)
@pytest.mark.parametrize("byte_order", "<>")
@pytest.mark.parametrize("order", "CF")
def test_reads_what_numpy_saves(npy, dtype, byte_order, order):
    np.save(npy, sample(dtype).astype(dtype.newbyteorder(byte_order), order=order))
    assert_same(_core.read_npy(npy), sample(dtype))


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize("shape", [(), (0,), (2, 0, 3), (5,)])
def test_reads_every_version_and_rank(npy, version, shape):
    array = np.ones(shape, np.float32)
    with npy.open("wb") as file:
        np.lib.format.write_array(file, array, version)
    assert_same(_core.read_npy(npy), array)


@pytest.mark.parametrize("dtype", NUMPY_FORMATS + ML_FORMATS, ids=str)
def test_numpy_and_culpa_read_what_culpa_writes(npy, npz, dtype):
    array = sample(dtype).transpose(2, 0, 1)[::-2]
    _core.write_npy(npy, array)
    _core.write_npz(npz, {"x": array})
    assert_same(np.load(npy).view(dtype), array)
    assert_same(np.load(npz)["x"].view(dtype), array)
    assert_same(_core.read_npy(npy), array)
    assert_same(_core.read_npz(npz)["x"], array)


@pytest.mark.parametrize("dtype", ML_FORMATS, ids=str)
def test_raw_bytes_take_the_format_that_the_caller_expects(npy, npz, dtype):
    np.save(npy, sample(dtype))
    np.savez(npz, x=sample(dtype))
    assert_same(_core.read_npy(npy, dtype.name), sample(dtype))
    assert_same(_core.read_npz(npz, {"x": dtype.name})["x"], sample(dtype))


@pytest.mark.parametrize("dtype", [ml_dtypes.bfloat16, ml_dtypes.float8_e5m2, np.int8])
def test_a_format_that_the_file_tells_wins(npy, dtype):
    np.save(npy, sample(dtype))
    assert_same(_core.read_npy(npy, "int4"), sample(dtype))


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed, None])
@pytest.mark.parametrize("names", [[], ["z", "/layer.0/出力:0", "a.npy", "folder/"]])
def test_archives_keep_names_and_order(npz, save, names):
    arrays = {name: np.zeros((i, 1000)) + i for i, name in enumerate(names)}
    if save:
        save(npz, **arrays)
    else:
        _core.write_npz(npz, arrays)
    read = _core.read_npz(npz)
    assert list(read) == np.load(npz).files == names
    for name in names:
        assert_same(read[name], arrays[name])


def test_reads_a_zip64_directory(npz, monkeypatch):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 16)
    np.savez(npz, a=sample("f"), b=sample("q"))
    assert b"PK\x06\x06" in npz.read_bytes()
    assert_same(_core.read_npz(npz)["b"], sample("q"))


@pytest.mark.parametrize("dtype", ["<U5", ">U5", "S5"])
def test_strings_are_read(npz, dtype):
    words = [["", "007"], ["7", "Köln" if "U" in dtype else "Bonn"]]
    np.savez(npz, x=np.asfortranarray(np.array(words, dtype)))
    assert _core.read_npz(npz)["x"].tolist() == words


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.array([{}]), "pickled Python objects"),
        (np.zeros(1, [("x", "f4")]), "records"),
        (np.zeros(1, "datetime64[s]"), "type code"),
        (sample(ml_dtypes.int4), "raw bytes"),
    ],
)
def test_refuses_what_is_not_numbers(npz, array, message):
    np.savez(npz, x=array)
    with pytest.raises(ValueError, match=f'arrays.npz: array "x": .*{message}'):
        _core.read_npz(npz)


@pytest.mark.parametrize(
    ("shape", "message"),
    [
        ("(1000000000000,)", "needs 4000000000000 bytes, found 8"),
        ("(4294967296, 4294967296)", "too many elements"),
        ("(-1,)", "negative size"),
        ("(1" + "0" * 30 + ",)", "expected a size"),
    ],
)
def test_refuses_a_forged_shape(npy, shape, message):
    npy.write_bytes(npy_with_header(f"{{'descr':'>f4','fortran_order':False,'shape':{shape}}}"))
    with pytest.raises(ValueError, match=message):
        _core.read_npy(npy)


@pytest.mark.parametrize(
    ("field", "value", "message"),
    [("file_size", 1 << 32, "more than the archive can hold"), ("CRC", 1, "damaged")],
)
def test_refuses_a_forged_directory(npz, field, value, message):
    content = io.BytesIO()
    np.save(content, sample("f"))
    with zipfile.ZipFile(npz, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("x.npy", content.getvalue())
        setattr(archive.filelist[0], field, value)
    with pytest.raises(ValueError, match=message):
        _core.read_npz(npz)
