"""The user's own line, and module, in what PyTorch records of a node."""

import re
from pathlib import Path
from typing import Any

import torch

FRAME = re.compile(r'File "(.+)", line (\d+), in .*(?:\n {4}(\S.*))?')
FRAMEWORKS = (str(Path(torch.__file__).parent) + "/", str(Path(__file__).parents[1]) + "/", "<eval")


def user_frame(stack_trace: str) -> tuple[str, int, str] | None:
    """The file, line and code of the innermost frame that is not PyTorch's own."""
    frames = [each for each in FRAME.findall(stack_trace) if not each[0].startswith(FRAMEWORKS)]
    return (frames[-1][0], int(frames[-1][1]), frames[-1][2]) if frames else None


def source_of(node: Any) -> str:
    """As in "model.py:12: x = self.up(x)"."""
    frame = user_frame(node.meta.get("stack_trace") or "")
    return "{}:{}: {}".format(*frame).strip(": ") if frame else ""


def module_of(node: Any) -> str:
    """The path of the innermost module that made the node, as in "model.layers.3.mlp"."""
    stack = node.meta.get("nn_module_stack") or node.meta.get("fwd_nn_module_stack") or {}
    path = next((path for path, _ in reversed(stack.values())), "")
    # Dynamo spells it as an expression on the frame's variables.
    names = re.findall(r"\w+", re.sub(r"^[LG]\[('args'\]\[\d+\]|'(self|fn|func)'\])?", "", path))
    return ".".join(name for name in names if name not in ("_modules", "_orig_mod", "__self__"))
