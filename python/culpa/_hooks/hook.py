"""What all taps share: their options, their recorder, and what follows a mismatch."""

import sys
import warnings
import weakref
from collections.abc import Mapping, Sequence
from types import TracebackType
from typing import Any, Literal, TypedDict, TypeVar

from culpa import _core
from culpa._hooks.call import Call
from culpa._hunt import AnyPath, spelt
from culpa._report import Report

Self = TypeVar("Self", bound="Run")


class Options(TypedDict, total=False):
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


DEFAULTS: Options = {
    "on_mismatch": "warn",
    "rtol": None,
    "atol": None,
    "only": (),
    "skip": (),
    "skip_first": 0,
    "once": None,
    "every": 1,
    "out": None,
    "max_dump_bytes": "256M",
}


class MismatchWarning(RuntimeWarning):
    pass


def program_name() -> str:
    return sys.argv[0] if sys.argv and sys.argv[0] else "the program"


def open_recorder(options: Options) -> _core.CallRecorder:
    if unknown := options.keys() - DEFAULTS.keys():
        raise TypeError(f"there is no option {min(unknown)!r}; expected one of {[*DEFAULTS]}")
    settings: dict[str, Any] = {**DEFAULTS, **options}
    for key in ("rtol", "atol"):
        settings[key] = spelt(settings[key])
    for key in ("only", "skip"):
        settings[key] = [settings[key]] if isinstance(settings[key], str) else list(settings[key])
    for key, least in (("skip_first", 0), ("every", 1)):
        if not isinstance(settings[key], int) or settings[key] < least:
            raise ValueError(f"{key} is {settings[key]!r}; expected a whole number from {least} on")
    settings["once"] = settings["once"] or ""
    settings["max_dump_bytes"] = str(settings["max_dump_bytes"])
    return _core.CallRecorder(settings)


class Hook:
    """A subclass asks `_recorder.admit` whether a call is to be checked, and then gives it to
    `_judge`, or to `_recorder.mark_unchecked` if it cannot be."""

    def __init__(self, recorder: _core.CallRecorder) -> None:
        self._recorder = recorder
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

    def _respond(self, call: Call, ruling: tuple[str, bool]) -> bool:
        complaint, is_new = ruling
        if not complaint:
            return False
        if self._recorder.on_mismatch == "raise":
            raise AssertionError(complaint)
        if is_new:
            # The recorder has passed over repeats, and Python must not hide one after a reset.
            file, _, line = call.source.partition(": ")[0].rpartition(":")
            place = (file, int(line)) if line.isdigit() else ("culpa", 0)
            warnings.warn_explicit(complaint, MismatchWarning, *place)
        return self._recorder.on_mismatch == "fallback"


class Run(Hook):
    """A tap that is in place within a `with` block, at whose end it prints the report."""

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
        Run.active.append(self)
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        Run.active.remove(self)
        self._remove()
        report = self.report
        if not self._quiet:
            print(report, file=sys.stderr)
