"""Triton kernels and their golden tests. With no GPU they run in Triton's interpreter."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from culpa.golden import Size, Test

FORMATS = {"float32": torch.float32, "float16": torch.float16}


@triton.jit
def matmul_kernel(a, b, c, m, k, n, a_row, a_column, b_row, b_column, tile: tl.constexpr):
    rows = tl.program_id(0) * tile + tl.arange(0, tile)[:, None]
    columns = tl.program_id(1) * tile + tl.arange(0, tile)[None, :]
    sums = tl.zeros((tile, tile), tl.float32)
    for start in range(0, k, tile):
        across, down = start + tl.arange(0, tile)[None, :], start + tl.arange(0, tile)[:, None]
        left = tl.load(a + rows * a_row + across * a_column, (rows < m) & (across < k), 0)
        right = tl.load(b + down * b_row + columns * b_column, (down < k) & (columns < n), 0)
        sums = tl.dot(left, right, sums, input_precision="ieee")
    tl.store(c + rows * n + columns, sums, (rows < m) & (columns < n))


def matmul(a: Tensor, b: Tensor, c: Tensor, m: int, k: int, n: int, tile_k: int) -> None:
    grid = triton.cdiv(m, tile_k), triton.cdiv(n, tile_k)
    matmul_kernel[grid](a, b, c, m, k, n, *a.stride(), *b.stride(), tile_k)


test_matmul = {
    name: Test(
        matmul,
        torch.matmul,
        lambda m, k, n, dtype: [torch.randn(m, k, dtype=dtype), torch.randn(k, n, dtype=dtype)],
        sizes={"m": 19, "k": 32, "n": 21},
        tiles={"k": 16},
        params={"dtype": dtype},
        layouts=["padded_rows", "column_major", "misaligned"],
    )
    for name, dtype in FORMATS.items()
}


@triton.jit
def softmax_kernel(x, y, n, width: tl.constexpr):
    columns = tl.arange(0, width)
    at = tl.program_id(0) * n + columns
    row = tl.load(x + at, columns < n, -float("inf")).to(tl.float32)
    powers = tl.exp(row - tl.max(row))
    tl.store(y + at, powers / tl.sum(powers), columns < n)


def softmax(x: Tensor, y: Tensor, rows: int, n: int) -> None:
    softmax_kernel[(rows,)](x, y, n, triton.next_power_of_2(n))


test_softmax = {
    name: Test(
        softmax,
        lambda x: x.softmax(-1),
        lambda rows, n, dtype: torch.randn(rows, n, dtype=dtype),
        sizes={"rows": 4, "n": Size(100, least=1)},
        params={"dtype": dtype},
    )
    for name, dtype in FORMATS.items()
}


@triton.jit
def dequantise_kernel(packed, scales, y, count, n, tile: tl.constexpr):
    at = tl.program_id(0) * tile + tl.arange(0, tile)
    nibbles = tl.load(packed + at // 2, at < count).to(tl.int32) >> (at % 2 * 4) & 15
    weights = ((nibbles ^ 8) - 8).to(tl.float32)
    tl.store(y + at, weights * tl.load(scales + at // n, at < count), at < count)


def dequantise(packed: Tensor, scales: Tensor, y: Tensor, n: int, tile_n: int) -> None:
    dequantise_kernel[(triton.cdiv(y.numel(), tile_n),)](packed, scales, y, y.numel(), n, tile_n)


def dequantise_golden(packed: Tensor, scales: Tensor) -> Tensor:
    nibbles = torch.stack([packed & 15, packed >> 4], -1).flatten(1).int()
    return torch.where(nibbles < 8, nibbles, nibbles - 16) * scales[:, None]


test_dequantise = {
    name: Test(
        dequantise,
        dequantise_golden,
        lambda rows, n, dtype: [
            torch.randint(256, (rows, n // 2), dtype=torch.uint8),
            torch.rand(rows, dtype=dtype),
        ],
        sizes={"rows": 3, "n": Size(64, step=2)},
        tiles={"n": 32},
        params={"dtype": dtype},
    )
    for name, dtype in FORMATS.items()
}
