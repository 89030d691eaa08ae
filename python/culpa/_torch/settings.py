"""PyTorch's global settings. They hold for one process, so a worker has to be told of them."""

import ast
import sys
from collections.abc import Iterable
from typing import Any

import torch

# The back ends that run PyTorch's own kernels, and so heed its settings.
HEEDING = ("eager", "inductor", "function")


def is_literal(value: Any) -> bool:
    try:
        return bool(ast.literal_eval(repr(value)) == value)
    except (SyntaxError, ValueError):
        return False


def changed_inductor_settings(ignored: Iterable[str] = ()) -> str:
    """Those that are not at their defaults and can be written down, which a custom pass cannot."""
    if (config := sys.modules.get("torch._inductor.config")) is None:
        return ""
    changed = config._get_dict(ignored_keys=[*ignored], skip_default=True)
    return "; ".join(f"{key}={value!r}" for key, value in changed.items() if is_literal(value))


def allows_tf32_products() -> bool:
    try:
        return bool(torch.backends.cuda.matmul.allow_tf32)
    except RuntimeError:  # The flag cannot be read once the newer `fp32_precision` has been set.
        return bool(torch.backends.cuda.matmul.fp32_precision != "ieee")


def options_for_worker(name: str, given: dict[str, str]) -> dict[str, str]:
    """Options under which a back end has this process's settings, but for those already given."""
    if name not in HEEDING:
        return {}
    is_on_gpu = (
        given["device"].startswith("cuda") if "device" in given else torch.cuda.is_initialized()
    )
    # Another interpreter may have a version with other settings.
    shares_inductor = name == "inductor" and "python" not in given
    options = {
        "precision": "tf32" if is_on_gpu and allows_tf32_products() else "",
        "deterministic": "true" if torch.are_deterministic_algorithms_enabled() else "",
        "config": changed_inductor_settings() if shares_inductor else "",
    }
    return {key: value for key, value in options.items() if value and key not in given}
