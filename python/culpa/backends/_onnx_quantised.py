"""The ops of quantised models, standard and from com.microsoft, by their documented formulas.

Integers are multiplied in float64, which holds their sums exactly, and is much faster.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from ._onnx_formulas import (
    MICROSOFT,
    Array,
    along,
    before,
    evaluate,
    formula,
    in_float64,
    leave_open,
    plus,
    require,
    sigmoid,
    softmax,
)
from ._onnx_standard import average_pool

# The two tables of bitsandbytes: FP4, and quantiles of the normal distribution.
FP4 = np.array([0, 0.0625, 8, 12, 4, 6, 2, 3]) / 12
NF4 = (
    "-1 -0.6961928 -0.52507305 -0.39491749 -0.28444138 -0.18477343 -0.091050036 0 "
    "0.0795803 0.1609302 0.2461123 0.33791524 0.44070983 0.562617 0.72295684 1"
)


def centred(q: Array, zero: Array, axis: int = -1) -> Array:
    return q.astype(np.float64) - (0 if zero is None else spread(zero, axis, q.ndim))


def spread(parameter: Array, axis: int, rank: int) -> Array:
    """A scale or a zero point, which may be one for each place on an axis."""
    if parameter.size == 1:
        return parameter.reshape(())
    return along(parameter, axis, rank) if parameter.ndim == 1 else parameter


def dequantised(q: Array, scale: Array, zero: Array) -> Array:
    return centred(q, zero) * scale.reshape(())


def saturated(steps: Array, zero: Array, dtype: Any = np.uint8) -> Array:
    limits = np.iinfo(dtype if zero is None else zero.dtype)
    return np.clip(plus(np.rint(steps), zero), limits.min, limits.max).astype(limits.dtype)


def requantised(sums: Array, scale: Array, y_scale: Array, y_zero: Array) -> Array:
    """The factor is a float32, as the scales are."""
    factor = scale.astype(np.float32) / y_scale.astype(np.float32)
    return saturated(sums.astype(np.float32) * factor, y_zero)


def int32(sums: Array) -> Array:
    return sums.astype(np.int64).astype(np.int32)


@formula(MICROSOFT, "QuantizeLinear")
@formula("", "QuantizeLinear")
def quantize_linear(x: Array, scale: Array, zero: Array = None, **given: Any) -> Array:
    is_usual = given.keys() <= {"axis", "saturate"} and x.dtype == scale.dtype == np.float32
    if not is_usual or (zero is not None and zero.dtype.kind not in "iu"):
        return evaluate("QuantizeLinear", x, scale, zero, **given)
    scale, zero = (
        each if each is None else spread(each, given.get("axis", 1), x.ndim or 1)
        for each in (scale, zero)
    )
    return saturated(x / scale, zero)


@formula(MICROSOFT, "DequantizeLinear")
@formula("", "DequantizeLinear", when=before(19))
def dequantize_linear(q: Array, scale: Array, zero: Array = None, *, axis: int = 1) -> Array:
    return (centred(q, zero, axis) * spread(scale, axis, q.ndim)).astype(scale.dtype)


def integer_product(a: Array, b: Array, a_zero: Array = None, b_zero: Array = None) -> Array:
    return centred(a, a_zero, -2) @ centred(b, b_zero)


formula("", "MatMulInteger")(lambda *inputs: int32(integer_product(*inputs)))


@formula("", "QLinearMatMul")
def qlinear_matmul(a: Array, *others: Array) -> Array:
    a_scale, a_zero, b, b_scale, b_zero, y_scale, y_zero = others
    if a.dtype.kind not in "iu" or a_scale.dtype != np.float32:
        return evaluate("QLinearMatMul", a, *others)
    scale = spread(a_scale, -2, a.ndim) * spread(b_scale, -1, b.ndim)
    return requantised(integer_product(a, b, a_zero, b_zero), scale, y_scale, y_zero)


@formula("", "ConvInteger")
def conv_integer(
    x: Array, w: Array, x_zero: Array = None, w_zero: Array = None, **window: Any
) -> Array:
    return int32(evaluate("Conv", centred(x, x_zero), centred(w, w_zero, 0), **window))


def takes_channels_last(function: Callable[..., Array]) -> Callable[..., Array]:
    def run(x: Array, *others: Array, channels_last: int = 0, **given: Any) -> Array:
        if not channels_last:
            return function(x, *others, **given)
        return np.moveaxis(function(np.moveaxis(x, -1, 1), *others, **given), 1, -1)

    return run


@formula(MICROSOFT, "QLinearConv")
@formula("", "QLinearConv")
@takes_channels_last
def qlinear_conv(x: Array, *others: Array, **window: Any) -> Array:
    x_scale, x_zero, w, w_scale, w_zero, y_scale, y_zero, bias, *_ = *others, None
    sums = conv_integer(x, w, x_zero, w_zero, **window)
    sums += 0 if bias is None else along(bias, 1, x.ndim)
    return requantised(sums, x_scale * spread(w_scale, 1, x.ndim), y_scale, y_zero)


@formula(MICROSOFT, "QGemm")
def qgemm(a: Array, *others: Array, alpha: float = 1, transA: int = 0, transB: int = 0) -> Array:
    a_scale, a_zero, b, b_scale, b_zero, c, y_scale, y_zero, *_ = *others, None, None, None
    sums = plus(integer_product(a.T if transA else a, b.T if transB else b, a_zero, b_zero), c)
    scale = np.float32(alpha) * a_scale * b_scale
    if y_scale is None:
        return (sums * scale).astype(np.float32)
    return requantised(sums, scale, y_scale, y_zero)


@formula(MICROSOFT, "MatMulIntegerToFloat")
@in_float64
def matmul_to_float(
    a: Array,
    b: Array,
    a_scale: Array,
    b_scale: Array,
    a_zero: Array = None,
    b_zero: Array = None,
    bias: Array = None,
) -> Array:
    return plus(integer_product(a, b, a_zero, b_zero) * a_scale * b_scale, bias)


@formula(MICROSOFT, "DynamicQuantizeMatMul")
def dynamic_matmul(a: Array, b: Array, b_scale: Array, *others: Array) -> Array:
    q, scale, zero = evaluate("DynamicQuantizeLinear", a, outputs=3)
    return matmul_to_float(q, b, scale, b_scale, zero, *others)


def in_steps(y: Array, scale: Array, zero: Array, dtype: Any) -> Array:
    """The ops of com.microsoft are documented with no rule for ties."""
    steps = y / scale.reshape(())
    leave_open(np.any(steps % 1 == 0.5), "which way a tie is rounded")
    return saturated(steps, zero, dtype)


def unary(function: Callable[..., Array]) -> Callable[..., Array]:
    def run(
        x: Array, scale: Array, zero: Array, y_scale: Array, y_zero: Array = None, **given: Any
    ) -> Array:
        return in_steps(function(dequantised(x, scale, zero), **given), y_scale, y_zero, x.dtype)

    return run


def binary(function: Callable[..., Array], a: Array, *others: Array) -> Array:
    a_scale, a_zero, b, b_scale, b_zero, y_scale, y_zero, *_ = *others, None
    y = function(dequantised(a, a_scale, a_zero), dequantised(b, b_scale, b_zero))
    return in_steps(y, y_scale, y_zero, a.dtype)


def softmax_of(x: Array, *, opset: int, axis: int = -1) -> Array:
    if opset < 13:
        return softmax(x.reshape(*x.shape[:axis], -1)).reshape(x.shape)
    return softmax(x.swapaxes(axis, -1)).swapaxes(axis, -1)


def average_of(x: Array, **window: Any) -> Array:
    leave_open(
        window.get("ceil_mode") and window.get("count_include_pad"), "what counts as padding"
    )
    return average_pool(x, **window)[0]


formula(MICROSOFT, "QLinearAdd")(functools.partial(binary, np.add))
formula(MICROSOFT, "QLinearMul")(functools.partial(binary, np.multiply))
formula(MICROSOFT, "QLinearSigmoid")(unary(sigmoid))
formula(MICROSOFT, "QLinearSoftmax")(unary(softmax_of))
formula(MICROSOFT, "QLinearLeakyRelu")(unary(functools.partial(evaluate, "LeakyRelu")))
formula(MICROSOFT, "QLinearAveragePool")(takes_channels_last(unary(average_of)))
formula(MICROSOFT, "QLinearGlobalAveragePool")(
    takes_channels_last(unary(functools.partial(evaluate, "GlobalAveragePool")))
)


@formula(MICROSOFT, "QLinearWhere")
def qlinear_where(condition: Array, *others: Array) -> Array:
    return binary(functools.partial(np.where, condition), *others)


@formula(MICROSOFT, "QLinearConcat")
def qlinear_concat(y_scale: Array, y_zero: Array, *triples: Array, axis: int) -> Array:
    parts = [dequantised(*triples[k : k + 3]) for k in range(0, len(triples), 3)]
    return in_steps(np.concatenate(parts, axis), y_scale, y_zero, y_zero.dtype)


def unpacked(packed: Array, bits: int) -> Array:
    """Along the last axis, with the lowest bits of a byte first."""
    require(8 % bits == 0, f"bits={bits}")
    parts = packed[..., None] >> np.arange(0, 8, bits, dtype=np.uint8) & np.uint8(2**bits - 1)
    return parts.reshape(*packed.shape[:-1], -1)


@formula(MICROSOFT, "MatMulNBits")
@in_float64
def matmul_n_bits(
    a: Array,
    b: Array,
    scales: Array,
    zeros: Array = None,
    groups: Array = None,
    bias: Array = None,
    *,
    K: int,
    N: int,
    block_size: int,
    bits: int = 4,
    accuracy_level: int = 0,
    weight_prepacked: int = 0,
) -> Array:
    require(not weight_prepacked, "weight_prepacked")
    blocks = np.arange(K) // block_size if groups is None else groups[:K]
    weights = unpacked(b.reshape(N, -1), bits)[:, :K].astype(np.float64)
    if zeros is None:
        weights -= 2 ** (bits - 1)
    else:
        zeros = zeros.reshape(N, -1)
        weights -= (unpacked(zeros, bits) if zeros.dtype == np.uint8 else zeros).take(blocks, 1)
    weights *= scales.reshape(N, -1).take(blocks, 1)
    return plus(a @ weights.T, bias)


@formula(MICROSOFT, "MatMulBnb4")
@in_float64
def matmul_bnb4(
    a: Array, b: Array, largest: Array, *, K: int, N: int, block_size: int, quant_type: int
) -> Array:
    table = np.array(NF4.split(), float) if quant_type else np.concatenate([FP4, -FP4])
    codes = unpacked(b.reshape(-1, 1), 4)[:, ::-1].ravel()[: N * K]
    return a @ (table[codes] * largest.repeat(block_size)[: N * K]).reshape(N, K).T


@formula(MICROSOFT, "GatherBlockQuantized")
@in_float64
def gather_block_quantized(
    data: Array,
    indices: Array,
    scales: Array,
    zeros: Array = None,
    *,
    bits: int = 4,
    block_size: int = 128,
    gather_axis: int = 0,
    quantize_axis: int = 1,
) -> Array:
    require("int" in data.dtype.name, f"data of {data.dtype}")
    if is_packed := data.dtype == np.uint8:
        data, zeros = (each if each is None else unpacked(each, bits) for each in (data, zeros))
    blocks = np.arange(data.shape[quantize_axis]) // block_size

    def for_each_element(parameter: Array) -> Array:
        return parameter.take(blocks, quantize_axis).take(indices, gather_axis).astype(np.float64)

    zero = is_packed * 2 ** (bits - 1) if zeros is None else for_each_element(zeros)
    return (data.take(indices, gather_axis).astype(np.float64) - zero) * for_each_element(scales)
