"""The user's own line, and module, in what PyTorch records of a node."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch

from .source import Source

FRAME = re.compile(r'File "(.+)", line (\d+), in .*(?:\n {4}(\S.*))?')
INSTALLED = re.compile(r"/(site|dist)-packages/")
FRAMEWORKS = (str(Path(torch.__file__).parent) + "/", str(Path(__file__).parents[1]) + "/", "<eval")


def frames_of(stack_trace: str) -> list[tuple[str, int, str]]:
    """The file, line and code of each frame that is not PyTorch's own, innermost first."""
    frames = reversed(FRAME.findall(stack_trace))
    return [
        (file, int(line), code) for file, line, code in frames if not file.startswith(FRAMEWORKS)
    ]


def user_frame(stack_trace: str) -> tuple[str, int, str] | None:
    return next(iter(frames_of(stack_trace)), None)


def place_of(node: Any) -> Source:
    frames = frames_of(node.meta.get("stack_trace") or "")
    if not frames:
        return Source(module=module_of(node))
    own = next((frame for frame in frames if not INSTALLED.search(frame[0])), frames[0])
    return Source(*frames[0], "" if own == frames[0] else f"{own[0]}:{own[1]}", module_of(node))


def place_of_last(nodes: Iterable[Any]) -> Source:
    """That of the last of the nodes that has one."""
    return next((each for each in map(place_of, reversed([*nodes])) if each.file), Source())


def source_of(node: Any) -> str:
    """As in "model.py:12: x = self.up(x)". A line of a library comes with the user's own."""
    return str(place_of(node))


def module_of(node: Any) -> str:
    """The path of the innermost module that made the node, as in "model.layers.3.mlp"."""
    stack = node.meta.get("nn_module_stack") or node.meta.get("fwd_nn_module_stack") or {}
    path = next((path for path, _ in reversed(stack.values())), "")
    # Dynamo spells it as an expression on the frame's variables.
    names = re.findall(r"\w+", re.sub(r"^[LG]\[('args'\]\[\d+\]|'(self|fn|func)'\])?", "", path))
    return ".".join(name for name in names if name not in ("_modules", "_orig_mod", "__self__"))
