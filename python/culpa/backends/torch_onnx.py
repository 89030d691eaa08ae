"""The ONNX standard's own evaluator, behind `torch.onnx.export`."""

from dataclasses import dataclass

from .onnx import Evaluator
from .torch_export import ThroughOnnx


@dataclass
class TorchEvaluator(ThroughOnnx, Evaluator):
    pass


Backend = TorchEvaluator
