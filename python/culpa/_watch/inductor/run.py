"""`check_kernels`, and the run that it gives."""

import contextlib
import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING

import torch

from culpa import _core
from culpa._watch.call import Call
from culpa._watch.inductor import hooks
from culpa._watch.inductor.checker import Checker
from culpa._watch.tap import MismatchWarning, Options, Run, open_ledger, program_name

if TYPE_CHECKING:
    from typing_extensions import Unpack

KernelNames = bool | str | Sequence[str]


def patterns_of(fall_back: KernelNames) -> list[str]:
    if isinstance(fall_back, bool):
        return ["*"] if fall_back else []
    patterns = [fall_back] if isinstance(fall_back, str) else fall_back
    if not isinstance(patterns, Sequence) or not all(isinstance(each, str) for each in patterns):
        raise TypeError(f"fall_back is {fall_back!r}; expected True, or names of kernels")
    return list(patterns)


class KernelRun(Run):
    def __init__(
        self,
        ledger: _core.Ledger,
        quiet: bool = False,
        *,
        fall_back: KernelNames = False,
        dump_all: bool = False,
        end_to_end: bool = True,
    ) -> None:
        forced = patterns_of(fall_back)
        super().__init__(ledger, quiet)
        self._checker = Checker(
            ledger, self._respond, forced=forced, dump_all=dump_all, end_to_end=end_to_end
        )
        self._installed = contextlib.ExitStack()
        version = torch.__version__.partition("+")[0]
        ledger.introduce(program_name(), "kernel", ("inductor", version), ("eager", version))

    def reset(self) -> None:
        super().reset()
        self._checker.reset()

    def _install(self) -> None:
        if any(isinstance(each, KernelRun) for each in Run.active):
            raise ValueError("kernels are being checked already; expected no nested check_kernels")
        hooks.warn_if_untested()
        # What was compiled before has no checks in it.
        torch.compiler.reset()
        self._installed.enter_context(hooks.Hooks(self._checker).installed())

    def _remove(self) -> None:
        self._installed.close()
        self._checker.close()

    def _respond(self, call: Call, ruling: tuple[str, bool]) -> bool:
        complaint, is_new = ruling
        if complaint and self._ledger.on_mismatch == "raise":
            raise AssertionError(complaint)
        if complaint and is_new:
            file, _, line = call.source.partition(": ")[0].rpartition(":")
            place = (file, int(line)) if line.isdigit() else ("culpa", 0)
            warnings.warn_explicit(complaint, MismatchWarning, *place)
        return bool(complaint) and self._ledger.on_mismatch == "fallback"


def check_kernels(
    *,
    fall_back: KernelNames = False,
    dump_all: bool = False,
    end_to_end: bool = True,
    quiet: bool = False,
    **options: "Unpack[Options]",
) -> KernelRun:
    """Within a `with` block, checks each kernel that `torch.compile` launches against its FX ops.

    `fall_back` names kernels whose results are replaced by the reference's, right or wrong; True
    means all. `dump_all` dumps each kernel once. `end_to_end` also compares each graph's results,
    which shows the faults of graph passes. The other options are those of every tap.
    """
    return KernelRun(
        open_ledger(options), quiet, fall_back=fall_back, dump_all=dump_all, end_to_end=end_to_end
    )
