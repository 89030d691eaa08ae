"""A launch's slice as a program for the `inductor` back end."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import fx

from culpa._hooks.call import SavedProgram
from culpa._hooks.inductor.plan import Slice
from culpa._torch import source
from culpa._torch.settings import changed_inductor_settings

# The settings under which the hook compiles. They change no kernel. Cached code would have no
# checks, and a CUDA graph would replay the launches without them.
OWN_SETTINGS = {"fx_graph_cache": False, "fx_graph_remote_cache": False, "triton.cudagraphs": False}


def changed_settings() -> str:
    return changed_inductor_settings(ignored=OWN_SETTINGS)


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
    return SavedProgram("torch", "inductor", "model.py", {"config": settings} if settings else {})
