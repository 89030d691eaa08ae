"""Hand-written kernels. As a script, it runs one golden test where no driver has started yet."""

import sys

import numpy as np
import torch
import triton
import triton.language as tl
from gpu_support import DEVICE

from culpa import golden

CUDA_SOURCE = """#include <cuda_fp16.h>
extern "C" __global__ void twice(const float* x, float* out, int n) {
  const int i = blockIdx.x * TILE_N + threadIdx.x;
  if (%s)
    out[i] = 2 * x[i];
}
"""
CONDITIONS = {
    "healthy": "i < n",
    "unwritten": "i < n / TILE_N * TILE_N",
    "overrun": "i < n + 1",
    "crash": "i < n && x[(1ll << 40) + i] != 7",
    # Needs sm_80, which is beyond NVRTC's default.
    "recent": "__reduce_max_sync(__activemask(), n) > i",
}


@triton.jit
def twice_kernel(x, out, n, tile: tl.constexpr):
    at = tl.program_id(0) * tile + tl.arange(0, tile)
    tl.store(out + at, 2 * tl.load(x + at, at < n), at < n)


def twice(x, out):
    twice_kernel[(triton.cdiv(len(x), 32),)](x, out, len(x), 32)


def twice_but_the_tail(x, out):
    twice_kernel[(max(len(x) // 32, 1),)](x, out, len(x), 32)


def check_cuda(condition, **options):
    kernel = golden.cuda(CUDA_SOURCE % CONDITIONS[condition], "twice", threads=32, **options)
    return check(kernel, lambda rng, n: rng.random(n, np.float32))


def check_triton(launcher, home="cpu"):
    return check(launcher, lambda n: torch.randn(n, device=home), device=DEVICE)


def check(kernel, inputs, **options):
    return golden.check(
        kernel, lambda x: 2 * x, inputs, sizes={"n": 64}, tiles={"n": 32}, **options
    )


if __name__ == "__main__":
    language, case = sys.argv[1:]
    if language == "cuda":
        report = check_cuda(case)
    else:
        if case == "after-is-available":
            torch.cuda.is_available()
        report = check_triton(twice_but_the_tail if case == "unwritten" else twice)
    print(report.to_json())
