"""A user's own launcher of a kernel, pickled with the arguments that are not tensors."""

import pickle
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ._errors import SetupError

METADATA = {"format": "launcher", "visibility": "internal"}

# Among a launch's arguments, the place of its next tensor.
TENSOR = ...


def is_tensor(value: Any) -> bool:
    torch = sys.modules.get("torch")
    return isinstance(value, np.ndarray) or (torch is not None and isinstance(value, torch.Tensor))


def results_in(value: Any) -> list[Any]:
    """The tensors and numbers in what a function returns."""
    if isinstance(value, tuple | list | dict):
        parts = value.values() if isinstance(value, dict) else value
        return [leaf for part in parts for leaf in results_in(part)]
    return [] if value is None else [value]


def descriptor_of(tensor: Any, by_address: bool) -> list[Any]:
    """Its pointer, offset, sizes and strides."""
    if isinstance(tensor, np.ndarray):
        address, strides = tensor.ctypes.data, [step // tensor.itemsize for step in tensor.strides]
    else:
        address, strides = tensor.data_ptr(), tensor.stride()
    return [address if by_address else tensor, 0, tuple(tensor.shape), tuple(strides)]


def launch(kernel: Any, arguments: dict[int | str, Any], form: str) -> Any:
    """`arguments` go by position or by keyword. `form` is how the launcher takes a tensor."""
    positional: list[Any] = []
    for key, value in arguments.items():
        if isinstance(key, int):
            is_spelt_out = form != "tensor" and is_tensor(value)
            positional += descriptor_of(value, form == "address") if is_spelt_out else [value]
    return kernel(*positional, **{k: v for k, v in arguments.items() if isinstance(k, str)})


@dataclass
class Launcher:
    def describe(self) -> dict[str, Any]:
        return {"version": ""}

    def take(self, array: Any, device: str | None) -> Any:
        return array if array.flags.writeable else array.copy()

    def give(self, result: Any) -> Any:
        return np.asarray(result)

    def compile(self, path: str, inputs: Any, outputs: list[str]) -> Callable[..., list[Any]]:
        try:
            folders, pickled = pickle.loads(Path(path).read_bytes())
            if isinstance(pickled, str):
                raise ValueError(pickled)
            sys.path.extend(folder for folder in folders if folder not in sys.path)
            saved = pickle.loads(pickled)
        except Exception as error:
            raise SetupError(f"the kernel cannot be loaded: {error}") from error

        def run(arrays: list[Any]) -> list[Any]:
            tensors = (self.take(*pair) for pair in zip(arrays, saved["devices"], strict=True))
            arguments = {
                key: next(tensors) if value is TENSOR else value
                for key, value in saved["arguments"].items()
            }
            returned = launch(saved["kernel"], arguments, saved["form"])
            results = results_in(returned) if saved["returns"] else []
            return [self.give(each) for each in (*results, *map(arguments.get, saved["written"]))]

        return run


Backend = Launcher
