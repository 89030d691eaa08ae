"""`culpa.checked`: any launcher of a kernel, beside a reference."""

import functools
import pickle
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from culpa import _core
from culpa._compare import compare
from culpa._hooks import arrays
from culpa._hooks.call import Call, SavedProgram, user_source
from culpa._hooks.hook import Hook
from culpa._hooks.launcher import descriptors
from culpa.backends.launcher import TENSOR, is_tensor, launch, results_in

# An argument's position or its keyword.
Key = int | str
Arguments = dict[Key, Any]


@dataclass
class Kernel:
    """What `culpa.checked` was given."""

    function: Callable[..., Any]
    reference: Callable[..., Any]
    name: str
    outputs: Sequence[Key]
    inputs: Sequence[Key] | None
    takes_descriptors: bool
    dtypes: Any
    precision: str


class Checked(Hook):
    """A kernel's wrapper, which takes the same arguments."""

    def __init__(self, recorder: _core.CallRecorder, kernel: Kernel) -> None:
        super().__init__(recorder)
        functools.update_wrapper(self, kernel.function, updated=())
        self._kernel = kernel

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        current = KernelCall(self._kernel, args, kwargs)
        signature = current.signature() if self._recorder.needs_signatures else ""
        number = self._recorder.begin_call(self._kernel.name, signature)
        if not number:
            return current.launch()
        before = current.copies()
        try:
            answer, expected = current.run_reference(current.copies())
        except Exception as error:
            self._recorder.mark_unchecked(self._kernel.name, f"the reference fails: {error!r}")
            return current.launch()

        call, start = current.describe(number, before), time.perf_counter()
        try:
            returned = current.launch()
        except Exception as error:
            call.crash = f"{type(error).__name__}: {error}"
            if not self._judge(call):
                raise
            return current.fall_back(None, answer, expected, current.outputs)
        call.seconds = time.perf_counter() - start
        written = current.fill(call, before, returned, answer, expected)
        return (
            current.fall_back(returned, answer, expected, written)
            if self._judge(call)
            else returned
        )


class KernelCall:
    """One call of a checked kernel."""

    def __init__(self, kernel: Kernel, args: Sequence[Any], kwargs: dict[str, Any]) -> None:
        self.kernel, self.form = kernel, "tensor"
        self.launch = functools.partial(kernel.function, *args, **kwargs)
        gathered = args
        if kernel.takes_descriptors:
            gathered, self.form = descriptors.gather(args, kernel.dtypes)
        self.arguments: Arguments = dict([*enumerate(gathered), *kwargs.items()])
        if kernel.takes_descriptors and len(gathered) == len(args):
            self.launch = functools.partial(launch, kernel.function, self.arguments, self.form)
        self.tensors = [key for key, value in self.arguments.items() if is_tensor(value)]
        self.outputs = [self._resolve(key, len(gathered), "outputs") for key in kernel.outputs]
        if stray := [key for key in self.outputs if key not in self.tensors]:
            found = type(self.arguments[stray[0]]).__name__
            raise TypeError(f"output {stray[0]!r} of {kernel.name} is a {found}; expected a tensor")
        self.order = [self._resolve(key, len(gathered), "inputs") for key in kernel.inputs or ()]

    def signature(self) -> str:
        return repr([arrays.type_of(v) if is_tensor(v) else v for v in self.arguments.values()])

    def copies(self) -> Arguments:
        return self.arguments | {key: arrays.snapshot(self.arguments[key]) for key in self.tensors}

    def run_reference(self, arguments: Arguments) -> tuple[Any, Arguments]:
        """What the kernel should return, and what its arguments should then hold."""
        with arrays.no_grad():
            if self.kernel.inputs is None:
                given = {key: each for key, each in arguments.items() if key not in self.outputs}
                answer = launch(self.kernel.reference, given, "tensor")
            else:
                answer = self.kernel.reference(*(arguments[key] for key in self.order))
        if not self.outputs:
            return answer, arguments
        results = results_in(answer)
        if len(results) != len(self.outputs):
            raise ValueError(f"it gives {len(results)} results for {len(self.outputs)} outputs")
        return answer, arguments | dict(zip(self.outputs, results, strict=True))

    def describe(self, number: int, before: Arguments) -> Call:
        plain = [(key, each) for key, each in self.arguments.items() if key not in self.tensors]
        return Call(
            number,
            self.kernel.name,
            inputs=[before[key] for key in self.tensors],
            arguments=", ".join(f"{_label(key)}={each!r:.80}" for key, each in plain),
            source=user_source(),
            precision=self.kernel.precision,
            save=functools.partial(self._save, self.outputs),
        )

    def fill(
        self, call: Call, before: Arguments, returned: Any, answer: Any, expected: Arguments
    ) -> list[Key]:
        """Gives the call its results. Returns the arguments among them."""
        sides = (self.arguments, expected)
        changed = [
            key
            for key in self.tensors
            if key not in self.outputs
            and not self._overlaps_output(key)
            and any(not _is_same(side[key], before[key]) for side in sides)
        ]
        written = [*self.outputs, *changed]
        call.actual = self._results(returned, self.arguments, written)
        call.expected = self._results(answer, expected, written)
        returns = len(call.expected) - len(written)
        call.labels = [*(f"output {k}" for k in range(returns)), *map(_label, written)]

        def rerun(inputs: list[Any]) -> list[Any]:
            pairs = zip(self.tensors, inputs, strict=True)
            perturbed = {key: arrays.like(before[key], array) for key, array in pairs}
            return self._results(*self.run_reference(before | perturbed), written)

        call.rerun, call.save = rerun, functools.partial(self._save, written)
        return written

    def fall_back(self, returned: Any, answer: Any, expected: Arguments, written: list[Key]) -> Any:
        """Replaces the kernel's results by the reference's, and gives what to return."""
        for key in written:
            arrays.assign(self.arguments[key], expected[key])
        if self.outputs:
            return returned
        actual, right = results_in(returned), results_in(answer)
        if [*map(_type_or_none, actual)] != [*map(_type_or_none, right)] or not all(
            map(is_tensor, actual)
        ):
            return answer
        # In place, since the kernel's results may be part of an autograd graph.
        for tensor, value in zip(actual, right, strict=True):
            arrays.assign(tensor, value)
        return returned

    def _results(self, returned: Any, arguments: Arguments, written: list[Key]) -> list[Any]:
        """With outputs among the arguments, what a launcher returns is not compared."""
        return [*([] if self.outputs else results_in(returned)), *(arguments[k] for k in written)]

    def _overlaps_output(self, key: Key) -> bool:
        return any(arrays.overlap(self.arguments[key], self.arguments[k]) for k in self.outputs)

    def _resolve(self, key: Key, count: int, option: str) -> Key:
        resolved = key + count if isinstance(key, int) and key < 0 else key
        if resolved not in self.arguments:
            known = list(self.arguments)
            raise ValueError(f"{option} of {self.kernel.name} has {key!r}; expected one of {known}")
        return resolved

    def _save(self, written: list[Key], folder: Path) -> SavedProgram:
        from culpa import _pickling

        tensors = [self.arguments[key] for key in self.tensors]
        devices = [str(each.device) if arrays.is_torch(each) else None for each in tensors]
        saved = {
            "kernel": self.kernel.function,
            "arguments": self.arguments | dict.fromkeys(self.tensors, TENSOR),
            "devices": devices,
            "form": self.form,
            "returns": not self.outputs,
            "written": written,
        }
        try:
            pickled: bytes | str = _pickling.dumps(saved)
        except Exception as error:  # The arrays are worth having all the same.
            pickled = f"it could not be pickled ({error}); its inputs are in inputs.npz"
        (folder / "kernel.pickle").write_bytes(pickle.dumps((sys.path, pickled)))
        return SavedProgram(
            "torch-launcher" if any(devices) else "launcher", "launcher", "kernel.pickle"
        )


def _label(key: Key) -> str:
    return f"argument {key}" if isinstance(key, int) else key


def _type_or_none(value: Any) -> str | None:
    return arrays.type_of(value) if is_tensor(value) else None


def _is_same(after: Any, before: Any) -> bool:
    return bool(compare(after, before, rtol=0, atol=0))
