"""A golden test as its user writes it."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import partial
from typing import Any

from culpa._golden.signatures import Function

Extents = int | Sequence[int]


@dataclass(frozen=True)
class Compiled:
    build: Function


@dataclass(frozen=True)
class Source:
    language: str
    text: str
    entry: str
    items: Extents | Function | None
    threads: Extents | Function
    scalars: Function | None
    options: Sequence[str]
    shared_bytes: int | Function = 0


def name_of(kernel: Any) -> str:
    if isinstance(kernel, Source):
        return kernel.entry
    if isinstance(kernel, Compiled | partial):
        return name_of(kernel.build if isinstance(kernel, Compiled) else kernel.func)
    name = getattr(kernel, "__name__", "")
    return name if isinstance(name, str) and name.isidentifier() else "kernel"


@dataclass(frozen=True)
class Size:
    """A size of which the kernel takes only multiples of `step`, from `least` on."""

    value: int
    _: KW_ONLY
    step: int = 1
    least: int = 0


@dataclass
class Definition:
    kernel: Function | Compiled | Source
    golden: Function
    inputs: Any
    _: KW_ONLY
    sizes: Mapping[str, Any] = field(default_factory=dict)
    tiles: Mapping[str, int | Sequence[int]] = field(default_factory=dict)
    params: Mapping[str, Any] = field(default_factory=dict)
    name: str = ""
    rtol: float | Sequence[float | None] | None = None
    atol: float | Sequence[float | None] | None = None
    precision: str | None = None
    dynamic_inputs: Sequence[int | Sequence[int] | None] | None = None
    dynamic_outputs: Sequence[int | Sequence[int] | None] | None = None
    layouts: Sequence[str] = ()
    values: Sequence[str] = ("large", "tiny", "signed_zeros", "offset")
    zeroed_outputs: bool = False
    returns: bool | None = None

    def __post_init__(self) -> None:
        if not callable(self.kernel) and not isinstance(self.kernel, Compiled | Source):
            raise TypeError(f"the kernel is a {type(self.kernel).__name__}; expected a callable")
        if not callable(self.golden):
            raise TypeError(f"the golden is a {type(self.golden).__name__}; expected a callable")
        self.name = self.name or name_of(self.kernel)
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
