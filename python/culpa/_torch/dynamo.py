"""`torch.compile(model, backend="culpa")`: Inductor, checked on each new kind of input."""

import copy
import re
import sys
import warnings
from pathlib import Path
from typing import Any

import torch

from culpa import _core
from culpa._hooks.outcomes import call_for
from culpa._hunt import hunt, spelt
from culpa._observe.outcome import Outcome, observe_copy
from culpa._observe.tape import Tape
from culpa._observe.tensors import copied, memory_key, tensors_in, type_of
from culpa._torch.capture import first_line

RANDOM_FUNCTIONS = re.compile("rand|dropout|bernoulli|normal_?$|uniform|multinomial|exponential")
MOST_TYPES_SHOWN = 4


def signature_of(inputs: Any) -> str:
    keys = [memory_key(each) for each in tensors_in(inputs) if each.layout is torch.strided]
    parts = [
        (each.dtype, each.shape, each.requires_grad) if torch.is_tensor(each) else each
        for each in inputs
    ]
    firsts: dict[Any, int] = {}
    return repr((parts, [firsts.setdefault(key, len(firsts)) for key in keys]))


def may_be_random(graph: Any) -> bool:
    names = (
        getattr(node.target, "__name__", node.target)
        for node in graph.graph.nodes
        if node.op.startswith("call")
    )
    return any(RANDOM_FUNCTIONS.search(str(name)) for name in names)


def in_words(inputs: Any) -> str:
    types = [type_of(each) for each in tensors_in(inputs) if type(each) is not torch.nn.Parameter]
    more = len(types) - MOST_TYPES_SHOWN
    return (
        ", ".join(types[:MOST_TYPES_SHOWN]) + f" and {more} more" * (more > 0) or "its parameters"
    )


class CheckedGraph:
    """After a failure, the graph runs in eager, so that the program goes on with right values."""

    count = 0

    def __init__(self, graph: Any, examples: Any, options: dict[str, Any], mode: str) -> None:
        CheckedGraph.count += 1
        self.name = f"graph {CheckedGraph.count}"
        # Inductor's first passes change the graph that they are given.
        self.graph = torch.fx.GraphModule(graph, copy.deepcopy(graph.graph))
        self.options = dict(options)
        self.target = f"inductor:mode={mode}" if mode else "inductor"
        if "out" in options:
            self.options["out"] = Path(options["out"], f"graph-{CheckedGraph.count}")
        self.checked: set[str] = set()
        self.is_trusted = True
        # Otherwise Inductor draws other random numbers than eager, and nothing could be compared.
        self.draws_as_eager = may_be_random(graph) or torch._inductor.config.fallback_random
        settings = torch._inductor.list_mode_options(mode or "default")
        try:
            self.compiled = torch._dynamo.lookup_backend("inductor")(
                graph,
                examples,
                config_patches=settings | {"fallback_random": self.draws_as_eager},
            )
        except Exception as error:
            self.compiled, self.failure = None, first_line(error)

    def __call__(self, *inputs: Any) -> Any:
        if self.is_trusted and (signature := signature_of(inputs)) not in self.checked:
            self.checked.add(signature)
            self.is_trusted = self.is_right(inputs)
        return (self.compiled if self.is_trusted else self.graph)(*inputs)

    def is_right(self, inputs: Any) -> bool:
        expected = observe_copy(self.graph, inputs, with_gradients=True, tape=Tape())
        if expected.exception and expected.returned is None:
            raise expected.exception  # The program is at fault.
        has_gradients = any(label.startswith("gradient") for label in expected.values)
        grade, cause = self.judge(inputs, expected)
        if grade in ("pass", "unchecked"):
            what = "results and gradients" if has_gradients else "results"
            caveat = f", but for one or more that could not be judged, since {cause}" * bool(cause)
            line = (
                f"culpa: {self.name} gives the same {what} as eager on {in_words(inputs)}{caveat}."
            )
            print(line, file=sys.stderr)
            return True

        # The hunt's worker lacks this process's settings, so it cannot clear what was seen here.
        is_wrong = grade == "fail"
        options: dict[str, Any] = {"backward": has_gradients or None} | self.options
        try:
            report = hunt(self.graph, copied(inputs), target=self.target, **options)
        except ValueError as error:
            cause = cause if is_wrong else f"it could not be checked: {error}"
        else:
            if report.verdict == "pass" and not is_wrong:
                return True
            if report.verdict == "fail":
                print(report, file=sys.stderr)
            cause = cause if is_wrong else report.summary
        warnings.warn(f"culpa: {self.name} now runs in eager: {cause}", stacklevel=3)
        return False

    def judge(self, inputs: Any, expected: Outcome) -> tuple[str, str]:
        """A grade as the judge gives it, and why it is not a pass."""
        if self.compiled is None:
            return "fail", self.failure
        if expected.exception:
            return "suspect", first_line(expected.exception)
        actual = observe_copy(self.compiled, inputs, with_gradients=True, tape=None)
        if actual.exception:
            return "fail", first_line(actual.exception)
        if actual.aliases != expected.aliases:
            return "fail", "its results do not share memory as they do in eager"
        if extra := set(actual.written) - expected.values.keys():
            return "fail", f"it changes '{min(extra)}', which eager leaves alone"
        if expected.is_random and not self.draws_as_eager:
            return "suspect", "it draws random numbers"
        tolerances = (spelt(self.options.get(name)) for name in ("rtol", "atol"))
        return _core.judge_whole_call(call_for(self.name, actual.everything, expected), *tolerances)


def backend(graph: Any, examples: Any, *, options: Any = None, mode: str = "") -> CheckedGraph:
    """`options` are passed on to `culpa.hunt`."""
    return CheckedGraph(graph, examples, options or {}, mode)
