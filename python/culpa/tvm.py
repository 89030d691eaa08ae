"""Checks each kernel that a Relax VM calls against a second build of it."""

import re
import threading
import time
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, Literal

import tvm

from culpa._hooks.call import Call, user_source
from culpa._hooks.hook import Hook, Options, open_recorder
from culpa._hooks.tvm import arguments as tvm_arguments
from culpa._hooks.tvm.build import build_pair, origins_of
from culpa._hooks.tvm.calls import CLOCKED, FinishedCall, PendingCall, label
from culpa._hooks.tvm.check import KernelCheck
from culpa.backends.tvm_kernel import RETURNED, Kernel, read_call, write_tensor

if TYPE_CHECKING:
    from typing_extensions import Unpack

__all__ = ["Instrument", "build_pair"]

# A shape function fills the VM's own table of sizes, whose slots differ from build to build.
_NOT_A_KERNEL = re.compile(r"vm\.builtin\.(?!call_tir_dyn$).*|shape_func\d*")
_TVM_TOLERANCE = 1e-5


class _Progress(threading.local):
    def __init__(self) -> None:
        self.allocations = tvm_arguments.Allocations()
        self.has_begun = False
        self.launch: PendingCall | None = None
        self.done: FinishedCall | None = None


class Instrument(Hook):
    """For `vm.set_instrument`: runs each kernel again from `mod` on `device`, and compares.

    The VM is the reference and `mod` is the target, unless `trust` is "module". A mismatch raises
    `AssertionError` unless `on_mismatch` says otherwise. With no `rtol` or `atol`, the limit
    follows from the rounding noise that is measured for each call.
    """

    def __init__(  # type: ignore[misc]  # Unlike other hooks, this takes tolerances by position.
        self,
        mod: Any,
        device: Any,
        verbose: bool = True,
        rtol: Any = None,
        atol: Any = None,
        *,
        trust: Literal["vm", "module"] = "vm",
        time_eval: bool = False,
        **options: "Unpack[Options]",
    ) -> None:
        if trust not in ("vm", "module"):
            raise ValueError(f"trust is {trust!r}; expected 'vm' or 'module'")
        if not isinstance(mod, tvm.runtime.Module | tvm.runtime.Executable):
            raise TypeError(f"mod is of type {type(mod).__name__}; expected a compiled TVM module")
        if not isinstance(device, tvm.runtime.Device):
            raise TypeError(f"device is {device!r}; expected a TVM device, such as tvm.cpu()")
        self.mod = mod.jit() if isinstance(mod, tvm.runtime.Executable) else mod
        self.device = device
        if (self.mod.kind == "rpc") != tvm_arguments.is_remote(device):
            raise ValueError("only one of mod and device is remote; expected both or neither")
        settings: Any = {"on_mismatch": "raise", "rtol": rtol, "atol": atol, **options}
        super().__init__(open_recorder(settings))
        self.verbose = verbose
        self.counter = 0
        self._tolerances = [_TVM_TOLERANCE if each is None else each for each in (rtol, atol)]
        self._trusts_vm = trust == "vm"
        self._evaluates_time = time_eval
        self._origin = origins_of(mod)[0 if self._trusts_vm else 1]
        self._functions: dict[tuple[Any, str], Any] = {}
        self._progress = _Progress()

        sides = [("tvm module", tvm.__version__), ("tvm VM", tvm.__version__)]
        target, reference = sides if self._trusts_vm else sides[::-1]
        self._recorder.describe("Relax VM", "kernel", target, reference, shows_times=time_eval)

    @property
    def rtol(self) -> Any:
        """As given, or else TVM's default, for a subclass that compares by itself."""
        return self._tolerances[0]

    @property
    def atol(self) -> Any:
        """As given, or else TVM's default, for a subclass that compares by itself."""
        return self._tolerances[1]

    def skip_instrument(
        self, func: Any, name: str, before_run: bool, ret_val: Any, *args: Any
    ) -> bool:
        """Whether to leave a call unchecked. It is asked once, after the VM has run the call."""
        return False

    def compare(
        self,
        name: str,
        ref_args: Sequence[Any],
        new_args: Sequence[Any],
        ret_indices: Iterable[int],
    ) -> None:
        """Runs the kernel of `mod` on `new_args`, and judges the outcome against `ref_args`.

        `ref_args` are the VM's arguments after its call, and `new_args` are copies on `device`
        from before it. `ret_indices` are the places of those that the VM's kernel writes.
        """
        places = [place % len(ref_args) for place in ret_indices]
        done = self._progress.done
        if done and done.is_of(name, ref_args):
            self._progress.done = None
            outcome = self._compare_call(done, new_args, places)
        else:
            outcome = self._compare_alone(name, ref_args, new_args, places)
        self._say(f"[{self.counter}] {name}: {outcome}")
        self.counter += 1

    def __call__(self, func: Any, name: str, before_run: bool, ret_val: Any, *args: Any) -> None:
        # What is not callable is a Relax function, whose kernels come here in their turn.
        if _NOT_A_KERNEL.fullmatch(name) or not callable(func):
            if not before_run:
                self._progress.allocations.follow(name, args, ret_val)
        elif before_run:
            self._progress.has_begun = True
            self._progress.launch = self._begin(name, args)
        elif launch := self._progress.launch:
            self._progress.launch = None
            self._finish(launch, func, ret_val, args)
        elif not self._progress.has_begun:
            raise RuntimeError(
                "Instrument.__call__ must be called before each call, not only after"
            )

    def _begin(self, name: str, arguments: Sequence[Any]) -> PendingCall | None:
        new = self._progress.allocations.take(arguments)
        signature = tvm_arguments.signature_of(arguments) if self._recorder.needs_signatures else ""
        if not (number := self._recorder.begin_call(name, signature)):
            return None
        function = self._find(name)
        if reason := _obstacle(name, function, arguments, self.device):
            self._skip(name, reason)
            return None
        module = Kernel(function, self.device, tvm_arguments.layout_of(arguments))
        return PendingCall(number, name, module, arguments, new)

    def _find(self, name: str) -> Any:
        """Each look-up costs as much as a small kernel, or a round trip."""
        key = self.mod, name
        if key not in self._functions:
            try:
                self._functions[key] = self.mod.get_function(name, query_imports=True)
            except AttributeError:
                self._functions[key] = None
        return self._functions[key]

    def _finish(
        self, launch: PendingCall, func: Any, returned: Any, arguments: Sequence[Any]
    ) -> None:
        vm_device = tvm_arguments.device_of(arguments)
        vm_device.sync()
        seconds = time.perf_counter() - launch.start
        if self.skip_instrument(func, launch.name, False, returned, *arguments):
            return self._skip(launch.name, "skip_instrument leaves it out")
        if not isinstance(returned, int | float | None):
            return self._skip(launch.name, "it returns an object, which cannot be compared")

        check = KernelCheck(
            vm=Kernel(func, vm_device, launch.module.layout),
            module=launch.module,
            trusts_vm=self._trusts_vm,
            before=launch.before,
            after=read_call(arguments, returned),
            new=launch.new,
        )
        start, offered = check.module_start, check.vm_writes
        if self._is_overridden():
            start, offered = check.prepare_for_subclass()
        done = FinishedCall(launch.number, launch.name, arguments, check, tuple(offered), seconds)
        self._offer(done, launch.module_arguments(start, launch.new))

    def _is_overridden(self) -> bool:
        return getattr(self.compare, "__func__", None) is not Instrument.compare

    def _offer(self, done: FinishedCall, copies: Sequence[Any]) -> None:
        self._progress.done = done
        try:
            self.compare(done.name, done.arguments, copies, done.offered)
        finally:
            if self._progress.done:
                self._progress.done = None
                self._recorder.mark_unchecked(
                    done.name, "the subclass's compare did not hand it on"
                )

    def _compare_call(self, done: FinishedCall, copies: Sequence[Any], asked: Sequence[int]) -> str:
        name, check = done.name, done.check
        if self._is_overridden():
            # The subclass may have run the kernel already, as to time it.
            for place in check.vm_writes:
                write_tensor(copies[place], check.module_start[place])
        start = time.perf_counter()
        try:
            returned = check.module.function(*copies)
            check.module.device.sync()
        except Exception as error:
            return self._report_error(done, error)
        seconds = time.perf_counter() - start

        places = done.choose(check.finish(read_call(copies, returned)), asked)
        for place in check.scratch:
            reason = (
                f"each side writes another part of argument {place}, so it is taken for scratch"
            )
            self._recorder.leave_unchecked(name, reason)
        if reason := done.unreadable(places):
            return self._mark_unchecked(name, reason)

        call = done.describe(places, self._origin)
        call.seconds = self._time(done, seconds if self._trusts_vm else done.vm_seconds)
        if self._judge(call) and not self._trusts_vm:
            self._fall_back(done, places)
        return "compared"

    def _report_error(self, done: FinishedCall, error: Exception) -> str:
        message = str(error).strip() or type(error).__name__
        # Overlapping copies may have offsets that the originals lacked, and be refused for that.
        if not self._trusts_vm or tvm_arguments.has_offsets(done.check.module.layout):
            return self._mark_unchecked(
                done.name, f"the module's kernel raised: {message.splitlines()[0]}"
            )
        call = done.describe(done.check.finish_without_module(), self._origin)
        call.crash = message
        self._judge(call)
        return "the module's kernel raised"

    def _time(self, done: FinishedCall, clocked: float) -> float:
        if not self._evaluates_time:
            return clocked
        seconds = done.evaluate_time(self.mod)
        if seconds is None:
            self._recorder.note(CLOCKED)
        return clocked if seconds is None else seconds

    def _fall_back(self, done: FinishedCall, places: Sequence[int]) -> None:
        for place in places:
            if place == RETURNED:
                self._recorder.note(f"What '{done.name}' returns cannot be replaced in a VM.")
            else:
                write_tensor(done.arguments[place], done.check.expected[place])

    def _compare_alone(
        self, name: str, ref_args: Sequence[Any], new_args: Sequence[Any], places: Sequence[int]
    ) -> str:
        """For arguments that came from the user, and not from a call of the VM's."""
        if not (number := self._recorder.begin_call(name)):
            return "left out by a filter"
        self.mod.get_function(name, query_imports=True)(*new_args)
        sides = [read_call(new_args), read_call(ref_args)]
        actual, expected = sides if self._trusts_vm else sides[::-1]
        call = Call(
            number,
            name,
            actual=[actual[place] for place in places],
            expected=[expected[place] for place in places],
            labels=[label(place) for place in places],
            source=user_source(),
        )
        self._judge(call)
        return "compared"

    def _mark_unchecked(self, name: str, reason: str) -> str:
        self._recorder.mark_unchecked(name, reason)
        return f"unchecked, since {reason}"

    def _skip(self, name: str, reason: str) -> None:
        self._say(f"{name}: {self._mark_unchecked(name, reason)}")

    def _say(self, line: str) -> None:
        if self.verbose:
            print(line)


def _obstacle(name: str, function: Any, arguments: Sequence[Any], device: Any) -> str:
    if name == "vm.builtin.call_tir_dyn":
        return "the VM does not name the kernel that this runs"
    if function is None:
        return "the module has no kernel of this name"
    return tvm_arguments.obstacle_in(arguments, device)
