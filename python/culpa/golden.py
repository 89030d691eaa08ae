"""Golden tests for hand-written kernels. See docs/golden.md."""

from collections.abc import Sequence
from dataclasses import fields
from typing import Any, Literal

from culpa import _core
from culpa._golden.adapter import Adapter
from culpa._golden.definition import Compiled, Definition, Extents, Size, Source
from culpa._golden.signatures import Function
from culpa._hunt import AnyPath
from culpa._report import Report

__all__ = ["Size", "Test", "check", "compiled", "cuda", "opencl"]

_MODES = ("compile-only", "aot", "jit")


class _Report(Report):
    def __repr__(self) -> str:
        return str(self)


class Test(Definition):
    """A kernel, its golden, and inputs for both. pytest runs those that are named `test_*`.

    `inputs` are the arguments, or a function that makes them. Every function is also given those
    of the sizes, tiles (as `tile_m`) and `params` that its signature names.
    """

    __test__ = False

    def points(self) -> list[str]:
        """The ids of the sweep's points, in order."""
        return _core.golden_points(Adapter(self, None))

    def check(
        self,
        *,
        mode: Literal["compile-only", "aot", "jit"] = "aot",
        device: str | None = None,
        seed: int | None = None,
        point: str = "",
        isolate: bool = True,
        timeout: float = 60,
        out: AnyPath | None = None,
    ) -> Report:
        """Runs the sweep, or one `point` of it. The report is true only if the kernel passes."""
        if mode not in _MODES:
            raise ValueError(f"mode is {mode!r}; expected one of {_MODES}")
        if seed is not None and not 0 <= seed < 2**64:
            raise ValueError(f"seed is {seed}; expected a whole number from 0 to 2**64 - 1")
        adapter = Adapter(self, str(device) if device else None)
        settings = {
            "mode": _MODES.index(mode),
            "device": adapter.device,
            "seed": seed,
            "point": point,
            "isolate": isolate,
            "timeout": timeout,
            "out": out,
        }
        return _Report(*_core.check_golden(adapter, settings))


def check(kernel: Any, golden: Function, inputs: Any, **options: Any) -> Report:
    """Tests a kernel in one line. The options are those of `Test` and of `Test.check`."""
    own = {each.name: options.pop(each.name) for each in fields(Test) if each.name in options}
    return Test(kernel, golden, inputs, **own).check(**options)


def compiled(build: Function) -> Compiled:
    """A kernel with a step of compiling: `build` takes example arguments, and gives the kernel."""
    return Compiled(build)


def opencl(
    source: str,
    entry: str,
    *,
    items: Extents | Function | None = None,
    threads: Extents | Function = 1,
    scalars: Function | None = None,
    options: Sequence[str] = (),
) -> Source:
    """A kernel whose arguments are the inputs, the outputs and then `scalars`.

    It is launched in enough groups of `threads` to cover `items`.
    """
    return Source("opencl", source, entry, items, threads, scalars, options)


def cuda(
    source: str,
    entry: str,
    *,
    items: Extents | Function | None = None,
    threads: Extents | Function = 1,
    scalars: Function | None = None,
    options: Sequence[str] = (),
    shared_bytes: int | Function = 0,
) -> Source:
    """As `opencl`, for CUDA source. `shared_bytes` is the size of an `extern __shared__` array."""
    return Source("cuda", source, entry, items, threads, scalars, options, shared_bytes)
