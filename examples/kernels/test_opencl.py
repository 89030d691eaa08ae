"""Golden tests of kernels.cl. Run them with pytest."""

from pathlib import Path
from typing import Any

import numpy as np
from ml_dtypes import int4

from culpa.golden import Test, opencl

SOURCE = Path(__file__).with_name("kernels.cl").read_text()
FORMATS = {"float32": [], "float16": ["-DHALF"]}


def softmax(x: Any) -> Any:
    powers = np.exp(x - x.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


test_matmul = {
    dtype: Test(
        opencl(SOURCE, "matmul", items=lambda m, n: (n, m), threads=(8, 8), options=options),
        np.matmul,
        lambda rng, m, k, n, dtype: [rng.normal(size=s).astype(dtype) for s in ((m, k), (k, n))],
        sizes={"m": 19, "k": 64, "n": 21},
        tiles={"k": 8},
        params={"dtype": dtype},
    )
    for dtype, options in FORMATS.items()
}

test_softmax = {
    dtype: Test(
        opencl(SOURCE, "softmax", items=lambda rows: rows, options=options),
        softmax,
        lambda rng, rows, n, dtype: rng.normal(size=(rows, n)).astype(dtype),
        sizes={"rows": 4, "n": 100},
        params={"dtype": dtype},
    )
    for dtype, options in FORMATS.items()
}

test_dequantise = {
    dtype: Test(
        opencl(SOURCE, "dequantise", options=options),
        lambda weights, scales: weights.astype(scales.dtype) * scales[:, None],
        lambda rng, rows, n, dtype: [
            rng.integers(-8, 8, (rows, n)).astype(int4),
            rng.random(rows).astype(dtype),
        ],
        sizes={"rows": 3, "n": 33},
        params={"dtype": dtype},
    )
    for dtype, options in FORMATS.items()
}
