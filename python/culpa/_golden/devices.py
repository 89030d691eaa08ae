"""The memory in which a Python kernel's tensors lie: the host's, or a PyTorch device's."""

import contextlib
import functools
import math
import os
import sys
from typing import Any

import numpy as np

from culpa import _core
from culpa._golden import fork, triton
from culpa._golden.records import Buffer, UnavailableError
from culpa._tensors import view_bytes
from culpa._worker.wire import PACKED
from culpa.backends._errors import SetupError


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

    def launching(self) -> Any:
        return triton.interpreter()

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
        self.survives_fork = functools.cache(lambda: name == "cpu" or self._opens_in_a_fork())

    def open(self, index: int) -> "TorchPlatform":
        from culpa.backends.torch_base import open_device

        self._device = f"{self.name}:{index}"
        try:
            open_device(self._device)
        except SetupError as error:
            raise UnavailableError(error) from error
        self._module = self._torch.get_device_module(self._device)
        self.description = f"PyTorch's {self._device}"
        return self

    def _opens_in_a_fork(self) -> bool:
        """Even `torch.cuda.is_available()` starts the driver, and only a fork can tell."""
        if (child := fork.fork()) == 0:
            try:
                self.open(0)
                os._exit(0)
            finally:
                os._exit(1)
        is_there = getattr(getattr(self._torch, self.name, None), "is_available", lambda: False)
        return os.waitpid(child, 0)[1] == 0 or not is_there()

    def launching(self) -> Any:
        """Triton launches on the current device, wherever the tensors are."""
        if self.name == "cpu":
            return triton.interpreter()
        return getattr(self._module, "device", contextlib.nullcontext)(self._device)

    def allocate(self, size: int) -> Any:
        return self._torch.empty(size, dtype=self._torch.uint8, device=self._device)

    def upload(self, block: Any, data: Any) -> None:
        block.copy_(self._torch.from_numpy(data.copy()))

    def download(self, block: Any) -> Any:
        return block.cpu()

    def synchronize(self) -> None:
        self._module.synchronize(self._device)


def platform_for(device: str, uses_torch: bool) -> HostPlatform | TorchPlatform:
    name = device.partition(":")[0]
    return (
        TorchPlatform(name) if uses_torch and name not in ("", "host", "opencl") else HostPlatform()
    )
