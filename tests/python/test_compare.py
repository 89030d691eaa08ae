import sys
import tracemalloc

import ml_dtypes
import numpy as np
import pytest
import torch

import culpa

SMALL_FLOATS = ["float4_e2m1fn", "float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2",
                "float8_e5m2fnuz", "float8_e8m0fnu", "bfloat16", "float16"]  # fmt: skip
SHARED_FORMATS = [*SMALL_FLOATS[1:], "float32", "float64", "complex64", "complex128", "bool",
                  "int8", "int16", "int32", "int64",
                  "uint8", "uint16", "uint32", "uint64"]  # fmt: skip


def test_statistics_agree_with_numpy():
    random = np.random.default_rng(0)
    expected = random.normal(size=(1100, 1000)).astype(np.float32)
    actual = np.asfortranarray(expected + random.normal(0, 1e-5, expected.shape), np.float32)
    a, e = actual.astype(float), expected.astype(float)
    error = abs(a - e)

    result = culpa.compare(actual, expected)
    assert result.mismatch_share == np.mean(error > 1e-5 + 1.3e-6 * abs(e))
    assert result.rms_error == pytest.approx(np.sqrt(np.mean(error**2)), rel=1e-5)
    cosine = np.vdot(a, e) / np.linalg.norm(a) / np.linalg.norm(e)
    assert 1 - result.cosine == pytest.approx(1 - cosine, rel=1e-2)
    for worst, errors in [
        (result.worst_absolute, error),
        (result.worst_relative, error / abs(e)),
        (result.worst_ulps, error / np.spacing(abs(expected))),
    ]:
        assert worst == (errors.max(), (), np.unravel_index(errors.argmax(), errors.shape))


@pytest.mark.parametrize("name", SMALL_FLOATS)
def test_codes_have_the_values_that_ml_dtypes_gives_them(name):
    dtype = np.dtype(name)
    codes = np.arange(1 << ml_dtypes.finfo(dtype).bits, dtype=f"u{dtype.itemsize}").view(dtype)
    one = np.ones((), dtype)
    for code in codes[:: 1 if len(codes) <= 256 else 32]:
        result, value = culpa.compare(code, one), float(code)
        assert result.nan_disagreements == np.isnan(value)
        assert result.infinity_disagreements == np.isinf(value)
        assert result.rms_error == pytest.approx(abs(value - 1) if np.isfinite(value) else 0)


@pytest.mark.parametrize("name", SHARED_FORMATS)
def test_pytorch_and_numpy_can_be_mixed(name):
    values = np.array([[1, 2, 4], [8, 16, 32]], np.float32)
    tensor = torch.from_numpy(values).to(getattr(torch, name))
    assert culpa.compare(tensor.T[1:], values.astype(name).T[1:]).elements == 4
    culpa.assert_close(tensor.T[1:], values.astype(name).T[1:])


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.complex128])
def test_default_tolerances_are_those_of_torch(dtype):
    rtol, atol = torch.testing._comparison.default_tolerances(dtype)
    result = culpa.compare(torch.zeros(1, dtype=dtype), torch.ones(1, dtype=dtype))
    assert f"rtol={rtol}, atol={atol}" in str(result)


def test_each_tolerance_can_be_given_alone():
    assert not culpa.compare(101.0, 100.0)
    assert culpa.compare(101.0, 100.0, rtol=0.01)
    assert culpa.compare(101, 100, atol=1)
    with pytest.raises(ValueError, match="zero or more"):
        culpa.compare(1.0, 1.0, rtol=-1)


@pytest.mark.parametrize(
    "array",
    [
        np.arange(24.0).reshape(2, 3, 4)[::-1, :, ::2],
        np.broadcast_to(np.arange(3), (4, 3)),
        np.arange(5, dtype=">f4"),
        np.array([(1, 2), (3, 4)], "u1,f4")["f1"],
        np.frombuffer(bytes(range(129)), np.float32, offset=1),
        np.arange(-4, 4).astype(ml_dtypes.int4)[::-3],
        np.zeros((3, 0)),
        np.float32(2),
    ],
)
def test_numpy_layouts(array):
    culpa.assert_close(array, np.array(array, array.dtype.newbyteorder("="), order="C"))


def test_pytorch_views_and_layouts():
    z = torch.tensor([1 + 2j, 3 - 4j])
    culpa.assert_close(z.conj(), torch.tensor([1 - 2j, 3 + 4j]))
    culpa.assert_close(z.conj().imag, torch.tensor([-2.0, 4.0]))
    culpa.assert_close(torch.nn.Parameter(torch.ones(2)), torch.ones(2, requires_grad=True) * 1)
    culpa.assert_close(torch.eye(2).to_sparse(), torch.eye(2))
    culpa.assert_close(torch.tensor(7).expand(2, 2), np.full((2, 2), 7))
    culpa.assert_close(torch.empty(0, 2), torch.empty(0, 2))


@pytest.mark.filterwarnings("ignore:Accessing the data pointer")
def test_tensors_without_usable_data_are_refused():
    with torch._subclasses.FakeTensorMode():
        fake = torch.ones(2)
    with pytest.raises(ValueError, match="has no data"):
        culpa.compare(fake, fake)
    with pytest.raises(ValueError, match="found str_"):
        culpa.compare(np.array(["a"]), np.array(["a"]))
    with pytest.raises(TypeError, match="found set"):
        culpa.compare({1}, {1})


def test_arrays_are_neither_copied_nor_kept():
    array = np.ones((1000, 1000)).T
    references = sys.getrefcount(array)
    tracemalloc.start()
    result = culpa.compare(array, array)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert result.matches
    assert peak < array.nbytes / 100
    assert sys.getrefcount(array) == references


def test_nan_and_infinity_must_agree_in_place():
    values = np.array([np.nan, np.inf, -np.inf, 1])
    assert culpa.compare(values, values)
    result = culpa.compare(values, values[::-1])
    assert (result.mismatches, result.nan_disagreements, result.infinity_disagreements) == (4, 2, 2)


def test_containers_pool_their_statistics():
    actual, expected = np.array([1.0, 2, 3, -9, 5]), np.array([1.0, 3, 3, 4, 5])

    def nest(array):
        return {"a": array[:2], "b": [None, "label", (array[2:],)]}

    nested, flat = culpa.compare(nest(actual), nest(expected)), culpa.compare(actual, expected)
    assert (nested.elements, nested.mismatches) == (5, 2)
    assert (nested.rms_error, nested.cosine) == pytest.approx((flat.rms_error, flat.cosine))
    assert nested.worst_absolute == (13, ("b", 2, 0), (1,))


@pytest.mark.parametrize(
    ("actual", "expected", "message"),
    [
        (np.zeros(2), np.zeros((2, 1)), "got float64[2], expected float64[2, 1]"),
        ([1], [1.0], "at [0]: got int64[], expected float64[]"),
        ([1], (1, 2), "got a length of 1, expected 2"),
        ({"a": 1}, {"b": 1}, "the key 'b' is missing\nthe key 'a' is not expected"),
        ({"a": None}, {"a": np.zeros(1)}, "at ['a']: got None, expected ndarray"),
        ([], {}, "got list, expected dict"),
        ("a", "b", "got 'a', expected 'b'"),
    ],
)
def test_a_different_structure_fails_without_raising(actual, expected, message):
    result = culpa.compare(actual, expected)
    assert not result
    assert str(result) == message


def test_assert_close_says_where_and_how_much():
    with pytest.raises(AssertionError) as failure:
        culpa.assert_close({"ids": [np.array([3, 5])]}, {"ids": [np.array([3, 4])]})
    assert str(failure.value).splitlines()[:3] == [
        "at ['ids'][0]: 1 of 2 elements (50%) of int64[2] differ beyond rtol=0, atol=0",
        "  first mismatch          at [1]: got 5, expected 4",
        "  worst absolute error    1 at [1]: got 5, expected 4",
    ]


def test_a_long_list_of_problems_is_cut():
    assert str(culpa.compare([0] * 25, [1] * 25)).endswith("\nand 15 more")


def test_the_output_of_a_language_model_is_compared_with_its_cache():
    from transformers import DynamicCache
    from transformers.modeling_outputs import CausalLMOutputWithPast

    def output(key):
        cache = DynamicCache()
        cache.update(torch.full([1, 1, 2, 2], key), torch.ones(1, 1, 2, 2), 0)
        return CausalLMOutputWithPast(logits=torch.ones(3), cache=cache)

    assert culpa.compare(output(1.0), output(1.0)).elements >= 11
    assert culpa.compare(output(1.0), output(1.0))
    assert "['cache']['layers[0].keys']" in str(culpa.compare(output(2.0), output(1.0)))


@pytest.mark.parametrize(
    "mistake",
    [
        lambda: culpa.compare(object(), object()),
        lambda: culpa.hunt("model.onnx", target="onnx", inputs={1: np.ones(1)}),
        lambda: culpa.hunt("model.onnx", target="onnx", inputs=[3]),
        lambda: culpa.check_kernels(only=[3]),
    ],
)
def test_an_argument_of_the_wrong_type_is_a_type_error(mistake):
    with pytest.raises(TypeError, match=r"expected a tensor|wrong type"):
        mistake()
