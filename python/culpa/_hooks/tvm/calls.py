"""A VM's call, before and after the VM runs it."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from culpa._hooks.call import Call, user_source
from culpa._hooks.tvm import arguments as tvm_arguments
from culpa._hooks.tvm import dump
from culpa._hooks.tvm.build import Origin
from culpa._hooks.tvm.check import KernelCheck, identical
from culpa.backends.tvm_kernel import (
    RETURNED,
    Kernel,
    Values,
    element_type,
    is_host,
    read_call,
    write_tensor,
)

TIMED_RUNS = 3
CLOCKED = (
    "Where TVM's time_evaluator cannot be used, a time is that of one run by the clock, with the "
    "cost of the call or of its round trip."
)


def label(place: int) -> str:
    return "the returned value" if place == RETURNED else f"argument {place}"


class PendingCall:
    """A call that the recorder has numbered, and that the VM is about to run."""

    def __init__(
        self, number: int, name: str, module: Kernel, arguments: Sequence[Any], new: Sequence[int]
    ) -> None:
        self.number, self.name, self.module = number, name, module
        # The places of the tensors that the VM has just allocated.
        self.new = tvm_arguments.unshared(new, module.layout)
        values = read_call(arguments)
        # On the host, one copy serves as the record and as the module's arguments.
        self._copies = module.arguments_from(values) if is_host(module.device) else None
        if self._copies is None:
            self.before = {place: array.copy() for place, array in values.items()}
        else:
            self.before = read_call(self._copies)
        self.start = time.perf_counter()

    def module_arguments(self, start: Values, changed: Sequence[int]) -> list[Any]:
        """Tensors that hold `start`, which is `before` except at the places `changed`."""
        if self._copies is None:
            return self.module.arguments_from(start)
        for place in changed:
            write_tensor(self._copies[place], start[place])
        return self._copies


@dataclass
class FinishedCall:
    """A call that the VM has finished."""

    number: int
    name: str
    arguments: Sequence[Any]
    check: KernelCheck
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
            source=user_source(),
            rerun=partial(check.rerun, places=places),
            poisoned=[place in check.poison for place in places],
            save=partial(dump.save, self.name, check, places, origin),
        )

    def evaluate_time(self, module: Any) -> float | None:
        """The target's time by TVM's `time_evaluator`, if that can be used."""
        check = self.check
        # It reuses its arguments, so a kernel that advances an index in place would overrun them.
        if check.target is not check.module or not {*check.vm_writes} <= check.poison.keys():
            return None
        arguments = check.module.arguments_from(check.before)
        try:
            owner = dump.owner_of(self.name, module)
            evaluator = owner.time_evaluator(self.name, check.module.device, number=TIMED_RUNS)
        except RuntimeError:  # Over RPC, it does not look into a module's imports.
            return None
        return float(evaluator(*arguments).mean)
