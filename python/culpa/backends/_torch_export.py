"""An ONNX back end, behind `torch.onnx.export`."""

import tempfile
from pathlib import Path
from typing import Any

import onnxscript  # noqa: F401 - the exporter takes seconds to import it
import torch

from ._plain_calls import PlainCalls
from .torch_base import TorchBackend, dense_array, load_program, shapes_of, to_tensor


class ExportError(Exception):
    def __init__(self, cause: BaseException) -> None:
        super().__init__(f"torch.onnx.export failed: {cause}")
        if "No ONNX function found" in str(cause):
            self.culpa_cause = "unsupported"


class ThroughOnnx(TorchBackend):
    """Goes before an ONNX back end among a class's bases."""

    suffix = ".onnx"

    def describe(self) -> dict[str, Any]:
        described: dict[str, Any] = super().describe()  # type: ignore[misc]
        return described | {"exporter": "torch.onnx.export", "exports_to": "onnx"}

    def _plain_calls(self) -> PlainCalls:
        of_runtime: Any = getattr(super(TorchBackend, self), "_plain_calls", dict)
        calls: PlainCalls = of_runtime()
        if not calls:
            return super()._plain_calls()
        export = "torch.onnx.export(module, inputs(), dynamo=True, **EXPORT_OPTIONS).model_proto"
        feeds = "{k.name: x.contiguous().numpy() for k, x in zip(model.graph.input, inputs())}"
        return calls | {
            "compile": f"model = {export}\n{calls['compile']}",
            "run": calls["run"].replace("inputs", feeds),
            "result": "torch.from_numpy({run}[{k}])",
        }

    def export_to(self, path: Path, module: Any, examples: list[Any], dynamic: Any) -> Any:
        """Gives the names of the inputs, and those of the outputs."""
        try:
            options = {"dynamic_shapes": shapes_of(dynamic), "dynamo": True, "verbose": False}
            program = torch.onnx.export(module, tuple(examples), **options)
            program.save(path)
        except Exception as error:
            cause: BaseException = error
            while cause.__cause__:
                cause = cause.__cause__
            raise ExportError(cause) from error
        graph = program.model.graph
        return [[value.name for value in values] for values in (graph.inputs, graph.outputs)]

    def build(self, module: Any, examples: list[Any], dynamic: list[list[int]]) -> Any:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "model.onnx")
            return self.restore(path, self.export_to(path, module, examples, dynamic))

    def translate(self, jobs: list[tuple[Any, list[Any]]]) -> tuple[bytes, list[Any]]:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "model.onnx")
            names = self.export_to(path, *jobs[0], [])
            return path.read_bytes(), [names]

    def open_binary(self, path: Path) -> Path:
        return path

    def restore(self, path: Path, names: list[list[str]]) -> Any:
        run = self.compile_onnx(str(path), *names)
        return lambda *tensors: run([dense_array(tensor) for tensor in tensors])

    def compile_onnx(self, path: str, inputs: list[str], outputs: list[str]) -> Any:
        return super(TorchBackend, self).compile(path, inputs, outputs)  # type: ignore[misc]

    def passes(self, path: str, inputs: Any) -> list[str]:
        """They are the runtime's, which knows them by the exported model."""
        if not hasattr(super(), "passes"):
            return []
        program = load_program(path)
        with tempfile.TemporaryDirectory() as folder:
            exported = Path(folder, "model.onnx")
            examples = [to_tensor(array) for array in inputs.values()]
            self.export_to(exported, program.Model().eval(), examples, program.DYNAMIC)
            return list(super().passes(str(exported), inputs))  # type: ignore[misc]
