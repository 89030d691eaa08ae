"""LiteRT, through litert-torch."""

import importlib.metadata
import tempfile
from pathlib import Path
from typing import Any

from ._plain_calls import PlainCalls
from .torch_base import TorchBackend, dense_array, gpus_hidden, shapes_of

with gpus_hidden():
    import litert_torch

METADATA = {"format": "torch", "packages": ["litert-torch"], "order": 3}


class Backend(TorchBackend):
    suffix = ".tflite"
    unsupported_phrases = ("lowering not found",)

    def describe(self) -> dict[str, Any]:
        return {"version": importlib.metadata.version("litert-torch")}

    def _plain_calls(self) -> PlainCalls:
        return {
            "imports": ["import litert_torch"],
            "compile": "converted = litert_torch.convert(module, inputs(), **EXPORT_OPTIONS)",
            "run": "converted(*(each.contiguous().numpy() for each in inputs()))",
            "result": "torch.from_numpy({run}[{k}])",
            "only_result": "torch.from_numpy({run})",
        }

    @staticmethod
    def warm_up() -> None:
        """A conversion imports these on its way, which takes as long as all the rest of it."""
        TorchBackend.warm_up()
        for name in ("scipy.cluster.vq", "scipy.sparse.csgraph", "jaxlib.mlir.dialects.mhlo"):
            importlib.import_module(name)

    def build(self, module: Any, examples: list[Any], dynamic: list[list[int]]) -> Any:
        converted = litert_torch.convert(module, tuple(examples), dynamic_shapes=shapes_of(dynamic))
        return self.restore(converted, None)

    def translate(self, jobs: list[tuple[Any, list[Any]]]) -> tuple[bytes, list[None]]:
        module, examples = jobs[0]
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "model.tflite")
            litert_torch.convert(module, tuple(examples)).export(str(path))
            return path.read_bytes(), [None]

    def open_binary(self, path: Path) -> Any:
        return litert_torch.load(str(path))

    def restore(self, converted: Any, entry: None) -> Any:
        return lambda *tensors: converted(*map(dense_array, tensors))
