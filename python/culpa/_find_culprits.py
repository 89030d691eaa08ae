"""`culpa.find_culprits`, which replaces `litert_torch.debug.find_culprits`."""

import queue
import sys
import threading
import warnings
from collections.abc import Generator, Mapping
from typing import TYPE_CHECKING, Any

from culpa._hunt import BackgroundHunt, Function, prepare

if TYPE_CHECKING:
    from culpa._torch.culprit import Culprit


class _Listener:
    """Called on the hunt's thread, which waits at each culprit until the next is asked for."""

    def __init__(self, is_verbose: bool) -> None:
        self.is_verbose = is_verbose
        self.found_so_far: queue.SimpleQueue[dict[str, Any] | None] = queue.SimpleQueue()
        self.may_go_on = threading.Semaphore(0)

    def begin(self, stage: str) -> None:
        if self.is_verbose:
            print(f"culpa: {stage}", file=sys.stderr)

    def found(self, culprit: dict[str, Any]) -> None:
        self.found_so_far.put(culprit)
        self.may_go_on.acquire()


def find_culprits(
    torch_model: Any,
    args: Any,
    max_granularity: int | None = None,
    runtime_errors: bool = False,
    *,
    enable_fx_minifier_logging: bool = False,
    target: str | Function | None = None,
    predicate: Function | None = None,
    kwargs: Mapping[str, Any] | None = None,
    dynamic_shapes: Any = None,
    numerics: bool = False,
) -> Generator["Culprit", None, None]:
    """Yields each group of ops that the target fails on, as soon as it is confirmed.

    By default it looks for failures to convert, and the target is `litert`. `runtime_errors` also
    runs the result, and `numerics` also compares its values with eager PyTorch's. `max_granularity`
    is the most nodes that are tried as one subgraph. `enable_fx_minifier_logging` prints progress.

    Raises `ValueError` if the model cannot be exported, or the target cannot be used.
    """
    from culpa._torch.culprit import Culprit

    if not callable(torch_model) and not hasattr(torch_model, "graph_signature"):
        raise TypeError(f"expected a module, found {type(torch_model).__name__}")
    listener = _Listener(enable_fx_minifier_logging)
    options = {
        "target": "litert" if target is None and predicate is None else target,
        "depth": "compare" if numerics else "run" if runtime_errors else "compile",
        "max_granularity": max_granularity,
    }
    call = (args, kwargs, dynamic_shapes)
    with prepare("find_culprits", torch_model, call, predicate, options) as request:
        request.listener = listener
        running = BackgroundHunt(request)
        running.report.add_done_callback(lambda _: listener.found_so_far.put(None))
        try:
            calls = [call for trace in running.captured.result()[0].traces for call in trace.calls]
            stack_traces = {(call.name, call.source): call.stack_trace for call in calls}
            while found := listener.found_so_far.get():
                yield Culprit(found, stack_traces)
                listener.may_go_on.release()
            report = running.report.result()
        finally:
            running.cancel()
            listener.may_go_on.release(1 << 20)
            if not sys.is_finalizing():
                running.finish()
    # Yielding nothing must mean that the model is healthy.
    if report.verdict != "pass" and not report.culprits:
        warnings.warn(f"culpa: {report.summary} {report.failure or ''}", stacklevel=2)
