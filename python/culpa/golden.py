"""Golden tests for hand-written kernels. See docs/golden.md."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, fields
from typing import Any, Literal

from culpa import _core
from culpa._golden import kernels
from culpa._golden.adapter import Adapter
from culpa._golden.signatures import Function
from culpa._hunt import AnyPath
from culpa._report import Report

__all__ = ["Size", "Test", "check", "compiled", "cuda", "opencl"]

_MODES = ("compile-only", "aot", "jit")


class _Report(Report):
    def __bool__(self) -> bool:
        """Or `assert check(...)` could not fail."""
        return bool(self.verdict == "pass")

    def __repr__(self) -> str:
        return str(self)


@dataclass(frozen=True)
class Size:
    """A size of which the kernel takes only multiples of `step`, from `least` on."""

    value: int
    _: KW_ONLY
    step: int = 1
    least: int = 0


@dataclass
class Test:
    """A kernel, its golden, and inputs for both. pytest runs those that are named `test_*`.

    `inputs` are the arguments, or a function that makes them. Every function is also given those
    of the sizes, tiles (as `tile_m`) and `params` that its signature names.
    """

    __test__ = False

    kernel: Function | kernels.Compiled | kernels.Source
    golden: Function
    inputs: Any
    _: KW_ONLY
    sizes: Mapping[str, Any] = field(default_factory=dict)
    tiles: Mapping[str, int | Sequence[int]] = field(default_factory=dict)
    params: Mapping[str, Any] = field(default_factory=dict)
    name: str = ""
    rtol: float | Sequence[float | None] | None = None
    atol: float | Sequence[float | None] | None = None
    dynamic_inputs: Sequence[int | Sequence[int] | None] | None = None
    dynamic_outputs: Sequence[int | Sequence[int] | None] | None = None
    layouts: Sequence[str] = ()
    values: Sequence[str] = ("large", "tiny", "signed_zeros")
    zeroed_outputs: bool = False
    returns: bool | None = None

    def __post_init__(self) -> None:
        if not callable(self.kernel) and not isinstance(
            self.kernel, kernels.Compiled | kernels.Source
        ):
            raise TypeError(f"the kernel is a {type(self.kernel).__name__}; expected a callable")
        if not callable(self.golden):
            raise TypeError(f"the golden is a {type(self.golden).__name__}; expected a callable")
        self.name = self.name or kernels.name_of(self.kernel)
        self.sizes = {
            name: size if isinstance(size, Size) else Size(size)
            for name, size in self.sizes.items()
        }
        for name, size in self.sizes.items():
            if not hasattr(size.value, "__index__"):
                raise TypeError(f"the size {name!r} is {size.value!r}; expected a whole number")
        if not isinstance(self.tiles, Mapping) or self.tiles.keys() - self.sizes.keys():
            raise ValueError(
                f"tiles is {self.tiles!r}; expected a dict with keys of {[*self.sizes]}"
            )
        if self.sizes and not callable(self.inputs):
            raise ValueError(
                "there are sizes, but the inputs are fixed; expected a function of them"
            )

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


def compiled(build: Function) -> kernels.Compiled:
    """A kernel with a step of compiling: `build` takes example arguments, and gives the kernel."""
    return kernels.Compiled(build)


def opencl(
    source: str,
    entry: str,
    *,
    items: kernels.Extents | Function | None = None,
    threads: kernels.Extents | Function = 1,
    scalars: Function | None = None,
    options: Sequence[str] = (),
) -> kernels.Source:
    """A kernel whose arguments are the inputs, the outputs and then `scalars`.

    It is launched in enough groups of `threads` to cover `items`.
    """
    return kernels.Source("opencl", source, entry, items, threads, scalars, options)


def cuda(
    source: str,
    entry: str,
    *,
    items: kernels.Extents | Function | None = None,
    threads: kernels.Extents | Function = 1,
    scalars: Function | None = None,
    options: Sequence[str] = (),
) -> kernels.Source:
    """As `opencl`, for CUDA source."""
    return kernels.Source("cuda", source, entry, items, threads, scalars, options)
