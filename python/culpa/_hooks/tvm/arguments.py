"""What can be told about the arguments of a VM's call before it runs."""

from collections import deque
from collections.abc import Sequence
from typing import Any

import tvm
import tvm_ffi

from culpa.backends.tvm_kernel import Buffer, shared_blocks, size_in_bytes

# On other devices a tensor's pointer is a handle, and says nothing about its neighbours.
ADDRESSED_DEVICES = ("cpu", "cuda", "cuda_host", "cuda_managed", "rocm", "rocm_host")
# TVM adds a multiple of this to the type of a device that it reaches by RPC.
RPC_MASK = 128
MOST_OUTPUTS = 256


def is_tensor(value: Any) -> bool:
    return isinstance(value, tvm.runtime.Tensor)


def is_remote(device: Any) -> bool:
    return bool(device.dlpack_device_type() >= RPC_MASK)


def kind_of(device: Any) -> str:
    return str(tvm.device(device.dlpack_device_type() % RPC_MASK).type)


def device_of(arguments: Sequence[Any]) -> Any:
    """Where a kernel runs: that of its last tensor, which is an output as a rule."""
    return next((value.device for value in reversed(arguments) if is_tensor(value)), tvm.cpu())


def obstacle_in(arguments: Sequence[Any], device: Any) -> str:
    """Why the arguments cannot be passed to a kernel on `device`, if they cannot."""
    for place, value in enumerate(arguments):
        if is_tensor(value):
            if not value.is_contiguous():
                return f"argument {place} is not contiguous"
        elif isinstance(value, tvm_ffi.Shape):
            if is_remote(device):
                return f"argument {place} is a shape, which TVM's RPC cannot carry"
        elif not isinstance(value, int | float | str | None):
            return f"argument {place} is of type {type(value).__name__}, which cannot be copied"
    return ""


def signature_of(arguments: Sequence[Any]) -> str:
    return ", ".join(f"{it.dtype}{[*it.shape]}" if is_tensor(it) else "" for it in arguments)


def plain_values_of(arguments: Sequence[Any]) -> str:
    return ", ".join(
        f"argument {place}={[*value] if isinstance(value, tvm_ffi.Shape) else value!r}"
        for place, value in enumerate(arguments)
        if not is_tensor(value)
    )


def layout_of(arguments: Sequence[Any]) -> list[Any]:
    """The arguments, with a `Buffer` for each tensor."""
    layout = list(arguments)
    places = sorted(
        (value.device.type, value.device.index, value.data_ptr(), place)
        for place, value in enumerate(arguments)
        if is_tensor(value)
    )
    home, block, start, end = None, 0, 0, 0
    for kind, index, address, place in places:
        shape, dtype = tuple(arguments[place].shape), arguments[place].dtype
        if (kind, index) != home or address >= end:
            home, block, start, end = (kind, index), place, address, address
        end = max(end, address + (size_in_bytes(shape, dtype) if kind in ADDRESSED_DEVICES else 1))
        layout[place] = Buffer(shape, dtype, block, address - start)
    return layout


def has_offsets(layout: Sequence[Any]) -> bool:
    return any(isinstance(each, Buffer) and each.offset for each in layout)


class Allocations:
    """The tensors that the VM has just allocated. No kernel may rely on what they hold, so they
    alone are safe to poison: in an input, poison could be an index far out of bounds."""

    def __init__(self) -> None:
        self._unused: deque[Any] = deque(maxlen=MOST_OUTPUTS)

    def follow(self, name: str, arguments: Sequence[Any], returned: Any) -> None:
        """Takes note of a finished call that was not to a kernel."""
        if name == "vm.builtin.alloc_tensor":
            self._unused.append(returned)
        elif self._unused and any(self._holds(value) for value in arguments):
            self._unused.clear()

    def take(self, arguments: Sequence[Any]) -> list[int]:
        """The places of the new tensors among a kernel's arguments. None is new afterwards."""
        places = [place for place, value in enumerate(arguments) if self._holds(value)]
        self._unused.clear()
        return places

    def _holds(self, value: Any) -> bool:
        return is_tensor(value) and any(value.same_as(tensor) for tensor in self._unused)


def unshared(places: Sequence[int], layout: Sequence[Any]) -> list[int]:
    shared = shared_blocks(layout)
    return [place for place in places if layout[place].block not in shared]
