"""Apache TVM, through its ONNX importer."""

from collections.abc import Callable
from typing import Any

from ._plain_calls import PlainCalls
from ._tvm_base import Tvm

# isort: split
import onnx
from tvm.relax.frontend.onnx import from_onnx

METADATA = {"packages": ["apache-tvm", "onnx"], "order": 4, "trust": "optimising"}


class Backend(Tvm):
    def load(self, path: str, inputs: Any) -> Any:
        model = onnx.load(path, format="protobuf")
        # The importer prefers an initializer to the input that is meant to override it.
        for tensor in [each for each in model.graph.initializer if each.name in inputs]:
            model.graph.initializer.remove(tensor)
        return from_onnx(model, keep_params_in_input=False)

    def _plain_calls(self) -> PlainCalls:
        importer = "from tvm.relax.frontend.onnx import from_onnx"
        calls = self.calls_for(importer, "from_onnx(model)", "inputs.values()")
        return calls and calls | {"result": "{run}[{k}].numpy()", "only_result": "{run}.numpy()"}

    def compile(self, path: str, inputs: Any, outputs: list[str]) -> Callable[..., list[Any]]:
        executable = self.compile_module(self.load(path, inputs))
        return self.load_executable(executable, returns_tuple=len(outputs) > 1)
