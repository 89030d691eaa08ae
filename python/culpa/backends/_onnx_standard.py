"""Standard ops that ONNX's evaluator lacks, gets wrong, or computes element by element."""

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from onnx.reference.ops import op_loop

from ._onnx_formulas import (
    EPSILON,
    Array,
    along,
    before,
    erf,
    evaluate,
    formula,
    in_float64,
    leave_open,
    plus,
    require,
)

ML = "ai.onnx.ml"
Ints = list[int] | None
# The evaluator would take minutes over more elements, where it computes them one by one.
MOST_BY_ELEMENT = 100_000

formula("", "Erf")(in_float64(erf))


@formula("", "Gelu")
@in_float64
def gelu(x: Array, *, approximate: str = "none") -> Array:
    if approximate == "tanh":
        return x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)))
    return x / 2 * (1 + erf(x / math.sqrt(2)))


def on_flattened(op: str, x: Array, *, axis: int = 1) -> Array:
    rows = x.reshape(math.prod(x.shape[:axis]), math.prod(x.shape[axis:]))
    return evaluate(op, rows).reshape(x.shape)


for name in ("Softmax", "LogSoftmax", "Hardmax"):
    formula("", name, when=before(13))(in_float64(functools.partial(on_flattened, name)))


@formula("", "Squeeze", when=before(13))
def squeeze(x: Array, *, axes: Ints = None) -> Array:
    return np.squeeze(x, tuple(axes) if axes else None)


@formula("", "Unsqueeze", when=before(13))
def unsqueeze(x: Array, *, axes: list[int]) -> Array:
    return np.expand_dims(x, tuple(axes))


formula("", "Scatter")(functools.partial(evaluate, "ScatterElements"))


@formula("", "PRelu")
def prelu(x: Array, slope: Array) -> Array:
    return np.where(x < 0, x * np.broadcast_to(slope, x.shape), x)


@formula("", "BatchNormalization", when=lambda node, opset: opset < 14 and not node.output[1:])
@in_float64
def batch_norm(x: Array, *statistics: Array, epsilon: Any = EPSILON, **others: Any) -> Array:
    require(others.get("spatial", 1), "spatial=0")
    scale, bias, mean, variance = (along(each, 1, max(x.ndim, 2)) for each in statistics)
    return (x - mean) / np.sqrt(variance + epsilon) * scale + bias


def normalised(x: Array, axis: int, epsilon: float, centre: bool) -> tuple[Array, Array, Array]:
    """With the mean, and the inverse of the standard deviation."""
    axes = tuple(range(axis % x.ndim, x.ndim))
    mean = x.mean(axes, keepdims=True) if centre else np.zeros(())
    inverse = 1 / np.sqrt(np.square(x - mean).mean(axes, keepdims=True) + epsilon)
    return (x - mean) * inverse, mean.astype(np.float32), inverse.astype(np.float32)


@formula("", "LayerNormalization")
@in_float64
def layer_norm(
    x: Array,
    scale: Array,
    bias: Array = None,
    *,
    axis: int = -1,
    epsilon: Any = EPSILON,
    stash_type: int = 1,
) -> Any:
    y, mean, inverse = normalised(x, axis, epsilon, centre=True)
    return plus(y * scale, bias), mean, inverse


@formula("", "RMSNormalization", "SimplifiedLayerNormalization")
def rms_norm(
    x: Array, scale: Array, *, axis: int = -1, epsilon: Any = EPSILON, stash_type: int = 1
) -> Any:
    y, _, inverse = normalised(x.astype(np.float64), axis, epsilon, centre=False)
    return (y * scale.astype(np.float64)).astype(scale.dtype), inverse


def halves(total: int, auto_pad: str) -> tuple[int, int]:
    low, high = total // 2, total - total // 2
    return (low, high) if auto_pad == "SAME_UPPER" else (high, low)


def pooled(
    combine: Any,
    x: Array,
    padding: Any,
    *,
    kernel_shape: list[int],
    strides: Ints = None,
    dilations: Ints = None,
    pads: Ints = None,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
) -> Array:
    """Combines each window. With `ceil_mode`, the last one may overhang the padding."""
    rank, paddings, taps = len(kernel_shape), [(0, 0)] * 2, []
    for k, kernel in enumerate(kernel_shape):
        size, stride = x.shape[2 + k], strides[k] if strides else 1
        dilation = dilations[k] if dilations else 1
        span = (kernel - 1) * dilation + 1
        low, high = pads[k::rank] if pads else (0, 0)
        if auto_pad.startswith("SAME"):
            low, high = halves(max((-(-size // stride) - 1) * stride + span - size, 0), auto_pad)
        leave_open(ceil_mode and auto_pad == "VALID", "ceil_mode beside auto_pad")
        require(size + low + high >= span, "a window that is larger than its input")
        count = (size + low + high - span + (stride - 1 if ceil_mode else 0)) // stride + 1
        count -= bool(ceil_mode) and (count - 1) * stride >= size + low

        paddings.append((low, max((count - 1) * stride + span - size - low, 0)))
        taps.append([start + stride * np.arange(count) for start in range(0, span, dilation)])
    x = np.pad(x, paddings, constant_values=padding)
    for axis, places in enumerate(taps, 2):
        x = functools.reduce(combine, [x.take(each, axis) for each in places])
    return x


@formula("", "MaxPool", when=lambda node, opset: not any(node.output[1:]))
def max_pool(x: Array, *, storage_order: int = 0, **window: Any) -> Array:
    lowest = np.iinfo(x.dtype).min if x.dtype.kind in "iu" else -np.inf
    return pooled(np.maximum, x, lowest, **window)


@formula("", "AveragePool")
@in_float64
def average_pool(x: Array, *, count_include_pad: int = 0, **window: Any) -> Array:
    """The standard's own tests count an overhang as padding, though PyTorch does not."""
    counts = pooled(np.add, np.ones((1, 1, *x.shape[2:])), count_include_pad, **window)
    return pooled(np.add, x, 0, **window) / counts


@formula("", "LpPool")
@in_float64
def lp_pool(x: Array, *, p: int = 2, **window: Any) -> Array:
    return pooled(np.add, np.abs(x) ** p, 0, **window) ** (1 / p)


@formula("", "ConvTranspose")
@in_float64
def conv_transpose(
    x: Array,
    w: Array,
    bias: Array = None,
    *,
    group: int = 1,
    strides: Ints = None,
    dilations: Ints = None,
    pads: Ints = None,
    auto_pad: str = "NOTSET",
    kernel_shape: Ints = None,
    output_padding: Ints = None,
    output_shape: Ints = None,
) -> Array:
    sizes, rank = np.array(x.shape[2:]), x.ndim - 2
    steps, gaps = np.array(strides or [1] * rank), np.array(dilations or [1] * rank)
    reach = (sizes - 1) * steps + 1
    full = reach + (np.array(w.shape[2:]) - 1) * gaps + (output_padding or 0)
    edges = np.reshape(pads or [0] * 2 * rank, (2, rank)).T
    if output_shape or auto_pad.startswith("SAME"):
        totals = full - (output_shape[-rank:] if output_shape else sizes * steps)
        leave_open(min(totals) < 0, "an output that is larger than the kernel reaches")
        edges = np.array([halves(n, auto_pad) if n > 0 else (0, n) for n in totals])

    y = np.zeros((len(x), group * w.shape[1], *(full - np.minimum(edges[:, 1], 0))))
    grouped = x.reshape(len(x), group, len(w) // group, math.prod(sizes))
    for tap in np.ndindex(*w.shape[2:]):
        weights = w[(..., *tap)].reshape(group, -1, w.shape[1]).swapaxes(1, 2).copy()
        place: Any = (..., *map(slice, tap * gaps, tap * gaps + reach, steps))
        y[place] += (weights @ grouped).reshape(*y.shape[:2], *sizes)
    kept: Any = (..., *map(slice, edges[:, 0], full - edges[:, 1]))
    y = y[kept]
    return y if bias is None else y + along(bias, 1, y.ndim)


def source_places(mode: str, size: int, count: int, scale: Any) -> Array:
    """In float32, as the scales are. A wider format would fall on the other side of some steps."""
    places, half = np.arange(count, dtype=np.float32), np.float32(0.5)
    if mode == "asymmetric":
        return places / scale
    if mode == "align_corners":
        return places * np.float32(size - 1) / np.float32(max(count - 1, 1))
    if mode == "tf_half_pixel_for_nn":
        return (places + half) / scale
    return places if mode == "pytorch_half_pixel" and count == 1 else (places + half) / scale - half


ROUNDINGS: dict[str, Callable[[Array], Array]] = {
    "round_prefer_floor": lambda x: np.ceil(x - 0.5),
    "round_prefer_ceil": lambda x: np.floor(x + 0.5),
    "floor": np.floor,
    "ceil": np.ceil,
}


def resampled(x: Array, axis: int, places: Array, mode: str, a: float) -> Array:
    def tap(offset: int) -> Array:
        index = np.floor(places) + offset
        d = np.abs(places - index)
        near, far = ((a + 2) * d - a - 3) * d * d + 1, (((d - 5) * d + 8) * d - 4) * a
        weight = 1 - d if mode == "linear" else np.where(d <= 1, near, far)
        return along(weight, axis, x.ndim) * np.take(x, index.astype(int), axis, mode="clip")

    return sum(map(tap, (0, 1) if mode == "linear" else (-1, 0, 1, 2)))


@formula("", "Resize", when=lambda node, opset: opset >= 11)
def resize(x: Array, roi: Any = None, scales: Any = None, sizes: Any = None, **given: Any) -> Array:
    mode, transform = given.get("mode", "nearest"), given.get("coordinate_transformation_mode", "")
    scales, sizes = (None if each is None or not each.size else each for each in (scales, sizes))
    leave_open(x.dtype.kind in "iu" and mode != "nearest", "how interpolated integers are rounded")
    if (
        given.get("antialias")
        or given.get("exclude_outside")
        or given.get("keep_aspect_ratio_policy", "stretch") != "stretch"
        or transform in ("tf_crop_and_resize", "half_pixel_symmetric")
    ):
        return evaluate("Resize", x, roi, scales, sizes, **given)
    y = x if mode == "nearest" else x.astype(np.float64)
    for k, axis in enumerate(given.get("axes") or range(x.ndim)):
        size = x.shape[axis]
        count = int(np.float32(size) * scales[k] if sizes is None else sizes[k])
        scale = scales[k] if sizes is None else np.float32(count) / np.float32(size)
        if scale == 1:
            continue
        places = source_places(transform, size, count, scale).astype(np.float64)
        if mode == "nearest":
            rounding = ROUNDINGS[given.get("nearest_mode", "round_prefer_floor")]
            gap = np.abs(2 * places - np.rint(2 * places))
            leave_open(np.any((gap > 0) & (gap < 1e-4)), "a place that rounding moves over a step")
            y = np.take(y, rounding(places).astype(int), axis, mode="clip")
        else:
            y = resampled(y, axis, places, mode, given.get("cubic_coeff_a", -0.75))
    return (np.rint(y) if y.dtype != x.dtype and x.dtype.kind in "iu" else y).astype(x.dtype)


@formula("", "Upsample", "Resize")
def upsample(x: Array, scales: Any, *, mode: str = "nearest") -> Array:
    scales = np.asarray(scales, np.float32)
    leave_open(np.any(scales < 1), "which elements are kept when shrinking")
    options = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    return resize(x, None, scales, mode=mode.removeprefix("bi"), **options)


@formula("", "GridSample")
@in_float64
def grid_sample(
    x: Array,
    grid: Array,
    *,
    mode: str = "linear",
    padding_mode: str = "zeros",
    align_corners: int = 0,
) -> Array:
    if not mode.endswith("linear") or padding_mode == "reflection":
        require(x.shape[1] * grid.size < MOST_BY_ELEMENT, "this mode, for so large a grid,")
        options: dict[str, Any] = {"padding_mode": padding_mode, "align_corners": align_corners}
        return evaluate("GridSample", x, grid, mode=mode.removeprefix("bi"), **options)
    sizes, share = np.array(x.shape[2:]), (grid[..., ::-1] + 1) / 2
    places = share * (sizes - 1) if align_corners else share * sizes - 0.5
    batch = along(np.arange(len(x)), 0, x.ndim - 1)
    y: Any = 0
    for corner in np.ndindex(*[2] * len(sizes)):
        index = np.floor(places) + corner
        inside = np.clip(index.astype(int), 0, sizes - 1)
        weights = (1 - np.abs(places - index)) * ((inside == index) | (padding_mode == "border"))
        y += x[(batch, slice(None), *np.moveaxis(inside, -1, 0))] * weights.prod(-1, keepdims=True)
    return np.moveaxis(y, -1, 1)


@formula("", "RoiAlign", when=before(16))
def first_roi_align(*inputs: Array, **given: Any) -> Array:
    return roi_align(*inputs, coordinate_transformation_mode="output_half_pixel", **given)


@formula("", "RoiAlign")
def roi_align(x: Array, regions: Array, batch: Array, **given: Any) -> Array:
    cells = given.get("output_height", 1) * given.get("output_width", 1)
    require(x.shape[1] * len(regions) * cells < MOST_BY_ELEMENT, "so large a RoiAlign")
    return evaluate("RoiAlign", x, regions, batch, **given)


@formula("", "Add", "Sub", "Mul", "Div", when=lambda node, opset: len(node.attribute) > 1)
@formula("", "Scan", when=before(9))
def obsolete(*inputs: Array, **attributes: Any) -> None:
    require(False, "the obsolete form of this op")


def recurrent(op: str, x: Array, *others: Array, **given: Any) -> Any:
    """The evaluator ignores the lengths of sequences, so it is given each of them alone."""
    usual = {"RNN": ["tanh"], "GRU": ["sigmoid", "tanh"], "LSTM": ["sigmoid", "tanh", "tanh"]}[op]
    activations = [each.lower() for each in given.pop("activations", usual)]
    require(activations in (usual, 2 * usual), "another activation")
    require("clip" not in given and not given.get("input_forget"), "clip or input_forget")
    run = functools.partial(evaluate, op, outputs=2 + (op == "LSTM"), **given)
    lengths = others[3] if len(others) > 3 else None
    if lengths is None or np.all(lengths == x.shape[given.get("layout", 0)]):
        return run(x, *others)
    require(not given.get("layout") and lengths.min() > 0, "this use of sequence_lens")
    rows = []
    for k, length in enumerate(lengths):
        states = [None if each is None else each[:, [k]] for each in others[4:6]]
        y, *last = run(x[:length, [k]], *others[:3], None, *states, *others[6:])
        rows.append([np.pad(y, [(0, len(x) - length)] + [(0, 0)] * 3), *last])
    return tuple(np.concatenate(parts, -2) for parts in zip(*rows, strict=True))


for name in ("RNN", "GRU", "LSTM"):
    formula("", name)(in_float64(functools.partial(recurrent, name)))


@formula("", "Loop")
class Loop(op_loop.Loop):
    def _run(self, trips: Array = None, condition: Array = None, *state: Any, **given: Any) -> Any:
        body, going, scanned = given["body"], True if condition is None else condition, []
        shapes = [[1] * len(each.tensor_type.shape.dim) for each in body.input_types[:2]]
        for trip in itertools.count() if trips is None else range(trips.item()):
            if not going:
                leave_open(condition is None, "a condition that only a loop's body gives")
                break
            counters = np.full(shapes[0], trip, np.int64), np.full(shapes[1], True)
            inputs = dict(zip(body.input_names, (*counters, *state), strict=True))
            going, *results = body.run(None, given["context"] | inputs, given.get("attributes"))
            scanned.append(results[len(state) :])
            state = tuple(results[: len(state)])
        require(scanned or len(self.output) == len(state), "scanning no iterations")
        return (*state, *map(np.stack, zip(*scanned, strict=True)))


@formula(ML, "Normalizer")
def normalizer(x: Array, *, norm: str = "MAX") -> Array:
    wide = x.astype(np.float64)
    leave_open(norm == "MAX" and np.any(wide.max(-1) < -wide.min(-1)), "the sign of the norm")
    order = {"MAX": np.inf, "L1": 1, "L2": 2}[norm]
    divisor = np.linalg.norm(wide, order, axis=-1, keepdims=True)
    return (wide / np.where(divisor == 0, 1, divisor)).astype(np.float32)


@formula(ML, "Scaler")
def scaler(x: Array, *, offset: Any = 0, scale: Any = 1) -> Array:
    return ((x.astype(np.float64) - offset) * scale).astype(np.float32)


@formula(ML, "LinearClassifier")
def linear_classifier(x: Array, **given: Any) -> Any:
    x = np.atleast_2d(x)
    given.setdefault("intercepts", [0.0] * (len(given["coefficients"]) // x.shape[1]))
    leave_open(len(given["intercepts"]) == 1, "how one score stands for two classes")
    labels, scores = evaluate("LinearClassifier", x, outputs=2, domain=ML, **given)
    return labels, scores.astype(np.float32)


def couples_probabilities(node: Any, opset: int) -> bool:
    return any(each.name == "prob_a" and len(each.floats) > 1 for each in node.attribute)


@formula(ML, "SVMClassifier", when=couples_probabilities)
def coupled_svm(x: Array, **given: Any) -> None:
    """The standard gives no formula, and the evaluator's does not agree with libsvm's."""
    require(False, "the probability of each of several classes")


def regressor(op: str, x: Array, **given: Any) -> Array:
    if op == "LinearRegressor":
        given.setdefault("intercepts", [0.0])
    return evaluate(op, x.astype(np.float64), domain=ML, **given).astype(np.float32)


for name in ("LinearRegressor", "SVMRegressor", "TreeEnsembleRegressor"):
    formula(ML, name)(functools.partial(regressor, name))


@formula("", "Identity", "Optional")
def identity(x: Any = None, *, type: Any = None) -> Any:
    """An optional is what it holds, or `None`."""
    return x


@formula(ML, "ZipMap")
def zip_map(x: Array, *, classlabels_int64s: Any = (), classlabels_strings: Any = ()) -> Any:
    labels = classlabels_int64s or classlabels_strings
    return [dict(zip(labels, row, strict=True)) for row in np.atleast_2d(x)]
