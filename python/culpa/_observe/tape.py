"""Records the ops of an eager run, so that they can be run again with perturbed results.

Calling the user's code again would repeat its side effects, such as the growth of a cache. A tape
has none: it follows memory rather than tensors, and a replay writes only to memory of its own.
"""

import weakref
from dataclasses import dataclass, field
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode, is_traceable_wrapper_subclass
from torch.utils._pytree import tree_leaves, tree_map_only

from ..backends.torch_base import generators
from .ops import coarsest, uses_tf32
from .tensors import is_plain, memory_key, tensors_in


@dataclass(eq=False)
class Buffer:
    """One storage."""

    dtype: Any
    # What it held before the tape began. None if an op on the tape made it.
    initial: Any = None
    is_written: bool = False


@dataclass(eq=False)
class View:
    """Where a tensor lay when an op used it."""

    buffer: Buffer
    dtype: Any
    place: tuple[int, Any, Any]
    is_conj: bool
    is_neg: bool


@dataclass
class Step:
    op: Any
    # With a `View` in place of each plain tensor.
    arguments: tuple[Any, Any]
    reads: list[View]
    writes: list[View]
    # For each tensor that it returns, where that lies, or None if the op did not make it.
    results: list[View | None]
    random_states: list[tuple[Any, Any]] = field(default_factory=list)
    uses_tf32: bool = False
    # The Python number that it gave, as `item()` does.
    number: float | None = None


def written_by(op: Any, args: Any, kwargs: dict[str, Any]) -> list[Any]:
    if not isinstance(op, torch._ops.OpOverload) or torch.Tag.inplace_view in op.tags:
        return []
    # Batch normalisation updates its statistics, though its schema does not say so.
    is_norm = "batch_norm" in op._opname and "backward" not in op._opname
    if not op._schema.is_mutable and not is_norm:
        return []
    formals = op._schema.arguments
    given = {formal.name: each for formal, each in zip(formals, args, strict=False)} | kwargs
    names = [each.name for each in formals if each.alias_info and each.alias_info.is_write]
    names += ["running_mean", "running_var"] if is_norm and given.get("training", True) else []
    return tensors_in([given.get(name) for name in names])


def is_builtin(op: Any) -> bool:
    return isinstance(op, torch._ops.OpOverload) and op.namespace in ("aten", "prims")


class Tape(TorchDispatchMode):
    """Records while it is entered. A backward pass continues the `earlier` tapes of its forward."""

    supports_higher_order_operators = True

    def __init__(self, earlier: "tuple[Tape, ...]" = ()) -> None:
        super().__init__()
        self.earlier = earlier
        self.steps: list[Step] = []
        self._buffers: dict[Any, Buffer] = {}
        self._dtypes: set[Any] = set()
        self._used: weakref.WeakSet[Tape] = weakref.WeakSet()

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        """Eager `cond`, `scan` and `flex_attention` call `torch.compile` themselves."""
        return True

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return True

    def precision(self) -> str:
        """The name of the coarsest float format that an op gave."""
        return coarsest(self._dtypes.union(*(tape._dtypes for tape in self._used)))

    def has_written(self, tensor: Any) -> bool:
        buffer = self._buffers.get(memory_key(tensor))
        return buffer is not None and buffer.is_written

    def writes_outside(self, tensors: list[Any]) -> bool:
        """Whether an op wrote to memory that is older than the tape, and holds none of these."""
        known = set(map(memory_key, tensors))
        return any(
            buffer.is_written and buffer.initial is not None and key not in known
            for key, buffer in self._buffers.items()
        )

    def view_of(self, tensor: Any) -> View:
        key = memory_key(tensor)
        if key not in self._buffers:
            self._buffers[key] = self._inherited(key) or Buffer(
                tensor.dtype, tensor.untyped_storage()
            )
        place = tensor.storage_offset(), tensor.shape, tensor.stride()
        return View(self._buffers[key], tensor.dtype, place, tensor.is_conj(), tensor.is_neg())

    def _inherited(self, key: Any) -> Buffer | None:
        for tape in self.earlier:
            if (buffer := tape._buffers.get(key)) and buffer.initial is None:
                self._used.add(tape)
                return buffer
        return None

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        operands = tensors_in((args, kwargs))
        if any(map(is_traceable_wrapper_subclass, operands)):
            return NotImplemented  # It comes again, as ops on the tensors within.
        written = written_by(op, args, kwargs)
        if not all(map(is_plain, written)):
            return op(*args, **kwargs)

        for view in map(self.view_of, written):
            if view.buffer.initial is not None and not view.buffer.is_written:
                view.buffer.initial = view.buffer.initial.clone()
            view.buffer.is_written = True
        states = []
        if not is_builtin(op) or torch.Tag.nondeterministic_seeded in op.tags:
            own = [each for each in tree_leaves((args, kwargs)) if type(each) is torch.Generator]
            states = [(generator, generator.get_state()) for generator in own or generators()]
        returned = op(*args, **kwargs)
        if "c10d" not in op.namespace:  # A replay must not talk to other processes.
            self._record(op, (args, kwargs), written, returned, states)
        return returned

    def _record(
        self, op: Any, arguments: Any, written: list[Any], returned: Any, states: list[Any]
    ) -> None:
        operands = list(filter(is_plain, tensors_in(arguments)))
        given, tensors = set(map(memory_key, operands)), tensors_in(returned)
        are_new = [is_plain(each) and memory_key(each) not in given for each in tensors]
        is_number = op is torch.ops.aten._local_scalar_dense.default
        if not (written or any(are_new) or is_number):
            return  # A view needs no replay.

        results: list[View | None] = []
        for tensor, is_new in zip(tensors, are_new, strict=True):
            if is_new:
                self._buffers[memory_key(tensor)] = Buffer(tensor.dtype)
            results.append(self.view_of(tensor) if is_new else None)
        views = {id(each): self.view_of(each) for each in operands}
        step = Step(
            op,
            tree_map_only(torch.Tensor, lambda each: views.get(id(each), each), arguments),
            reads=list(views.values()),
            writes=[views[id(each)] for each in written],
            results=results,
            random_states=states,
            uses_tf32=is_builtin(op) and uses_tf32(op, tensors),
            number=returned if is_number and not isinstance(returned, complex) else None,
        )
        self.steps.append(step)
        self._dtypes.update(each.dtype for each in (*tensors, *written))
        self._dtypes.update(["tf32"] if step.uses_tf32 else [])
