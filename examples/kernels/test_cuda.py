"""A CUDA kernel, which is launched if there is a GPU, and otherwise only compiled."""

from pathlib import Path

import numpy as np

from culpa.golden import check, cuda

SOURCE = """
extern "C" __global__ void axpy(const float* x, const float* y, float* out, float a, int n) {
  const int i = blockIdx.x * TILE_N + threadIdx.x;
  if (i < n)
    out[i] = a * x[i] + y[i];
}
"""


def test_axpy() -> None:
    assert check(
        cuda(SOURCE, "axpy", threads=lambda tile_n: tile_n),
        lambda x, y, a: a * x + y,
        lambda rng, n: [rng.random(n, np.float32), rng.random(n, np.float32), 2.5],
        sizes={"n": 1000},
        tiles={"n": [64, 256]},
        mode="aot" if Path("/dev/nvidiactl").exists() else "compile-only",
    )
