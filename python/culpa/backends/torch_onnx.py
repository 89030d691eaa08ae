"""The ONNX standard's own evaluator, behind `torch.onnx.export`."""

from ._torch_export import ThroughOnnx
from .onnx import Evaluator

METADATA = {
    "name": "onnx",
    "format": "torch",
    "packages": ["onnx", "torch", "onnxscript"],
    "order": 6,
}


class Backend(ThroughOnnx, Evaluator):
    pass
