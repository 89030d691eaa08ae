"""Writes a subgraph as a script of its own."""

import re
from pathlib import Path
from typing import Any

import torch
from torch.fx.graph_module import _format_import_block
from torch.package import sys_importer

from .._observe.tensors import copied
from .subgraph import Subgraph

PROGRAM = '''"""With torch.compile, this gives something else than without."""

{imports}


{function}


inputs = torch.load(Path(__file__).with_name("inputs.pt"))
compiled = torch.compile(forward{options})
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


def write_program(
    subgraph: Subgraph, options: dict[str, Any], folder: Path, *, with_gradients: bool
) -> None:
    if subgraph.has_control_flow():
        raise ValueError("control flow cannot be written as Python again")
    code = subgraph.module.graph.python_code("self")
    # FX frees each value by hand, which only gets in a reader's way.
    function = re.sub(r";  .* = None$", "", code.src.strip(), flags=re.MULTILINE)
    function = re.sub(r"def forward\(self(, )?", "def forward(", function).strip()
    used = {name: each for name, each in code.globals.items() if re.search(rf"\b{name}\b", function)}
    imports = {"import torch", "from pathlib import Path"}
    imports.update(_format_import_block(used, sys_importer).splitlines())
    keywords = options | ({"dynamic": True} if subgraph.dynamic_axes else {})
    source = PROGRAM.format(
        imports="\n".join(sorted(imports)),
        function=function,
        options="".join(f", {key}={each!r}" for key, each in keywords.items() if each is not None),
        context=subgraph.context.as_source(),
    )
    torch.save(copied(subgraph.inputs), folder / "inputs.pt")
    (folder / "program.py").write_text(source + BACKWARD * with_gradients, encoding="utf-8")
