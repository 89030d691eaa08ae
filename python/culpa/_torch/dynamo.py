"""`torch.compile(model, backend="culpa")`: Inductor, with each graph checked on its first call."""

import sys
import warnings
from pathlib import Path
from typing import Any

import torch

from culpa._compare import compare
from culpa._hunt import hunt
from culpa._torch.capture import first_line, snapshot


def is_surely_close(actual: Any, expected: Any) -> bool:
    """Within what the verdict calls healthy even where no noise has been measured."""
    if not isinstance(expected, torch.Tensor) or not expected.is_floating_point():
        return bool(compare(actual, expected))
    rtol = torch.finfo(expected.dtype).eps * (32 if expected.itemsize >= 4 else 2)
    typical = expected.detach().abs().nan_to_num(0, 0).median() if expected.numel() else 0
    return bool(compare(actual, expected, rtol=rtol, atol=rtol * float(typical)))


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
        # Many healthy graphs are further off than that, so the hunt decides.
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
        runs = []
        for function in (self.compiled, self.graph):
            copies = snapshot(inputs)
            with torch.random.fork_rng(devices=[]):
                try:
                    runs.append([*function(*copies), *copies])
                except Exception as error:
                    if function is self.graph:
                        raise
                    self.compiled, self.failure = None, first_line(error)
                    return False
        return all(is_surely_close(*pair) for pair in zip(*runs, strict=True))


def backend(graph: Any, examples: Any, *, options: Any = None, mode: str = "") -> CheckedGraph:
    """`options` are passed on to `culpa.hunt`."""
    return CheckedGraph(graph, examples, options or {}, mode)
