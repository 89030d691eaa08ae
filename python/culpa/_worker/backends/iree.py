"""IREE."""

import importlib.metadata
import re
import shlex
import signal
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from iree import compiler, runtime
from iree.compiler import ir
from iree.compiler.extras import onnx_importer

OLDEST_OPSET = 17
# Each switches one optimisation off. `disable` takes these as they stand.
SWITCHES = (
    "--iree-opt-level=O0 --iree-opt-const-eval=false --iree-opt-const-expr-hoisting=false "
    "--iree-opt-data-tiling=false --iree-llvmcpu-enable-ukernels=none "
    "--iree-llvmcpu-target-cpu=generic --iree-llvmcpu-reassociate-fp-reductions=false "
    "--iree-dispatch-creation-fuse-multi-use=false --iree-stream-partitioning-favor=debug"
)


def condensed(error: Exception) -> Exception:
    """The compiler's first complaint, without its command line and its dump of the program."""
    if killed := re.search(r"Error code: -(\d+)", str(error)):
        return ChildProcessError(f"iree-compile died of {signal.Signals(int(killed[1])).name}")
    complaint = re.search(r"error: (.*)", str(error))
    return RuntimeError(complaint[1]) if complaint else error


def from_device(value: Any, declared: Any) -> Any:
    if not hasattr(value, "to_host"):
        return None
    array = np.array(value.to_host())
    # IREE's integers carry no sign, so an unsigned result arrives as the signed type.
    lost_sign = declared.kind == "u" and array.dtype == f"int{8 * declared.itemsize}"
    return array.view(declared) if lost_sign else array


@dataclass
class Iree:
    target: str = "llvm-cpu"
    driver: str = "local-sync"
    flags: str = ""
    disable: str = ""

    def __post_init__(self) -> None:
        self.notes: list[str] = []

    def arguments(self) -> list[str]:
        defaults = ["--iree-llvmcpu-target-cpu=host", "--iree-input-demote-f64-to-f32=false"]
        words = [*defaults, *shlex.split(self.flags), *filter(None, self.disable.split(","))]
        overridden = {word.partition("=")[0] for word in words[len(defaults) :]}
        kept = [word for word in defaults if word.partition("=")[0] not in overridden]
        return kept + words[len(defaults) :]

    def describe(self) -> dict[str, Any]:
        if self.driver not in (drivers := runtime.query_available_drivers()):
            raise ValueError(f"it has no driver {self.driver}; expected one of {drivers}")
        words = ["iree-compile", f"--iree-hal-target-backends={self.target}", *self.arguments()]
        version = importlib.metadata.version("iree-base-compiler")
        return {"version": version, "recipe": f"{shlex.join(words)} model.mlir -o model.vmfb"}

    def load(self, path: str, inputs: Any) -> Any:
        model = onnx.load(path, format="protobuf")
        opsets = [entry.version for entry in model.opset_import if entry.domain in ("", "ai.onnx")]
        if opsets and opsets[0] < OLDEST_OPSET:
            model = onnx.version_converter.convert_version(model, OLDEST_OPSET)
            raised = f"from opset {opsets[0]} to {OLDEST_OPSET}"
            self.notes.append(f"The model was raised {raised}, which IREE's importer needs.")
        for tensor in [each for each in model.graph.initializer if each.name in inputs]:
            model.graph.initializer.remove(tensor)
        for value in [each for each in model.graph.input if each.name not in inputs]:
            model.graph.input.remove(value)
        model.graph.name = "main"  # The entry point is named after the graph.
        return onnx.shape_inference.infer_shapes(model, data_prop=True)

    def load_binary(self, source: str, input_type: str) -> Any:
        try:
            binary = compiler.compile_str(
                source,
                input_type=input_type,
                target_backends=[self.target],
                extra_args=self.arguments(),
            )
        except compiler.CompilerToolError as error:
            raise condensed(error) from None
        context = runtime.SystemContext(config=runtime.Config(self.driver))
        context.add_vm_module(runtime.VmModule.copy_buffer(context.instance, binary))
        return context.modules.module["main"]

    def compile(self, path: str, inputs: Any, outputs: list[str]) -> Callable[..., list[Any]]:
        model = self.load(path, inputs)
        info = onnx_importer.ModelInfo(model)
        module = info.create_module(context=ir.Context()).operation
        onnx_importer.NodeImporter.define_function(info.main_graph, module).import_all()
        main = self.load_binary(module.get_asm(binary=True), "onnx")
        codes = [output.type.tensor_type.elem_type or 1 for output in model.graph.output]
        dtypes = [onnx.helper.tensor_dtype_to_np_dtype(code) for code in codes]

        def run(arrays: list[Any]) -> list[Any]:
            result = main(*(np.require(array, requirements="C") for array in arrays))
            values = result if len(outputs) > 1 else [result]
            return [from_device(*pair) for pair in zip(values, dtypes, strict=True)]

        return run

    def passes(self, path: str, inputs: Any) -> list[str]:
        return SWITCHES.split()


Backend = Iree
