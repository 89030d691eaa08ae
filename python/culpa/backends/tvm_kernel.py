"""One kernel of a TVM module, run on arrays. `culpa.tvm.Instrument` and its dumps both use this."""

import functools
import json
import math
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

# TVM imports PyTorch whenever it is installed, which takes seconds and serves nothing in a replay.
if "tvm" not in sys.modules:
    sys.modules.setdefault("torch", None)  # type: ignore[arg-type]

import ml_dtypes
import numpy as np
import tvm
import tvm.script
import tvm_ffi

from ._errors import SetupError

METADATA = {
    "name": "tvm",
    "format": "tvm-kernel",
    "packages": ["apache-tvm"],
    "visibility": "internal",
}

# The files of a dump, beside its program.
LIBRARY_FILE, SOURCE_FILE, UNDEFINED_FILE = "kernel.so", "kernel.tvmscript", "undefined.npz"

# The tensors of a call by their places among its arguments, and the number that it returns.
Values = dict[int, Any]
RETURNED = -1

ALIGNMENT = 64
FORMATS = (
    "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 bfloat16 float32 float64 "
    "float8_e4m3fn float8_e4m3fnuz float8_e5m2 float8_e5m2fnuz float8_e8m0fnu"
)


@functools.cache
def element_type(dtype: str) -> Any:
    """NumPy's type for an element or for a lane of it. Packed and rare formats have none."""
    name = str(tvm_ffi.dtype(dtype).with_lanes(1))
    return np.dtype(getattr(ml_dtypes, name, name)) if name in FORMATS.split() else None


@functools.cache
def is_native(dtype: str) -> bool:
    return dtype in FORMATS.split() and not hasattr(ml_dtypes, dtype)


def size_in_bytes(shape: Sequence[int], dtype: str) -> int:
    parsed = tvm_ffi.dtype(dtype)
    return int(math.prod(shape) * parsed.bits * parsed.lanes + 7) // 8


def is_host(device: Any) -> bool:
    return bool(device.dlpack_device_type() == tvm_ffi.DLDeviceType.kDLCPU)


def bytes_of(tensor: Any) -> Any:
    return tensor._create_view([size_in_bytes(tensor.shape, tensor.dtype)], "uint8")


def read_tensor(tensor: Any) -> Any:
    """A view in this process's memory, or else a copy. Formats with no type come as bytes."""
    fetch = np.from_dlpack if is_host(tensor.device) else tvm.runtime.Tensor.numpy
    dtype = tensor.dtype
    if is_native(dtype):
        return fetch(tensor)
    raw = fetch(bytes_of(tensor))
    if element_type(dtype) is None:
        return raw
    lanes = [dtype.lanes] if dtype.lanes > 1 else []
    return raw.view(element_type(dtype)).reshape([*tensor.shape, *lanes])


def write_tensor(tensor: Any, array: Any) -> None:
    if is_host(tensor.device) and (view := read_tensor(tensor)).flags.writeable:
        view[...] = array
    elif array.size:
        bytes_of(tensor).copyfrom(np.ascontiguousarray(array).reshape(-1).view(np.uint8))


def read_call(arguments: Sequence[Any], returned: Any = None) -> Values:
    tensors = [item for item in enumerate(arguments) if isinstance(item[1], tvm.runtime.Tensor)]
    values = {place: read_tensor(tensor) for place, tensor in tensors}
    if isinstance(returned, int | float):
        values[RETURNED] = np.asarray(returned)
    return values


def blank_out(values: Values, masks: Values) -> Values:
    blanked = {place: values[place].copy() for place in masks}
    for place, mask in masks.items():
        blanked[place][mask] = 0
    return values | blanked


@dataclass
class Buffer:
    """A tensor argument. Those that overlap share a block, named by the place of its lowest."""

    shape: Sequence[int]
    dtype: str
    block: int
    offset: int = 0

    @property
    def end(self) -> int:
        return self.offset + size_in_bytes(self.shape, self.dtype)

    def view(self, block: Any) -> Any:
        if self.offset % ALIGNMENT or not is_host(block.device):
            return block._create_view(self.shape, self.dtype, self.offset)
        # Most kernels refuse a tensor with an offset, so the pointer moves instead.
        rest = tvm_ffi.from_dlpack(np.from_dlpack(block)[self.offset :])
        return rest._create_view(self.shape, self.dtype)


def shared_blocks(layout: Sequence[Any]) -> set[int]:
    return {
        each.block
        for place, each in enumerate(layout)
        if isinstance(each, Buffer) and each.block != place
    }


@dataclass
class Kernel:
    function: Callable[..., Any]
    device: Any
    # For each argument, a `Buffer` or the value itself.
    layout: Sequence[Any]

    def arguments_from(self, values: Values) -> list[Any]:
        """New tensors, which overlap as the call's own did."""
        blocks = {block: self._allocate(block) for block in shared_blocks(self.layout)}
        arguments = list(self.layout)
        for place, each in enumerate(self.layout):
            if isinstance(each, Buffer):
                arguments[place] = (
                    each.view(blocks[each.block])
                    if each.block in blocks
                    else tvm.runtime.empty(each.shape, each.dtype, self.device)
                )
                write_tensor(arguments[place], values[place])
        return arguments

    def run(self, values: Values) -> Values:
        arguments = self.arguments_from(values)
        return read_call(arguments, self.function(*arguments))

    def _allocate(self, block: int) -> Any:
        ends = [it.end for it in self.layout if isinstance(it, Buffer) and it.block == block]
        return tvm.runtime.empty([max(ends)], "uint8", self.device)


def decode_argument(saved: dict[str, Any]) -> Any:
    if "buffer" in saved:
        return Buffer(**saved["buffer"])
    return tvm_ffi.Shape(saved["shape"]) if "shape" in saved else saved["value"]


def decode_poison(saved: dict[str, Any]) -> Any:
    element = np.frombuffer(bytes.fromhex(saved["bytes"]), element_type(saved["dtype"]))
    return np.broadcast_to(element[0], saved["shape"])


@dataclass
class Backend:
    # A library to take the kernel from, in place of the saved one.
    library: str = ""
    # Or a target for which to compile the saved source anew.
    target: str = ""
    # The default is the kind of device that the call ran on.
    device: str = ""

    def describe(self) -> dict[str, Any]:
        if self.library and self.target:
            raise ValueError("library and target are both given; expected one of them")
        return {"version": tvm.__version__}

    def compile(self, path: str, inputs: Any, outputs: list[str]) -> Callable[..., list[Any]]:
        folder, saved = Path(path).parent, json.loads(Path(path).read_text())
        layout = [decode_argument(each) for each in saved["arguments"]]
        device = self.open_device(self.device or saved["device"])
        kernel = Kernel(self.find_function(folder, saved), device, layout)
        poison = {int(place): decode_poison(each) for place, each in saved["poison"].items()}
        masks = np.load(folder / UNDEFINED_FILE) if saved["undefined"] else {}
        undefined = {place: masks[str(place)] for place in saved["undefined"]}

        def run(arrays: list[Any]) -> list[Any]:
            start = dict(zip(saved["inputs"], arrays, strict=True)) | poison
            values = blank_out(kernel.run(start), undefined)
            return [values.get(place) for place in saved["results"]]

        return run

    @staticmethod
    def open_device(name: str) -> Any:
        device = tvm.device(name)
        if not device.exist:
            raise SetupError(f"there is no {name} device here; name another with device=NAME")
        return device

    def find_function(self, folder: Path, saved: dict[str, Any]) -> Any:
        name = saved["name"]
        try:
            return self.load_module(folder, saved).get_function(name, query_imports=True)
        except AttributeError:
            raise SetupError(f"the library has no kernel {name!r}") from None

    def load_module(self, folder: Path, saved: dict[str, Any]) -> Any:
        if self.target:
            return self.rebuild(folder / SOURCE_FILE)
        library = Path(self.library or folder / LIBRARY_FILE).resolve()
        if not self.library and not library.exists():
            raise SetupError(
                f"the dump holds no library, since {saved['unsaved']}. Export one with the kernel "
                f"{saved['name']!r} to {library}, or name it with library=PATH"
            )
        try:
            return tvm.runtime.load_module(str(library))
        except Exception as error:
            raise SetupError(f"cannot load {library}: {error}") from error

    def rebuild(self, source: Path) -> Any:
        if not source.exists():
            raise SetupError(
                "the dump holds no source, since culpa.tvm.build_pair did not build it"
            )
        try:
            module = tvm.script.from_source(source.read_text())
            target = tvm.target.Target(
                json.loads(self.target) if "{" in self.target else self.target
            )
        except Exception as error:
            raise SetupError(f"cannot prepare {source} for {self.target}: {error}") from error
        return tvm.compile(module, target).jit()
