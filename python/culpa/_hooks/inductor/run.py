"""The run that `check_kernels` gives."""

import contextlib
from collections.abc import Sequence

import torch

from culpa import _core
from culpa._hooks.hook import Run, program_name
from culpa._hooks.inductor import hooks
from culpa._hooks.inductor.checker import Checker
from culpa._worker.versions import require_supported_versions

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
        recorder: _core.CallRecorder,
        quiet: bool = False,
        *,
        fall_back: KernelNames = False,
        dump_all: bool = False,
        end_to_end: bool = True,
    ) -> None:
        forced = patterns_of(fall_back)
        require_supported_versions("torch")
        super().__init__(recorder, quiet)
        self._checker = Checker(
            recorder, self._respond, forced=forced, dump_all=dump_all, end_to_end=end_to_end
        )
        self._installed = contextlib.ExitStack()
        version = torch.__version__.partition("+")[0]
        recorder.describe(program_name(), "kernel", ("inductor", version), ("eager", version))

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
