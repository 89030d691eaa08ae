"""Writes a subgraph as a script of its own."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from torch.fx.graph_module import _format_import_block
from torch.package import sys_importer

from .._observe.tensors import copied
from . import switches
from .subgraph import Subgraph

PROGRAM = '''"""With torch.compile, this gives something else than without."""

{imports}
{settings}

{function}


inputs = torch.load(Path(__file__).with_name("inputs.pt"))
{views}compiled = torch.compile(forward{options})
with {context}:
    results = compiled(*inputs)
print(results)
'''
BACKWARD = """
roots = [each for each in torch.utils._pytree.tree_leaves(results) if each.requires_grad]
generator = torch.Generator().manual_seed(0)
seeds = [torch.randn(each.shape, generator=generator).to(each) for each in roots]
torch.autograd.backward(roots, seeds)
print([each.grad for each in inputs if torch.is_tensor(each)])
"""


def views_among(inputs: list[Any]) -> Iterator[str]:
    """A file keeps which tensors share memory, but not which is a view of which."""
    positions = {id(each): position for position, each in enumerate(inputs)}
    for position, view in enumerate(inputs):
        if torch.is_tensor(view) and view._base is not None and id(view._base) in positions:
            place = list(view.shape), list(view.stride()), view.storage_offset()
            yield f"inputs[{position}] = inputs[{positions[id(view._base)]}].as_strided{place}\n"


def write_program(
    subgraph: Subgraph, options: dict[str, Any], folder: Path, *, with_gradients: bool
) -> None:
    if subgraph.has_control_flow():
        raise ValueError("control flow cannot be written as Python again")
    code = subgraph.module.graph.python_code("self")
    # FX frees each value by hand, which only gets in a reader's way.
    function = re.sub(r";\s+(\w+ = )+None$", "", code.src.strip(), flags=re.MULTILINE)
    function = re.sub(r"def forward\(self(, )?", "def forward(", function).strip()
    used = {
        name: each for name, each in code.globals.items() if re.search(rf"\b{name}\b", function)
    }
    imports = {"import torch", "from pathlib import Path"}
    imports.update(_format_import_block(used, sys_importer).splitlines())
    settings = dict.fromkeys(switches.code_for_settings())
    imports.update(line for line in settings if line.startswith("import "))
    keywords = options | ({"dynamic": True} if subgraph.dynamic_axes else {})
    source = PROGRAM.format(
        imports="\n".join(sorted(imports)),
        settings="".join(f"\n{line}" for line in settings if line not in imports)
        + "\n" * bool(settings),
        function=function,
        views="".join(views_among(subgraph.inputs)),
        options="".join(f", {key}={each!r}" for key, each in keywords.items() if each is not None),
        context=subgraph.context.as_source(),
    )
    torch.save(copied(subgraph.inputs), folder / "inputs.pt")
    (folder / "program.py").write_text(source + BACKWARD * with_gradients, encoding="utf-8")
