"""LiteRT, on a .tflite file."""

import base64
import importlib.metadata
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType, load_delegate

from ._errors import SetupError
from ._litert_gpu import INVALID_SHADER, OnGpu, smallest_model
from ._plain_calls import PlainCalls
from ._tflite_floats import with_float_products

METADATA = {
    "name": "litert",
    "format": "tflite",
    "packages": ["ai-edge-litert"],
    "trust": "definitive",
    "oracle_options": {"accelerator": "reference"},
}

RESOLVERS = {
    "reference": "BUILTIN_REF",
    "cpu": "BUILTIN_WITHOUT_DEFAULT_DELEGATES",
    "xnnpack": "AUTO",
}
OP_NAMES = {code: name for name, code in vars(schema.BuiltinOperator).items() if name.isupper()}
RUN_INTERPRETER = """
def run(arrays):
    for port, array in zip(interpreter.get_input_details(), arrays):
        interpreter.set_tensor(port["index"], array)
    interpreter.invoke()
    return [interpreter.get_tensor(port["index"]) for port in interpreter.get_output_details()]
"""
RUN_COMPILED = """
def run(arrays):
    sources, sinks = compiled.create_input_buffers(0), compiled.create_output_buffers(0)
    for source, array in zip(sources, arrays):
        source.write(array)
    compiled.run_by_index(0, sources, sinks)
    like = [np.empty(t["shape"], t["dtype"]) for t in (y.get_tensor_details() for y in sinks)]
    return [sink.read(y.size, y.dtype).reshape(y.shape) for sink, y in zip(sinks, like)]
"""


def ops_in(content: bytes) -> tuple[list[str], list[str]]:
    """The op of each node of the first subgraph, and all ops that the file has."""
    model, names = schema.Model.GetRootAs(content), []
    for code in map(model.OperatorCodes, range(model.OperatorCodesLength())):
        builtin = OP_NAMES.get(max(code.BuiltinCode(), code.DeprecatedBuiltinCode()), "")
        names.append((code.CustomCode() or b"").decode(errors="replace") or builtin)
    graph = model.Subgraphs(0)
    return [names[graph.Operators(k).OpcodeIndex()] for k in range(graph.OperatorsLength())], names


def lacking_reference_kernel(content: bytes) -> str:
    """The first such op of the file, if it has any."""
    try:
        Interpreter(model_content=content, experimental_op_resolver_type=OpResolverType.BUILTIN_REF)
    except ValueError as error:
        return found[1] if (found := re.search(r"builtin opcode '(\w+)'", str(error))) else ""
    return ""


class Interpreted:
    def __init__(self, content: bytes, resolver: str, delegates: list[Any], taker: str) -> None:
        """`taker` is what a message calls the delegate."""
        kind = getattr(OpResolverType, resolver)
        self._taker = taker
        self._interpreter = Interpreter(
            model_content=content,
            experimental_op_resolver_type=kind,
            experimental_delegates=delegates,
        )
        self._interpreter.allocate_tensors()

    def left_out(self, ops: list[str]) -> dict[int, str]:
        """A delegate's node stands for the ops between its inputs and its outputs."""
        nodes = self._interpreter._get_ops_details()
        makers = {each: node for node in nodes[: len(ops)] for each in node["outputs"].tolist()}
        left = set(range(len(ops)))
        for part in nodes[len(ops) :]:
            edge, pending = set(part["inputs"].tolist()), part["outputs"].tolist()
            while pending:
                if (
                    (node := makers.get(tensor := pending.pop()))
                    and tensor not in edge
                    and node["index"] in left
                ):
                    left.remove(node["index"])
                    pending += node["inputs"].tolist()
        return dict.fromkeys(
            sorted(left), f"{self._taker} did not take it, so it ran on LiteRT's own kernel"
        )

    def __call__(self, arrays: list[Any]) -> list[Any]:
        interpreter = self._interpreter
        ports = list(zip(interpreter.get_input_details(), arrays, strict=True))
        for port, array in ports:
            if tuple(port["shape"]) != array.shape:
                interpreter.resize_tensor_input(port["index"], array.shape)
        interpreter.allocate_tensors()
        interpreter.reset_all_variables()
        for port, array in ports:
            interpreter.set_tensor(port["index"], np.require(array, requirements="C"))
        interpreter.invoke()
        return [self._read(port) for port in interpreter.get_output_details()]

    def _read(self, port: dict[str, Any]) -> Any:
        if np.dtype(port["dtype"]).kind in "OSU":
            return None  # A resource, a variant or strings.
        if 0 in port["shape"]:
            return np.empty(port["shape"], port["dtype"])
        return self._interpreter.get_tensor(port["index"])


@dataclass
class LiteRt:
    unsupported_phrases = ("didn't find op for builtin opcode", "unresolved custom op")

    accelerator: Literal["", "reference", "cpu", "xnnpack", "gpu"] = ""
    # The path of a vendor's library, and NAME=VALUE pairs for it with semicolons between them.
    delegate: str = ""
    delegate_options: str = ""
    # With f32, the GPU accelerator is told to compute in float32.
    precision: Literal["", "f32", "f16", "bf16"] = ""
    products: Literal["", "float"] = ""

    def __post_init__(self) -> None:
        if self.delegate and self.accelerator:
            raise ValueError("accelerator and delegate are both given; expected one of them")
        self.kernels = self.accelerator or ("cpu" if self.delegate else "xnnpack")
        pairs = [each.partition("=") for each in self.delegate_options.split(";") if each.strip()]
        self.settings = {key.strip(): value.strip() for key, _, value in pairs}

    def describe(self) -> dict[str, Any]:
        # A device or a library that does not load is no fault of a model.
        try:
            self.open(smallest_model())
        except Exception as error:
            what = (
                f"the delegate {self.delegate}" if self.delegate else f"accelerator={self.kernels}"
            )
            raise SetupError(f"{what} does not start: {str(error).strip()}") from None
        precision = self.precision or ("f16" if self.kernels == "gpu" else "")
        slower = {"gpu": ["xnnpack", "cpu"], "xnnpack": ["cpu"]}.get(self.kernels, [])
        exact = [{"precision": "f32"}] if self.kernels == "gpu" and not self.precision else []
        return {
            "version": importlib.metadata.version("ai-edge-litert"),
            "precision": {"f32": "float32", "f16": "float16", "bf16": "bfloat16"}.get(precision),
            "delegates": self.kernels != "reference",
            "code": f"{self.import_line()}\n{self.code('model')}",
            "wider": {"products": "float"},
            "fallback_options": [*exact, *({"accelerator": each} for each in slower)],
        }

    def import_line(self) -> str:
        module = "compiled_model" if self.kernels == "gpu" else "interpreter"
        return f"from ai_edge_litert import {module} as litert"

    def code(self, content: str) -> str:
        """`content` is an expression for the bytes of the file."""
        if self.kernels == "gpu":
            both = "litert.HardwareAccelerator.GPU | litert.HardwareAccelerator.CPU"
            exact = ", gpu_options=litert.GpuOptions(enforce_f32=True)" * (self.precision == "f32")
            return (
                f"options = litert.Options({both}{exact})\n"
                f"compiled = litert.CompiledModel.from_buffer({content}, options=options)"
            )
        words = [f"model_content={content}"]
        if self.kernels != "xnnpack":
            resolver = f"litert.OpResolverType.{RESOLVERS[self.kernels]}"
            words.append(f"experimental_op_resolver_type={resolver}")
        if self.delegate:
            delegate = f"litert.load_delegate({self.delegate!r}, {self.settings})"
            words.append(f"experimental_delegates=[{delegate}]")
        return (
            f"interpreter = litert.Interpreter({', '.join(words)})\ninterpreter.allocate_tensors()"
        )

    def _plain_calls(self) -> PlainCalls:
        is_gpu = self.kernels == "gpu"
        smallest = f"base64.b64decode({base64.b64encode(smallest_model()).decode()!r})"
        check = self.code(smallest).replace("compiled = ", "")
        return {
            "imports": [self.import_line()],
            "device_check": check if is_gpu or self.delegate else "",
            "set_up": RUN_COMPILED if is_gpu else RUN_INTERPRETER,
            "compile": self.code("model"),
            "logged_failure": INVALID_SHADER if is_gpu else "",
            "run": "run(inputs.values())",
            "facts": {"Accelerator": self.delegate or self.kernels},
        }

    def open(self, content: bytes) -> Any:
        content = with_float_products(content) if self.products else content
        if self.kernels == "gpu":
            opened = OnGpu(content, is_float32=self.precision == "f32")
            self.ran_on = opened.adapter()
            return opened
        self.ran_on = "" if self.delegate else "cpu"
        resolver = RESOLVERS[self.kernels]
        if self.kernels == "reference" and (op := lacking_reference_kernel(content)):
            self.notes = [
                f"LiteRT has no reference kernel for {op}, so its optimised CPU kernels stood in."
            ]
            resolver = RESOLVERS["cpu"]
        delegates = [load_delegate(self.delegate, self.settings)] if self.delegate else []
        return Interpreted(
            content, resolver, delegates, "the delegate" if self.delegate else "XNNPACK"
        )

    def runner(self, content: bytes, opened: Any) -> Callable[[list[Any]], list[Any]]:
        """It runs the first subgraph, and each call starts from the state in the file."""
        if "ASSIGN_VARIABLE" in ops_in(content)[1]:
            return lambda arrays: list(self.open(content)(arrays))
        return lambda arrays: list(opened(arrays))

    def compile(self, path: str, inputs: Any, outputs: list[str]) -> Callable[..., list[Any]]:
        content = Path(path).read_bytes()
        return self.runner(content, self.open(content))

    def _left_out(self, path: str, inputs: Any) -> str:
        content = Path(path).read_bytes()
        nodes = ops_in(content)[0]
        if self.kernels != "cpu" or self.delegate:
            left = self.open(content).left_out(nodes)
        else:
            is_own_reference = bool(lacking_reference_kernel(content))
            left = dict.fromkeys(
                range(len(nodes) * is_own_reference), "the same kernels stood in as the reference"
            )
        return "\n".join(f"{position} {reason}" for position, reason in left.items())


Backend = LiteRt
