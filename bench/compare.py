"""Times `culpa.compare` beside `torch.testing.assert_close` and a plain read of both tensors."""

import contextlib
import ctypes
import os
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import torch
from _timing import best_times, format_time

import culpa

SIDE = 1 << 13
THREADS = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1

memcmp = ctypes.CDLL(None).memcmp
memcmp.argtypes = [ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t]
pool = ThreadPoolExecutor(THREADS)


def plain_read(tensor: torch.Tensor, copy: torch.Tensor) -> None:
    """On equal bytes, the C library's memcmp reads everything and does next to nothing with it."""

    def read(left: torch.Tensor, right: torch.Tensor) -> int:
        return memcmp(left.data_ptr(), right.data_ptr(), left.nbytes)

    assert not any(pool.map(read, tensor.chunk(THREADS), copy.chunk(THREADS)))


def torch_compare(actual: torch.Tensor, expected: torch.Tensor) -> None:
    with contextlib.suppress(AssertionError):
        torch.testing.assert_close(actual, expected)


def print_row(case: str, ours: float, theirs: float, read: float | None = None) -> None:
    cells = [case, format_time(ours), format_time(theirs), f"{theirs / ours:.0f}x"]
    cells += [format_time(read), f"{read / ours:.0%}"] if read else ["", ""]
    print(f"| {' | '.join(cells)} |", flush=True)


def time_large(case: str, actual: torch.Tensor, expected: torch.Tensor) -> None:
    assert culpa.compare(actual, expected).matches == ("failing" not in case)
    ours, read = best_times(
        [partial(culpa.compare, actual, expected), partial(plain_read, expected, expected.clone())],
        rounds=15,
    )
    (theirs,) = best_times([partial(torch_compare, actual, expected)], rounds=2)
    print_row(case, ours, theirs, read)


def time_small(case: str, actual: object, expected: object) -> None:
    checks = [culpa.assert_close, torch.testing.assert_close]
    print_row(case, *best_times([partial(check, actual, expected) for check in checks], 2000))


def within_tolerance(expected: torch.Tensor) -> torch.Tensor:
    """Moves floats by one unit in the last place, as a healthy compiler might."""
    if not expected.is_floating_point():
        return expected.clone()
    return torch.nextafter(expected, torch.zeros_like(expected))


def main() -> None:
    torch.manual_seed(0)
    torch.set_num_threads(THREADS)
    print(f"Compare of {SIDE} x {SIDE} elements on {THREADS} threads; the best of several runs.\n")
    print("| Case | culpa | torch.testing | Speed-up | Plain read | Share of its speed |")
    print("|---|--:|--:|--:|--:|--:|")

    values = 20 * torch.randn(SIDE, SIDE)
    for name in ["float32", "float16", "bfloat16", "int8"]:
        expected = values.to(getattr(torch, name))
        time_large(f"{name}, passing", within_tolerance(expected), expected)
        time_large(f"{name}, failing", (1.1 * values).to(expected.dtype), expected)
    transposed = within_tolerance(values).T.contiguous().T
    time_large("float32, one side transposed", transposed, values)

    small = torch.randn(100)
    time_small("100 elements, PyTorch", within_tolerance(small), small)
    time_small("100 elements, NumPy", within_tolerance(small).numpy(), small.numpy())


if __name__ == "__main__":
    main()
