"""ONNX Runtime, behind `torch.onnx.export`."""

from ._torch_export import ThroughOnnx
from .onnxruntime import OnnxRuntime

METADATA = {
    "name": "onnxruntime",
    "format": "torch",
    "packages": ["onnxruntime", "torch", "onnxscript"],
    "order": 4,
}


class Backend(ThroughOnnx, OnnxRuntime):
    pass
