"""IREE, through its ONNX importer."""

from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
from iree.compiler import ir
from iree.compiler.extras import onnx_importer

from ._iree_base import Iree, from_device
from ._plain_calls import PlainCalls

METADATA = {
    "packages": ["iree-base-compiler", "iree-base-runtime", "onnx"],
    "order": 5,
    "trust": "optimising",
}

OLDEST_OPSET = 17


class Backend(Iree):
    def load(self, path: str, inputs: Any) -> Any:
        model = onnx.load(path, format="protobuf")
        opsets = [entry.version for entry in model.opset_import if entry.domain in ("", "ai.onnx")]
        if opsets and opsets[0] < OLDEST_OPSET:
            model = onnx.version_converter.convert_version(model, OLDEST_OPSET)
            raised = f"from opset {opsets[0]} to {OLDEST_OPSET}"
            self.notes = [f"The model was raised {raised}, which IREE's importer needs."]
        for tensor in [each for each in model.graph.initializer if each.name in inputs]:
            model.graph.initializer.remove(tensor)
        for value in [each for each in model.graph.input if each.name not in inputs]:
            model.graph.input.remove(value)
        model.graph.name = "main"  # The entry point is named after the graph.
        return onnx.shape_inference.infer_shapes(model, data_prop=True)

    def _plain_calls(self) -> PlainCalls:
        steps = (
            "model.graph.name = 'main'\n"
            "info = onnx_importer.ModelInfo("
            "onnx.shape_inference.infer_shapes(model, data_prop=True))\n"
            "module = info.create_module(context=compiler.ir.Context()).operation\n"
            "onnx_importer.NodeImporter.define_function(info.main_graph, module).import_all()"
        )
        importer = "from iree.compiler.extras import onnx_importer"
        return self.calls_for(importer, steps, "module", "onnx") | {
            "run": "main(*inputs.values())",
            "result": "np.array({run}[{k}]){as_unsigned}",
            "only_result": "np.array({run}){as_unsigned}",
        }

    def compile(self, path: str, inputs: Any, outputs: list[str]) -> Callable[..., list[Any]]:
        model = self.load(path, inputs)
        info = onnx_importer.ModelInfo(model)
        module = info.create_module(context=ir.Context()).operation
        onnx_importer.NodeImporter.define_function(info.main_graph, module).import_all()
        main = self.load_binary(self.compile_binary(module.get_asm(binary=True), "onnx"))["main"]
        codes = [output.type.tensor_type.elem_type or 1 for output in model.graph.output]
        dtypes = [onnx.helper.tensor_dtype_to_np_dtype(code) for code in codes]

        def run(arrays: list[Any]) -> list[Any]:
            result = main(*(np.require(array, requirements="C") for array in arrays))
            values = result if len(outputs) > 1 else [result]
            return [from_device(*pair) for pair in zip(values, dtypes, strict=True)]

        return run
