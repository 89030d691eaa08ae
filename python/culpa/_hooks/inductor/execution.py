"""One call of a compiled graph. The generated wrapper calls `begin`, and `after` on its result."""

import functools
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from torch._inductor.graph import GraphLowering
from torch._inductor.virtualized import V

from culpa import _core
from culpa._hooks.arrays import snapshot
from culpa._hooks.call import Call
from culpa._hooks.inductor import dump
from culpa._hooks.inductor.plan import LaunchPlan, Plan, Slice, UncheckableError
from culpa._hooks.inductor.reference import Reference, tensors_like
from culpa._observe.tensors import overwrite

Scope = dict[str, Any]


@dataclass
class CheckedGraph:
    plan: Plan
    # For each launch, whether its results are replaced even if they are right.
    forced: list[bool]
    recorder: _core.CallRecorder
    # Gives whether the program is to go on with the reference's results.
    judge: Callable[[Call], bool]

    def __post_init__(self) -> None:
        self.references = [each.slice and Reference(each.slice) for each in self.plan.launches]


# By the numbers in the generated code. It is emptied when the block ends.
GRAPHS: dict[int, CheckedGraph] = {}


def begin(number: int, scope: Scope) -> "Execution | None":
    graph = GRAPHS.get(number)
    # Autotuning runs candidates, on made-up inputs, while their parent is compiled.
    return Execution(graph, scope) if graph and not isinstance(V.graph, GraphLowering) else None


def evaluate(size: Any, scope: Scope) -> Any:
    value = size.subs({each: scope[each.name] for each in size.free_symbols})
    if value.is_Boolean:
        return bool(value)
    return int(value) if value.is_integer else float(value)


def first_line(error: Exception) -> str:
    if isinstance(error, UncheckableError):
        return str(error)
    message = str(error).partition("\n")[0]
    return f"its reference failed with {type(error).__name__}: {message}"[:200]


class Execution:
    """Which launches to check is decided on entry, so that only their inputs are copied."""

    def __init__(self, graph: CheckedGraph, scope: Scope) -> None:
        self._graph, self._launches = graph, graph.plan.launches
        self._recorder = graph.recorder
        self._numbers = self._begin_calls(scope)
        self._readers = Counter(
            name
            for launch, number, is_forced in zip(
                self._launches, self._numbers, graph.forced, strict=True
            )
            if launch.slice and (number or is_forced)
            for name in launch.slice.buffers
        )
        self._kept = {
            name: snapshot(scope[name]) if is_overwritten else scope[name].detach()
            for name, is_overwritten in graph.plan.inputs.items()
            if name in self._readers and name in scope
        }
        self._start = time.perf_counter()

    def after(self, index: int, scope: Scope) -> None:
        launch, seconds = self._launches[index], time.perf_counter() - self._start
        try:
            if self._numbers[index] or self._graph.forced[index]:
                self._check(index, scope, seconds)
        except BaseException:
            for later, number in list(zip(self._launches, self._numbers, strict=True))[index + 1 :]:
                if number:
                    self._recorder.mark_unchecked(
                        later.name, "the call was stopped at an earlier kernel"
                    )
            raise
        for name, location in launch.completes.items():
            if name in self._readers and location.variable in scope:
                self._kept[name] = snapshot(location.read(scope))
        self._start = time.perf_counter()

    def _begin_calls(self, scope: Scope) -> list[int]:
        signature = ""
        if self._recorder.needs_signatures:
            signature = str([each for each in scope.values() if isinstance(each, int)])
        return [
            self._recorder.begin_call(launch.name, signature, launch.op) if launch.is_kernel else 0
            for launch in self._launches
        ]

    def _check(self, index: int, scope: Scope, seconds: float) -> None:
        launch, is_wanted = self._launches[index], self._numbers[index] != 0
        must_fall_back = self._graph.forced[index]
        try:
            call = self._call(index, scope)
        except Exception as error:
            if is_wanted:
                self._recorder.mark_unchecked(launch.name, first_line(error))
            if must_fall_back:
                self._recorder.note(f"{launch.kernel} cannot fall back: {first_line(error)}.")
            return
        if is_wanted:
            if launch.why_unchecked:
                self._recorder.leave_unchecked(f"part of {launch.kernel}", launch.why_unchecked)
            call.seconds = seconds
            must_fall_back |= self._graph.judge(call)
        if must_fall_back:
            for actual, expected in zip(call.actual, call.expected, strict=True):
                overwrite(actual, expected)

    def _call(self, index: int, scope: Scope) -> Call:
        launch, reference = self._launches[index], self._graph.references[index]
        if not launch.slice or not reference:
            raise UncheckableError(launch.why_unchecked)
        inputs = self._take_inputs(launch.slice)
        sizes = [evaluate(each, scope) for each in launch.slice.sizes.values()]
        actual = [launch.completes[name].read(scope).detach() for name in launch.results]
        device, settings = str(actual[0].device), self._graph.plan.settings
        return Call(
            self._numbers[index],
            launch.name,
            launch.op,
            inputs,
            actual,
            reference.run(inputs, sizes),
            labels=labels(launch),
            arguments=", ".join(map("{}={}".format, launch.slice.sizes.values(), sizes)),
            source=launch.source,
            rerun=lambda arrays: reference.rerun(tensors_like(arrays, inputs), sizes),
            precision=reference.precision,
            save=functools.partial(dump.save, launch.slice, sizes, device, settings),
        )

    def _take_inputs(self, piece: Slice) -> list[Any]:
        """Lets go of each buffer that no later check reads."""
        inputs = [
            self._kept.get(each) if isinstance(each, str) else each
            for each in piece.tensors.values()
        ]
        for name in piece.buffers:
            self._readers[name] -= 1
            if not self._readers[name]:
                self._kept.pop(name, None)
        if any(each is None for each in inputs):
            raise UncheckableError("one of its inputs was not found in the generated code")
        return inputs


def labels(launch: LaunchPlan) -> list[str]:
    return [f"output {k} ({name})" for k, name in enumerate(launch.results)]
