"""How long a kernel takes."""

import time
from collections.abc import Sequence
from typing import Any

from culpa._hooks.tvm.check import KernelCheck
from culpa._hooks.tvm.dump import owner_of
from culpa.backends.tvm_kernel import Kernel

RUNS = 3
CLOCKED = (
    "Where TVM's time_evaluator cannot be used, a time is that of one run by the clock, with the "
    "cost of the call or of its round trip."
)


def launch(kernel: Kernel, arguments: Sequence[Any]) -> tuple[Any, float]:
    """What it returns, and the seconds until its device is done."""
    start = time.perf_counter()
    returned = kernel.function(*arguments)
    kernel.device.sync()
    return returned, time.perf_counter() - start


def evaluate(name: str, module: Any, check: KernelCheck) -> float | None:
    """The time of the target by TVM's `time_evaluator`, if that can be used."""
    # It reuses its arguments, and a kernel that advances an index in place would run off the end.
    if check.target is not check.module or any(it not in check.poison for it in check.vm_writes):
        return None
    arguments = check.module.arguments_from(check.before)
    try:
        evaluator = owner_of(name, module).time_evaluator(name, check.module.device, number=RUNS)
    except RuntimeError:  # Over RPC, it does not look into a module's imports.
        return None
    return float(evaluator(*arguments).mean)
