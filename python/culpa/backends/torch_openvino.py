"""OpenVINO, behind `torch.onnx.export`."""

from ._torch_export import ThroughOnnx
from .openvino import OpenVino

METADATA = {
    "name": "openvino",
    "format": "torch",
    "packages": ["openvino", "torch", "onnxscript"],
    "order": 5,
}


class Backend(ThroughOnnx, OpenVino):
    pass
