"""Compares a compiled graph with the graph as it was before Inductor's passes.

A kernel is checked against the FX nodes that the passes left, so only this shows their faults,
and those of the decompositions that make the gradients.
"""

import contextlib
import copy
import functools
import operator
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import fx
from torch.autograd.graph import get_gradient_edge

from culpa import _core
from culpa._hooks.call import Call
from culpa._hooks.inductor import dump
from culpa._hooks.inductor.execution import first_line
from culpa._hooks.inductor.plan import UncheckableError
from culpa._hooks.inductor.reference import RANDOM
from culpa._hooks.outcomes import call_for
from culpa._observe.context import Context
from culpa._observe.frames import place_of_last
from culpa._observe.outcome import Outcome, observe_copy
from culpa._observe.reachable import tensors_within
from culpa._observe.tape import Tape
from culpa._observe.tensors import copied, is_plain, overwrite, tensors_in
from culpa.backends.torch_base import generators, own_random_state

# A graph with dynamic shapes is compared at this many of them.
MOST_SHAPES = 8


def require_plain(tensors: list[Any]) -> None:
    if not all(map(is_plain, tensors)):
        raise UncheckableError("it takes or gives something other than plain tensors")


def talks_to_other_processes(module: fx.GraphModule) -> bool:
    return any("c10d" in str(node.target) for node in module.graph.nodes)


def edge_of(value: Any) -> Any:
    """Where autograd sends its gradient."""
    if not torch.is_tensor(value) or not value.requires_grad or not torch.is_grad_enabled():
        return None
    edge = get_gradient_edge(value)
    return edge.node, edge.output_nr


class Start:
    """All that a call of a graph starts from, so that eager can start from it later."""

    def __init__(self, args: list[Any]) -> None:
        self.args = copied(args)
        self.context = Context.current()
        self._random_states = [(each, each.get_state()) for each in generators()]

    def run(self, module: fx.GraphModule, seeds: dict[str, Any] | None = None) -> Outcome:
        with self.context.entered(), own_random_state():
            for generator, state in self._random_states:
                generator.set_state(state)
            outcome = observe_copy(
                module, self.args, with_gradients=seeds is not None, tape=Tape(), seeds=seeds
            )
        if outcome.exception:
            raise outcome.exception
        if outcome.is_random and not torch._inductor.config.fallback_random:
            raise UncheckableError(RANDOM)
        return outcome


def with_state_as_inputs(module: fx.GraphModule) -> tuple[Any, list[Any]]:
    """A copy that takes the module's own tensors first. An optimiser's graph writes to them."""
    graph = copy.deepcopy(module.graph)
    inputs: dict[str, fx.Node] = {}
    state: list[Any] = []
    for node in graph.find_nodes(op="get_attr"):
        if isinstance(held := operator.attrgetter(node.target)(module), torch.Tensor):
            if node.target not in inputs:
                with graph.inserting_before(None):
                    inputs[node.target] = graph.placeholder(f"culpa_state_{len(state)}")
                state.insert(0, held)
            node.replace_all_uses_with(inputs[node.target])
            graph.erase_node(node)
    return fx.GraphModule(module, graph), state


class WholeGraph:
    """It is made before the compilation, which changes the module."""

    def __init__(
        self,
        name: str,
        module: fx.GraphModule,
        recorder: _core.CallRecorder,
        judge: Callable[[Call], bool],
        *,
        is_backward: bool,
    ) -> None:
        self._name, self._recorder, self._judge = name, recorder, judge
        self._module, self._state = with_state_as_inputs(module)
        self._is_backward = is_backward
        self._source = place_of_last(module.graph.nodes)
        self._seen: set[str] = set()
        self._falls_back = False
        self._lock = threading.Lock()

    def forget_shapes(self) -> None:
        with self._lock:
            self._seen.clear()

    def call(self, compiled: Callable[[], Any], args: Sequence[Any]) -> Any:
        if not self._is_due(args):
            return compiled()
        args = [*self._state, *args]
        start = None
        with self._unchecked_on_error(self._name):
            require_plain(tensors_in(args))
            if next(self._module.buffers(), None) is not None:
                raise UncheckableError("it calls a module whose buffers a second run would update")
            if talks_to_other_processes(self._module):
                raise UncheckableError("it communicates with other processes")
            start = Start(args)
        edges = {k: edge_of(each) for k, each in enumerate(args)}
        results, call = compiled(), None
        if start is not None:
            with self._unchecked_on_error(self._name):
                call = self._compare(start, args, results)
                self._follow_gradients(start, edges, tensors_within({"result": results}))
        self._respond(call)
        return results

    def _respond(self, call: Call | None) -> None:
        if call and self._judge(call):
            self._falls_back = True
            for actual, expected in zip(call.actual, call.expected, strict=True):
                overwrite(actual, expected)

    def _is_due(self, args: Sequence[Any]) -> bool:
        shapes = str([each.shape for each in tensors_in(args)])
        with self._lock:
            is_new = shapes not in self._seen and len(self._seen) < MOST_SHAPES
            if is_new:
                self._seen.add(shapes)
        return is_new or self._falls_back

    @contextlib.contextmanager
    def _unchecked_on_error(self, name: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            # The check of the gradients covers all that a backward graph does.
            if self._is_backward:
                self._recorder.leave_unchecked(name, first_line(error))
            else:
                self._recorder.leave_whole_unchecked(name, first_line(error))

    def _compare(self, start: Start, args: list[Any], results: Any) -> Call:
        require_plain(tensors_in(results))
        expected = start.run(self._module)
        inputs = {f"input {k}": each for k, each in enumerate(args) if torch.is_tensor(each)}
        # A backward graph is free to reuse the memory of its inputs.
        for k, before in enumerate([] if self._is_backward else start.args):
            if (label := f"input {k}") in inputs and not inputs[label].equal(before):
                expected.values.setdefault(label, expected.everything[label])
        actual = tensors_within({"result": results}) | inputs
        call = self._call_for(self._name, actual, expected)
        call.save = functools.partial(dump.save_graph, self._module, start.args, start.context)
        return call

    def _call_for(self, name: str, actual: dict[str, Any], expected: Outcome) -> Call:
        call = call_for(name, actual, expected, self._source)
        # From one seed, a tensor with another layout gets other numbers.
        if expected.is_random and _core.judge_whole_call(call)[0] == "fail":
            raise UncheckableError(RANDOM)
        return call

    def _follow_gradients(
        self, start: Start, edges: dict[int, Any], results: dict[str, Any]
    ) -> None:
        """Compares the gradients that come out of the compiled graph's node, if it is ever run."""
        bases = (each if each._base is None else each._base for each in results.values())
        nodes = {each.grad_fn for each in (*results.values(), *bases)}
        for node in nodes:
            if node is not None and node.name() == "CompiledFunctionBackward":
                labels = {t.output_nr: name for name, t in results.items() if t.grad_fn is node}
                inputs = [
                    next((f"gradient of input {k}" for k in edges if edges[k] == edge), "")
                    for edge in node.next_functions
                ]
                node.register_hook(functools.partial(self._check_gradients, start, labels, inputs))

    def _check_gradients(
        self, start: Start, results: dict[int, str], inputs: list[str], made: Any, given: Any
    ) -> None:
        name, call = f"gradients of {self._name}", None
        with self._unchecked_on_error(name):
            seeds = {k: each for k, each in enumerate(given) if each is not None}
            if seeds.keys() - results.keys():
                raise UncheckableError("a gradient comes in through a view or a written input")
            expected = start.run(self._module, {results[k]: each for k, each in seeds.items()})
            pairs = zip(inputs, made, strict=True)
            actual = {label: each for label, each in pairs if label and each is not None}
            call = self._call_for(name, actual, expected)
        self._respond(call)
