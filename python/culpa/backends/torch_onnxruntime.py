"""ONNX Runtime, behind `torch.onnx.export`."""

from dataclasses import dataclass

from ._torch_export import ThroughOnnx
from .onnxruntime import OnnxRuntime

METADATA = {
    "name": "onnxruntime",
    "format": "torch",
    "packages": ["onnxruntime", "torch", "onnxscript"],
    "order": 4,
}


@dataclass
class TorchOnnxRuntime(ThroughOnnx, OnnxRuntime):
    pass


Backend = TorchOnnxRuntime
