"""Names the ops that a compiler or runtime gets wrong."""

import importlib
from types import ModuleType

from culpa._compare import Comparison, assert_close, compare
from culpa._find_culprits import find_culprits
from culpa._hunt import hunt
from culpa._watch.api import check_kernels, checked, lockstep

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


def __getattr__(name: str) -> ModuleType:
    """These import NumPy or a framework, so they wait until they are used."""
    if name in ("golden", "tvm"):
        return importlib.import_module(f"culpa.{name}")
    raise AttributeError(f"module 'culpa' has no attribute {name!r}")
