"""Each planted fault is caught, with a message that points to it. Right kernels are left alone."""

import ctypes
import itertools
import subprocess
import sys
import time

import numpy as np
import pytest
import torch
from ml_dtypes import bfloat16, int4

from culpa.golden import Test, check, compiled, opencl


def culprit(report, kind, *phrases):
    assert report.verdict == "fail", report
    (found,) = report.culprits
    assert found.kind == kind, report
    for phrase in phrases:
        assert phrase in str(report), report
    return found


def matrices(rng, m, k, n, dtype=np.float32):
    return [rng.normal(size=shape).astype(dtype) for shape in ((m, k), (k, n))]


def vector(rng, n):
    return rng.normal(size=n).astype(np.float32)


def check_matmul(kernel, **options):
    return check(kernel, np.matmul, matrices, **{"sizes": {"m": 8, "k": 32, "n": 32}} | options)


def check_doubling(kernel, **options):
    return check(kernel, lambda x: 2 * x, vector, **{"sizes": {"n": 32}} | options)


def raw(array, count):
    """The memory from the array's first element on, as a C kernel sees it."""
    return np.lib.stride_tricks.as_strided(array, [count], [array.itemsize])


def test_a_dropped_tail_tile():
    def kernel(a, b, c, n, tile_n):
        whole = n // tile_n * tile_n
        c[:, :whole] = a @ b[:, :whole]

    report = check_matmul(kernel, tiles={"n": 16})
    found = culprit(report, "unwritten", "only the last 5 columns, past the last full tile of 16")
    assert dict(found.point.sizes) == {"m": 8, "k": 32, "n": 37}
    assert found.smallest.id == "m=1-k=1-n=1/16-ones"
    for point in (found.point, found.smallest):
        again = check_matmul(kernel, tiles={"n": 16}, seed=point.seed, point=point.id)
        assert culprit(again, "unwritten").point == point


def test_a_dropped_tail_of_a_sum():
    def kernel(a, b, c, k, tile_k):
        whole = k // tile_k * tile_k
        c[:] = a[:, :whole] @ b[:whole]

    culprit(check_matmul(kernel, tiles={"k": 8}), "wrong-value", "in the last, partial tile")


def test_only_one_of_the_tiles_to_try_is_wrong():
    def kernel(x, y, tile_n):
        y[:] = 2 * x + (tile_n == 8)

    assert culprit(check_doubling(kernel, tiles={"n": [4, 8]}), "wrong-value").point.id == "n=32/8"


def test_an_overrun_by_one():
    source = """kernel void twice(global const float* x, global float* y, int n) {
      int i = get_global_id(0);
      if (i <= n) y[i] = 2 * x[i];
    }"""
    report = check_doubling(opencl(source, "twice", threads=16), tiles={"n": 16})
    found = culprit(report, "overrun", "wrote 1 element past the end of output 0, float32[37]")
    assert found.smallest.sizes == {"n": 1}


def test_a_copy_of_one_element_too_many():
    def kernel(x, y, n):
        raw(y, n + 1)[:] = raw(x, n + 1)

    culprit(check(kernel, np.copy, vector, sizes={"n": 9}), "overrun", "1 element past the end")


def test_a_read_past_the_end():
    def kernel(x, y, n):
        y[...] = np.nanmax(raw(x, n + 1))

    culprit(check(kernel, np.max, vector, sizes={"n": 9}), "nan", "reads out of bounds")


@pytest.mark.parametrize(("dtype", "kind"), [(np.float32, "nan"), (np.int32, "unwritten")])
def test_an_accumulator_never_zeroed(dtype, kind):
    def kernel(a, b, c):
        c += a @ b

    culprit(check_matmul(kernel, params={"dtype": dtype}), kind, "never zeroed")
    assert check_matmul(kernel, params={"dtype": dtype}, zeroed_outputs=True)


@pytest.mark.parametrize(
    ("dtype", "kind"), [(np.float16, "wrong-value"), (np.float32, "precision")]
)
def test_a_float16_accumulator(dtype, kind):
    def kernel(a, b):
        terms = (a[:, :, None] * b[None]).astype(np.float16)
        return np.cumsum(terms, 1, dtype=np.float16)[:, -1].astype(dtype)

    report = check_matmul(kernel, sizes={"m": 4, "k": 4096, "n": 4}, params={"dtype": dtype})
    culprit(report, kind, "accumulator")


@pytest.mark.parametrize(
    ("dtype", "rounded_to", "factor"),
    [("f4", "f4", 1.01), ("f2", "f2", 1.01), ("f4", "f2", 1.01), (bfloat16, bfloat16, 1.05)],
)
def test_a_wrong_factor_is_not_taken_for_a_narrow_accumulator(dtype, rounded_to, factor):
    def golden(a, b):
        return (a @ b).astype(a.dtype)

    def kernel(a, b):
        return (a.astype("f4") @ b.astype("f4") * factor).astype(rounded_to).astype(dtype)

    inputs = matrices(np.random.default_rng(0), 16, 256, 16, dtype)
    report = check(kernel, golden, inputs)
    culprit(report, "wrong-value", f"scaled by {factor}")
    assert "accumulator" not in str(report)


def test_a_term_dropped_from_long_sums_is_not_taken_for_one_either():
    report = check(lambda x: x[:, :999].sum(1), lambda x: x.sum(1), np.random.rand(8, 1000))
    assert culprit(report, "wrong-value").notes == []


@pytest.mark.parametrize("dtype", [np.float32])
def test_a_one_pass_variance(dtype):
    def norm(x, variance=lambda x: x.var(-1, keepdims=True)):
        wide = x.astype(np.promote_types(x.dtype, "f4"))
        centred = wide - wide.mean(-1, keepdims=True)
        return (centred / np.sqrt(variance(wide) + 1e-5)).astype(x.dtype)

    def one_pass(x):
        return (x * x).mean(-1, keepdims=True) - x.mean(-1, keepdims=True) ** 2

    def two_passes(x):
        return np.cumsum((x - x.mean(-1, keepdims=True)) ** 2, -1)[:, -1:] / x.shape[-1]

    x = np.random.default_rng(0).normal(size=(16, 768)).astype(dtype)
    assert check(lambda x: norm(x, two_passes), norm, x)
    assert "fails on these: offset" in str(check(lambda x: norm(x, one_pass), norm, x))


def scaled_square(slope):
    class Function(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, w):
            ctx.save_for_backward(x, w)
            return x * x * w

        @staticmethod
        def backward(ctx, grad):
            x, w = ctx.saved_tensors
            return grad * slope(x) * w, (grad * x * x).sum(0)

    return lambda x, w: Function.apply(x, w)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_wrong_gradient(dtype):
    def inputs(n):
        return [torch.randn(shape, dtype=dtype, requires_grad=True) for shape in ((n, 8), 8)]

    def run(slope, **options):
        kernel = scaled_square(slope)
        return check(kernel, lambda x, w: x * x * w, inputs, sizes={"n": 8}, **options)

    def drops_the_tail(x):
        return 2 * x * (torch.arange(len(x)) < len(x) // 4 * 4)[:, None]

    right = run(lambda x: 2 * x, tiles={"n": 4})
    assert right and not right.unchecked
    found = culprit(run(lambda x: x), "wrong-value", "scaled by 0.5")
    assert (found.point.id, found.mismatch.value) == ("n=8-backward", "gradient of input 0")
    assert not run(lambda x: x, point=found.smallest.id) and run(lambda x: 2.2 * x, rtol=0.2)
    culprit(run(drops_the_tail, tiles={"n": 4}), "wrong-value", "in the last, partial tile")


def test_gradients_once_autograd_has_started_its_threads():
    script = """if True:
        import torch, culpa
        torch._C._ensureCUDADeviceGuardSet()  # As a trace with fake GPU tensors does.
        x = torch.ones(4, requires_grad=True)
        report = culpa.golden.check(lambda x: x * x, lambda x: x**2, [x])
        assert report and not report.unchecked, report"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_gradients_that_cannot_be_had_are_listed_as_unchecked():
    def fills(x, y):
        y[:] = 2 * x

    source = "kernel void f(global float* x, global float* y) { y[0] = 2 * x[0]; }"
    for kernel, golden, reason in [
        (fills, lambda x: 2 * x, "the kernel fills its outputs"),
        (opencl(source, "f"), lambda x: 2 * x, "the kernel fills its outputs"),
        (lambda x: 2 * x.detach(), lambda x: 2 * x, "differentiable only in the golden"),
        (lambda x: 2 * x, lambda x: 2 * x.numpy(), "the golden is not differentiable"),
    ]:
        report = check(kernel, golden, torch.ones(1, requires_grad=True))
        assert report and [reason in each.reason for each in report.unchecked] == [True], report


def test_outputs_keep_their_names():
    def golden(x):
        return {"total": x.sum(), "top": x.topk(2)}

    def wrong(x):
        return golden(x) | {"top": (-x.topk(2).values, x.topk(2).indices)}

    def overruns(x, y):
        raw(y, 33)[:] = 0

    found = culprit(check(wrong, golden, torch.arange(8.0)), "wrong-value")
    assert found.mismatch.value == "top.values"
    report = check(overruns, lambda x: {"zeros": 0 * x}, np.ones(32))
    culprit(report, "overrun", "past the end of zeros")


def softmax(x):
    powers = np.exp(x - x.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


def test_softmax_without_the_maximum():
    x = np.random.default_rng(0).normal(size=(4, 50)).astype(np.float32)
    report = check(lambda x: np.exp(x) / np.exp(x).sum(-1, keepdims=True), softmax, [x])
    assert "large" in culprit(report, "nan", "unless the maximum is subtracted").point.id


def test_swapped_nibbles():
    def kernel(packed, scales, y):
        nibbles = np.stack([packed >> 4, packed & 15], -1).reshape(y.shape).astype(np.int8)
        y[:] = ((nibbles ^ 8) - 8) * scales

    rng = np.random.default_rng(0)
    inputs = [rng.integers(-8, 8, (4, 16)).astype(int4), rng.random(16, np.float32)]
    report = check(kernel, lambda weights, scales: weights.astype(scales.dtype) * scales, inputs)
    culprit(report, "wrong-value", "two nibbles of each byte of input 0 swapped")


@pytest.mark.parametrize("m", [8, 32])
def test_a_transposed_output(m):
    def kernel(a, b, c):
        c.reshape(-1)[:] = (a @ b).T.reshape(-1)

    report = check_matmul(kernel, sizes={"m": m, "k": 4, "n": 32})
    culprit(report, "wrong-value", "the expected result transposed")


def test_a_changed_input():
    def kernel(x, y):
        x *= 2
        y[:] = x

    culprit(check_doubling(kernel), "overrun", "It changed input 0, float32[32]: 32 elements")


def test_an_ignored_stride():
    def kernel(x, y, n):
        y[:] = 2 * raw(x, n)

    assert check_doubling(kernel)
    culprit(check_doubling(kernel, layouts=["gaps"]), "nan", "it ignores a stride")


def test_an_assumed_alignment():
    def kernel(x, y):
        assert x.ctypes.data % 16 == 0
        y[:] = 2 * x

    culprit(check_doubling(kernel, layouts=["misaligned"]), "crash", "assumes more alignment")


@pytest.mark.parametrize("mode", ["aot", "jit"])
@pytest.mark.parametrize("point", ["", "n=37"])
def test_a_size_baked_into_a_dynamic_axis(mode, point):
    @compiled
    def kernel(example, _):
        def run(x, y):
            raw(y, len(example))[:] = 2 * raw(x, len(example))

        return run

    assert check_doubling(kernel, tiles={"n": 16}, mode=mode)
    report = check_doubling(kernel, dynamic_inputs=[0], mode=mode, point=point)
    culprit(report, "unwritten", "passes at n=32", "baked into the dynamic axis")


def test_a_limit_on_a_size_is_not_taken_for_a_baked_size():
    kernel = compiled(lambda x, y: lambda x: 2 * x * (np.arange(len(x)) < 32).astype(x.dtype))
    report = check_doubling(kernel, dynamic_inputs=[0])
    assert report.verdict == "fail" and "baked" not in str(report)


def test_a_race():
    turns = itertools.count()

    def kernel(x, y):
        y[:] = 2 * x
        y[5] += next(turns) % 2

    found = culprit(check_doubling(kernel), "wrong-value", "look for a race", "only element 5")
    assert found.smallest is None


def test_a_crash_fails_only_its_own_test():
    def kernel(x, y, n):
        y[:] = 2 * x if n < 20 else ctypes.string_at(0)

    assert culprit(check_doubling(kernel), "crash", "died of SIGSEGV").smallest.sizes == {"n": 20}
    assert check_doubling(kernel, sizes={"n": 19})


def test_a_hang():
    culprit(check_doubling(lambda x: time.sleep(600), timeout=0.5), "timeout", "in 0.5 s")


def test_nan_is_tried_only_on_request():
    def relu(x):
        return np.where(x > 0, x, 0)

    test = {"kernel": relu, "golden": lambda x: np.maximum(x, 0), "inputs": np.ones(8)}
    assert check(**test)
    culprit(check(**test, values=["nan"]), "nan", "fails on these: nan")


def test_signed_zeros_and_tiny_values():
    x = np.linspace(-1, 1, 64, dtype=np.float32)
    report = check(lambda x: np.where(x < 0, -1, 1).astype(x.dtype), lambda x: np.copysign(1, x), x)
    culprit(report, "wrong-value", "fails on these: signed_zeros")
    culprit(check(lambda x: np.exp(x) - 1, np.expm1, x), "wrong-value", "fails on these: tiny")


def backwards(a, b):
    terms = a.astype(np.float32)[:, ::-1, None] * b.astype(np.float32)[None, ::-1]
    return np.cumsum(terms, 1)[:, -1].astype(a.dtype) if terms.size else a @ b


def fused(a, b):
    """A double holds the product of two floats exactly, so each step rounds once."""
    sums = np.zeros((len(a), b.shape[1]), np.float32)
    for i in range(len(b)):
        sums = (a[:, i, None].astype(np.float64) * b[i].astype(np.float64) + sums).astype("f4")
    return sums.astype(a.dtype)


@pytest.mark.parametrize("seeds", [10, pytest.param(1000, marks=pytest.mark.full)])
@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize(("kernel", "k"), [(backwards, 4096), (fused, 128)])
def test_another_order_of_sums_draws_no_alarm(kernel, k, dtype, seeds):
    sizes = {"m": 1, "k": k, "n": 4}
    test = Test(kernel, np.matmul, matrices, sizes=sizes, tiles={"n": 2}, params={"dtype": dtype})

    for seed in range(seeds):
        assert test.check(seed=seed, isolate=False)
