"""Runtimes hold two 4-bit elements in a byte, and NumPy holds one."""

from typing import Any

import numpy as np


def pack(array: Any) -> Any:
    codes = np.pad(array.view(np.uint8).reshape(-1) & 0xF, (0, array.size % 2))
    return codes[::2] | codes[1::2] << 4


def unpack(packed: Any, count: int) -> Any:
    return np.stack([packed & 0xF, packed >> 4], axis=1).reshape(-1)[:count]
