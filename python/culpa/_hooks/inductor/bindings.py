"""Which of Inductor's buffers holds the value of each FX node. It is noted during lowering."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import fx
from torch._inductor import ir

from culpa._hooks.inductor.aliasing import Aliasing, Value, has_schema, shared_arguments


@dataclass
class Binding:
    value: Value
    # A buffer, or a box in which one may yet be realised.
    holder: Any
    # How many operations had been lowered, which tells the versions of a mutated buffer apart.
    time: int

    @property
    def content(self) -> Any:
        return self.holder.data if isinstance(self.holder, ir.StorageBox) else self.holder


def unwrap(lowered: Any) -> Any:
    """The outer box can be pointed elsewhere later."""
    return lowered.data if isinstance(lowered, ir.TensorBox) else lowered


class Bindings:
    def __init__(self, lowering: Any) -> None:
        self.aliasing = Aliasing()
        self._lowering = lowering
        self._bindings: list[Binding] = []
        # The copies made while the current node is lowered, each after its original.
        self._copies: list[tuple[Any, Any]] = []

    def __iter__(self) -> Iterator[Binding]:
        return (each for each in self._bindings if isinstance(each.content, ir.Buffer))

    def lower(self, node: fx.Node, run_node: Callable[[], Any]) -> Any:
        written = shared_arguments(node, only_written=True)
        boxes = [self._box_of(root) for root in self.aliasing.roots(written)]
        contents = [(box, box.data) for box in boxes if isinstance(box, ir.StorageBox)]
        first_buffer, self._copies = len(self._lowering.buffers), []

        lowered = run_node()

        for box, content in contents:
            self._keep_if_replaced(box, content)
        if node.op == "call_function" and not has_schema(node):
            written = self._mutated_arguments(node, first_buffer)
        self._bind_copies(node, unwrap(lowered))
        self.aliasing.add(node, written)
        self._bind(node, unwrap(lowered))
        for root in self.aliasing.roots(written):
            self._bind(root, self._box_of(root))
        if node.target is torch.ops.aten.cat.default:
            self._bind_pieces(node.args[0], getattr(unwrap(lowered), "data", None))
        return lowered

    def note_copy(self, original: Any, copy: Any) -> None:
        self._copies.append((unwrap(original), unwrap(copy)))

    def _box_of(self, node: fx.Node) -> Any:
        return unwrap(self._lowering.env.get(node))

    def _bind(self, node: fx.Node, holder: Any) -> None:
        is_tensor = isinstance(node.meta.get("val"), torch.Tensor)
        if is_tensor and isinstance(holder, ir.StorageBox | ir.Buffer):
            time = len(self._lowering.operations)
            self._bindings.append(Binding(self.aliasing.latest(node), holder, time))

    def _bind_copies(self, node: fx.Node, result: Any) -> None:
        """Inductor copies an argument or a result whose layout does not suit it."""
        for original, copy in self._copies:
            if copy is result and node not in self.aliasing.parents:
                self._bind(node, original)
            for argument in node.all_input_nodes:
                is_written = argument in shared_arguments(node, only_written=True)
                if self._box_of(argument) is original and not is_written and copy is not result:
                    self._bind(argument, copy)

    def _bind_pieces(self, pieces: list[fx.Node], joined: Any) -> None:
        """Each piece of a concatenation may be written by a launch of its own."""
        if isinstance(joined, ir.ConcatKernel) and len(joined.inputs) == len(pieces):
            for piece, buffer in zip(pieces, joined.inputs, strict=True):
                self._bind(piece, buffer)

    def _keep_if_replaced(self, box: Any, content: Any) -> None:
        """A write may be lowered by putting a new buffer in a box. It holds no earlier value."""
        was_realised = getattr(box.data, "data", None) is content
        if box.data is not content and not was_realised:
            for binding in self._bindings:
                if binding.holder is box:
                    binding.holder = content

    def _mutated_arguments(self, node: fx.Node, first_buffer: int) -> list[fx.Node]:
        """With no schema, as for a user's Triton kernel, only the lowering tells."""
        buffers = self._lowering.buffers[first_buffer:]
        names = {name for buffer in buffers for name in buffer.get_mutation_names()}
        lowered = {each: self._lowering.env.get(each) for each in node.all_input_nodes}
        return [
            argument
            for argument, box in lowered.items()
            if names and isinstance(box, ir.TensorBox) and box.maybe_get_name() in names
        ]
