"""OpenVINO, behind `torch.onnx.export`."""

from dataclasses import dataclass

from .openvino import OpenVino
from .torch_export import ThroughOnnx


@dataclass
class TorchOpenVino(ThroughOnnx, OpenVino):
    pass


Backend = TorchOpenVino
