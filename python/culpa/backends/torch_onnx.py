"""The ONNX standard's own evaluator, behind `torch.onnx.export`."""

from dataclasses import dataclass

from ._torch_export import ThroughOnnx
from .onnx import Evaluator

METADATA = {
    "name": "onnx",
    "format": "torch",
    "packages": ["onnx", "torch", "onnxscript"],
    "order": 6,
}


@dataclass
class TorchEvaluator(ThroughOnnx, Evaluator):
    pass


Backend = TorchEvaluator
