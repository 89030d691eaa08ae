"""Saves a launch's slice as a program for the `inductor` back end, or a whole graph as a script."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import fx

from culpa._hooks.call import SavedProgram
from culpa._hooks.inductor.plan import Slice
from culpa._observe.context import Context
from culpa._observe.tensors import tensors_in
from culpa._reproducer.values import LARGEST_LISTED
from culpa._script.program import write_program
from culpa._script.subgraph import Subgraph
from culpa._torch import source
from culpa.backends._inductor_switches import code_for, parse_settings, plain_calls_for


def with_sizes_pinned(piece: Slice, sizes: Sequence[Any]) -> fx.GraphModule:
    graph = fx.Graph()
    known = dict(zip(piece.sizes, sizes, strict=True))
    known |= {node: graph.placeholder(node.name) for node in piece.tensors}
    for node in piece.graph.nodes:
        if node not in known:
            known[node] = graph.node_copy(node, known.__getitem__)
    return fx.GraphModule(torch.nn.Module(), graph)


def save(
    piece: Slice, sizes: Sequence[Any], device: str, settings: str, folder: Path
) -> SavedProgram:
    definitions = source.function(with_sizes_pinned(piece, sizes), "kernel")
    Path(folder, "model.py").write_text(source.program(definitions, "kernel", device))
    calls = json.dumps(plain_calls_for(code_for([], parse_settings(settings))))
    options = {"config": settings} if settings else {}
    return SavedProgram("torch", "inductor", "model.py", options, calls)


def save_graph(
    module: fx.GraphModule, args: list[Any], context: Context, folder: Path
) -> SavedProgram:
    """Unlike a slice, it keeps which inputs share memory, dynamic shapes, and writes in place."""
    inputs = module.graph.find_nodes(op="placeholder")
    values = [each.meta.get("example_value", each.meta.get("val")) for each in inputs]
    is_dynamic = any(isinstance(each, torch.SymInt) for each in values)
    graph = Subgraph(module, args, [[]] if is_dynamic else None, context)
    is_small = sum(each.numel() for each in tensors_in(args)) <= LARGEST_LISTED
    write_program(graph, {}, folder, is_inline=is_small)
    return SavedProgram("function", "inductor", "program.py", {}, json.dumps(plain_calls_for("")))
