"""The modes of a thread that change what a graph computes."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch


@dataclass
class Context:
    has_gradients: bool
    autocast: dict[str, Any]

    @staticmethod
    def current() -> "Context":
        devices = [device for device in ("cpu", "cuda") if torch.is_autocast_enabled(device)]
        return Context(torch.is_grad_enabled(), {d: torch.get_autocast_dtype(d) for d in devices})

    @contextlib.contextmanager
    def entered(self) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            stack.enter_context(torch.inference_mode(False))
            stack.enter_context(torch._C._DisableAutocast())
            stack.enter_context(torch.set_grad_enabled(self.has_gradients))
            for device, dtype in self.autocast.items():
                stack.enter_context(torch.autocast(device, dtype))
            yield

    def as_source(self) -> str:
        casts = [f"torch.autocast({device!r}, {dtype})" for device, dtype in self.autocast.items()]
        return ", ".join([f"torch.set_grad_enabled({self.has_gradients})", *casts])
