"""ONNX Runtime."""

import contextlib
import ctypes
import os
import re
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Literal

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnxruntime as ort

from ._errors import SetupError
from ._nibbles import pack, unpack
from ._ort_providers import (
    CPU,
    declared_precision,
    parse_pairs,
    parse_providers,
    providers_with_nodes,
    short_name,
)
from ._plain_calls import PlainCalls

METADATA = {
    "packages": ["onnxruntime"],
    "order": 1,
    "trust": "plain",
    "oracle_options": {"opt": "none"},
    "shared_with_reference": ["custom_ops"],
}

LEVELS = {
    "none": "ORT_DISABLE_ALL",
    "basic": "ORT_ENABLE_BASIC",
    "extended": "ORT_ENABLE_EXTENDED",
    "all": "ORT_ENABLE_ALL",
}
OWN_ENTRIES = {
    # Idle threads would spin on the cores that culpa and the other side need.
    "session.intra_op.allow_spinning": "0",
    "session.record_ep_graph_assignment_info": "1",
}
# A serialised model of opset 17 whose one output is its one input. The onnx package may be missing.
EMPTY_MODEL = (
    b"\x08\x08:\x19\x12\x01gZ\t\n\x01x\x12\x04\n\x02\x08\x01"
    b"b\t\n\x01x\x12\x04\n\x02\x08\x01B\x02\x10\x11"
)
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
    # Commas separate the items of this, of `disable` and of `custom_ops`.
    provider: str = CPU
    threads: str = "0"
    disable: str = ""
    # These two are NAME=VALUE pairs with semicolons between them.
    provider_options: str = ""
    config: str = ""
    custom_ops: str = ""

    def __post_init__(self) -> None:
        if not self.threads.isdecimal():
            raise ValueError(f"threads={self.threads} is not valid; expected a whole number")
        available = ort.get_available_providers()
        self.providers = parse_providers(self.provider, self.provider_options, available)
        self.entries = parse_pairs("config", self.config)
        self.libraries = list(filter(None, self.custom_ops.split(",")))
        self.disabled = list(filter(None, self.disable.split(",")))

    def describe(self) -> dict[str, Any]:
        # A provider, an option or a library that does not load is no fault of a model.
        try:
            self.session(EMPTY_MODEL)
        except Exception as error:
            raise SetupError(str(error).strip()) from None
        lower = list(LEVELS)[: list(LEVELS).index(self.opt)]
        return {
            "version": ort.__version__,
            "code": "\n".join(self.code("path")),
            "fallback_options": [{"opt": level} for level in reversed(lower)],
            "precision": declared_precision(self.providers),
        }

    def code(self, model: str) -> Iterator[str]:
        yield "options = onnxruntime.SessionOptions()"
        if self.opt != "all":
            level = f"onnxruntime.GraphOptimizationLevel.{LEVELS[self.opt]}"
            yield f"options.graph_optimization_level = {level}"
        if int(self.threads):
            yield f"options.intra_op_num_threads = {int(self.threads)}"
        for key, value in self.entries.items():
            yield f"options.add_session_config_entry({key!r}, {value!r})"
        for library in self.libraries:
            yield f"options.register_custom_ops_library({library!r})"
        providers = [(name, own) if own else name for name, own in self.providers.items()]
        disabled = f", disabled_optimizers={self.disabled}" if self.disabled else ""
        arguments = f"{model}, options, providers={providers}{disabled}"
        yield f"session = onnxruntime.InferenceSession({arguments})"

    def _plain_calls(self) -> PlainCalls:
        *options, session = self.code("model.SerializeToString()")
        if len(options) == 1:
            session = session.replace(" options,", "", 1)
        # It would fall back to the CPU with no more than a warning.
        others = [name for name in self.providers if name != CPU]
        checks = [f"assert {name!r} in onnxruntime.get_available_providers()" for name in others]
        return {
            "imports": ["import onnxruntime"],
            "set_up": "\n".join(options),
            "device_check": "\n".join(checks),
            "compile": session,
            "run": "session.run(None, inputs)",
            "facts": {"API": "Python", "Execution provider": ", ".join(self.providers)},
        }

    def session_options(self) -> Any:
        options = ort.SessionOptions()
        options.graph_optimization_level = getattr(ort.GraphOptimizationLevel, LEVELS[self.opt])
        # It would start a thread for each core of the machine, whatever a container may use.
        options.intra_op_num_threads = int(self.threads) or int(
            os.environ.get("CULPA_CPU_QUOTA", 0)
        )
        for key, value in (OWN_ENTRIES | self.entries).items():
            options.add_session_config_entry(key, value)
        for library in self.libraries:
            options.register_custom_ops_library(library)
        return options

    def session(self, model: str | bytes, log_level: int = 4) -> Any:
        if any("cuda" in name.lower() or "tensorrt" in name.lower() for name in self.providers):
            getattr(ort, "preload_dlls", lambda: None)()  # It finds CUDA where pip puts it.
        options = self.session_options()
        options.log_severity_level = log_level
        # A silent retry on the CPU would clear a provider that never ran.
        session = ort.InferenceSession(
            model,
            options,
            list(self.providers.items()),
            disabled_optimizers=self.disabled,
            enable_fallback=0,
        )
        session.disable_fallback()  # Versions before 1.23 ignore the argument.
        if missing := [name for name in self.providers if name not in session.get_providers()]:
            raise SetupError(
                f"{missing[0]} could not start, and the model would have run on the CPU; see that "
                "its device, its driver and its libraries are there"
            )
        return session

    def record_placement(self, session: Any) -> None:
        first, used = next(iter(self.providers)), providers_with_nodes(session)
        self.ran_on = "+".join(map(short_name, used))
        if first != CPU and used and first not in used:
            self._fallback = f"{first} took none of the model's nodes"

    def compile(self, path: str, inputs: Any, outputs: list[str]) -> Callable[..., list[Any]]:
        ort.set_seed(0)
        session = self.session(path)
        self.record_placement(session)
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
