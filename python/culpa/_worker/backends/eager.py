"""PyTorch itself, op by op."""

from dataclasses import dataclass
from typing import Any

import torch

from .torch_base import TorchBackend


@dataclass
class Eager(TorchBackend):
    device: str = ""

    def describe(self) -> dict[str, Any]:
        if self.device:
            torch.empty(0, device=self.device)
        return {"version": torch.__version__.partition("+")[0]}

    @staticmethod
    def warm_up() -> None:
        pass

    def device_for(self, program: Any) -> str:
        return self.device or str(program.DEVICE)

    def build(self, module: Any, examples: list[Any], dynamic: list[list[int]]) -> Any:
        return module


Backend = Eager
