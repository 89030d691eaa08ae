"""When each buffer of a scheduled graph can be read, where, and which values it holds then."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from torch._inductor import ir
from torch._inductor.dependencies import WeakDep

from culpa._hooks.inductor.aliasing import Value
from culpa._hooks.inductor.bindings import Binding
from culpa._hooks.inductor.plan import Location

# The graph's inputs are ready before its first launch.
ON_ENTRY = -1


@dataclass
class Emitted:
    """A launch, as the generated wrapper has it."""

    kernel: str
    operations: list[Any]
    # The variables that a generated kernel is given. What it computes besides stays in registers.
    arguments: set[str] | None = None
    is_kernel: bool = True


@dataclass
class Ancestry:
    """What a buffer is computed from."""

    # The nearest buffers that hold known values and were ready before its launch.
    inputs: set[str] = field(default_factory=set)
    # The buffers between those and it, with itself.
    interior: set[str] = field(default_factory=set)


class Buffers:
    """Each write to a buffer makes a version of it, which has a name of its own."""

    def __init__(
        self, lowering: Any, scheduler: Any, launches: list[Emitted], bindings: Iterable[Binding]
    ) -> None:
        self._lowering, self._launches = lowering, launches
        self._scheduled = scheduler.name_to_buf
        self._originals = scheduler.mutation_real_name
        self._versions = self._find_versions()
        self.writer = {
            name: index
            for index, launch in enumerate(launches)
            for operation in launch.operations
            for name in operation.get_buffer_names()
        }
        self.values: dict[str, list[Value]] = defaultdict(list)
        # The launch after which each buffer in `values` can be read.
        self.ready: dict[str, int] = {}
        for binding in bindings:
            name = self._version(binding.content.get_name(), binding.time)
            if (index := self._completer(name)) is not None and self._can_hold(name, binding.value):
                self.values[name].append(binding.value)
                self.ready[name] = index

    def location(self, name: str) -> Location:
        buffer = self._lowering.name_to_buffer.get(name)
        if not self._is_unpacked(name):
            return Location(self._originals.get(name, name))
        path: list[Any] = []
        while isinstance(buffer, ir.MultiOutput):
            path[:0] = [key for _, key in buffer.indices]
            buffer = buffer.inputs[0]
        return Location(buffer.get_name(), tuple(path))

    def is_mutated(self, name: str) -> bool:
        return name in self._versions

    def ancestry(self, result: str) -> Ancestry:
        """Follows what the kernels really read: a value that is stored may be computed again."""
        ancestry, pending = Ancestry(), [result]
        while pending:
            name = pending.pop()
            if name in self.ready and self.ready[name] < self.ready[result]:
                ancestry.inputs.add(name)
            elif name in self._scheduled and name not in ancestry.interior:
                ancestry.interior.add(name)
                pending += self._reads(name)
        return ancestry

    def escaping(self, index: int) -> list[str]:
        """What a launch writes for others: for a later launch, or for the graph's caller."""
        operations = self._launches[index].operations
        own = {operation.get_name() for operation in operations}
        return [
            buffer.get_name()
            for operation in operations
            for buffer in operation.get_outputs()
            if any(user.get_name() not in own and not user.is_weak for user in buffer.users)
        ]

    def producer(self, name: str) -> int | None:
        """The launch that computes a buffer, which for a library call's result is that call."""
        if self._is_unpacked(name):
            return self.writer.get(self.location(name).variable)
        return self.writer.get(name)

    def _is_unpacked(self, name: str) -> bool:
        buffer = self._lowering.name_to_buffer.get(name)
        return isinstance(buffer, ir.MultiOutput) and isinstance(buffer.inputs[0], ir.ExternKernel)

    def _reads(self, name: str) -> list[str]:
        reads = self._scheduled[name].defining_op.read_writes.reads
        return [each.name for each in reads if not isinstance(each, WeakDep)]

    def _find_versions(self) -> dict[str, list[tuple[int, str]]]:
        """The later versions of each mutated buffer, in order, each after its writer's position."""
        operations = self._lowering.operations
        positions = {each.get_operation_name(): k for k, each in enumerate(operations)}
        versions = defaultdict(list)
        for name, original in self._originals.items():
            if name in self._scheduled:
                position = positions[self._scheduled[name].defining_op_name()]
                versions[original].append((position, name))
        return {original: sorted(each) for original, each in versions.items()}

    def _version(self, name: str, time: int) -> str:
        earlier = [each for position, each in self._versions.get(name, []) if position < time]
        return earlier[-1] if earlier else name

    def _can_hold(self, name: str, value: Value) -> bool:
        """A kernel may write its value through a view, or keep it in a format of its own."""
        buffer = self._lowering.get_buffer(self._originals.get(name, name))
        declared = value.node.meta["val"]
        if not buffer.has_tensor_output() or buffer.get_dtype() != declared.dtype:
            return False
        sizes = [size if isinstance(size, int) else size.node.expr for size in declared.shape]
        return bool(self._lowering.sizevars.statically_known_list_equals(buffer.get_size(), sizes))

    def _completer(self, name: str) -> int | None:
        """The launch after which a buffer can be read, if there is one."""
        if name in self._lowering.graph_inputs:
            return ON_ENTRY
        if name not in self._scheduled or name in self._lowering.removed_buffers:
            return None
        if isinstance(buffer := self._scheduled[name].node, ir.ConcatKernel):
            pieces = [self._completer(piece.get_name()) for piece in buffer.inputs]
            return None if None in pieces else max(each or 0 for each in pieces)
        index = self.producer(name)
        return index if index is not None and self._survives(name, index) else None

    def _survives(self, name: str, index: int) -> bool:
        """Whether a launch puts a buffer in memory, and does not overwrite it."""
        variable, arguments = self._originals.get(name, name), self._launches[index].arguments
        if arguments is not None and variable not in arguments:
            return False
        versions = [variable, *(each for _, each in self._versions.get(variable, []))]
        return all(self.writer.get(each) != index for each in versions[versions.index(name) + 1 :])
