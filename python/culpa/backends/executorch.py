"""ExecuTorch, with XNNPACK or with its portable kernels alone."""

import importlib.metadata
from dataclasses import dataclass
from typing import Any, Literal

from ._plain_calls import PlainCalls
from .torch_base import TorchBackend, export, gpus_hidden

with gpus_hidden():
    from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
    from executorch.exir import to_edge_transform_and_lower
    from executorch.runtime import Runtime

METADATA = {"format": "torch", "packages": ["executorch"], "order": 9}


@dataclass
class Backend(TorchBackend):
    unsupported_phrases = ("missing out variants", "is not in core aten opset", "missing operator")

    kernels: Literal["xnnpack", "portable"] = "xnnpack"

    def describe(self) -> dict[str, Any]:
        return {
            "version": importlib.metadata.version("executorch"),
            "code": f"program = {self.lowering('exported')}",
            "fallback_options": [{"kernels": "portable"}] * (self.kernels == "xnnpack"),
        }

    def lowering(self, exported: str) -> str:
        partitioner = ", partitioner=[xnnpack_partitioner.XnnpackPartitioner()]" * (
            self.kernels == "xnnpack"
        )
        return f"to_edge_transform_and_lower({exported}{partitioner}).to_executorch()"

    def _plain_calls(self) -> PlainCalls:
        return {
            "imports": [
                "from executorch.backends.xnnpack.partition import xnnpack_partitioner",
                "from executorch.exir import to_edge_transform_and_lower",
                "from executorch.runtime import Runtime",
            ],
            "compile": "exported = torch.export.export(module, inputs(), **EXPORT_OPTIONS)\n"
            f"program = Runtime.get().load_program({self.lowering('exported')}.buffer)\n"
            "method = program.load_method('forward')",
            "run": "method.execute(inputs())",
            "result": "{run}[{from_end}]",
        }

    def build(self, module: Any, examples: list[Any], dynamic: list[list[int]]) -> Any:
        # Its runtime takes only dense tensors.
        exported = export(module, [each.contiguous() for each in examples], dynamic)
        count = len(exported.graph_signature.user_outputs)
        partitioners = [XnnpackPartitioner()] if self.kernels == "xnnpack" else None
        lowered = to_edge_transform_and_lower(exported, partitioner=partitioners).to_executorch()
        self.program = Runtime.get().load_program(lowered.buffer)  # The method refers to it.
        method = self.program.load_method("forward")
        # Inputs that the program writes to come back as further results, before its own.
        return lambda *tensors: method.execute([each.contiguous() for each in tensors])[-count:]
