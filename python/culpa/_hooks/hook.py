"""What all hooks share: their options, their recorder, and what follows a mismatch."""

import sys
import time
import warnings
import weakref
from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypedDict, TypeVar

from culpa import _core
from culpa._hooks.call import Call
from culpa._hunt import AnyPath, spelt
from culpa._report import Report

Self = TypeVar("Self", bound="Run")
# The default time limit of one op's run in lockstep.
OP_SECONDS = 60
PROGRESS_SECONDS = 20
LEAST_COUNTS = {"skip_first": 0, "every": 1}


class Options(TypedDict, total=False):
    """Their defaults are those of `WatchOptions` in C++."""

    on_mismatch: Literal["warn", "raise", "fallback"]
    rtol: float | Mapping[str, float] | None
    atol: float | Mapping[str, float] | None
    only: str | Sequence[str]
    skip: str | Sequence[str]
    skip_first: int
    once: Literal["name", "signature"] | None
    every: int
    out: AnyPath | None
    max_dump_bytes: int | str


class MismatchWarning(RuntimeWarning):
    pass


def program_name() -> str:
    return sys.argv[0] if sys.argv and sys.argv[0] else "the program"


def open_recorder(options: Options) -> _core.CallRecorder:
    known = list(Options.__annotations__)
    if unknown := options.keys() - known:
        raise TypeError(f"there is no option {min(unknown)!r}; expected one of {known}")
    given: dict[str, Any] = {key: each for key, each in options.items() if each is not None}
    for key, value in given.items():
        if key in ("rtol", "atol"):
            given[key] = spelt(value)
        elif key in ("only", "skip"):
            given[key] = [value] if isinstance(value, str) else list(value)
        elif key == "max_dump_bytes":
            given[key] = str(value)
        elif key in LEAST_COUNTS and not (isinstance(value, int) and value >= LEAST_COUNTS[key]):
            raise ValueError(
                f"{key} is {value!r}; expected a whole number from {LEAST_COUNTS[key]} on"
            )
    return _core.CallRecorder(given)


class ProgressLine:
    """Shows that a slow run is getting on. The lines are plain, since the program prints too."""

    def __init__(self) -> None:
        self._start = self._last = time.monotonic()
        self._calls = self._wrong = 0

    def count(self, is_wrong: bool) -> None:
        self._calls += 1
        self._wrong += is_wrong
        if (now := time.monotonic()) - self._last >= PROGRESS_SECONDS:
            self._last = now
            counts = f"calls compared: {self._calls}, wrong: {self._wrong}"
            print(f"culpa: after {now - self._start:.0f} s, {counts}", file=sys.stderr)


class Hook:
    """A subclass asks `_recorder.begin_call` whether a call is to be checked, and then gives it to
    `_judge`, or to `_recorder.mark_unchecked` if it cannot be."""

    def __init__(self, recorder: _core.CallRecorder) -> None:
        self._recorder = recorder
        self._progress_line: ProgressLine | None = None
        weakref.finalize(self, recorder.publish)

    @property
    def report(self) -> Report:
        """The report on the calls so far. With `out`, it is written there too."""
        return Report(*self._recorder.report())

    def reset(self) -> None:
        """Forgets every call so far, so that filters and warnings start again."""
        self._recorder.reset()

    def _judge(self, call: Call) -> bool:
        """Whether the program is to go on with `call.expected`. It may warn, or raise."""
        return self._respond(call, self._recorder.judge(call))

    def _respond(self, call: Call, answer: tuple[str, bool]) -> bool:
        complaint, is_new = answer
        if self._progress_line:
            self._progress_line.count(is_wrong=bool(complaint))
        if not complaint:
            return False
        if self._recorder.on_mismatch == "raise":
            raise AssertionError(complaint)
        if is_new:
            # Unlike `warn`, this does not hide a repeat, which is wanted after a `reset`.
            file, line = call.source[:2]
            warnings.warn_explicit(complaint, MismatchWarning, file or "culpa", line)
        return self._recorder.on_mismatch == "fallback"


class Run(Hook):
    """A hook that is in place within a `with` block, at whose end it prints the report."""

    # Those in whose blocks the program is, outermost first.
    active: "list[Run]" = []  # noqa: RUF012

    def __init__(self, recorder: _core.CallRecorder, quiet: bool) -> None:
        super().__init__(recorder)
        self._quiet = quiet

    def _install(self) -> None:
        raise NotImplementedError

    def _remove(self) -> None:
        raise NotImplementedError

    def __enter__(self: Self) -> Self:
        if self in Run.active:
            raise ValueError("this run is in progress; expected a new one for a nested block")
        self._install()
        if not self._quiet:
            self._progress_line = ProgressLine()
        Run.active.append(self)
        return self

    def __exit__(self, *error: object) -> None:
        Run.active.remove(self)
        self._remove()
        report = self.report
        if not self._quiet:
            print(report, file=sys.stderr)
