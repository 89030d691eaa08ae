"""Errors that masks, large neighbours or flips must not excuse, and how small an error shows."""

import numpy as np
import pytest
import torch

import culpa

pytestmark = pytest.mark.filterwarnings("ignore")


def report_on(kernel, reference, *inputs):
    checked = culpa.checked(kernel, reference, max_dump_bytes=1)
    checked(*inputs)
    return checked.report


def normal(*shape, scale=1.0, dtype=torch.float32):
    generator = torch.Generator().manual_seed(sum(shape))
    return (torch.randn(shape, generator=generator) * scale).to(dtype)


@pytest.mark.parametrize(
    ("dtype", "masked"), [(np.float32, -1e9), (np.float16, -1e4), (np.float16, -65504)]
)
def test_a_mask_hides_no_error(dtype, masked):
    scores, mask = (
        normal(64, 64).numpy().astype(dtype),
        np.triu(np.full((64, 64), masked, dtype), 1),
    )

    assert report_on(lambda s, m: 2 * s + m, np.add, scores, mask).verdict == "fail"


def quantise(x):
    return (x.float() / 0.03).round().clamp(-128, 127).to(torch.int8)


def argmax(x):
    return x.argmax(-1)


def without_last(count, function):
    return lambda x: function(x) * (torch.arange(len(x)) < len(x) - count)


@pytest.mark.parametrize(
    ("kernel", "reference", "x"),
    [
        (
            lambda x: (x.float() / 0.03).round().int().to(torch.int8),
            quantise,
            normal(16384, scale=1.6, dtype=torch.bfloat16),
        ),
        (without_last(128, quantise), quantise, normal(16384, dtype=torch.float16)),
        (without_last(1, argmax), argmax, normal(512, 1000, dtype=torch.bfloat16)),
    ],
    ids=["wraps", "no-tail", "last-row"],
)
def test_flipped_steps_excuse_no_other_integer(kernel, reference, x):
    assert report_on(kernel, reference, x).verdict == "fail"


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_large_elements_do_not_excuse_small_ones(dtype):
    x, scores = normal(4096, scale=2.5, dtype=dtype), normal(16, 1024, scale=4, dtype=dtype)

    def softmax(x):
        return x.softmax(-1)

    assert report_on(lambda x: x.exp() * (x >= 0), torch.exp, x).verdict == "fail"
    assert report_on(lambda x: softmax(x) * (softmax(x) > 1e-4), softmax, scores).verdict == "fail"


def test_a_float32_result_of_16_bit_inputs_is_held_to_their_limits():
    inputs = normal(64, 512, dtype=torch.bfloat16), normal(512, 48, dtype=torch.bfloat16)

    def matmul(a, b):
        return a.float() @ b.float()

    assert report_on(lambda a, b: matmul(a, b) * 1.2, matmul, *inputs).verdict == "fail"
    assert report_on(lambda a, b: matmul(a[:, :-32], b[:-32]), matmul, *inputs).verdict == "fail"


def test_only_a_function_that_levels_off_may_lose_digits_near_zero():
    x = normal(4096, scale=1e-5)

    assert report_on(lambda x: 1 - 2 / ((2 * x).exp() + 1), torch.tanh, x).verdict != "fail"
    assert report_on(lambda x: x.exp() - 1, torch.expm1, x).verdict == "fail"


def test_subnormal_inputs_may_be_flushed():
    def flushing(a, b):
        return torch.where(a.abs() < torch.finfo(a.dtype).tiny, 0, a) * b

    inputs = normal(4096, scale=1e-37), normal(1, 4096, scale=1e10)

    assert report_on(flushing, torch.mul, *inputs).verdict == "pass"


# The table in docs/verdict.md: a common factor, random signs, and one element.
SMALLEST_CAUGHT = {
    torch.float64: (6.2e-15, 6.2e-15, 2.9e-14),
    torch.float32: (1.4e-5, 1.4e-5, 8.2e-5),
    torch.float16: (0.00089, 0.0014, 0.0075),
    torch.bfloat16: (0.0071, 0.011, 0.064),
}


@pytest.mark.parametrize("dtype", SMALLEST_CAUGHT, ids=str)
def test_the_smallest_error_that_is_caught(dtype):
    inputs = normal(64, 256, dtype=dtype), normal(256, 48, dtype=dtype)
    exact = inputs[0].double() @ inputs[1].double()
    one_element = torch.zeros_like(exact)
    one_element[5, 7] = exact.square().mean().sqrt()
    patterns = exact, exact * normal(64, 48).sign(), one_element

    def report_with(error):
        return report_on(lambda a, b: (exact + error).to(dtype), torch.matmul, *inputs)

    for pattern, size in zip(patterns, SMALLEST_CAUGHT[dtype], strict=True):
        assert report_with(1.25 * size * pattern).verdict == "fail"
        assert report_with(0.8 * size * pattern).verdict == "pass"
    smallest = SMALLEST_CAUGHT[dtype][0]
    assert report_with(0.8 * smallest * exact).sensitivity == pytest.approx(
        smallest, rel=0.25, abs=0
    )
