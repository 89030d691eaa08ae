"""`torch.compile(model, backend="culpa")`: Inductor, with each graph checked on its first call."""

import sys
import warnings
from pathlib import Path
from typing import Any

import torch
from torch.utils._pytree import tree_leaves, tree_map_only

from culpa import _core
from culpa._hooks.call import Call
from culpa._observe.tensors import tensors_in
from culpa._hunt import hunt, spelt
from culpa._torch.capture import first_line, snapshot
from culpa.backends.torch_base import own_random_state, to_tensor


def run_aside(function: Any, inputs: Any) -> list[Any]:
    """What it returns. The program's random numbers stay as they would be without this run."""
    with own_random_state():
        return [each for each in tree_leaves(function(*inputs)) if each is not None]


class CheckedGraph:
    """After a failure, the graph runs in eager, so that the program goes on with right values."""

    count = 0

    def __init__(self, graph: Any, examples: Any, options: dict[str, Any], mode: str) -> None:
        CheckedGraph.count += 1
        self.graph, self.options = graph, dict(options)
        self.target = f"inductor:mode={mode}" if mode else "inductor"
        if "out" in options:
            self.options["out"] = Path(options["out"], f"graph-{CheckedGraph.count}")
        self.run: Any = None
        try:
            self.compiled = torch._dynamo.lookup_backend("inductor")(
                graph, examples, config_patches=torch._inductor.list_mode_options(mode or "default")
            )
        except Exception as error:
            self.compiled, self.failure = None, first_line(error)

    def __call__(self, *inputs: Any) -> Any:
        if self.run is None:
            self.run = self.compiled if self.is_right(inputs) else self.graph
        return self.run(*inputs)

    def is_right(self, inputs: Any) -> bool:
        if self.compiled is not None and self.agrees(inputs):
            return True
        # That check does not see rounding within the graph, so the hunt decides.
        try:
            report = hunt(self.graph, snapshot(inputs), target=self.target, **self.options)
        except ValueError as error:
            warnings.warn(
                f"culpa could not check a graph, so it runs in eager: {error}", stacklevel=3
            )
            return False
        if report.verdict == "pass" and self.compiled is not None:
            return True
        if report.verdict == "fail":
            print(report, file=sys.stderr)
        cause = report.summary if report.verdict != "pass" else self.failure
        warnings.warn(f"culpa: {cause} This graph now runs in eager.", stacklevel=3)
        return False

    def agrees(self, inputs: Any) -> bool:
        """Whether the judge passes the compiled graph's results, and the inputs that it writes."""
        on_target, on_reference = snapshot(inputs), snapshot(inputs)
        try:
            actual = run_aside(self.compiled, on_target)
        except Exception as error:
            run_aside(self.graph, on_reference)  # If eager raises too, the program is at fault.
            self.compiled, self.failure = None, first_line(error)
            return False
        expected = run_aside(self.graph, on_reference)
        before = tensors_in(inputs)
        sides = zip(before, tensors_in(on_target), tensors_in(on_reference), strict=True)
        written = [k for k, (old, *new) in enumerate(sides) if not all(map(old.equal, new))]

        def results(returned: list[Any], arguments: Any) -> list[Any]:
            tensors = tensors_in(arguments)
            return [*returned, *(tensors[k] for k in written)]

        def rerun(arrays: list[Any]) -> list[Any]:
            rest = iter(arrays)
            moved = tree_map_only(
                torch.Tensor, lambda old: to_tensor(next(rest), old.device), inputs
            )
            return results(run_aside(self.graph, moved), moved)

        call = Call(0, "graph", inputs=before, rerun=rerun)
        call.actual, call.expected = results(actual, on_target), results(expected, on_reference)
        return _core.passes(call, spelt(self.options.get("rtol")), spelt(self.options.get("atol")))


def backend(graph: Any, examples: Any, *, options: Any = None, mode: str = "") -> CheckedGraph:
    """`options` are passed on to `culpa.hunt`."""
    return CheckedGraph(graph, examples, options or {}, mode)
