"""Healthy and faulty kernels in three float formats. The labels are model-labelled.

A kernel computes in float32 and rounds once, unless its name says otherwise.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
import torch.nn.functional as F

F32, F16, BF16 = torch.float32, torch.float16, torch.bfloat16
ALL, HALVES = (F32, F16, BF16), (F16, BF16)


@dataclass
class Case:
    name: str
    dtype: torch.dtype
    reference: Callable
    candidate: Callable
    make_inputs: Callable
    # Otherwise the inputs are cast to the dtype, and the candidate gets them in float32.
    raw: bool

    def inputs(self):
        torch.manual_seed(0)
        return (self.make_inputs if self.raw else cast_all(self.make_inputs))(self.dtype)

    def kernel(self, *inputs):
        if self.raw:
            return self.candidate(*inputs).contiguous()
        y = self.candidate(*(x.float() if x.is_floating_point() else x for x in inputs))
        return (y.to(self.dtype) if y.is_floating_point() else y).contiguous()

    def relative_error(self):
        """The RMS error over the RMS of the reference, leaving out masks."""
        inputs = self.inputs()
        expected, actual = self.reference(*inputs).double(), self.kernel(*inputs).double()
        data = expected.abs() < 9e3 if self.name.startswith("mask/scores") else expected.isfinite()
        return float((actual - expected)[data].norm() / expected[data].norm())

    def changes_a_bit(self):
        inputs = self.inputs()
        return not torch.equal(self.reference(*inputs), self.kernel(*inputs))


def add(cases, name, reference, candidate, make_inputs, dtypes=ALL, raw=False):
    cases += [Case(name, dtype, reference, candidate, make_inputs, raw) for dtype in dtypes]


HEALTHY, FAULTY = [], []
healthy, faulty = partial(add, HEALTHY), partial(add, FAULTY)


def normal(*shape, scale=1.0, mean=0.0):
    return torch.randn(*shape) * scale + mean


def uniform(*shape, low=0.0, high=1.0):
    return torch.rand(*shape) * (high - low) + low


def outliers(*shape):
    x = normal(*shape)
    x[..., 3] *= 1000
    return x


def running(x):
    """Prefix sums with a float32 accumulator."""
    return torch.from_numpy(np.cumsum(x.numpy(), -1, dtype=np.float32))


def serial(x):
    return running(x)[..., -1].clone()


def lanes(x, count=8):
    return serial(serial(x.unflatten(-1, (-1, count)).transpose(-1, -2)))


def serial_matmul(a, b):
    return serial(a[:, None, :] * b.T[None])


def split_k(a, b):
    parts = [x @ y for x, y in zip(a.chunk(8, 1), b.chunk(8, 0), strict=True)]
    return sum(parts)


def winograd(x, w, m):
    if m == 2:
        bt = [[1, 0, -1, 0], [0, 1, 1, 0], [0, -1, 1, 0], [0, 1, 0, -1]]
        g = [[1, 0, 0], [0.5, 0.5, 0.5], [0.5, -0.5, 0.5], [0, 0, 1]]
        at = [[1, 1, 1, 0], [0, 1, -1, -1]]
    else:
        bt = [
            [4, 0, -5, 0, 1, 0],
            [0, -4, -4, 1, 1, 0],
            [0, 4, -4, -1, 1, 0],
            [0, -2, -1, 2, 1, 0],
            [0, 2, -1, -2, 1, 0],
            [0, 4, 0, -5, 0, 1],
        ]
        g = [
            [1 / 4, 0, 0],
            [-1 / 6, -1 / 6, -1 / 6],
            [-1 / 6, 1 / 6, -1 / 6],
            [1 / 24, 1 / 12, 1 / 6],
            [1 / 24, -1 / 12, 1 / 6],
            [0, 0, 1],
        ]
        at = [[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]]
    bt, g, at = (torch.tensor(each, dtype=F32) for each in (bt, g, at))
    tiles = bt @ x.unfold(2, m + 2, m).unfold(3, m + 2, m) @ bt.T
    y = at @ torch.einsum("nchwij,kcij->nkhwij", tiles, g @ w @ g.T) @ at.T
    return y.permute(0, 1, 2, 4, 3, 5).flatten(4, 5).flatten(2, 3)


def online_softmax(x):
    top, total = torch.full_like(x[..., :1], -math.inf), 0
    for block in x.split(32, -1):
        new = torch.maximum(top, block.amax(-1, True))
        total, top = total * (top - new).exp() + (block - new).exp().sum(-1, True), new
    return (x - top).exp() * (1 / total)


def attention(q, k, v, diagonal=0, window=None, scale=None):
    wide = torch.promote_types(q.dtype, F32)
    size = q.shape[-2]
    keep = torch.ones(size, size, dtype=torch.bool).tril(diagonal)
    keep = keep.triu(-window) if window else keep
    scores = q.to(wide) @ k.to(wide).mT * (scale or q.shape[-1] ** -0.5)
    return (scores.masked_fill(~keep, -math.inf).softmax(-1) @ v.to(wide)).to(q.dtype)


def flash(q, k, v):
    size, top, total, out = q.shape[-2], torch.tensor(-math.inf), 0, 0
    for first in range(0, size, 32):
        s = (
            q.float()
            @ k[..., first : first + 32, :].float().mT
            * (q.shape[-1] ** -0.5 * math.log2(math.e))
        )
        s = s.masked_fill(torch.arange(first, first + 32) > torch.arange(size)[:, None], -math.inf)
        new = torch.maximum(top, s.amax(-1, True))
        p, shrink = (s - new).exp2(), (top - new).exp2()
        total = total * shrink + p.sum(-1, True)
        out, top = out * shrink + p.to(q.dtype).float() @ v[..., first : first + 32, :].float(), new
    return out / total


def welford(x):
    mean = m2 = torch.zeros(x.shape[:-1])
    for count, column in enumerate(x.unbind(-1), 1):
        delta = column - mean
        mean = mean + delta / count
        m2 = m2 + delta * (column - mean)
    return mean[..., None], m2[..., None] / x.shape[-1]


def norm(x, eps=1e-5):
    return F.layer_norm(x, x.shape[-1:], eps=eps)


def norm_by(moments):
    def run(x):
        mean, variance = moments(x)
        return (x - mean) * (variance + 1e-5).rsqrt()

    return run


def two_pass(x):
    mean = lanes(x)[..., None] / x.shape[-1]
    return mean, lanes((x - mean) ** 2)[..., None] / x.shape[-1]


def one_pass(x):
    mean = lanes(x)[..., None] / x.shape[-1]
    return mean, (lanes(x * x)[..., None] / x.shape[-1] - mean * mean).clamp(min=0)


def rms_norm(x, eps=1e-6):
    return F.rms_norm(x, x.shape[-1:], eps=eps)


def ulps_off(function, count):
    def run(x):
        y = function(x)
        off = (y.view(torch.int32) + (x.view(torch.int32) >> 16) % (2 * count + 1) - count).view(
            F32
        )
        return torch.where(y.isfinite() & (y != 0), off, y)

    return run


def erf_7_1_26(x):
    t = 1 / (1 + 0.3275911 * x.abs())
    poly = (
        (((1.061405429 * t - 1.453152027) * t + 1.421413741) * t - 0.284496736) * t + 0.254829592
    ) * t
    return x.sign() * (1 - poly * (-x * x).exp())


def cody_waite_sin(x):
    k = (x * (1 / math.pi)).round()
    r = x - k * 3.140625 - k * 9.67502593994140625e-4 - k * 1.509957990978376432e-7
    return r.sin() * (1 - 2 * (k % 2))


def flush(x, dtype=F32):
    return torch.where(x.abs() < torch.finfo(dtype).tiny, 0, x)


def truncate(x, dtype):
    return (
        (x.contiguous().view(torch.int32) & (-1 << {F16: 13, BF16: 16}[dtype])).view(F32).to(dtype)
    )


def tf32(x):
    return ((x.contiguous().view(torch.int32) + 0x1000) & (-1 << 13)).view(F32)


def conv_bn(x, w, mean, var):
    return F.batch_norm(F.conv2d(x, w), mean, var)


def folded(x, w, mean, var):
    scale = (var.float() + 1e-5).rsqrt()
    return F.conv2d(x, (w * scale[:, None, None, None]).to(x.dtype), (-mean * scale).to(x.dtype))


def last_first(function):
    """The same choice, with ties going to the last index."""
    return lambda x: x.shape[-1] - 1 - function(x.flip(-1))


def signs(q):
    return q[:1].sign()


def rope(x, positions, angle_dtype=F32):
    frequencies = 10000.0 ** (-torch.arange(0, 64, 2, dtype=F32) / 64)
    angle = (positions.to(angle_dtype)[:, None] * frequencies.to(angle_dtype)).float()
    a, b = x.to(torch.promote_types(x.dtype, F32)).chunk(2, -1)
    return torch.cat([a * angle.cos() - b * angle.sin(), a * angle.sin() + b * angle.cos()], -1).to(
        x.dtype
    )


def quantise(x, rounding=torch.round, low=-128, scale=0.03):
    return rounding(x.to(torch.promote_types(x.dtype, F32)) / scale).clamp(low, 127).to(torch.int8)


def fake_quantise(x, rounding=torch.round):
    return (quantise(x, rounding).float() * 0.03).to(x.dtype)


def edited(function, edit):
    def run(*inputs):
        y = function(*inputs).clone()
        edit(y)
        return y

    return run


def small_row(scale):
    a = normal(32, 64)
    a[5] *= scale
    return [a, normal(64, 48)]


def masked_scores(q, k, mask):
    return q @ k.mT * 0.125 + mask


def with_mask(value):
    def make(dtype):
        big = torch.finfo(dtype).min if value is None else value
        mask = torch.zeros(64, 64).masked_fill(torch.ones(64, 64).triu(1).bool(), big)
        return [each.to(dtype) for each in (normal(64, 64), normal(64, 64), mask)]

    return make


def narrow_accumulator(a, b):
    total = torch.zeros(a.shape[0], b.shape[1], dtype=a.dtype)
    for x, y in zip(a.split(4, 1), b.split(4, 0), strict=True):
        total = (total.float() + x.float() @ y.float()).to(a.dtype)
    return total


def total(x):
    return x.sum(-1)


def mean(x):
    return x.mean(-1)


def matmul(a, b):
    return a @ b


def wide_matmul(a, b):
    return a.to(torch.promote_types(a.dtype, F32)) @ b.to(torch.promote_types(b.dtype, F32))


def softmax(x):
    return x.softmax(-1)


def log_softmax(x):
    return x.log_softmax(-1)


def qkv(size):
    return lambda: [normal(2, size, 64) for _ in range(3)]


def cast_all(make):
    return lambda dtype: [x.to(dtype) if x.is_floating_point() else x for x in make()]


def image():
    return [normal(1, 32, 18, 18).relu(), normal(16, 32, 3, 3, scale=0.06)]


def flat_image():
    return [torch.full((1, 32, 18, 18), 0.7), normal(16, 32, 3, 3, scale=0.06)]


# Healthy kernels.
healthy("sum/serial-4k", total, serial, lambda: [normal(32, 4096)])
healthy("sum/serial-4k-positive", total, serial, lambda: [uniform(32, 4096)])
healthy("sum/8-lanes-50k-positive", total, lanes, lambda: [uniform(8, 50176)])
healthy(
    "sum/8-lanes-1M-one-element", mean, lambda x: lanes(x) / x.numel(), lambda: [uniform(1 << 20)]
)
healthy(
    "sum/8-lanes-50k-constant",
    mean,
    lambda x: lanes(x) / 50176,
    lambda: [torch.full((3, 50176), 0.1)],
)
healthy(
    "sum/serial-squares-4k",
    lambda x: (x * x).mean(-1),
    lambda x: serial(x * x) / 4096,
    lambda: [normal(32, 4096)],
)
healthy("sum/all-zero", total, serial, lambda: [torch.zeros(8, 512)])
healthy("matmul/split-k", matmul, split_k, lambda: [normal(16, 4096), normal(4096, 16)])
healthy("matmul/serial-k", matmul, serial_matmul, lambda: [normal(16, 4096), normal(4096, 16)])
healthy(
    "matmul/serial-k-positive",
    matmul,
    serial_matmul,
    lambda: [uniform(16, 16384), uniform(16384, 16)],
)
healthy(
    "matmul/serial-k-half-precision-values",
    matmul,
    serial_matmul,
    lambda: [normal(16, 16384).half().float(), normal(16384, 16).half().float()],
    (F32,),
)
healthy(
    "matmul/outliers",
    matmul,
    serial_matmul,
    lambda: [outliers(16, 768), normal(768, 16, scale=0.03)],
)
healthy(
    "matmul/small-scale",
    matmul,
    serial_matmul,
    lambda: [normal(16, 256, scale=1e-4), normal(256, 16, scale=1e-3)],
)
healthy(
    "matmul/tf32-undeclared",
    matmul,
    lambda a, b: tf32(a) @ tf32(b),
    lambda: [normal(32, 256), normal(256, 32)],
    (F32,),
)
healthy("conv/winograd-4x4", F.conv2d, lambda x, w: winograd(x, w, 4), image)
healthy("conv/winograd-4x4-constant", F.conv2d, lambda x, w: winograd(x, w, 4), flat_image)
healthy(
    "conv/batch-norm-folded",
    conv_bn,
    folded,
    cast_all(lambda: [*image(), normal(16), uniform(16, low=0.01)]),
    raw=True,
)
healthy(
    "batch-norm/scale-and-shift",
    lambda x, m, v: F.batch_norm(x, m, v),
    lambda x, m, v: x * (v + 1e-5).rsqrt() - m * (v + 1e-5).rsqrt(),
    lambda: [normal(64, 16, mean=100), normal(16, scale=0.1, mean=100), uniform(16, low=0.5)],
)
healthy("softmax/online-outliers", softmax, online_softmax, lambda: [outliers(16, 1024)])
healthy(
    "softmax/exp2",
    softmax,
    lambda x: (lambda e: e / e.sum(-1, True))(
        (x * 1.442695041 - x.amax(-1, True) * 1.442695041).exp2()
    ),
    lambda: [normal(16, 1024, scale=10)],
)
healthy(
    "softmax/log-by-logsumexp",
    log_softmax,
    lambda x: x - x.logsumexp(-1, True),
    lambda: [normal(16, 1024, scale=4, mean=50)],
)
healthy(
    "attention/flash",
    attention,
    lambda q, k, v: flash(q, k, v).to(q.dtype),
    cast_all(qkv(128)),
    raw=True,
)
healthy(
    "attention/flash-float32-out",
    lambda *x: attention(*(t.to(torch.promote_types(t.dtype, F32)) for t in x)),
    flash,
    cast_all(qkv(128)),
    HALVES,
    raw=True,
)
healthy("norm/welford", norm, norm_by(welford), lambda: [normal(16, 768)])
healthy("norm/two-pass-outliers", norm, norm_by(two_pass), lambda: [outliers(16, 768)])
healthy("norm/two-pass-constant", norm, norm_by(two_pass), lambda: [torch.full((16, 768), 0.1)])
healthy("norm/one-pass-mean-3", norm, norm_by(one_pass), lambda: [normal(16, 768, mean=3)])
healthy(
    "norm/rms-rounded-at-each-step",
    lambda x, w: F.rms_norm(x, (768,), w, 1e-6),
    lambda x, w: w * rms_norm(x.float()).to(x.dtype),
    cast_all(lambda: [normal(16, 768), normal(768)]),
    HALVES,
    raw=True,
)
for name, function, make in [
    ("exp", torch.exp, lambda: [normal(4096, scale=2)]),
    ("tanh", torch.tanh, lambda: [normal(4096)]),
    ("erf", torch.erf, lambda: [normal(4096)]),
    ("rsqrt", torch.rsqrt, lambda: [uniform(4096, low=0.01, high=9)]),
]:
    healthy(f"fast/{name}-4-ulp", function, ulps_off(function, 4), make)
healthy(
    "fast/exp-by-exp2",
    torch.exp,
    lambda x: (x * 1.442695041).exp2(),
    lambda: [uniform(4096, low=-80, high=10)],
)
healthy(
    "fast/tanh-by-exp", torch.tanh, lambda x: 1 - 2 / ((2 * x).exp() + 1), lambda: [normal(4096)]
)
healthy("fast/erf-abramowitz", torch.erf, erf_7_1_26, lambda: [normal(4096)])
healthy(
    "fast/gelu-abramowitz",
    F.gelu,
    lambda x: 0.5 * x * (1 + erf_7_1_26(x * 0.70710678)),
    lambda: [normal(4096)],
)
healthy(
    "fast/gelu-rounded-at-each-step",
    F.gelu,
    lambda x: 0.5 * x * (1 + (x * 0.70710678).erf()),
    cast_all(lambda: [normal(4096)]),
    raw=True,
)
healthy(
    "fast/silu-rounded-at-each-step",
    F.silu,
    lambda x: x / (1 + (-x).exp()),
    cast_all(lambda: [normal(4096, scale=2)]),
    raw=True,
)
healthy(
    "div/reciprocal-in-quantiser",
    quantise,
    lambda x: (x * (1 / 0.03)).round().clamp(-128, 127).to(torch.int8),
    lambda: [normal(1 << 18)],
)
healthy(
    "div/reciprocal-in-fake-quantiser",
    fake_quantise,
    lambda x: (x * (1 / 0.03)).round().clamp(-128, 127) * 0.03,
    lambda: [normal(1 << 18)],
)
healthy(
    "pow/x*x*x", lambda x: x**3, lambda x: x * x * x, cast_all(lambda: [normal(4096)]), raw=True
)
healthy(
    "pow/exp-log",
    lambda x: x**2.2,
    lambda x: (2.2 * x.log()).exp(),
    lambda: [uniform(4096, low=0.01, high=100)],
)
healthy(
    "fma/cancels",
    lambda a, b: a * b - b * a,
    lambda a, b: (a.double() * b - b * a).float(),
    lambda: [normal(4096), normal(4096)],
    (F32,),
)
healthy(
    "ftz/result",
    torch.mul,
    lambda a, b: flush(a * b),
    lambda: [normal(4096, scale=1e-19), normal(4096, scale=1e-19)],
    (F32, BF16),
)
healthy(
    "ftz/inputs",
    torch.mul,
    lambda a, b: flush(a) * b,
    lambda: [normal(4096, scale=1e-37), normal(4096, scale=1e10)],
    (F32, BF16),
)
healthy(
    "ties/argmax-natural",
    lambda x: x.argmax(-1),
    last_first(lambda x: x.argmax(-1)),
    lambda: [normal(512, 1000)],
    HALVES,
)
healthy(
    "ties/topk-after-relu",
    lambda x: x.topk(8).indices,
    lambda x: x.sort(descending=True, stable=True).indices[..., :8].clone(),
    lambda: [normal(16, 64, mean=-2).relu()],
)
healthy(
    "ties/argsort-whole-numbers",
    lambda x: x.argsort(-1),
    last_first(lambda x: x.argsort(dim=-1, stable=True)),
    lambda: [torch.randint(0, 10, (8, 64)).float()],
)
healthy(
    "signs/svd",
    lambda x: torch.linalg.svd(x).U,
    lambda x: (lambda q: q * signs(q))(torch.linalg.svd(x).U),
    lambda: [normal(8, 8)],
    (F32,),
)
healthy(
    "signs/eigh",
    lambda x: torch.linalg.eigh(x).eigenvectors,
    lambda x: (lambda q: q * signs(q))(torch.linalg.eigh(x).eigenvectors),
    lambda: [(lambda x: x + x.T)(normal(8, 8))],
    (F32,),
)
healthy(
    "scatter/duplicates-first-wins",
    lambda x, i, s: x.scatter(0, i, s),
    lambda x, i, s: x.scatter(0, i.flip(0), s.flip(0)),
    lambda: [normal(64), torch.randint(0, 64, (64,)), normal(64)],
)
healthy(
    "scatter/add-other-order",
    lambda x, i, s: x.index_add(0, i, s),
    lambda x, i, s: x.index_add(0, i.flip(0), s.flip(0)),
    lambda: [normal(16), torch.randint(0, 16, (8192,)), normal(8192)],
)
healthy("cumsum/serial-100k", lambda x: x.cumsum(-1), running, lambda: [uniform(1, 100000)])
healthy("cumsum/serial-100k-signed", lambda x: x.cumsum(-1), running, lambda: [normal(1, 100000)])
healthy("sin/large-cody-waite", torch.sin, cody_waite_sin, lambda: [uniform(4096, high=8000)])
healthy("sin/large-whole-numbers", torch.sin, cody_waite_sin, lambda: [torch.arange(4096.0)])

# Faulty kernels.
for scale in (1, 0.02):
    faulty(
        f"epsilon/1e-5-for-1e-6-std-{scale}",
        rms_norm,
        lambda x: rms_norm(x, 1e-5),
        lambda scale=scale: [normal(32, 768, scale=scale)],
    )
    faulty(
        f"epsilon/1e-5-for-1e-12-std-{scale}",
        lambda x: norm(x, 1e-12),
        norm,
        lambda scale=scale: [normal(32, 768, scale=scale)],
    )
faulty(
    "gelu/tanh-for-erf", F.gelu, lambda x: F.gelu(x, approximate="tanh"), lambda: [normal(32, 768)]
)
faulty(
    "gelu/sigmoid-for-erf", F.gelu, lambda x: x * (1.702 * x).sigmoid(), lambda: [normal(32, 768)]
)
faulty("gelu/relu-for-erf-outliers", F.gelu, F.relu, lambda: [outliers(32, 768)])
for size in (32, 128, 768):
    faulty(
        f"bessel/norm-{size}",
        norm,
        norm_by(lambda x: (x.mean(-1, True), x.var(-1, keepdim=True))),
        lambda size=size: [normal(64, size)],
    )
faulty(
    "bessel/var-64",
    lambda x: x.var(-1, correction=0),
    lambda x: x.var(-1),
    lambda: [normal(256, 64)],
)
faulty("mask/causal-off-by-one-512", attention, lambda *x: attention(*x, diagonal=1), qkv(512))
faulty(
    "mask/window-off-by-one",
    lambda *x: attention(*x, window=255),
    lambda *x: attention(*x, window=256),
    qkv(512),
)
for name, value in [("1e4", -1e4), ("1e9", -1e9), ("finfo-min", None)]:
    faulty(
        f"mask/scores-doubled-beside-{name}",
        masked_scores,
        lambda q, k, mask: q @ k.mT * 0.25 + mask,
        with_mask(value),
        (F32, BF16) if name == "1e9" else ALL,
        raw=True,
    )
faulty(
    "dropped/last-of-sum-4k-positive",
    total,
    lambda x: x[..., :-1].sum(-1),
    lambda: [uniform(64, 4096)],
)
faulty(
    "dropped/last-k-of-matmul-512",
    matmul,
    lambda a, b: a[:, :-1] @ b[:-1],
    lambda: [normal(32, 512), normal(512, 32)],
)
faulty(
    "dropped/last-of-softmax-sum-128",
    softmax,
    lambda x: x.exp() / x[..., :-1].exp().sum(-1, True),
    lambda: [normal(64, 128)],
)
faulty(
    "dropped/one-element-zeroed",
    matmul,
    edited(matmul, lambda y: y[-1, -1].zero_()),
    lambda: [uniform(128, 64), uniform(64, 128)],
)
for dtype in HALVES:
    faulty(
        "rounding/cast-truncates",
        lambda x, dtype=dtype: x.to(dtype),
        lambda x, dtype=dtype: truncate(x, dtype),
        lambda _: [normal(65536)],
        (dtype,),
        raw=True,
    )
faulty(
    "rounding/matmul-truncates",
    matmul,
    lambda a, b: truncate(a.float() @ b.float(), a.dtype),
    cast_all(lambda: [normal(128, 64), normal(64, 128)]),
    HALVES,
    raw=True,
)
faulty(
    "rounding/quantiser-floors",
    quantise,
    lambda x: quantise(x, torch.floor),
    lambda: [normal(16384)],
)
faulty(
    "rounding/quantiser-half-up-on-ties",
    lambda x: quantise(x, scale=0.5),
    lambda x: quantise(x, lambda t: (t + 0.5).floor(), scale=0.5),
    lambda: [torch.randint(-100, 100, (4096,)) / 4],
)
faulty(
    "rounding/quantiser-wraps",
    quantise,
    lambda x: (x / 0.03).round().to(torch.int32).to(torch.int8),
    lambda: [normal(16384, scale=1.6)],
)
faulty(
    "rounding/fake-quantiser-floors",
    fake_quantise,
    lambda x: fake_quantise(x, torch.floor),
    lambda: [normal(16384)],
)
faulty(
    "rounding/round-half-away",
    torch.round,
    lambda x: x.sign() * (x.abs() + 0.5).floor(),
    lambda: [normal(16384, scale=10)],
    HALVES,
)
for scale in (1e-2, 1e-3, 1e-6):
    faulty(
        f"small/row-{scale:g}-negated",
        matmul,
        edited(matmul, lambda y: y[5].neg_()),
        lambda scale=scale: small_row(scale),
    )
faulty(
    "small/exp-wrong-below-1",
    torch.exp,
    lambda x: torch.where(x < 0, 0, x.exp()),
    lambda: [normal(4096, scale=2.5)],
)
faulty(
    "small/reciprocal-10%-off-above-0.5",
    torch.reciprocal,
    lambda x: torch.where(x.abs() > 0.5, 1.1 / x, 1 / x),
    lambda: [normal(4096)],
)
faulty(
    "tail/softmax-exp-clamped-at--10",
    softmax,
    lambda x: softmax((x - x.amax(-1, True)).clamp(min=-10)),
    lambda: [normal(16, 128, scale=4)],
)
faulty(
    "tail/log-probs-clamped",
    log_softmax,
    lambda x: (softmax(x) + 1e-10).log(),
    lambda: [normal(16, 1024, scale=4)],
)
faulty(
    "rope/angle-in-bfloat16",
    rope,
    lambda x, p: rope(x, p, BF16),
    lambda: [normal(64, 64), torch.arange(4000, 4064)],
)
faulty(
    "rope/angle-in-float16",
    rope,
    lambda x, p: rope(x, p, F16),
    lambda: [normal(64, 64), torch.arange(4000, 4064)],
)
for percent in (1, 2, 3):
    faulty(
        f"scale/matmul-{percent}%",
        matmul,
        lambda a, b, p=percent: a @ b * (1 + p / 100),
        lambda: [normal(64, 256), normal(256, 64)],
    )
faulty(
    "scale/add-1%",
    torch.add,
    lambda a, b: (a + b) * 1.01,
    lambda: [normal(64, 256), normal(64, 256)],
)
faulty("scale/softmax-5%", softmax, lambda x: softmax(x) * 1.05, lambda: [normal(64, 256, scale=4)])
faulty("scale/norm-mean-10-5%", norm, lambda x: norm(x) * 1.05, lambda: [normal(32, 768, mean=10)])
faulty(
    "scale/threshold-then-5%",
    lambda x: F.threshold(x, 0.7, 0.0),
    lambda x: F.threshold(x, 0.7, 0.0) * 1.05,
    lambda: [normal(1 << 16)],
)
for percent in (1, 20):
    faulty(
        f"float32-out/matmul-{percent}%",
        wide_matmul,
        lambda a, b, p=percent: wide_matmul(a, b) * (1 + p / 100),
        cast_all(lambda: [normal(64, 512), normal(512, 64)]),
        HALVES,
        raw=True,
    )
faulty(
    "float32-out/matmul-drops-last-32-of-512",
    wide_matmul,
    lambda a, b: wide_matmul(a[:, :-32], b[:-32]),
    cast_all(lambda: [normal(64, 512), normal(512, 64)]),
    HALVES,
    raw=True,
)
faulty(
    "float32-out/one-16-bit-scale-10%",
    lambda x, s: x * s,
    lambda x, s: x * s * 1.1,
    lambda dtype: [normal(64, 256), uniform(256, low=0.5).to(dtype)],
    HALVES,
    raw=True,
)
faulty(
    "accumulator/16-bit-k-256",
    matmul,
    narrow_accumulator,
    cast_all(lambda: [normal(16, 256), normal(256, 16)]),
    HALVES,
    raw=True,
)
faulty(
    "stale/previous-call",
    lambda x: x.tanh(),
    lambda x: x.roll(1, 0).tanh(),
    lambda: [normal(2, 768)],
)
faulty(
    "index/argmax-zero-in-one-row",
    lambda x: x.argmax(-1),
    edited(lambda x: x.argmax(-1), lambda y: y[-1].zero_()),
    lambda: [normal(512, 1000)],
)
faulty(
    "index/topk-last-row-zero",
    lambda x: x.topk(50).indices,
    edited(lambda x: x.topk(50).indices, lambda y: y[-1].zero_()),
    lambda: [normal(16, 1000)],
)
faulty(
    "index/compare-tail-false",
    torch.gt,
    edited(torch.gt, lambda y: y[-16:].zero_()),
    lambda: [uniform(1 << 16), uniform(1 << 16)],
)
faulty(
    "nan/relu-loses-nan",
    F.relu,
    lambda x: x.nan_to_num(0).relu(),
    lambda: [normal(256).index_fill(0, torch.tensor([7]), math.nan)],
)
