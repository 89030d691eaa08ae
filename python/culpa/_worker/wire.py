"""Tensors cross between processes in files, which the reader maps."""

import functools
import math
import mmap
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..backends._nibbles import unpack

Array = NDArray[Any]
ALIGNMENT = 64
PACKED = ("int4", "uint4", "float4_e2m1fn")


def dtype_named(name: str) -> np.dtype[Any]:
    if not hasattr(np, name):
        import ml_dtypes  # noqa: F401 - teaches NumPy the name
    return np.dtype(name)


@functools.cache
def name_of(dtype: np.dtype[Any]) -> str:
    """NumPy works it out anew each time, and a batch has thousands of tensors."""
    return dtype.name


def map_file(path: str) -> mmap.mmap:
    # Copy on write: a back end that changes its inputs must not change culpa's.
    with Path(path).open("rb") as file:
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)


def read(places: list[dict[str, Any]]) -> list[Array]:
    files = {path: map_file(path) for path in {place["file"] for place in places} if path}
    arrays: list[Array] = []
    for place in places:
        dtype, shape = dtype_named(place["dtype"]), place["shape"]
        count = math.prod(shape)
        if count == 0:
            arrays.append(np.empty(shape, dtype))
        elif place["dtype"] in PACKED:
            packed = np.frombuffer(files[place["file"]], np.uint8, -(-count // 2), place["offset"])
            arrays.append(unpack(packed, count).view(dtype).reshape(shape))
        else:
            strides = [stride * dtype.itemsize for stride in place["strides"]]
            arrays.append(np.ndarray(shape, dtype, files[place["file"]], place["offset"], strides))
    return arrays


def span_of(array: Array) -> tuple[Array, list[int]]:
    """The memory that an array covers, and its strides in elements."""
    if any(stride < 0 or stride % array.itemsize for stride in array.strides):
        array = array.copy()
    strides = [stride // array.itemsize for stride in array.strides]
    if array.flags.c_contiguous:
        return array.reshape(-1), strides
    last = sum((size - 1) * stride for size, stride in zip(array.shape, strides, strict=True))
    bits = array.view(f"V{array.itemsize}")
    length = last + 1 if array.size else 0
    return np.lib.stride_tricks.as_strided(bits, [length], [array.itemsize]), strides


def write(results: list[Any], path: Path) -> list[dict[str, Any] | None]:
    places: list[dict[str, Any] | None] = []
    with path.open("wb") as file:
        for result in results:
            if not isinstance(result, np.ndarray | np.generic) or result.dtype.kind in "OSU":
                places.append(None)
                continue
            array = np.asarray(result, result.dtype.newbyteorder("="))
            span, strides = span_of(array)
            file.write(bytes(-file.tell() % ALIGNMENT))
            place = {"dtype": name_of(array.dtype), "shape": array.shape, "strides": strides}
            places.append({**place, "offset": file.tell()})
            file.write(span.view(np.uint8).data)
    return places
