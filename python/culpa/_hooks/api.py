"""The functions that make hooks. Each imports its framework only when it is called."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Literal

from culpa import _core
from culpa._hooks.hook import OP_SECONDS, Hook, Options, Run, open_recorder, program_name

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from culpa._hooks.inductor import KernelRun
    from culpa._hooks.launcher.checked import Checked
    from culpa._hunt import Function


def lockstep(
    target: str | Function,
    *,
    flow: Literal["eager", "target"] = "eager",
    timeout: float = OP_SECONDS,
    cache: bool = True,
    quiet: bool = False,
    **options: Unpack[Options],
) -> Run:
    """Within a `with` block, runs each PyTorch op on `target` beside eager, and compares.

    `flow` says whose results the program goes on with. `timeout` is for one op's run.
    """
    from culpa._hooks.lockstep.run import Lockstep

    return Lockstep(open_recorder(options), target, flow, timeout=timeout, cache=cache, quiet=quiet)


def check_kernels(
    *,
    fall_back: bool | str | Sequence[str] = False,
    dump_all: bool = False,
    end_to_end: bool = True,
    quiet: bool = False,
    **options: Unpack[Options],
) -> KernelRun:
    """Within a `with` block, checks each kernel that `torch.compile` launches against its FX ops.

    `fall_back` names kernels whose results are replaced by the reference's, right or wrong; True
    means all. `dump_all` dumps each kernel once. `end_to_end` also compares each graph's results,
    which shows the faults of graph passes.
    """
    from culpa._hooks.inductor import KernelRun

    return KernelRun(
        open_recorder(options), quiet, fall_back=fall_back, dump_all=dump_all, end_to_end=end_to_end
    )


def checked(
    kernel: Callable[..., Any],
    reference: Callable[..., Any],
    outputs: int | str | Sequence[int | str] | None = None,
    *,
    inputs: Sequence[int | str] | None = None,
    descriptors: bool = False,
    dtypes: Any = None,
    name: str | None = None,
    precision: str | None = None,
    within: Hook | None = None,
    **options: Unpack[Options],
) -> Checked:
    """Wraps the launcher of a kernel, so that each call is compared with `reference`.

    `outputs` are the positions or keywords of the arguments that the kernel fills with what the
    reference returns; with none, the kernel returns its results too. The reference gets the other
    arguments, or those that `inputs` lists, in that order. With `descriptors`, the launcher takes
    each tensor as pointer, offset, sizes and strides, which count as one argument. `dtypes` says
    what bare addresses point to. `precision` is the format that the kernel computes in, such as
    "tf32", if that is narrower than its tensors'. `within` is a hook whose options and report this
    is to share.
    """
    from culpa._hooks.launcher.checked import Checked, Kernel

    for role, function in (("kernel", kernel), ("reference", reference)):
        if not callable(function):
            raise TypeError(f"the {role} is a {type(function).__name__}; expected a callable")
    if within is not None and options:
        raise ValueError(f"{min(options)} comes from the hook in `within`; expected no option here")
    recorder = within._recorder if within is not None else open_recorder(options)
    if within is None:
        recorder.describe(program_name(), "kernel", ("the launcher", ""), ("your reference", ""))
    name = name or getattr(kernel, "__name__", None) or type(kernel).__name__
    keys = [outputs] if isinstance(outputs, int | str) else list(outputs or ())
    declared = _core.precision_named(precision or "float64")
    return Checked(
        recorder, Kernel(kernel, reference, name, keys, inputs, descriptors, dtypes, declared)
    )
