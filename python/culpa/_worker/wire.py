"""Tensors cross between processes in files, which the reader maps."""

import functools
import math
import mmap
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from ..backends._nibbles import unpack
from .nesting import flatten, unflatten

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


def read_array(place: dict[str, Any], files: dict[str, mmap.mmap]) -> Array:
    shape = place["shape"]
    if "strings" in place:
        return np.array(place["strings"], str).reshape(shape)
    dtype, count = dtype_named(place["dtype"]), math.prod(shape)
    if count == 0:
        return np.empty(shape, dtype)
    if place["dtype"] in PACKED:
        packed = np.frombuffer(files[place["file"]], np.uint8, -(-count // 2), place["offset"])
        return np.reshape(unpack(packed, count).view(dtype), shape)
    strides = [stride * dtype.itemsize for stride in place["strides"]]
    return np.ndarray(shape, dtype, files[place["file"]], place["offset"], strides)


def read(places: list[dict[str, Any]]) -> list[Any]:
    files = {path: map_file(path) for path in {place["file"] for place in places} if path}
    arrays = [read_array(place, files) for place in places]
    return [
        unflatten(array, place["nesting"]) if "nesting" in place else array
        for array, place in zip(arrays, places, strict=True)
    ]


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


def write_result(result: Any, file: BinaryIO) -> dict[str, Any] | None:
    if not isinstance(result, np.ndarray | np.generic | list | dict):
        return None
    try:
        array, nesting = flatten(result)
    except (TypeError, ValueError):
        return None
    place = {"shape": array.shape} | ({"nesting": nesting} if isinstance(nesting, dict) else {})
    if array.dtype.kind == "U":
        return place | {"dtype": "string", "strings": array.ravel().tolist()}
    array = np.asarray(array, array.dtype.newbyteorder("="))
    span, strides = span_of(array)
    file.write(bytes(-file.tell() % ALIGNMENT))
    place |= {"dtype": name_of(array.dtype), "strides": strides, "offset": file.tell()}
    file.write(span.view(np.uint8).data)
    return place


def write(results: list[Any], path: Path) -> list[dict[str, Any] | None]:
    with path.open("wb") as file:
        return [write_result(result, file) for result in results]
