"""Names the ops that a compiler or runtime gets wrong."""

import importlib

# Names load when first used, so that the command starts at once. Even `typing` would delay it.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from culpa._api import (
        Comparison,
        assert_close,
        check_kernels,
        checked,
        compare,
        find_culprits,
        hunt,
        lockstep,
    )

__all__ = [
    "Comparison",
    "assert_close",
    "check_kernels",
    "checked",
    "compare",
    "find_culprits",
    "hunt",
    "lockstep",
]


def __getattr__(name: str) -> "Any":
    if name in ("golden", "tvm"):
        return importlib.import_module(f"culpa.{name}")
    if name in __all__:
        return globals().setdefault(name, getattr(importlib.import_module("culpa._api"), name))
    raise AttributeError(f"module 'culpa' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
