"""LiteRT, through litert-torch."""

import importlib.metadata
from dataclasses import dataclass
from typing import Any

import litert_torch

from .torch_base import TorchBackend, dense_array, shapes_of


@dataclass
class LiteRt(TorchBackend):
    def describe(self) -> dict[str, Any]:
        return {"version": importlib.metadata.version("litert-torch"), "wants_examples": True}

    def build(self, module: Any, examples: list[Any], dynamic: list[list[int]]) -> Any:
        converted = litert_torch.convert(module, tuple(examples), dynamic_shapes=shapes_of(dynamic))
        return lambda *tensors: converted(*map(dense_array, tensors))


Backend = LiteRt
