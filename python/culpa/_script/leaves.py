"""Names the tensors that collect gradients, alike in every run of a script."""

import collections
from collections.abc import Mapping
from typing import Any

import torch
from torch.utils.weak import WeakIdKeyDictionary

from .._observe.tensors import is_plain, type_of


def leaves_of_graph(roots: Any) -> list[Any]:
    """In the order of their first use, which compiling a part of the graph does not change."""
    first_use: dict[Any, tuple[int, int]] = {}
    stack: list[Any] = [getattr(root, "grad_fn", getattr(root, "node", None)) for root in roots]
    seen = set(stack)
    while stack:
        node = stack.pop()
        for position, (child, _) in enumerate(node.next_functions if node else ()):
            if hasattr(child, "variable"):
                use = node._sequence_nr(), position
                first_use[child] = min(use, first_use.get(child, use))
            elif child not in seen:
                seen.add(child)
                stack.append(child)
    return [node.variable for node in sorted(first_use, key=first_use.__getitem__)]


class Leaves:
    def __init__(self) -> None:
        self._labels = WeakIdKeyDictionary()
        self._taken: set[str] = set()

    def name(self, tensors: Mapping[str, Any], call: int) -> None:
        """A leaf keeps the label by which a compiled call first reached it."""
        for label, tensor in tensors.items():
            is_leaf = torch.is_tensor(tensor) and tensor.requires_grad and tensor.is_leaf
            if is_leaf and tensor not in self._labels:
                self._labels[tensor] = f"{label} of call {call}" if label in self._taken else label
                self._taken.add(label)

    def behind(self, roots: Any) -> dict[str, Any]:
        """Those with labels, and any other that a backward pass from the roots will reach."""
        leaves = {label: leaf for leaf, label in self._labels.items()}
        counts: collections.Counter[str] = collections.Counter()
        for leaf in leaves_of_graph(roots):
            if leaf not in self._labels and is_plain(leaf):
                label = f"the {type_of(leaf)} whose sum is {leaf.detach().sum().item():.6g}"
                counts[label] += 1
                leaves[label + f" (number {counts[label]})" * (counts[label] > 1)] = leaf
        return leaves
