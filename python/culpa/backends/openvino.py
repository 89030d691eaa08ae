"""OpenVINO."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

# The converter reports its use on import, and is not needed to read ONNX.
sys.modules.setdefault("openvino.tools.ovc", None)  # type: ignore[arg-type]
sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]

import numpy as np
import openvino as ov

from ._errors import SkipError
from ._nibbles import pack, unpack
from ._plain_calls import PlainCalls

METADATA = {
    "packages": ["openvino"],
    "order": 2,
    "trust": "optimising",
    "oracle_options": {"precision": "f32"},
}

PRECISIONS = {"f32": "float32", "f16": "float16", "bf16": "bfloat16"}
# Formats that NumPy lacks. They cross as plain bits.
EXTRA_FORMATS = {
    "bf16": "bfloat16",
    "f8e4m3": "float8_e4m3fn",
    "f8e5m2": "float8_e5m2",
    "f8e8m0": "float8_e8m0fnu",
    "i4": "int4",
    "u4": "uint4",
    "f4e2m1": "float4_e2m1fn",
}


def bytes_of(tensor: Any) -> Any:
    return tensor.data.reshape(-1).view(np.uint8)


def to_ov(array: Any, element: Any) -> Any:
    if not isinstance(array, np.ndarray):
        raise SkipError("OpenVINO can be fed only tensors")
    if array.dtype.kind == "U":
        return ov.Tensor(array)
    tensor = ov.Tensor(element, ov.Shape(array.shape))
    if element.bitwidth < 8:
        bytes_of(tensor)[:] = pack(array)
    elif array.size:
        bytes_of(tensor)[:] = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
    return tensor


def from_ov(tensor: Any) -> Any:
    name = tensor.element_type.get_type_name()
    if name == "string":
        return tensor.str_data
    if name not in EXTRA_FORMATS:
        return tensor.data.copy() if tensor.element_type.bitwidth >= 8 else None
    import ml_dtypes

    dtype = getattr(ml_dtypes, EXTRA_FORMATS[name])
    bits = bytes_of(tensor)
    bits = unpack(bits, tensor.size) if tensor.element_type.bitwidth == 4 else bits.copy()
    return bits.view(dtype).reshape(tuple(tensor.shape))


@dataclass
class OpenVino:
    unsupported_phrases = ("no conversion rule",)

    device: str = "CPU"
    precision: Literal["", "f32", "f16", "bf16"] = ""
    dynamic_quantization: Literal["", "off"] = ""

    def config(self) -> dict[str, str]:
        config: dict[str, str] = {}
        if self.precision:
            config["INFERENCE_PRECISION_HINT"] = self.precision
        if self.dynamic_quantization == "off":
            config["DYNAMIC_QUANTIZATION_GROUP_SIZE"] = "0"
        return config

    def describe(self) -> dict[str, Any]:
        core = ov.Core()
        try:
            default = core.get_property(self.device, "INFERENCE_PRECISION_HINT").get_type_name()
        except RuntimeError:
            if self.device.partition(":")[0] not in ("AUTO", "HETERO", "MULTI"):
                devices = ", ".join(core.available_devices)
                raise ValueError(f"it has no device {self.device}; expected {devices}") from None
            default = "f32"
        precision = self.precision or default
        arguments = f"path, {self.device!r}, {self.config()}"
        fallbacks = [] if precision == "f32" else [{"precision": "f32"}]
        if not self.dynamic_quantization:
            fallbacks.append({"precision": "f32", "dynamic_quantization": "off"})
        return {
            "version": ov.__version__.partition("-")[0],
            "precision": PRECISIONS.get(precision),
            "code": f"compiled = openvino.Core().compile_model({arguments})",
            "fallback_options": fallbacks,
        }

    def _plain_calls(self) -> PlainCalls:
        check = f"core.get_property({self.device!r}, 'SUPPORTED_PROPERTIES')"
        model = "core.read_model(model.SerializeToString())"
        config = f", {self.config()}" if self.config() else ""
        return {
            "imports": ["import openvino"],
            "set_up": "core = openvino.Core()",
            "device_check": "" if self.device == "CPU" else check,
            "compile": f"compiled = core.compile_model({model}, {self.device!r}{config})",
            "run": "compiled(list(inputs.values()))",
            "facts": {"Build": ov.__version__, "Device": self.device, "Framework": "ONNX"},
        }

    def compile(self, path: str, inputs: Any, outputs: list[str]) -> Callable[..., list[Any]]:
        core = ov.Core()
        compiled = core.compile_model(core.read_model(path), self.device, self.config())
        devices = compiled.get_property("EXECUTION_DEVICES")
        self.ran_on = (devices if isinstance(devices, str) else ", ".join(devices)).lower()
        request = compiled.create_infer_request()
        # An input that reaches an output through a no-op loses its name, so position comes first.
        # Versions that drop unused inputs leave only the names to go by.
        names = {name for port in compiled.inputs for name in port.get_names()}
        has_all = len(inputs) == len(compiled.inputs)
        kept = [k for k, name in enumerate(inputs) if has_all or name in names]

        def run(arrays: list[Any]) -> list[Any]:
            for port, k in zip(compiled.inputs, kept, strict=True):
                request.set_tensor(port, to_ov(arrays[k], port.get_element_type()))
            request.infer(share_outputs=True)
            return [from_ov(request.get_output_tensor(k)) for k in range(len(outputs))]

        return run


Backend = OpenVino
