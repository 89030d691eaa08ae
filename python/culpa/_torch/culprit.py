"""A culprit as `find_culprits` yields it."""

import functools
import json
import math
import re
from pathlib import Path
from typing import Any

import torch

from culpa._report import Record
from culpa._torch import source
from culpa.backends import torch_base

# The parts of `Culprit.code`. They take the same steps as `TorchBackend.compile` does in a worker.
COPIES = """import types


def copies(tensors):
    return [to_tensor(to_array(tensor), DEVICE) for tensor in tensors]


"""
EXPECT = """with TorchBackend()._settings(DEVICE):
    expected = [tensor.cpu() for tensor in Model().eval()(*copies(args))]
"""
COMPILE = """backend = Backend(**{options})
DEVICE = backend.device_for(types.SimpleNamespace(DEVICE=DEVICE))
for _ in range({attempts}):
    with backend._settings(DEVICE):
        compiled = backend.prepare(Model().eval(), copies(args), DYNAMIC)
"""
CALL = """    for _ in range({calls}):
        with backend._settings(DEVICE):
            results = tree_leaves(backend.call(compiled, *copies(args)))
"""
COMPARE = """        assert len(results) == len(expected), "the number of results is wrong"
        actual = to_tensor(to_array(results[{k}]))
        torch.testing.assert_close(actual, expected[{k}], rtol=0, atol={atol}, equal_nan=True)
"""


class Culprit(Record):
    """Ops that fail together, and alone. It also has the fields of a culprit in a report.

    `error` is the back end's message, if it gave no result; else `mismatch` says what is wrong.
    """

    def __init__(self, found: dict[str, Any], stack_traces: dict[tuple[str, str], str]) -> None:
        super().__init__(dict(json.loads(found["finding"], object_hook=Record)))
        self.error: str | None = self.message
        traces = (stack_traces[node.name, node.source] for node in self.details)
        self.stack_traces = list(dict.fromkeys(filter(None, traces)))
        self._backend = found["backend_source"]
        self._options = found["options"]
        self._outputs = found["outputs"]
        self._judges = found["judges"]
        # The program's files go once the hunt moves on.
        self._program = torch_base.load_program(found["program"])
        device = self._program.DEVICE
        self.inputs = tuple(torch_base.to_tensor(array, device) for array in found["inputs"])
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
        attempts = self.flaky.attempts if self.flaky else 1
        script = "\n\n".join([self._backend, self._readable(), COPIES])
        if self.mismatch is not None:
            script += EXPECT
        script += COMPILE.format(options=self._options, attempts=attempts)
        # Some back ends compile at the first call, so only a predicate goes without one.
        if not self._judges:
            script += CALL.format(calls=self.call)
        if self.mismatch is not None:
            output = self._outputs.index(self.mismatch.value)
            script += COMPARE.format(k=output, atol=source.literal(self._bound(), repr))
        return script

    def print_readable(self, print_output: bool = True) -> str | None:
        """Prints the module and its inputs as source, or with `print_output` false returns that."""
        return _shown(self._readable(), print_output)

    def print_code(self, print_output: bool = True) -> str | None:
        """Prints `code`, or with `print_output` false returns it."""
        return _shown(self.code, print_output)

    def __repr__(self) -> str:
        return self._readable()

    def _bound(self) -> float:
        """The judge's limit, as an absolute error: what the largest error would be if all errors
        shrank until the first of the limits that they exceed was met."""
        mismatch = self.mismatch
        if self.kind in ("nan", "wrong-shape"):
            return math.inf  # These fail at any tolerance.
        pairs = [(mismatch[f"{k}_limit"], mismatch[f"{k}_score"]) for k in ("rms", "worst")]
        shares = [
            float(limit) / float(score) for limit, score in pairs if float(score) > float(limit)
        ]
        return float(mismatch.max_absolute_error) * max(shares, default=0)

    def _readable(self) -> str:
        inputs = "".join(f"    {source.tensor(tensor)},\n" for tensor in self.inputs)
        return f"{self._source}\n\nargs = (\n{inputs})\n"

    def _with_constants_inline(self, text: str) -> str:
        def inline(call: re.Match[str]) -> str:
            return source.tensor(eval(call[0], vars(self._program))) + ".to(DEVICE)"

        text = re.sub(r"def constant\(.*\n(?: .*\n)+", lambda _: source.DECODE, text)
        text = text.replace("from pathlib import Path\n", "").replace("import numpy as np\n", "")
        call = r"\bconstant\(\d+, \d+, torch\.\w+, \[[\d, ]*\], \[[\d, ]*\]\)"
        return "import base64\n" + re.sub(call, inline, text)


def _shown(text: str, print_output: bool) -> str | None:
    if not print_output:
        return text
    print(text)
    return None
