"""ONNX Runtime."""

import contextlib
import ctypes
import os
import re
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnxruntime as ort

from ._nibbles import pack, unpack

METADATA = {
    "packages": ["onnxruntime"],
    "order": 1,
    "trust": "plain",
    "oracle_options": {"opt": "none"},
}

LEVELS = {
    "none": "ORT_DISABLE_ALL",
    "basic": "ORT_ENABLE_BASIC",
    "extended": "ORT_ENABLE_EXTENDED",
    "all": "ORT_ENABLE_ALL",
}
# Formats that NumPy lacks, by their number in TensorProto.DataType. They cross as plain bits.
EXTRA_FORMATS = {
    16: "bfloat16",
    17: "float8_e4m3fn",
    18: "float8_e4m3fnuz",
    19: "float8_e5m2",
    20: "float8_e5m2fnuz",
    21: "uint4",
    22: "int4",
    23: "float4_e2m1fn",
    24: "float8_e8m0fnu",
}
EXTRA_CODES = {name: code for code, name in EXTRA_FORMATS.items()}
EXTRA_TYPES = r"(?i)bfloat16|float[48]|int[24]\b"
PACKED = (21, 22, 23)
# Rewrite rules can be disabled like passes, but the log names only the pass that holds them.
RULES = (
    "CastElimination CastChainElimination ClipQuantRewrite ConvAddFusion ConvBNFusion "
    "ConvMulFusion DivMulFusion EliminateDropout EliminateIdentity EliminateSlice "
    "ExpandElimination FuseReluClip GemmSumFusion GemmTransposeFusion LabelEncoderFusion "
    "MatMul_BatchNormalization_Fusion NoopElimination NotWhereFusion Pad_Fusion "
    "PreShapeNodeElimination ReluQuantRewrite UnsqueezeElimination"
)


def to_value(array: Any) -> Any:
    array = np.require(array, requirements="C")
    code = EXTRA_CODES.get(array.dtype.type.__name__)
    if code is None:
        return ort.OrtValue.ortvalue_from_numpy(array)
    if code not in PACKED:
        items = array.view(f"u{array.itemsize}")
        return ort.OrtValue.ortvalue_from_numpy_with_onnx_type(items, code)
    value = ort.OrtValue.ortvalue_from_shape_and_type(list(array.shape), code)
    if bits := pack(array).tobytes():
        ctypes.memmove(value.data_ptr(), bits, len(bits))
    return value


def from_value(value: Any) -> Any:
    if not value.has_value() or not value.is_tensor():
        return None
    if value.element_type() not in EXTRA_FORMATS:
        return value.numpy() if value.element_type() < min(EXTRA_FORMATS) else None
    import ml_dtypes

    dtype = np.dtype(getattr(ml_dtypes, EXTRA_FORMATS[value.element_type()]))
    count, is_packed = int(np.prod(value.shape())), value.element_type() in PACKED
    size = (count + 1) // 2 if is_packed else count * dtype.itemsize
    bits = np.frombuffer(ctypes.string_at(value.data_ptr(), size), np.uint8)
    return (unpack(bits, count) if is_packed else bits).view(dtype).reshape(value.shape())


def is_numeric(declared: str) -> bool:
    return declared.startswith("tensor(") and declared != "tensor(string)"


def to_object(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(to_object, value))
    if not isinstance(value, np.ndarray):
        return value
    if value.dtype.type.__name__ in EXTRA_CODES:
        return to_value(value)
    return value.astype(object) if value.dtype.kind == "U" else np.require(value, requirements="C")


@dataclass
class OnnxRuntime:
    opt: Literal["none", "basic", "extended", "all"] = "all"
    provider: str = "CPUExecutionProvider"
    threads: str = "0"
    disable: str = ""

    def __post_init__(self) -> None:
        if not self.threads.isdecimal():
            raise ValueError(f"threads={self.threads} is not valid; expected a whole number")
        available = ort.get_available_providers()
        spellings = (self.provider.lower(), f"{self.provider.lower()}executionprovider")
        named = [name for name in available if name.lower() in spellings]
        if not named:
            raise ValueError(f"it has no provider {self.provider}; expected one of {available}")
        self.provider = named[0]
        self.disabled = list(filter(None, self.disable.split(",")))

    def describe(self) -> dict[str, Any]:
        lines = ["options = onnxruntime.SessionOptions()"]
        if self.opt != "all":
            level = f"onnxruntime.GraphOptimizationLevel.{LEVELS[self.opt]}"
            lines.append(f"options.graph_optimization_level = {level}")
        disabled = f", disabled_optimizers={self.disabled}" if self.disabled else ""
        arguments = f"path, options, providers={[self.provider]}{disabled}"
        lines.append(f"session = onnxruntime.InferenceSession({arguments})")
        lower = list(LEVELS)[: list(LEVELS).index(self.opt)]
        fallback_options = [{"opt": level} for level in reversed(lower)]
        return {
            "version": ort.__version__,
            "code": "\n".join(lines),
            "fallback_options": fallback_options,
        }

    def session(self, path: str, log_level: int = 4) -> Any:
        options = ort.SessionOptions()
        options.graph_optimization_level = getattr(ort.GraphOptimizationLevel, LEVELS[self.opt])
        options.intra_op_num_threads = int(self.threads)
        options.log_severity_level = log_level
        # Idle threads would spin on the cores that culpa and the other side need.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        # A silent retry on the CPU would clear a provider that never ran.
        return ort.InferenceSession(
            path, options, [self.provider], disabled_optimizers=self.disabled, enable_fallback=0
        )

    def compile(self, path: str, inputs: Any, outputs: list[str]) -> Callable[..., list[Any]]:
        ort.set_seed(0)
        session = self.session(path)
        types = {each.name: each.type for each in session.get_outputs()}
        takes_numbers = all(is_numeric(each.type) for each in session.get_inputs())
        # An OrtValue serves only for numbers, and a Python object only for formats that NumPy has.
        if takes_numbers and all(map(is_numeric, types.values())):
            as_values, as_objects = outputs, []
        else:
            extra = [name for name in outputs if re.search(EXTRA_TYPES, types[name])]
            as_values = extra if takes_numbers else []
            as_objects = [name for name in outputs if name not in extra]

        def run(arrays: list[Any]) -> list[Any]:
            results: dict[str, Any] = {}
            if as_objects:
                feeds = dict(zip(inputs, map(to_object, arrays), strict=True))
                for name, value in zip(as_objects, session.run(as_objects, feeds), strict=True):
                    is_optional = types[name].startswith("optional")
                    results[name] = [value] * (value is not None) if is_optional else value
            if as_values:
                # Kept until the next run, since an output may be an input's own memory.
                self.feeds = dict(zip(inputs, map(to_value, arrays), strict=True))
                values = session.run_with_ort_values(as_values, self.feeds)
                results.update(zip(as_values, map(from_value, values), strict=True))
            return [results.get(name) for name in outputs]

        return run

    def passes(self, path: str, inputs: Any) -> list[str]:
        """Each version has other passes, and only its log lists them."""
        with tempfile.TemporaryFile("w+", errors="replace") as log:
            standard_error = os.dup(2)
            os.dup2(log.fileno(), 2)
            with contextlib.suppress(Exception):  # The log of a failed compile serves too.
                self.session(path, log_level=0)
            os.dup2(standard_error, 2)
            os.close(standard_error)
            log.seek(0)
            logged = re.findall(r"(?:GraphTransformer|graph transformer) (\w+)", log.read())
        return list(dict.fromkeys([*RULES.split(), *logged]))


Backend = OnnxRuntime
