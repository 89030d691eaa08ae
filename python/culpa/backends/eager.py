"""PyTorch itself, op by op."""

from dataclasses import dataclass
from typing import Any, Literal

import torch
from torch.utils._pytree import tree_leaves

from .torch_base import TorchBackend, device_name, open_device

METADATA = {"format": "torch", "packages": ["torch"], "trust": "definitive", "order": 1}


def as_float(value: Any, dtype: Any) -> Any:
    is_float = isinstance(value, torch.Tensor) and value.is_floating_point()
    return value.to(dtype) if is_float else value


@dataclass
class Eager(TorchBackend):
    device: str = ""
    dtype: Literal["", "float16", "bfloat16", "float32", "float64"] = ""
    precision: Literal["", "tf32"] = ""
    deterministic: Literal["", "true"] = ""

    def describe(self) -> dict[str, Any]:
        if self.device:
            open_device(self.device)
        version = torch.__version__.partition("+")[0]
        is_narrow = self.dtype in ("float16", "bfloat16")
        precision = self.dtype if is_narrow else self.precision or self.dtype
        return {
            "version": version,
            "wants_examples": bool(self.dtype),
            "precision": precision or None,
            "wider": {"dtype": "float64"},
        }

    @staticmethod
    def warm_up() -> None:
        pass

    def device_for(self, program: Any) -> str:
        return self.device or str(program.DEVICE)

    def _device_name(self, device: str) -> str:
        return device_name(device)

    def prepare(self, module: Any, examples: list[Any], dynamic: list[list[int]]) -> Any:
        """With `dtype`, floats are cast to it on the way in, and back on the way out."""
        if not self.dtype:
            return self.build(module, examples, dynamic)
        inner = getattr(torch, self.dtype)
        results = tree_leaves(module(*(each.clone() for each in examples)))
        outer = [getattr(each, "dtype", None) for each in results]
        compiled = self.build(module.to(inner), [as_float(x, inner) for x in examples], dynamic)

        def run(*tensors: Any) -> list[Any]:
            results = tree_leaves(compiled(*(as_float(each, inner) for each in tensors)))
            return [as_float(*pair) for pair in zip(results, outer, strict=True)]

        return run

    def build(self, module: Any, examples: list[Any], dynamic: list[list[int]]) -> Any:
        return module


Backend = Eager
