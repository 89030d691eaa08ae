"""Tensors that a launcher takes as pointer, offset, sizes and strides."""

import ctypes
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from culpa._hooks import arrays
from culpa._worker import wire
from culpa.backends.launcher import is_tensor


def gather(args: Sequence[Any], dtypes: Any) -> tuple[list[Any], str]:
    """The arguments with a view in place of each descriptor, and what their pointers are."""
    dtypes = iter(dtypes) if isinstance(dtypes, list | tuple) else itertools.repeat(dtypes)
    gathered, form, position = [], "address", 0
    while position < len(args):
        group = args[position : position + 4]
        if _is_descriptor(group):
            form = "base" if is_tensor(group[0]) else "address"
            gathered.append(
                _view(*group) if form == "base" else _view_memory(next(dtypes, None), *group)
            )
            position += 4
        else:
            gathered.append(args[position])
            position += 1
    return gathered, form


def _is_descriptor(group: Sequence[Any]) -> bool:
    if len(group) < 4:
        return False
    pointer, offset, sizes, strides = group
    return (
        (is_tensor(pointer) or isinstance(pointer, int))
        and isinstance(offset, int)
        and all(isinstance(each, tuple | list) for each in (sizes, strides))
        and len(sizes) == len(strides)
    )


def _view(base: Any, offset: int, sizes: Sequence[int], strides: Sequence[int]) -> Any:
    if arrays.is_torch(base):
        return base.detach().as_strided(sizes, strides, base.storage_offset() + offset)
    steps = [stride * base.itemsize for stride in strides]
    start = np.lib.stride_tricks.as_strided(base, [offset + 1], [base.itemsize])[offset:]
    return np.lib.stride_tricks.as_strided(start, sizes, steps)


def _view_memory(
    dtype: Any, address: int, offset: int, sizes: Sequence[int], strides: Sequence[int]
) -> Any:
    if dtype is None:
        raise ValueError("a tensor came as a bare address; expected `dtypes` to give its dtype")
    if min(strides, default=0) < 0:
        raise ValueError(f"a tensor has the strides {strides}; expected none that is negative")
    is_torch = type(dtype).__module__ == "torch"
    dtype = wire.dtype_named(dtype) if isinstance(dtype, str) else dtype
    dtype = dtype if is_torch else np.dtype(dtype)
    length = max(offset + arrays.extent(sizes, strides), 1) * dtype.itemsize
    memory: Any = (ctypes.c_byte * length).from_address(address)
    if is_torch:
        import torch

        return _view(torch.frombuffer(memory, dtype=dtype), offset, sizes, strides)
    return _view(np.frombuffer(memory, dtype), offset, sizes, strides)
