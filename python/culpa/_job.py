"""A hunt on a thread of its own, so that the caller can hear of Ctrl-C and take culprits early."""

import threading
from concurrent.futures import Future
from typing import Any

from culpa import _core
from culpa._report import Report

# What `_core.hunt` takes.
DEFAULTS: dict[str, Any] = {
    **dict.fromkeys(("model", "listener", "reference", "out", "max_memory")),
    **dict.fromkeys(("input_files", "samples", "rtol", "atol", "input_shapes", "val_range"), ()),
    **dict.fromkeys(("timeout", "max_seconds"), 0.0),
    **dict.fromkeys(("seed", "iterations", "jobs"), 1),
    "name": "",
    "target_options": {},
    "anonymize": False,
    "cache": True,
    "explain": True,
    "depth": 2,
    "largest_piece": 0,
}


class Job:
    def __init__(self, settings: dict[str, Any]) -> None:
        self.outcome: Future[Report] = Future()
        self.captured: Future[Any] = Future()
        self._cancellation = _core.Cancellation()
        # A daemon, since a generator that is never finished leaves its job waiting.
        self._thread = threading.Thread(target=self._run, args=(settings,), daemon=True)
        self._thread.start()
        # On the caller's thread, whose modes PyTorch keeps. The workers start meanwhile.
        try:
            self.captured.set_result(settings["capture"]() if "capture" in settings else None)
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

    def _run(self, settings: dict[str, Any]) -> None:
        captured = self.captured if "capture" in settings else None
        settings = DEFAULTS | settings | {"captured": captured}
        try:
            self.outcome.set_result(Report(*_core.hunt(settings, self._cancellation)))
        except BaseException as error:
            self.outcome.set_exception(error)
