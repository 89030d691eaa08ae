"""Runs Triton's kernels in its interpreter, even those that were defined for a GPU."""

import contextlib
import functools
import sys
from collections.abc import Iterator
from typing import Any
from unittest import mock


@functools.cache
def _interpreted(function: Any) -> Any:
    from triton.runtime.interpreter import InterpretedFunction

    return InterpretedFunction(function)


def _run(kernel: Any, *args: Any, **kwargs: Any) -> Any:
    return _interpreted(kernel.fn).run(*args, **kwargs)


def _call(kernel: Any, *args: Any, **kwargs: Any) -> Any:
    return _interpreted(kernel.fn)(*args, **kwargs)


@contextlib.contextmanager
def interpreter() -> Iterator[None]:
    """TRITON_INTERPRET would do only if it were set before Triton is imported."""
    jit = sys.modules.get("triton.runtime.jit")
    if jit is None:
        yield
        return
    with mock.patch.multiple(jit.JITFunction, run=_run, __call__=_call):
        yield
