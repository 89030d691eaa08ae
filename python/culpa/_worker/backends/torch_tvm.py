"""Apache TVM, through its importer of exported programs."""

from dataclasses import dataclass
from typing import Any

import torch  # noqa: F401 - before TVM, which is otherwise kept from importing it
from tvm.relax.frontend.torch import from_exported_program

from .torch_base import TorchBackend, dense_array, export
from .tvm_base import Tvm


@dataclass
class TorchTvm(TorchBackend, Tvm):
    def describe(self) -> dict[str, Any]:
        return Tvm.describe(self) | {"wants_examples": True}

    def build(self, module: Any, examples: list[Any], dynamic: list[list[int]]) -> Any:
        main = self.load_module(from_exported_program(export(module, examples, dynamic)), True)
        return lambda *tensors: main([dense_array(tensor) for tensor in tensors])


Backend = TorchTvm
