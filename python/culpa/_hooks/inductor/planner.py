"""Follows the compilation of one graph, and plans the check of each launch."""

import operator
from collections.abc import Callable, Iterable
from typing import Any

from torch import fx
from torch._inductor import ir

from culpa._hooks.inductor.aliasing import Value, has_schema
from culpa._hooks.inductor.bindings import Bindings
from culpa._hooks.inductor.buffers import ON_ENTRY, Buffers, Emitted
from culpa._hooks.inductor.plan import LaunchPlan, Plan, UncheckableError
from culpa._hooks.inductor.slicing import Slicer
from culpa._observe.frames import place_of_last
from culpa._observe.source import Source

NO_NODE = "what it writes is the value of no FX node"
# What a kernel does whose results are its inputs with other strides.
LAYOUT_COPY = "aten.clone.default"


def describe(nodes: Iterable[fx.Node]) -> tuple[str, Source]:
    """The ops as they were before decomposition, and the user's line of the last that has one."""
    nodes = [node for node in nodes if node.target is not operator.getitem]
    ops = [node.meta.get("original_aten") or node.target for node in nodes if has_schema(node)]
    return ", ".join(dict.fromkeys(map(str, ops))), place_of_last(nodes)


def has_bodies(call: Any) -> bool:
    if hasattr(call, "get_subgraphs"):
        return bool(call.get_subgraphs())
    return any(isinstance(each, ir.Subgraph) for each in vars(call).values())  # PyTorch 2.11.


def launches_kernel(call: Any) -> bool:
    """Control flow does not, as its bodies have plans of their own. Nor do sizes and assertions."""
    if has_bodies(call):
        return False
    writes = any(each.get_mutation_names() for each in call.get_outputs())
    return writes or not isinstance(call.layout, ir.NoneLayout)


class Planner:
    def __init__(self, lowering: Any, unique_name: Callable[[str], str]) -> None:
        self.bindings = Bindings(lowering)
        self._lowering, self._unique_name = lowering, unique_name
        self._pending: dict[str, Any] = {}
        self._emitted: list[Emitted] = []
        self._kernel_names: dict[str, str] = {}

    def note_operation(self, operation: Any) -> None:
        """Notes an operation that the next launch computes."""
        if not isinstance(operation.node, ir.NopKernel):
            self._pending[operation.get_name()] = operation

    def note_kernel(self, name: str, arguments: Iterable[Any]) -> int | None:
        """Gives the launch's index. One generated kernel may be launched from several places."""
        if name not in self._kernel_names:
            self._kernel_names[name] = self._unique_name(name)
        return self._emit(self._kernel_names[name], arguments=set(map(str, arguments)))

    def note_library_call(self, call: Any) -> int | None:
        """Gives the launch's index. Unpacking a tuple of results belongs to the call before."""
        if isinstance(call, ir.MultiOutput):
            self._pending.pop(call.get_operation_name(), None)
            return None
        if not launches_kernel(call):
            return self._emit("", is_kernel=False)
        name = str(call.python_kernel_name or type(call).__name__).removeprefix("torch.ops.")
        return self._emit(self._unique_name(name)) if self._pending else None

    def finish(self, scheduler: Any, settings: str) -> Plan:
        launches = [self._launch(each) for each in self._emitted]
        inputs: dict[str, bool] = {}
        try:
            buffers = Buffers(self._lowering, scheduler, self._emitted, self.bindings)
            Checks(self._lowering.module, self.bindings, buffers, launches).plan()
            for name in self._lowering.graph_inputs:
                inputs[name] = buffers.is_mutated(name) or name in scheduler.name_to_donated_buffer
        except Exception as error:
            # The user's program must compile, whatever Inductor has made of it.
            reason = f"its graph could not be sliced: {error!r}"
            for launch in launches:
                launch.slice, launch.why_unchecked = None, reason
        return Plan(launches, inputs, settings)

    def _emit(self, kernel: str, **details: Any) -> int:
        self._emitted.append(Emitted(kernel, list(self._pending.values()), **details))
        self._pending = {}
        return len(self._emitted) - 1

    @staticmethod
    def _launch(emitted: Emitted) -> LaunchPlan:
        origins = {node for each in emitted.operations for node in each.node.get_origins()}
        op, source = describe(sorted(origins, key=lambda node: node._sort_key))
        return LaunchPlan(emitted.kernel, emitted.kernel, op, source, is_kernel=emitted.is_kernel)


class Checks:
    """Gives each launch its slice, or the reason that it has none."""

    def __init__(
        self,
        module: fx.GraphModule,
        bindings: Bindings,
        buffers: Buffers,
        launches: list[LaunchPlan],
    ) -> None:
        self._module, self._aliasing = module, bindings.aliasing
        self._buffers, self._launches = buffers, launches
        self._graph_inputs = self._values_in(
            name for name, index in buffers.ready.items() if index == ON_ENTRY
        )
        # The buffers whose errors would show in some check, each with the kernel of that check.
        self._covered: dict[str, str] = {}

    def plan(self) -> None:
        for name, index in self._buffers.ready.items():
            if index != ON_ENTRY:
                self._launches[index].completes[name] = self._buffers.location(name)
        kernels = [index for index, launch in enumerate(self._launches) if launch.is_kernel]
        for index in kernels:
            self._slice(index)
        for index in kernels:
            self._explain_unchecked(index)

    def _values_in(self, names: Iterable[str]) -> dict[Value, str]:
        return {value: name for name in sorted(names) for value in self._buffers.values[name]}

    def _slice(self, index: int) -> None:
        launch, slicer = self._launches[index], Slicer(self._module, self._aliasing)
        suspects = {index}
        for name in launch.completes:
            try:
                suspects |= self._add_result(launch, slicer, name)
            except UncheckableError as reason:
                launch.why_unchecked = str(reason)
        if launch.results:
            launch.slice = slicer.finish()
            kernels = [self._launches[each].kernel for each in sorted(suspects)]
            launch.name = " + ".join(filter(None, kernels))
            op, source = describe(launch.slice.graph.nodes)
            launch.op, launch.source = op or LAYOUT_COPY, source if source.file else launch.source

    def _add_result(self, launch: LaunchPlan, slicer: Slicer, name: str) -> set[int]:
        """Gives the launches that a wrong value in this buffer would implicate."""
        ancestry = self._buffers.ancestry(name)
        known = self._graph_inputs | self._values_in(ancestry.inputs)
        used = slicer.add(self._buffers.values[name][0], known)
        launch.results.append(name)
        for each in ancestry.interior:
            self._covered.setdefault(each, launch.kernel)
        # A slice that went round a buffer has computed it again, and so tests its writer too.
        bypassed = ancestry.inputs - used if used - ancestry.inputs else set()
        producers = map(self._buffers.producer, ancestry.interior | bypassed)
        return {index for index in producers if index is not None}

    def _explain_unchecked(self, index: int) -> None:
        launch, written = self._launches[index], self._buffers.escaping(index)
        if launch.why_unchecked:
            return
        if any(name not in self._covered for name in written):
            launch.why_unchecked = NO_NODE
        elif not launch.slice:
            partners = ", ".join(sorted({self._covered[name] for name in written}))
            launch.why_unchecked = (
                f"it is checked only together with {partners}" if partners else NO_NODE
            )
