"""The memory in which a Python kernel's tensors lie: the host's, or a PyTorch device's."""

import math
import sys
from typing import Any

import numpy as np

from culpa import _core
from culpa._golden.records import Buffer, UnavailableError
from culpa._tensors import view_bytes
from culpa._worker.wire import PACKED


def view(buffer: Buffer, as_torch: bool) -> Any:
    """4-bit elements are shown as the bytes that hold them."""
    block, offset, dtype, shape, strides = buffer
    if dtype in PACKED:
        is_even = bool(shape) and shape[-1] % 2 == 0
        shape = [*shape[:-1], shape[-1] // 2] if is_even else [(math.prod(shape) + 1) // 2]
        dtype, strides = "uint8", [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    if isinstance(block, np.ndarray) and not as_torch:
        return view_bytes(block, offset, dtype, shape, strides)
    import torch

    return torch.as_tensor(block)[offset:].view(getattr(torch, dtype)).as_strided(shape, strides)


class HostPlatform:
    name = "host"
    description = "the CPU"

    def open(self, index: int) -> "HostPlatform":
        if index != 0:
            raise UnavailableError(f"there is no device host:{index}; expected host")
        return self

    def survives_fork(self) -> bool:
        return True

    def allocate(self, size: int) -> Any:
        return _core.fenced_bytes(size)

    def upload(self, block: Any, data: Any) -> None:
        block[:] = data

    def download(self, block: Any) -> Any:
        return block

    def synchronize(self) -> None:
        pass


class TorchPlatform:
    def __init__(self, name: str) -> None:
        self.name = name
        self._torch = sys.modules["torch"]

    def open(self, index: int) -> "TorchPlatform":
        try:
            self._device = self._torch.device(self.name, index)
            self._torch.empty(1, device=self._device)
        except Exception as error:
            raise UnavailableError(f"PyTorch has no device {self.name}:{index}: {error}") from error
        self.description = f"PyTorch's {self._device}"
        return self

    def survives_fork(self) -> bool:
        module = getattr(self._torch, self.name, None)
        return self.name == "cpu" or not getattr(module, "is_initialized", lambda: True)()

    def allocate(self, size: int) -> Any:
        return self._torch.empty(size, dtype=self._torch.uint8, device=self._device)

    def upload(self, block: Any, data: Any) -> None:
        block.copy_(self._torch.from_numpy(data.copy()))

    def download(self, block: Any) -> Any:
        return block.cpu()

    def synchronize(self) -> None:
        self._torch.get_device_module(self._device).synchronize(self._device)


def platform_for(device: str, uses_torch: bool) -> HostPlatform | TorchPlatform:
    name = device.partition(":")[0]
    return (
        TorchPlatform(name) if uses_torch and name not in ("", "host", "opencl") else HostPlatform()
    )
