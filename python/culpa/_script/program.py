"""Writes a subgraph as a script of its own."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.fx.graph_module import _format_import_block
from torch.package import sys_importer

from .._observe.tensors import copied, is_plain
from .._reproducer.plan import NoPlainFormError
from .._reproducer.script import as_module
from .._reproducer.values import MOST_ENCODED_BYTES, TorchSource, generate
from .._worker.wire import span_of
from ..backends.torch_base import to_array
from . import switches
from .subgraph import Subgraph

RUN = """
def run(function):
    {inputs}
    {seed}
    with {context}:
        results = function(*inputs)
    {backward}
    return results, inputs
"""
BACKWARD = """roots = [each for each in results if each.requires_grad]
    generator = torch.Generator().manual_seed(0)
    seeds = [torch.randn(each.shape, generator=generator).to(each) for each in roots]
    torch.autograd.backward(roots, seeds)"""


def views_among(inputs: list[Any]) -> Iterator[tuple[int, str]]:
    """The position of each input that is a view of another, and the statement that makes it so."""
    positions = {id(each): position for position, each in enumerate(inputs)}
    for position, view in enumerate(inputs):
        if torch.is_tensor(view) and view._base is not None and id(view._base) in positions:
            place = list(view.shape), list(view.stride()), view.storage_offset()
            yield (
                position,
                f"inputs[{position}] = inputs[{positions[id(view._base)]}].as_strided{place}",
            )


def written_out(value: Any, source: TorchSource) -> str:
    """Large floats become seeded ones in the same range."""
    if isinstance(value, bool | int | float):
        return (
            f"float('{value}')"
            if isinstance(value, float) and not np.isfinite(value)
            else repr(value)
        )
    if not torch.is_tensor(value) or not is_plain(value):
        raise NoPlainFormError
    array = to_array(copied(value.detach()))
    if value.is_floating_point() and not source.is_short(array) and value.isfinite().all():
        low, high = (float(f"{float(each):.2g}") for each in value.detach().aminmax())
        source.generators = [*source.generators, (len(source.generators), low, high)]
        span = span_of(array)[0].view(array.dtype)
        span[:] = generate(source.generators[-1], span.shape, array.dtype)
    move = "" if value.device.type == "cpu" else f".to('{value.device}')"
    return source.of(array) + move + (".requires_grad_()" if value.requires_grad else "")


def input_statements(inputs: list[Any], folder: Path, *, is_inline: bool) -> list[str]:
    views = dict(views_among(inputs))
    if is_inline:
        source = TorchSource(room=MOST_ENCODED_BYTES)
        items = ["None" if k in views else written_out(x, source) for k, x in enumerate(inputs)]
        return [f"inputs = [{', '.join(items)}]", *views.values()]
    # A file keeps which tensors share memory, but not which is a view of which.
    torch.save(copied(inputs), folder / "inputs.pt")
    return ["inputs = torch.load(HERE / 'inputs.pt')", *views.values()]


def write_program(
    subgraph: Subgraph,
    options: dict[str, Any],
    folder: Path,
    *,
    is_inline: bool,
    with_gradients: bool = False,
    is_random: bool = False,
) -> None:
    """Its last definition is `run`, and its last statement prints what that gives when compiled."""
    if subgraph.has_control_flow():
        raise ValueError("control flow cannot be written as Python again")
    code = subgraph.module.graph.python_code("self")
    # FX frees each value by hand, which only gets in a reader's way.
    function = re.sub(r";\s+(\w+ = )+None$", "", code.src.strip(), flags=re.MULTILINE)
    function = re.sub(r"def forward\(self(, )?", "def forward(", function).strip()
    used = {
        name: each for name, each in code.globals.items() if re.search(rf"\b{name}\b", function)
    }
    settings = [
        *switches.code_for_settings(),
        *[switches.code_for(switches.EAGER_DRAWS)] * is_random,
    ]
    run = RUN.format(
        inputs="\n    ".join(input_statements(subgraph.inputs, folder, is_inline=is_inline)),
        seed="torch.manual_seed(0)" * is_random,
        context=subgraph.context.as_source(),
        backward=BACKWARD * with_gradients,
    )
    keywords = options | ({"dynamic": True} if subgraph.dynamic_axes else {})
    words = "".join(f", {key}={each!r}" for key, each in keywords.items() if each is not None)
    statements = [_format_import_block(used, sys_importer), *settings, function, run]
    source = as_module([*statements, f"print(run(torch.compile(forward{words})))"])
    (folder / "program.py").write_text(source, encoding="utf-8")
