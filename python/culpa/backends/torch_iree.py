"""IREE, through its FX importer."""

from typing import Any

import torch
from iree.compiler.extras.fx_importer import FxImporter

from ._iree_base import Iree, from_device
from ._plain_calls import PlainCalls
from .torch_base import TorchBackend, dense_array, export, to_array

METADATA = {
    "name": "iree",
    "format": "torch",
    "packages": ["iree-base-compiler", "iree-base-runtime", "torch"],
    "order": 8,
}

# IREE lacks these, but also ops that PyTorch's default decompositions would make.
DECOMPOSED = [
    *(f"_native_batch_norm_legit{form}" for form in ("", "_functional", "_no_training")),
    *("native_batch_norm_backward", "nll_loss_forward", "squeeze"),
]


def import_into(importer: Any, name: str, exported: Any) -> dict[str, Any]:
    """Adds a function to the importer's module, and gives what it takes to call it."""
    table = torch._decomp.get_decompositions([getattr(torch.ops.aten, op) for op in DECOMPOSED])
    program = exported.run_decompositions(table)
    importer.import_frozen_program(program, func_name=name)
    results = [node.meta["val"] for node in program.graph.output_node().args[0]]
    return {
        "name": name,
        "dtypes": [str(result.dtype).removeprefix("torch.") for result in results],
        # Inputs that the program writes to come back as further results, before its own.
        "skipped": len(program.graph_signature.user_inputs_to_mutate),
    }


class Backend(TorchBackend, Iree):
    suffix = ".vmfb"

    def describe(self) -> dict[str, Any]:
        return Iree.describe(self) | {"batches": True}

    def _plain_calls(self) -> PlainCalls:
        steps = (
            "exported = torch.export.export(module, inputs(), **EXPORT_OPTIONS)\n"
            "importer = FxImporter()\n"
            "importer.import_frozen_program(exported.run_decompositions({}), func_name='main')"
        )
        importer = "from iree.compiler.extras.fx_importer import FxImporter"
        result = "np.array(torch.utils._pytree.tree_leaves({run})[{from_end}]){as_unsigned}"
        return self.calls_for(importer, steps, "importer.module.operation", "torch") | {
            "run": "main(*(each.contiguous().numpy() for each in inputs()))",
            "result": f"torch.from_numpy({result})",
        }

    def build(self, module: Any, examples: list[Any], dynamic: list[list[int]]) -> Any:
        binary, (entry,) = self.compile_exported([export(module, examples, dynamic)])
        return self.restore(self.load_binary(binary), entry)

    def compile_exported(self, programs: list[Any]) -> tuple[bytes, list[dict[str, Any]]]:
        importer = FxImporter()
        entries = [import_into(importer, f"main{k or ''}", each) for k, each in enumerate(programs)]
        return self.compile_binary(importer.module.operation.get_asm(binary=True), "torch"), entries

    def translate(self, jobs: list[tuple[Any, list[Any]]]) -> tuple[bytes, list[dict[str, Any]]]:
        return self.compile_exported([export(module, examples, []) for module, examples in jobs])

    def open_binary(self, path: Any) -> Any:
        return self.load_binary(path.read_bytes())

    def restore(self, module: Any, entry: dict[str, Any]) -> Any:
        function = module[entry["name"]]
        dtypes = [to_array(torch.empty(0, dtype=getattr(torch, n))).dtype for n in entry["dtypes"]]

        def run(*tensors: Any) -> list[Any]:
            values = function(*map(dense_array, tensors))
            pairs = zip(values if len(dtypes) > 1 else [values], dtypes, strict=True)
            return [from_device(*pair) for pair in pairs][entry["skipped"] :]

        return run
