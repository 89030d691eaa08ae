"""Runs a tape again, to see how far rounding can move the values that came of it."""

import contextlib
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch.utils._pytree import tree_map_only

from .draws import drawing_by_index
from .ops import Arithmetic, arithmetic_of, coarsest, is_allocation
from .perturbation import PERTURBED, Perturber, summation_gain
from .tape import Buffer, Step, Tape, View, is_builtin
from .tensors import overwrite, tensors_in, without_repeats

aten = torch.ops.aten
# What these give depends on the format of their arguments, and not only on the values.
BY_FORMAT = (aten.view.dtype, aten.nextafter.default, aten.nan_to_num.default)


def steps_for(tape: Tape, buffers: set[Buffer], with_numbers: bool) -> list[tuple[Step, set[Any]]]:
    """The steps that the buffers depend on, each with the buffers that nothing reads after it."""
    needed, chosen = set(buffers), []
    for step in reversed([step for each in (*tape.earlier, tape) for step in each.steps]):
        made = {view.buffer for view in (*step.results, *step.writes) if view}
        if made & needed or (with_numbers and step.number is not None):
            reads = {view.buffer for view in step.reads}
            chosen.append((step, (reads | made) - needed))
            needed |= reads
    return chosen[::-1]


class Replay:
    """With no plan nothing is perturbed. A wide replay computes every float in float64."""

    def __init__(self, plan: Mapping[str, Any] | None, *, is_wide: bool) -> None:
        self._perturber = Perturber(plan) if plan else None
        self._is_wide = is_wide
        self._memory: dict[Buffer, Any] = {}
        # The largest share by which a number that went to Python has moved.
        self._movement = 0.0

    def run(self, tape: Tape, values: Sequence[Any]) -> list[Any]:
        """What becomes of `values`, which are tensors and numbers that the recorded code gave."""
        views = [tape.view_of(each) if torch.is_tensor(each) else None for each in values]
        buffers = {view.buffer for view in views if view}
        with torch.no_grad(), torch._C._DisableAutocast(), drawing_by_index():
            for step, spent in steps_for(tape, buffers, with_numbers=None in views):
                self._run_step(step)
                for buffer in spent:
                    self._memory.pop(buffer, None)
            return [
                self._tensor(view) if view else self._moved(value)
                for view, value in zip(views, values, strict=True)
            ]

    def _moved(self, number: Any) -> Any:
        """Python's arithmetic is not on the tape, so a number moves as those it may come from."""
        moved = number * (1 + self._movement) if self._movement else number
        return round(moved) if isinstance(number, int) else moved

    def _format(self, dtype: Any) -> Any:
        return torch.float64 if self._is_wide and dtype in PERTURBED else dtype

    def _storage(self, buffer: Buffer) -> Any:
        if buffer not in self._memory:
            flat = torch.empty(0, dtype=buffer.dtype, device=buffer.initial.device)
            flat = flat.set_(buffer.initial).to(self._format(buffer.dtype), copy=buffer.is_written)
            self._memory[buffer] = flat.untyped_storage()
        return self._memory[buffer]

    def _tensor(self, view: View) -> Any:
        if self._is_wide and view.dtype is not view.buffer.dtype:
            raise TypeError("memory is read in two formats, so it cannot be widened")
        storage = self._storage(view.buffer)
        tensor = torch.empty(0, dtype=self._format(view.dtype), device=storage.device)
        tensor.set_(storage, *view.place)
        torch._C._set_conj(tensor, view.is_conj)
        torch._C._set_neg(tensor, view.is_neg)
        return tensor

    def _run_step(self, step: Step) -> None:
        op = step.op
        if self._is_wide and (op in BY_FORMAT or not is_builtin(op)):
            raise TypeError(f"{op} takes only its own formats")
        args, kwargs = tree_map_only(View, self._tensor, step.arguments)
        if self._is_wide:
            args, kwargs = tree_map_only(torch.dtype, self._format, (args, kwargs))
        with contextlib.ExitStack() as stack:
            for generator, state in step.random_states:
                stack.callback(generator.set_state, generator.get_state())
                generator.set_state(state)
            returned = op(*args, **kwargs)
        if step.number:
            self._movement = max(self._movement, returned / step.number - 1, key=abs)

        for tensor, view in zip(tensors_in(returned), step.results, strict=True):
            if view:
                self._keep(tensor, view)
        if self._perturber:
            for view in filter(None, (*step.results, *step.writes)):
                self._perturb(self._perturber, step, view, tensors_in((args, kwargs)))

    def _keep(self, tensor: Any, view: View) -> None:
        if tensor.shape != view.place[1]:
            raise ValueError("rounding has changed a shape")
        is_same_layout = (tensor.storage_offset(), tensor.shape, tensor.stride()) == view.place
        if is_same_layout and tensor.dtype is self._format(view.dtype):
            self._memory[view.buffer] = tensor.untyped_storage()
        else:
            self._memory[view.buffer] = torch.empty(0, device=tensor.device).untyped_storage()
            overwrite(self._tensor(view), tensor)

    def _perturb(self, perturber: Perturber, step: Step, view: View, operands: list[Any]) -> None:
        tensor = self._tensor(view)
        if is_builtin(step.op) and is_allocation(step.op):
            # Whatever depends on uninitialised memory may be anything.
            without_repeats(tensor, tensor).fill_(torch.nan if tensor.is_floating_point() else 0)
            return
        arithmetic = arithmetic_of(step.op) if is_builtin(step.op) else Arithmetic.SUM
        if tensor.is_complex():
            tensor = torch.view_as_real(tensor.resolve_conj())
        dtype = view.dtype.to_real()
        if arithmetic == Arithmetic.COPY or dtype not in PERTURBED or tensor.numel() == 0:
            return
        is_sum = arithmetic in (Arithmetic.SUM, Arithmetic.LOG_OF_SUM)
        gain = summation_gain(operands, tensor) if is_sum else 1
        precision = coarsest([dtype, "tf32"] if step.uses_tf32 else [dtype])
        perturber.perturb(tensor, precision, arithmetic, gain)
