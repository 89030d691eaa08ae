"""What is checked after each launch of a compiled graph. Running a plan never changes it."""

from dataclasses import dataclass, field
from typing import Any

from torch import fx

from culpa._hooks.call import UNKNOWN_SOURCE
from culpa._observe.source import Source


class UncheckableError(Exception):
    """Its message is the reason that the report gives."""


@dataclass(frozen=True)
class Location:
    """Where a buffer is found among the variables of the generated wrapper."""

    variable: str
    # The way into a library call's tuple of results.
    path: tuple[Any, ...] = ()

    def read(self, scope: dict[str, Any]) -> Any:
        value = scope[self.variable]
        for key in self.path:
            value = value[key]
        return value


@dataclass
class Slice:
    """The FX nodes that a launch stands for. The graph writes to none of its inputs."""

    graph: fx.Graph
    # For each placeholder that is a tensor: the name of a buffer, or a constant.
    tensors: dict[fx.Node, Any]
    # For each other one: a SymPy expression of the wrapper's variables.
    sizes: dict[fx.Node, Any]

    @property
    def buffers(self) -> list[str]:
        return [each for each in self.tensors.values() if isinstance(each, str)]


@dataclass
class LaunchPlan:
    # Its row in the report. If it cannot be checked alone, that names its neighbours too.
    name: str
    kernel: str
    op: str = ""
    source: Source = UNKNOWN_SOURCE
    # With no slice it cannot be checked, for the reason in `why_unchecked`.
    slice: Slice | None = None
    # Beside a slice, this says why some of its results are left out.
    why_unchecked: str = ""
    # The buffers that the slice gives, in its order.
    results: list[str] = field(default_factory=list)
    # The buffers that can be read once it has run.
    completes: dict[str, Location] = field(default_factory=dict)
    # False for control flow and for arithmetic on sizes.
    is_kernel: bool = True


@dataclass
class Plan:
    launches: list[LaunchPlan]
    # The graph's inputs, and whether each may be overwritten during a call.
    inputs: dict[str, bool]
    # Inductor's settings, as the option `config` of the back end takes them.
    settings: str
