"""A VM's call on its way to the ledger."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from culpa._watch import tvm_arguments, tvm_dump
from culpa._watch.call import Call, user_line
from culpa._watch.tvm_build import Origin
from culpa._watch.tvm_check import Check, identical
from culpa._worker.backends.tvm_kernel import RETURNED, Values, element_type


def label(place: int) -> str:
    return "the returned value" if place == RETURNED else f"argument {place}"


@dataclass
class Launch:
    """A call that the ledger has admitted and the VM is running."""

    number: int
    name: str
    # The module's kernel of that name.
    function: Any
    before: Values
    # The places of the tensors that the VM has just allocated.
    new: Sequence[int]
    start: float


@dataclass
class Case:
    """A call that the VM has finished."""

    number: int
    name: str
    arguments: Sequence[Any]
    check: Check
    # The places that `Instrument.compare` is given.
    offered: Sequence[int]
    vm_seconds: float

    def is_of(self, name: str, arguments: Sequence[Any]) -> bool:
        return name == self.name and [*map(id, arguments)] == [*map(id, self.arguments)]

    def choose(self, found: Sequence[int], asked: Sequence[int]) -> list[int]:
        """The places to compare, with the changes that a subclass made to those offered."""
        dropped, added = {*self.offered} - {*asked}, {*asked} - {*self.offered} - {*found}
        return [place for place in found if place not in dropped] + sorted(added)

    def unreadable(self, places: Sequence[int]) -> str:
        """Bytes that differ prove integers wrong, but may be mere rounding of floats."""
        for place in {*places} - {RETURNED}:
            dtype = self.arguments[place].dtype
            is_opaque = "float" in dtype and element_type(dtype) is None
            if is_opaque and not identical(self.check.actual[place], self.check.expected[place]):
                return f"argument {place} differs, but errors in {dtype} cannot be measured"
        return ""

    def describe(self, places: Sequence[int], origin: Origin) -> Call:
        check = self.check
        return Call(
            self.number,
            self.name,
            inputs=list(check.inputs.values()),
            actual=check.results(check.actual, places),
            expected=check.results(check.expected, places),
            labels=[label(place) for place in places],
            arguments=tvm_arguments.plain_values_of(self.arguments),
            source=user_line(),
            rerun=partial(check.rerun, places=places),
            poisoned=[place in check.poison for place in places],
            save=partial(tvm_dump.save, self.name, check, places, origin),
        )
