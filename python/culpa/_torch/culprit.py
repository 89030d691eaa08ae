"""A culprit as `find_culprits` yields it."""

import functools
import json
import math
from typing import Any

import torch

from culpa._report import Record
from culpa._reproducer import torch_model
from culpa._reproducer.plan import Plan
from culpa._reproducer.values import TorchSource
from culpa.backends import torch_base


class Culprit(Record):
    """Ops that fail together, and alone. It also has the fields of a culprit in a report.

    `error` is the back end's message, if it gave no result; else `mismatch` says what is wrong.
    """

    def __init__(self, found: dict[str, Any], stack_traces: dict[tuple[str, str], str]) -> None:
        super().__init__(dict(json.loads(found["finding"], object_hook=Record)))
        self.error: str | None = self.message
        traces = (stack_traces[node.name, node.source] for node in self.details)
        self.stack_traces = list(dict.fromkeys(filter(None, traces)))
        # The plan's files go once the hunt moves on.
        plan, source = Plan(**json.loads(found["plan"])), TorchSource(room=math.inf)
        self._program = torch_base.load_program(str(plan.program))
        arrays = plan.arrays("inputs.npz", "inputs").values()
        self.inputs = tuple(torch_base.to_tensor(array, self._program.DEVICE) for array in arrays)
        self._module = self._program.Model().eval()
        self._readable = torch_model.readable(plan, source)
        script = torch_model.write(plan, source, found["backend_source"])
        # A script that is given to `exec` has no file to start again.
        self._code = script.text(plan, may_start_children=False)

    @functools.cached_property
    def graph_module(self) -> torch.fx.GraphModule:
        """The ops, as a module that takes `inputs`."""
        return torch_base.as_graph_module(self._module, list(self.inputs), self._program.DYNAMIC)

    @property
    def graph(self) -> torch.fx.Graph:
        return self.graph_module.graph

    @property
    def code(self) -> str:
        """A script that fails as the culprit does, and needs neither culpa nor any file."""
        return self._code

    def print_readable(self, print_output: bool = True) -> str | None:
        """Prints the module and its inputs as source, or with `print_output` false returns that."""
        return _shown(self._readable, print_output)

    def print_code(self, print_output: bool = True) -> str | None:
        """Prints `code`, or with `print_output` false returns it."""
        return _shown(self.code, print_output)

    def __repr__(self) -> str:
        return self._readable


def _shown(text: str, print_output: bool) -> str | None:
    if not print_output:
        return text
    print(text)
    return None
