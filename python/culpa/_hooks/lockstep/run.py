"""`culpa.lockstep`: each dispatched op, on a target beside eager."""

import contextlib
import functools
import sys
import threading
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes

from culpa import _core
from culpa._hooks import arrays
from culpa._hooks.call import Call, SavedProgram, user_source
from culpa._hooks.hook import Run, program_name
from culpa._hooks.lockstep.op import Op, computes
from culpa._hooks.lockstep.shadow_tensors import ShadowTensors
from culpa._hunt import inherited_options, target_settings
from culpa._observe.ops import precision_of
from culpa._observe.tensors import is_plain
from culpa._report import Report
from culpa._worker.versions import require_supported_versions

# Past these, the calls that wait for a compile are run at once.
MOST_WAITING_CALLS = 1024
MOST_WAITING_BYTES = 512 << 20


@dataclass
class Pending(Call):
    """A call that eager has run. `OpRunner` reads `program` and `inputs`."""

    program: str = ""


class Mode(TorchDispatchMode):
    def __init__(self, run: "Lockstep") -> None:
        super().__init__()
        self.run = run

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        # Under inference mode, ops arrive that autograd would have taken apart.
        if is_composite(func):
            with self:
                return func.decompose(*args, **kwargs)
        return self.run._dispatch(func, args, kwargs) if computes(func) else func(*args, **kwargs)


@functools.cache
def is_composite(func: Any) -> bool:
    def has_kernel(key: str) -> bool:
        return bool(torch._C._dispatch_has_kernel_for_dispatch_key(func.name(), key))

    is_dispatched = torch._C._dispatch_has_kernel(func.name())
    return is_dispatched and has_kernel("CompositeImplicitAutograd") and not has_kernel("CPU")


def require_picklable(function: Any) -> None:
    """A target runs in a worker, so that the program outlives a crash or a hang of it."""
    from culpa import _pickling

    if not callable(function):
        raise TypeError(f"target is {function!r}; expected a back end's name, or a function")
    try:
        _pickling.dumps(function)
    except Exception as error:
        raise ValueError(
            f"the target cannot be pickled ({error}); "
            "expected a function that can be sent to a worker process"
        ) from error


class Lockstep(Run):
    def __init__(
        self,
        recorder: _core.CallRecorder,
        target: Any,
        flow: str,
        *,
        timeout: float,
        cache: bool,
        quiet: bool,
    ) -> None:
        if flow not in ("eager", "target"):
            raise ValueError(f"flow is {flow!r}; expected 'eager' or 'target'")
        if not timeout > 0:
            raise ValueError(f"timeout is {timeout}; expected a positive number")
        if not isinstance(target, str):
            require_picklable(target)
        require_supported_versions("torch")
        super().__init__(recorder, quiet)
        with contextlib.ExitStack() as stack:
            settings = target_settings(target, None, stack)
        self._target, self._options = settings["target"], settings.get("target_options", {})
        self._timeout, self._cache = timeout, cache
        self._shadows = ShadowTensors() if flow == "target" else None
        self._can_wait = flow == "eager" and recorder.on_mismatch != "raise"
        self._waiting: list[Pending] = []
        self._waiting_bytes = 0
        self._lock = threading.RLock()

    @property
    def report(self) -> Report:
        self._run_waiting()
        return super().report

    def reset(self) -> None:
        with self._lock:
            self._waiting, self._waiting_bytes = [], 0
        super().reset()

    def _install(self) -> None:
        options = self._options | inherited_options(self._target)
        self._op_runner = _core.OpRunner(
            self._target, options, sys.executable, self._cache, self._timeout
        )
        eager = ("eager", torch.__version__.partition("+")[0])
        self._op_runner.describe_to(self._recorder, program_name(), eager)
        self._precision = self._op_runner.precision
        self._mode = Mode(self).__enter__()

    def _remove(self) -> None:
        self._mode.__exit__(None, None, None)
        try:
            self._run_waiting()
        finally:
            del self._mode, self._op_runner

    def _dispatch(self, func: Any, args: Any, kwargs: Any) -> Any:
        op, name = Op(func, args, kwargs), str(func)
        number = self._recorder.begin_call(name, self._signature(op))
        if not all(map(is_plain, op.tensors)):
            if number:
                self._recorder.mark_unchecked(name, "it takes a tensor that is not dense and plain")
            return func(*args, **kwargs)

        # An input can be a view of what the op writes.
        inputs = [op.tensors[k] for k in op.read]
        inputs = [arrays.snapshot(each) for each in inputs] if number and op.written else inputs
        shadows = self._shadows.arguments_for(op) if self._shadows else []
        returned = func(*args, **kwargs)
        results = op.select(returned)
        if not all(map(is_plain, results)):
            if number:
                self._recorder.mark_unchecked(name, "it gives a tensor that is not dense and plain")
            return returned

        eager_values = self._shadows.follow(op, shadows, results) if self._shadows else []
        if number:
            call = Pending(number, name, inputs=inputs, expected=results, eager_values=eager_values)
            self._check(op, call)
        return returned

    def _signature(self, op: Op) -> str:
        if not self._recorder.needs_signatures:
            return ""
        return repr([op.arguments, *map(arrays.type_of, op.tensors)])

    def _check(self, op: Op, call: Pending) -> None:
        call.source, call.arguments, call.labels = user_source(), op.arguments, op.labels()
        if op.is_random or not call.expected:
            reason = "it is random" if op.is_random else "it gives no tensor"
            return self._recorder.mark_unchecked(call, reason)
        device = call.expected[0].device
        try:
            call.program = op.program(str(device))
            must_wait = self._can_wait and self._op_runner.is_better_batched(call)
        except ValueError as error:
            return self._recorder.mark_unchecked(call, str(error))

        call.precision = precision_of(op.func, op.tensors, self._precision)
        # A cycle through `call` would keep results alive, which makes autograd copy gradients.
        call.rerun = functools.partial(op.rerun, device)
        call.save = functools.partial(self._save, call.program)
        op.tensors = []  # A call that waits must not keep the program's memory alive.
        return self._postpone(call) if must_wait else self._run_on_target(call)

    def _postpone(self, call: Pending) -> None:
        call.inputs = [arrays.snapshot(each) for each in call.inputs]
        call.expected = [arrays.snapshot(each) for each in call.expected]
        with self._lock:
            self._waiting.append(call)
            self._waiting_bytes += sum(each.nbytes for each in (*call.inputs, *call.expected))
            if len(self._waiting) > MOST_WAITING_CALLS or self._waiting_bytes > MOST_WAITING_BYTES:
                self._run_waiting()

    def _run_waiting(self) -> None:
        with self._lock:
            waiting, self._waiting, self._waiting_bytes = self._waiting, [], 0
            if not waiting:
                return
            with _disable_current_modes(), torch.no_grad(), torch._C._DisableAutocast():
                self._recorder.count_compiles(self._op_runner.prepare(waiting))
                for call in waiting:
                    self._run_on_target(call)

    def _run_on_target(self, call: Pending) -> None:
        self._recorder.count_compiles(self._op_runner.prepare([call]))
        start = time.perf_counter()
        results = self._op_runner.run(call)
        call.seconds = time.perf_counter() - start
        if isinstance(results, str):
            return self._recorder.mark_unchecked(call, results)
        call.actual = results
        falls_back = self._judge(call)
        if self._shadows and not falls_back:
            for tensor, result in zip(call.expected, results, strict=False):
                if arrays.type_of(tensor) == arrays.type_of(result):
                    arrays.assign(tensor, result)

    def _save(self, program: str, folder: Path) -> SavedProgram:
        (folder / "model.py").write_text(program, encoding="utf-8")
        return SavedProgram("torch", self._target, "model.py", self._options)
