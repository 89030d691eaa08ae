"""A launcher that takes PyTorch's tensors."""

from typing import Any

import torch

from .launcher import Launcher
from .torch_base import to_array, to_tensor

METADATA = {"name": "launcher", "format": "torch-launcher", "visibility": "internal"}


class Backend(Launcher):
    def take(self, array: Any, device: str | None) -> Any:
        return super().take(array, device) if device is None else to_tensor(array, device)

    def give(self, result: Any) -> Any:
        return to_array(result) if isinstance(result, torch.Tensor) else super().give(result)
