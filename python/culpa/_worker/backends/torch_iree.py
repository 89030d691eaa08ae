"""IREE, through its FX importer."""

from dataclasses import dataclass
from typing import Any

import torch
from iree.compiler.extras.fx_importer import FxImporter

from .iree_base import Iree, from_device
from .torch_base import TorchBackend, dense_array, export, to_array

# IREE lacks the forms that export gives a batch norm, but also ops that PyTorch's default
# decompositions would make.
DECOMPOSED = [f"_native_batch_norm_legit{form}" for form in ("", "_functional", "_no_training")]


@dataclass
class TorchIree(TorchBackend, Iree):
    def describe(self) -> dict[str, Any]:
        return Iree.describe(self) | {"wants_examples": True}

    def build(self, module: Any, examples: list[Any], dynamic: list[list[int]]) -> Any:
        table = torch._decomp.get_decompositions([getattr(torch.ops.aten, op) for op in DECOMPOSED])
        program = export(module, examples, dynamic).run_decompositions(table)
        # Inputs that the program writes to come back as further results, before its own.
        skipped = len(program.graph_signature.user_inputs_to_mutate)
        results = [node.meta["val"] for node in program.graph.output_node().args[0]]
        dtypes = [to_array(torch.empty(0, dtype=result.dtype)).dtype for result in results]
        importer = FxImporter()
        importer.import_frozen_program(program)
        main = self.load_binary(importer.module.operation.get_asm(binary=True), "torch")

        def run(*tensors: Any) -> list[Any]:
            values = main(*map(dense_array, tensors))
            values = values if len(dtypes) > 1 else [values]
            return [from_device(*pair) for pair in zip(values, dtypes, strict=True)][skipped:]

        return run


Backend = TorchIree
