"""ONNX Runtime, behind `torch.onnx.export`."""

from dataclasses import dataclass

from .onnxruntime import OnnxRuntime
from .torch_export import ThroughOnnx


@dataclass
class TorchOnnxRuntime(ThroughOnnx, OnnxRuntime):
    pass


Backend = TorchOnnxRuntime
