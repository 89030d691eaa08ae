"""The same few operations on NumPy's arrays and PyTorch's tensors."""

import contextlib
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from culpa._worker import wire
from culpa.backends.launcher import descriptor_of


def is_torch(value: Any) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def no_grad() -> Any:
    torch = sys.modules.get("torch")
    return torch.no_grad() if torch else contextlib.nullcontext()


def extent(sizes: Sequence[int], strides: Sequence[int]) -> int:
    """How many elements of memory a strided tensor spans, from its lowest to its highest."""
    steps = ((size - 1) * abs(stride) for size, stride in zip(sizes, strides, strict=True))
    return 1 + sum(steps) if all(sizes) else 0


def snapshot(tensor: Any) -> Any:
    """A copy with the same strides, gaps and overlaps included."""
    if not is_torch(tensor):
        if tensor.size == 0 or tensor.flags.forc:
            return tensor.copy("A")
        span, steps = wire.span_of(tensor)
        strides = [step * tensor.itemsize for step in steps]
        return np.ndarray(tensor.shape, tensor.dtype, span.copy(), 0, strides)
    tensor = tensor.detach()
    if tensor.numel() == 0 or tensor.is_contiguous():
        return tensor.clone()
    span = tensor.as_strided([extent(tensor.shape, tensor.stride())], [1])
    return span.clone().as_strided(tensor.shape, tensor.stride())


def like(original: Any, array: Any) -> Any:
    """A writable copy of a NumPy array, in the library and on the device of `original`."""
    if not is_torch(original):
        return snapshot(array)
    from culpa.backends.torch_base import to_tensor

    return to_tensor(array, original.device)


def assign(tensor: Any, value: Any) -> None:
    if is_torch(tensor):
        # `data` keeps autograd from taking this for a change by the program.
        tensor.data.copy_(value if is_torch(value) else like(tensor, np.asarray(value)))
    elif is_torch(value):
        from culpa.backends.torch_base import to_array

        tensor[...] = to_array(value)
    else:
        tensor[...] = value


def type_of(tensor: Any) -> str:
    """As in "float32[2, 3]"."""
    return f"{str(tensor.dtype).removeprefix('torch.')}{list(tensor.shape)}"


def overlap(a: Any, b: Any) -> bool:
    """Whether the stretches of memory that two tensors span meet."""
    (a_start, a_stop), (b_start, b_stop) = _bounds(a), _bounds(b)
    return a_start < b_stop and b_start < a_stop


def _bounds(tensor: Any) -> tuple[int, int]:
    address, _, sizes, strides = descriptor_of(tensor, by_address=True)
    below = sum((size - 1) * min(step, 0) for size, step in zip(sizes, strides, strict=True))
    start = address + below * tensor.itemsize
    return start, start + extent(sizes, strides) * tensor.itemsize
