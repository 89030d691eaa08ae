"""The fused ops of com.microsoft, by their documented formulas."""

import math
from typing import Any

import numpy as np

from ._onnx_formulas import (
    MICROSOFT,
    Array,
    evaluate,
    formula,
    in_float64,
    leave_open,
    plus,
    require,
    sigmoid,
    softmax,
)
from ._onnx_quantised import integer_product
from ._onnx_standard import gelu, normalised

ACTIVATION_ATTRIBUTES = {"LeakyRelu": ["alpha"], "HardSigmoid": ["alpha", "beta"], "Elu": ["alpha"]}


@formula(MICROSOFT, "Gelu", "BiasGelu")
@in_float64
def bias_gelu(x: Array, bias: Array = None) -> Array:
    return gelu(plus(x, bias))


@formula(MICROSOFT, "FastGelu")
@in_float64
def fast_gelu(x: Array, bias: Array = None) -> Array:
    return gelu(plus(x, bias), approximate="tanh")


@formula(MICROSOFT, "QuickGelu")
@in_float64
def quick_gelu(x: Array, *, alpha: float = 1.702) -> Array:
    return x * sigmoid(np.float32(alpha) * x)


@formula(MICROSOFT, "FusedMatMul", "TransposeMatMul")
@in_float64
def fused_matmul(
    a: Array,
    b: Array,
    *,
    alpha: float = 1,
    transA: int = 0,
    transB: int = 0,
    transBatchA: int = 0,
    transBatchB: int = 0,
) -> Array:
    def arranged(x: Array, batch: int, matrix: int) -> Array:
        x = np.moveaxis(x, 0, -2) if batch else x
        return x.swapaxes(-1, -2) if matrix and x.ndim > 1 else x

    return alpha * (arranged(a, transBatchA, transA) @ arranged(b, transBatchB, transB))


def activated(x: Array, op: str, parameters: Any) -> Array:
    if op == "Clip":
        return np.clip(x, *parameters)
    named = dict(zip(ACTIVATION_ATTRIBUTES.get(op, []), parameters, strict=True))
    return evaluate(op, x, **named) if op else x


@formula(MICROSOFT, "FusedConv")
@in_float64
def fused_conv(
    x: Array,
    w: Array,
    bias: Array = None,
    addend: Array = None,
    *,
    activation: str = "",
    activation_params: Any = (),
    **window: Any,
) -> Array:
    y = plus(evaluate("Conv", x, w, bias, **window), addend)
    return activated(y, activation, activation_params)


@formula(MICROSOFT, "FusedGemm")
@in_float64
def fused_gemm(*inputs: Array, activation: str = "", **given: Any) -> Array:
    parameters = [given.pop(key) for key in sorted(given) if key.startswith("activation_")]
    return activated(evaluate("Gemm", *inputs, **given), activation, parameters)


@formula(MICROSOFT, "SkipLayerNormalization")
@in_float64
def skip_layer_norm(
    x: Array,
    skip: Array,
    gamma: Array,
    beta: Array = None,
    bias: Array = None,
    *,
    epsilon: float = 1e-12,
) -> Any:
    total = plus(x + skip, bias)
    y, mean, inverse = normalised(total, -1, epsilon, centre=True)
    return plus(y * gamma, beta), mean, inverse, total


@formula(MICROSOFT, "SkipSimplifiedLayerNormalization")
@in_float64
def skip_rms_norm(
    x: Array, skip: Array, gamma: Array, bias: Array = None, *, epsilon: float = 1e-12
) -> Any:
    total = plus(x + skip, bias)
    y, _, inverse = normalised(total, -1, epsilon, centre=False)
    return y * gamma, np.zeros_like(inverse), inverse, total


@formula(MICROSOFT, "EmbedLayerNormalization")
@in_float64
def embed_layer_norm(
    ids: Array, *others: Array, epsilon: float = 1e-12, mask_index_type: int = 1
) -> Any:
    segment_ids, words, positions, segments, gamma, beta, mask, places, *_ = *others, None, None
    total = words[ids] + positions[np.arange(ids.shape[1]) if places is None else places]
    total = plus(total, None if segment_ids is None else segments[segment_ids])
    lengths = np.zeros(len(ids)) if mask is None else (mask == 1).sum(1)
    y = normalised(total, -1, epsilon, centre=True)[0] * gamma + beta
    return y, lengths.astype(np.int32), total


def split_heads(x: Array, count: int) -> Array:
    """From batch, sequence and hidden axes to those of batch, head, sequence and size."""
    return x if x.ndim == 4 else x.reshape(*x.shape[:2], count, x.shape[2] // count).swapaxes(1, 2)


def join_heads(x: Array) -> Array:
    return x.swapaxes(1, 2).reshape(len(x), x.shape[2], -1)


def rotated(x: Array, cos: Array, sin: Array, interleaved: int) -> Array:
    """`cos` and `sin` have a row for each place in each sequence."""
    half, cos, sin, y = cos.shape[-1], cos[:, None], sin[:, None], x.copy()
    pairs = (np.s_[..., 0 : 2 * half : 2], np.s_[..., 1 : 2 * half : 2])
    first, second = pairs if interleaved else (np.s_[..., :half], np.s_[..., half : 2 * half])
    y[first], y[second] = x[first] * cos - x[second] * sin, x[second] * cos + x[first] * sin
    return y


@formula(MICROSOFT, "RotaryEmbedding")
@in_float64
def rotary_embedding(
    x: Array,
    places: Array,
    cos: Array,
    sin: Array,
    *,
    interleaved: int = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
    is_packed_batching: int = 0,
    scale: float = 1,
) -> Array:
    require(not is_packed_batching and scale == 1, "is_packed_batching or scale")
    heads = split_heads(x, num_heads or x.shape[-1] // (2 * cos.shape[1]))
    if places.ndim < 2:
        places = places.reshape(1, 1) + np.arange(heads.shape[2])
    half = (rotary_embedding_dim or heads.shape[3]) // 2
    y = rotated(heads, cos[places, :half], sin[places, :half], interleaved)
    return y if x.ndim == 4 else join_heads(y)


def scores_of(q: Array, k: Array, scale: float) -> Array:
    return q @ k.swapaxes(2, 3) * (scale or 1 / math.sqrt(q.shape[3]))


def attend(
    q: Array,
    k: Array,
    v: Array,
    mask: Array,
    bias: Array,
    *,
    scale: float = 0,
    unidirectional: int = 0,
    mask_filter_value: float = -10000,
) -> Array:
    """What Attention and MultiHeadAttention share. `k` and `v` include the past."""
    scores, keys = plus(scores_of(q, k, scale), bias), np.arange(k.shape[2])
    is_seen = np.ones((), bool)
    if unidirectional:
        is_seen = keys <= keys[-q.shape[2] :, None]
    if mask is not None:
        require(mask.ndim in (2, 3) or mask.size in (len(q), 2 * len(q)), "this form of mask")
        if mask.ndim == 1:
            ends, starts = mask[: len(q), None], mask[len(q) :, None]
            mask = (keys < ends) & (keys >= (starts if starts.size else 0))
        is_kept = mask.reshape(len(q), 1, -1, len(keys)) > 0
        leave_open(not (is_kept & is_seen).any(-1).all(), "a query whose keys are all masked")
        scores += np.where(is_kept, 0, mask_filter_value)
    return join_heads(softmax(np.where(is_seen, scores, -np.inf)) @ v)


def self_attention(
    qkv: Array,
    mask: Array,
    past: Array,
    bias: Array,
    *,
    num_heads: int,
    qkv_hidden_sizes: Any = (),
    do_rotary: int = 0,
    past_present_share_buffer: int = 0,
    **given: Any,
) -> Any:
    require(not do_rotary and not past_present_share_buffer, "do_rotary or a shared buffer")
    parts = np.split(qkv, np.cumsum(qkv_hidden_sizes[:2]) if qkv_hidden_sizes else 3, -1)
    q, k, v = (split_heads(each, num_heads) for each in parts)
    if past is not None:
        k, v = np.concatenate([past, np.stack([k, v])], 3)
    y = attend(q, k, v, mask, bias, **given)
    return (y, np.stack([k, v])) if k.shape == v.shape else y


@formula(MICROSOFT, "Attention")
@in_float64
def attention(
    x: Array,
    weights: Array,
    bias: Array = None,
    mask: Array = None,
    past: Array = None,
    attention_bias: Array = None,
    **given: Any,
) -> Any:
    return self_attention(plus(x @ weights, bias), mask, past, attention_bias, **given)


@formula(MICROSOFT, "QAttention")
@in_float64
def quantised_attention(x: Array, weights: Array, bias: Array, *others: Array, **given: Any) -> Any:
    x_scale, w_scale, mask, x_zero, w_zero, past, *_ = *others, None, None, None, None
    qkv = integer_product(x, weights, x_zero, w_zero) * x_scale * w_scale + bias
    return self_attention(qkv, mask, past, None, **given)


@formula(MICROSOFT, "MultiHeadAttention")
@in_float64
def multi_head_attention(
    q: Array,
    k: Array,
    v: Array,
    bias: Array = None,
    mask: Array = None,
    attention_bias: Array = None,
    past_k: Array = None,
    past_v: Array = None,
    *,
    num_heads: int,
    **given: Any,
) -> Any:
    require(q.ndim == 3 and v is not None, "packed inputs")
    if bias is not None:
        # Keys and values that come in heads have had their bias added.
        biases = zip((q, k, v), np.split(bias, [q.shape[2], 2 * q.shape[2]]), strict=True)
        q, k, v = (x + each if x.ndim == 3 else x for x, each in biases)
    q, k, v = (split_heads(each, num_heads) for each in (q, k, v))
    leave_open(given.get("unidirectional") and q.shape[2] != k.shape[2], "causal cross-attention")
    if past_k is not None:
        k, v = np.concatenate([past_k, k], 2), np.concatenate([past_v, v], 2)
    return attend(q, k, v, mask, attention_bias, **given), k, v


@formula(MICROSOFT, "GroupQueryAttention")
@in_float64
def group_query_attention(
    q: Array,
    k: Array,
    v: Array,
    past_k: Array,
    past_v: Array,
    last: Array,
    total: Array,
    cos: Array = None,
    sin: Array = None,
    places: Array = None,
    bias: Array = None,
    sinks: Array = None,
    *,
    num_heads: int,
    kv_num_heads: int,
    scale: float = 0,
    softcap: float = 0,
    local_window_size: int = -1,
    do_rotary: int = 0,
    rotary_interleaved: int = 0,
    smooth_softmax: int = 0,
) -> Any:
    """`last` is the place of the last key in each sequence."""
    if k is None:
        packed = split_heads(q, num_heads + 2 * kv_num_heads)
        q, k, v = np.split(packed, [num_heads, num_heads + kv_num_heads], 1)
    q, k, v = split_heads(q, num_heads), split_heads(k, kv_num_heads), split_heads(v, kv_num_heads)
    length, lengths = q.shape[2], last.reshape(-1, 1) + 1
    is_prompt = total.item() == length
    leave_open(np.any(lengths < length), "what is computed for padding")
    queries = np.arange(length) + (0 * lengths if is_prompt else lengths - length)
    if do_rotary:
        at = queries if places is None else places
        q, k = (rotated(each, cos[at], sin[at], rotary_interleaved) for each in (q, k))
    keys = np.arange(max(total.item(), 0 if past_k is None else past_k.shape[2]))
    leave_open(np.any(lengths != len(keys)), "what the rest of the cache holds")

    def cached(past: Array, new: Array) -> Array:
        present = np.zeros((*new.shape[:2], len(keys), new.shape[3]))
        for row, start in enumerate(queries[:, 0]):
            present[row, :, :start] = past[row, :, :start] if start else 0
            present[row, :, start : start + length] = new[row]
        return present

    k, v = cached(past_k, k), cached(past_v, v)
    scores = scores_of(q, k.repeat(num_heads // kv_num_heads, 1), scale)
    scores = plus(softcap * np.tanh(scores / softcap) if softcap else scores, bias)
    age = queries[:, None, :, None] - keys
    is_seen = (age >= 0) & (age < (local_window_size if local_window_size >= 0 else np.inf))
    sink = (0 if smooth_softmax == 1 else -np.inf) if sinks is None else sinks.reshape(-1, 1, 1)
    sink = np.broadcast_to(sink, (*scores.shape[:3], 1))
    weights = softmax(np.concatenate([np.where(is_seen, scores, -np.inf), sink], -1))[..., :-1]
    return join_heads(weights @ v.repeat(num_heads // kv_num_heads, 1)), k, v
