"""What C++ hands to Python, and takes back, as plain data."""

import traceback
from pathlib import Path
from typing import Any, NamedTuple

_OWN_FOLDER = str(Path(__file__).parents[1]) + "/"


class UnavailableError(ValueError):
    """The test is malformed, or lacks a device. That is no fault of the kernel."""


class Point(NamedTuple):
    # The name, the value and the tile of each. A tile of 0 is none.
    sizes: list[tuple[str, int, int]]
    seed: int
    attachment: bytes
    # Whether gradients follow the results.
    backward: bool = False


class Buffer(NamedTuple):
    # What the device allocated, and the byte in it at which the tensor starts.
    block: Any
    offset: int
    dtype: str
    shape: list[int]
    # In elements.
    strides: list[int]


class Launch(NamedTuple):
    point: Point
    inputs: list[Buffer]
    outputs: list[Buffer]
    dynamic_sizes: list[str]


def explain(error: BaseException) -> str:
    """The exception, and the innermost line that raised it outside culpa."""
    if isinstance(error, UnavailableError):
        return str(error)
    frames = traceback.extract_tb(error.__traceback__)
    theirs = [frame for frame in frames if not frame.filename.startswith(_OWN_FOLDER)]
    place = f"At {theirs[-1].filename}:{theirs[-1].lineno}:\n" if theirs else ""
    return f"{place}{type(error).__name__}: {error}"
