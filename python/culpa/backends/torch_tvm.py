"""Apache TVM, through its importer of exported programs."""

import tempfile
from pathlib import Path
from typing import Any

# PyTorch comes before TVM, which is otherwise kept from importing it.
from .torch_base import TorchBackend, dense_array, export, gpus_hidden

with gpus_hidden():
    from tvm.relax.frontend.torch import from_exported_program
    from tvm.runtime import load_module

from ._plain_calls import PlainCalls
from ._tvm_base import Tvm

METADATA = {"name": "tvm", "format": "torch", "packages": ["apache-tvm", "torch"], "order": 7}


class Backend(TorchBackend, Tvm):
    suffix = ".so"

    def _plain_calls(self) -> PlainCalls:
        importer = "from tvm.relax.frontend.torch import from_exported_program"
        module = "from_exported_program(torch.export.export(module, inputs(), **EXPORT_OPTIONS))"
        calls = self.calls_for(importer, module, "(each.numpy() for each in inputs())")
        if not calls:
            return super()._plain_calls()
        return calls | {"result": "torch.from_numpy({run}[{k}].numpy())"}

    def build(self, module: Any, examples: list[Any], dynamic: list[list[int]]) -> Any:
        return self.restore(self.compile_torch(module, examples, dynamic), None)

    def compile_torch(self, module: Any, examples: list[Any], dynamic: list[list[int]]) -> Any:
        return self.compile_module(from_exported_program(export(module, examples, dynamic)))

    def translate(self, jobs: list[tuple[Any, list[Any]]]) -> tuple[bytes, list[None]]:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "model.so")
            self.compile_torch(*jobs[0], []).export_library(str(path))
            return path.read_bytes(), [None]

    def open_binary(self, path: Path) -> Any:
        return load_module(str(path))

    def restore(self, executable: Any, entry: None) -> Any:
        main = self.load_executable(executable, True)
        return lambda *tensors: main([dense_array(tensor) for tensor in tensors])
