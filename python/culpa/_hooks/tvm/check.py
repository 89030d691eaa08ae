"""One call that both sides run. A kernel does not declare what it writes, so that is observed."""

import ctypes
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import tvm  # noqa: F401  # Were the back end to import it first, it would shut PyTorch out.

from culpa import _core
from culpa._hooks.call import Call
from culpa.backends.tvm_kernel import RETURNED, Kernel, Values, blank_out

memcmp = ctypes.CDLL(None).memcmp
memcmp.argtypes = [ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t]
# Below this, copying the bytes costs less than taking their address.
FEW_BYTES = 1 << 15


def bits(array: Any) -> Any:
    return array.view(f"u{array.itemsize}")


def identical(left: Any, right: Any) -> bool:
    if left.nbytes != right.nbytes:
        return False
    if left.nbytes < FEW_BYTES:
        return bool(left.tobytes() == right.tobytes())
    return bool(memcmp(left.ctypes.data, right.ctypes.data, left.nbytes) == 0)


def poison_like(array: Any) -> Any:
    poison = np.empty_like(array)
    _core.poison(poison)
    return poison


class KernelCheck:
    """The reference starts from the call's own arguments. The target starts from the
    same, but with poison in the new tensors. The VM's own tensors are only read."""

    def __init__(
        self,
        vm: Kernel,
        module: Kernel,
        trusts_vm: bool,
        before: Values,
        after: Values,
        new: Sequence[int],
    ) -> None:
        self.vm, self.module = vm, module
        self.reference, self.target = (vm, module) if trusts_vm else (module, vm)
        self._vm_values = after
        self.poison = {place: poison_like(before[place]) for place in new}
        # The elements of new tensors that the reference does not write.
        self.undefined: Values = {}
        # The new tensors of which each side writes a different part.
        self.scratch: list[int] = []
        self._has_poisoned_reference = False
        self.vm_writes = [
            place for place in before if place in new or not identical(before[place], after[place])
        ]
        # The module's kernel may be about to run in the memory that `before` is in.
        self.before = {
            place: array.copy() if place in self.vm_writes else after[place]
            for place, array in before.items()
        }
        self.actual: Values = {}
        self.expected: Values = {}

    @property
    def module_start(self) -> Values:
        return self.before | self.poison if self.module is self.target else self.before

    @property
    def inputs(self) -> Values:
        return {place: array for place, array in self.before.items() if place not in self.poison}

    def prepare_for_subclass(self) -> tuple[Values, list[int]]:
        """For a subclass that compares by itself: a start for the module, and the places at which
        a right kernel then agrees with the VM's."""
        if self.poison and self.vm is self.reference:
            self._poison_reference(self._vm_values)
        start = self.module_start | {
            place: np.where(mask, self.before[place], self.poison[place])
            for place, mask in self.undefined.items()
        }
        maybe_scratch = self.undefined.keys() - set(self.vm_writes[-1:])
        return start, [place for place in self.vm_writes if place not in maybe_scratch]

    def finish(self, module_values: Values) -> list[int]:
        """Sets `actual` and `expected`, and gives the places at which they are to be compared."""
        if self.vm is self.reference:
            self.expected, self.actual = self._vm_values, module_values
        else:
            self.expected = module_values
            self.actual = self.vm.run(self.before | self.poison) if self.poison else self._vm_values
        written = self._written(module_values)
        if self.poison:
            self._resolve_poison(written)
        return self._comparable(written)

    def finish_without_module(self) -> list[int]:
        """As `finish`, where the module is the target and gave nothing."""
        self.expected = self._vm_values
        if self.poison:
            self._poison_reference(self.expected)
        return self.vm_writes

    def results(self, values: Values, places: Iterable[int]) -> list[Any]:
        values = blank_out(values, self.undefined)
        return [values[place] for place in places if place in values]

    def rerun(self, inputs: Sequence[Any], places: Sequence[int]) -> list[Any]:
        start = dict(zip(self.inputs, inputs, strict=True))
        if any(array.dtype != self.before[place].dtype for place, array in start.items()):
            raise TypeError("a TVM kernel takes only the formats that it was built for")
        return self.results(self.reference.run(self.before | start), places)

    def _written(self, module_values: Values) -> list[int]:
        places = [
            place
            for place, array in self.before.items()
            if place in self.vm_writes or not identical(array, module_values[place])
        ]
        return [*places, RETURNED] if RETURNED in self.expected else places

    def _resolve_poison(self, written: Sequence[int]) -> None:
        if all(self._is_plainly_right(place) for place in written):
            if self.vm is self.target:
                # The poisoned run was an extra one. What the program gets must be right too.
                self.actual = self._vm_values
            return
        self._poison_reference(self.expected)
        if not self.poison:
            is_vm = self.vm is self.target
            self.actual = self._vm_values if is_vm else self.module.run(self.before)

    def _is_plainly_right(self, place: int) -> bool:
        """A quick test, which spares most calls the further run that `_poison_reference` takes."""
        if place not in self.actual:
            return False
        actual, expected = self.actual[place], self.expected[place]
        if place in self.poison and (bits(actual) == bits(self.poison[place])).any():
            return False
        return identical(actual, expected) or _core.passes(
            Call(0, "", actual=[actual], expected=[expected])
        )

    def _poison_reference(self, expected: Values) -> None:
        """Gives the reference the same poison. If it reads any, the target must run without it."""
        if self._has_poisoned_reference:
            return
        self._has_poisoned_reference = True
        again = self.reference.run(self.before | self.poison)
        untouched = {
            place: self._kept_poison(again, expected, place)
            & (bits(expected[place]) == bits(self.before[place]))
            for place in self.poison
        }
        undefined = {place: mask for place, mask in untouched.items() if mask.any()}
        again, expected = blank_out(again, undefined), blank_out(expected, undefined)
        if all(identical(again[place], expected[place]) for place in expected):
            self.undefined = undefined
        else:
            self.poison = {}

    def _comparable(self, written: Sequence[int]) -> list[int]:
        if any(place not in self.undefined for place in written):
            self.scratch = [place for place in self.undefined if self._is_scratch(place)]
        idle = [place for place, mask in self.undefined.items() if mask.all()]
        places = [place for place in written if place not in idle and place not in self.scratch]
        # Two sides that both change nothing agree, and the last argument shows it as well as any.
        return places or list(self.before)[-1:]

    def _is_scratch(self, place: int) -> bool:
        undefined = self.undefined[place]
        untouched = self._kept_poison(self.actual, self.expected, place)
        return bool(untouched.any() and not undefined.all() and (untouched != undefined).any())

    def _kept_poison(self, values: Values, expected: Values, place: int) -> Any:
        poison = bits(self.poison[place])
        kept = bits(values[place]) == poison
        # A right byte equals the poison now and then by chance.
        return kept & (bits(expected[place]) != poison) if poison.itemsize == 1 else kept
