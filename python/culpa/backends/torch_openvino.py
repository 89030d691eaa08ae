"""OpenVINO, behind `torch.onnx.export`."""

from dataclasses import dataclass

from ._torch_export import ThroughOnnx
from .openvino import OpenVino

METADATA = {
    "name": "openvino",
    "format": "torch",
    "packages": ["openvino", "torch", "onnxscript"],
    "order": 5,
}


@dataclass
class TorchOpenVino(ThroughOnnx, OpenVino):
    pass


Backend = TorchOpenVino
