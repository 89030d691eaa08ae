"""A culprit as `find_culprits` yields it."""

import functools
import json
import re
from pathlib import Path
from typing import Any

import torch

from culpa._report import Record
from culpa._torch import source
from culpa.backends import torch_base

RUN = """
with torch.no_grad():
    backend = Backend(**{options})
    compiled = backend.build(Model().eval(), copies(args), DYNAMIC)
"""
COPIES = """def copies(tensors):
    return [to_tensor(to_array(tensor)) for tensor in tensors]
"""
CALL = """    for _ in range({calls}):
        results = tree_leaves(compiled(*copies(args)))
"""
COMPARE = """        for actual, expected in zip(results, Model()(*copies(args))):
            actual = to_tensor(to_array(actual))
            torch.testing.assert_close(actual, expected, rtol={rtol}, atol={atol}, equal_nan=True)
"""


class Culprit(Record):
    """Ops that fail together, and alone. It also has the fields of a culprit in a report.

    `error` is the back end's message, if it gave no result; else `mismatch` says what is wrong.
    """

    def __init__(self, found: dict[str, Any], stack_traces: dict[tuple[str, str], str]) -> None:
        super().__init__(dict(json.loads(found["finding"], object_hook=Record)))
        self.error: str | None = self.message
        self.inputs = tuple(map(torch_base.to_tensor, found["inputs"]))
        traces = (stack_traces[node.name, node.source] for node in self.details)
        self.stack_traces = list(dict.fromkeys(filter(None, traces)))
        self._backend = found["backend_source"]
        self._options = found["options"]
        self._judges = found["judges"]
        # The program's files go once the hunt moves on.
        self._program = torch_base.load_program(found["program"])
        self._module = self._program.Model().eval()
        self._source = self._with_constants_inline(Path(found["program"]).read_text())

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
        script = "\n\n".join([self._backend, self._readable(), COPIES])
        script += RUN.format(options=self._options)
        if self.kind in ("compile-error", "unsupported") or self._judges:
            return script
        script += CALL.format(calls=self.call)
        if self.mismatch is None:
            return script
        # Half of what was seen: far above rounding, and far below the bug.
        error = float(self.mismatch.max_absolute_error) if self.kind == "wrong-value" else 0
        return script + COMPARE.format(rtol=0 if error else 1e-2, atol=error / 2 or 1e-2)

    def print_readable(self, print_output: bool = True) -> str | None:
        """Prints the module and its inputs as source, or with `print_output` false returns that."""
        return _shown(self._readable(), print_output)

    def print_code(self, print_output: bool = True) -> str | None:
        """Prints `code`, or with `print_output` false returns it."""
        return _shown(self.code, print_output)

    def __repr__(self) -> str:
        return self._readable()

    def _readable(self) -> str:
        inputs = "".join(f"    {source.tensor(tensor)},\n" for tensor in self.inputs)
        return f"{self._source}\n\nargs = (\n{inputs})\n"

    def _with_constants_inline(self, text: str) -> str:
        def inline(call: re.Match[str]) -> str:
            return source.tensor(eval(call[0], vars(self._program)))

        text = re.sub(r"def constant\(.*\n(?: .*\n)+", lambda _: source.DECODE, text)
        text = text.replace("from pathlib import Path\n", "").replace("import numpy as np\n", "")
        call = r"\bconstant\(\d+, \d+, torch\.\w+, \[[\d, ]*\], \[[\d, ]*\]\)"
        return "import base64\n" + re.sub(call, inline, text)


def _shown(text: str, print_output: bool) -> str | None:
    if not print_output:
        return text
    print(text)
    return None
