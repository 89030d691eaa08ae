"""A hunt on a thread of its own, so that the caller can handle Ctrl-C and take culprits early."""

import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from dataclasses import dataclass, field
from os import PathLike
from typing import Any

from culpa import _core
from culpa._report import Report


@dataclass
class Request:
    """What `_core.hunt` takes: the options as text, and the objects that text cannot spell."""

    function: str
    keywords: dict[str, list[bytes]]
    target_options: dict[str, str]
    model: str | PathLike[str] = ""
    name: str = ""
    # A model in memory has a format, and a function that traces it. `captured` gets the traces.
    format: str = ""
    capture: Callable[[], Any] | None = None
    captured: Future[Any] | None = None
    input_files: list[str | PathLike[str]] = field(default_factory=list)
    samples: list[Mapping[str, Any]] = field(default_factory=list)
    # An object with the methods `begin` and `found`, which the hunt's thread calls.
    listener: Any = None


class BackgroundHunt:
    def __init__(self, request: Request) -> None:
        self.report: Future[Report] = Future()
        self.captured: Future[Any] = Future()
        request.captured = self.captured if request.capture else None
        self._cancellation = _core.Cancellation()
        # A daemon, since a generator that is never finished leaves its hunt waiting.
        self._thread = threading.Thread(target=self._run, args=(request,), daemon=True)
        self._thread.start()
        # PyTorch's modes are per thread, so the caller's thread traces while the workers start.
        try:
            self.captured.set_result(request.capture() if request.capture else None)
        except BaseException as error:
            self.captured.set_exception(error)
            self.finish()
            raise

    def cancel(self) -> None:
        self._cancellation.request()

    def finish(self) -> None:
        """Stops the hunt if it still runs, and waits until its workers have gone."""
        self.cancel()
        self._thread.join()

    def _run(self, request: Request) -> None:
        try:
            self.report.set_result(Report(*_core.hunt(request, self._cancellation)))
        except BaseException as error:
            self.report.set_exception(error)
