"""Serves the search for guilty ops from within the script's own process.

So every probe has the script's custom passes, lowerings and settings.
"""

import collections
import contextlib
import functools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from .._observe.outcome import Outcome, observe_copy
from .._observe.tape import Tape
from .._worker.session import Message
from ..backends.torch_base import own_random_state
from . import switches
from .conversation import Conversation
from .events import Events
from .program import write_program
from .subgraph import CapturedGraph

# A graph that serves each layer of a model runs many times in a call.
MOST_RUNS_OF_A_GRAPH = 2


class Probes(Events):
    """Graphs are captured from the call numbered `first_call` on, or never if that is zero."""

    def __init__(
        self,
        conversation: Conversation | None,
        compile_function: Callable[..., Any],
        first_call: int,
    ) -> None:
        super().__init__(conversation)
        self._compile, self._first_call = compile_function, first_call
        self._is_capturing = False
        self._graphs: list[tuple[CapturedGraph, dict[str, Any]]] = []
        self._runs: collections.Counter[Any] = collections.Counter()
        self._options: dict[str, Any] = {}
        self.backend_name = "inductor"

    def note_options(self, options: dict[str, Any]) -> None:
        self._options |= options
        backend = options.get("backend") or "inductor"
        self.backend_name = getattr(backend, "__name__", str(backend))

    def begin_call(self, number: int) -> None:
        self._is_capturing = 0 < self._first_call <= number
        self._runs.clear()

    def capturing_backend(self, options: dict[str, Any]) -> Callable[..., Any]:
        def backend(module: Any, _: Any) -> Any:
            def run(*inputs: Any) -> Any:
                self._runs[module] += 1
                if self._is_capturing and self._runs[module] <= MOST_RUNS_OF_A_GRAPH:
                    self._graphs.append((CapturedGraph(module, inputs), options))
                return module(*inputs)

            return run

        return backend

    # What culpa may ask for. A subgraph is the position of a graph, and those of some of its ops.

    def graphs(self) -> Message:
        return {"graphs": [graph.edges() for graph, _ in self._graphs]}

    def describe_ops(self, graph: int, ops: list[int], **_: Any) -> Message:
        return {"nodes": list(map(self._graphs[graph][0].describe, ops))}

    def run_eager(
        self, graph: int, ops: list[int], with_gradients: bool, **request: Any
    ) -> Message:
        subgraph = self._graphs[graph][0].cut(ops)
        with subgraph.context.entered(), own_random_state(seed=0):
            self.outcome = observe_copy(
                subgraph.module, subgraph.inputs, with_gradients=with_gradients, tape=Tape()
            )
        return self.describe(self.outcome, request)

    def run_compiled(
        self, graph: int, ops: list[int], with_gradients: bool, changes: list[str], **request: Any
    ) -> Message:
        changes = changes + [switches.EAGER_DRAWS] * request["is_random"]
        return self.describe(self._run_compiled(graph, ops, with_gradients, changes), request)

    def switches_for_ops(self, graph: int, ops: list[int], with_gradients: bool) -> Message:
        from ..backends._inductor_switches import switches_for

        compile_ops = functools.partial(self._run_compiled, graph, ops, with_gradients, [])
        return {"switches": switches_for(compile_ops, last_graph=2 if with_gradients else 1)}

    def switches_for_script(self) -> Message:
        return {
            "undoing": [*switches.undoing_options(self._options), *switches.undoing_the_script()],
            "against_stale_graphs": switches.against_stale_graphs(),
        }

    def code_for(self, switch: str) -> Message:
        return {"code": switches.code_for(switch)}

    def save(
        self, graph: int, ops: list[int], changes: list[str], folder: str, **form: bool
    ) -> Message:
        captured, options = self._graphs[graph]
        options = switches.compile_options(options, "", changes)
        write_program(captured.cut(ops), options, Path(folder), **form)
        return {}

    def _run_compiled(
        self, graph: int, ops: list[int], with_gradients: bool, changes: list[str]
    ) -> Outcome:
        captured, options = self._graphs[graph]
        subgraph, options = captured.cut(ops), switches.compile_options(options, "", changes)
        with afresh(changes), subgraph.context.entered(), own_random_state(seed=0):
            compiled = subgraph.compiled(self._compile, options)
            return observe_copy(compiled, subgraph.inputs, with_gradients=with_gradients, tape=None)


@contextlib.contextmanager
def afresh(changes: list[str]) -> Iterator[None]:
    """A probe neither uses the user's cached graphs, nor leaves any of its own among them."""
    no_caches = [
        f"{switches.INDUCTOR}.fx_graph_cache=False",
        f"{switches.FUNCTORCH}.enable_autograd_cache=False",
    ]
    with switches.applied([*changes, *no_caches, *switches.NO_RECOMPILE_LIMIT]):
        yield
