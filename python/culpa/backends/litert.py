"""LiteRT, through litert-torch."""

import importlib.metadata
from pathlib import Path
from typing import Any

from ._plain_calls import PlainCalls
from .tflite import LiteRt, ops_in
from .torch_base import TorchBackend, dense_array, gpus_hidden, shapes_of

with gpus_hidden():
    import litert_torch
from ai_edge_litert.interpreter import Interpreter

METADATA = {"format": "torch", "packages": ["litert-torch"], "order": 3}


def positions_in(content: bytes) -> list[list[int]]:
    """For each input and each output of the file, its position in the module's call.

    The signature numbers them so, as in "args_0" and "output_1".
    """
    interpreter = Interpreter(model_content=content)
    (signature,) = interpreter._get_full_signature_list().values()
    ports = {"inputs": interpreter.get_input_details(), "outputs": interpreter.get_output_details()}
    positions = []
    for side, details in ports.items():
        numbers = sorted(
            (index, int(name.rpartition("_")[2])) for name, index in signature[side].items()
        )
        positions.append([take(numbers, port["index"]) for port in details])
    return positions


def take(numbers: list[tuple[int, int]], index: int) -> int:
    """A tensor may be returned twice."""
    return numbers.pop([each for each, _ in numbers].index(index))[1]


class Backend(TorchBackend, LiteRt):
    suffix = ".tflite"
    unsupported_phrases = ("lowering not found",)  # type: ignore[assignment]

    def describe(self) -> dict[str, Any]:
        described = LiteRt.describe(self) | {"version": importlib.metadata.version("litert-torch")}
        # The ops of the converted file are not the module's.
        del described["delegates"]
        if self.kernels != "reference":
            described["unaccelerated"] = {
                "accelerator": "reference",
                "delegate": "",
                "precision": "",
            }
        return described | ({"exporter": "litert-torch"} if self.is_accelerator_chosen() else {})

    def is_accelerator_chosen(self) -> bool:
        return bool(self.delegate or self.accelerator not in ("", "reference"))

    def _plain_calls(self) -> PlainCalls:
        convert = "litert_torch.convert(module, inputs(), **EXPORT_OPTIONS)"
        arrays = "[each.contiguous().numpy() for each in inputs()]"
        result = "torch.from_numpy({run}[{k}])"
        if self.kernels == "xnnpack":
            return {
                "imports": ["import litert_torch"],
                "compile": f"converted = {convert}",
                "run": f"converted(*{arrays})",
                "result": result,
                "only_result": "torch.from_numpy({run})",
            }
        calls = LiteRt._plain_calls(self)
        return calls | {
            "imports": ["import litert_torch", *calls["imports"]],
            "compile": f"model = {convert}.model_content()\n{calls['compile']}",
            "run": f"run({arrays})",
            "result": result,
        }

    @staticmethod
    def warm_up() -> None:
        """A conversion imports these on its way, which takes as long as all the rest of it."""
        TorchBackend.warm_up()
        for name in ("scipy.cluster.vq", "scipy.sparse.csgraph", "jaxlib.mlir.dialects.mhlo"):
            importlib.import_module(name)

    def build(self, module: Any, examples: list[Any], dynamic: list[list[int]]) -> Any:
        converted = litert_torch.convert(module, tuple(examples), dynamic_shapes=shapes_of(dynamic))
        return self.restore(converted.model_content(), None)

    def translate(self, jobs: list[tuple[Any, list[Any]]]) -> tuple[bytes, list[None]]:
        module, examples = jobs[0]
        return litert_torch.convert(module, tuple(examples)).model_content(), [None]

    def open_binary(self, path: Path) -> bytes:
        return path.read_bytes()

    def restore(self, content: bytes, entry: None) -> Any:
        opened, (ops, _) = self.open(content), ops_in(content)
        run, (inputs, outputs) = self.runner(content, opened), positions_in(content)
        is_delegated = self.is_accelerator_chosen() and self.kernels != "cpu"
        if is_delegated and len(opened.left_out(ops)) == len(ops):
            self._fallback = "the accelerator took none of the converted ops"

        def call(*tensors: Any) -> list[Any]:
            results = dict(
                zip(outputs, run([dense_array(tensors[k]) for k in inputs]), strict=True)
            )
            return [results[k] for k in sorted(results)]

        return call
