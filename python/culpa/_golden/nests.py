"""Tensors within lists, tuples and dicts."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from culpa._hooks.arrays import is_torch


@dataclass(frozen=True)
class Slot:
    """Where a tensor was."""

    # That of a PyTorch tensor. None stands for NumPy.
    device: str | None
    is_number: bool = False
    requires_grad: bool = False


def is_tensor(value: Any) -> bool:
    return hasattr(type(value), "__dlpack__")


def is_number(value: Any) -> bool:
    return isinstance(value, bool | int | float | complex) and not isinstance(value, np.generic)


def transform(nest: Any, function: Callable[[Any], Any]) -> Any:
    if isinstance(nest, Mapping):
        return {key: transform(value, function) for key, value in nest.items()}
    if not isinstance(nest, list | tuple):
        return function(nest)
    items = [transform(item, function) for item in nest]
    if isinstance(nest, list):
        return items
    # PyTorch's own named results, such as those of `topk`, take their items as one sequence.
    plain = type(nest) if hasattr(nest, "n_sequence_fields") else tuple
    return getattr(nest, "_make", plain)(items)


def leaves_of(nest: Any) -> list[Any]:
    leaves: list[Any] = []
    transform(nest, leaves.append)
    return leaves


def take_apart(nest: Any, *, with_numbers: bool) -> tuple[list[Any], Any]:
    """The tensors, and the nest with a `Slot` in place of each."""
    tensors = []

    def take(leaf: Any) -> Any:
        if with_numbers and (is_number(leaf) or isinstance(leaf, np.generic)):
            tensors.append(np.asarray(leaf))
            return Slot(None, is_number(leaf))
        if not is_tensor(leaf):
            return leaf
        tensors.append(leaf)
        if not is_torch(leaf):
            return Slot(None)
        return Slot(str(leaf.device), requires_grad=leaf.requires_grad)

    skeleton = transform(nest, take)
    return tensors, skeleton


def slots_of(skeleton: Any) -> list[Slot]:
    return [leaf for leaf in leaves_of(skeleton) if isinstance(leaf, Slot)]


def names_in(skeleton: Any, path: str = "") -> list[str]:
    """The keys, fields and positions that lead to each slot, joined by dots."""
    if isinstance(skeleton, Slot):
        return [path]
    if isinstance(skeleton, Mapping):
        parts = list(skeleton.items())
    elif isinstance(skeleton, list | tuple):
        keys = getattr(skeleton, "__match_args__", range(len(skeleton)))
        parts = list(zip(keys, skeleton, strict=False))
    else:
        return []
    prefix = f"{path}." if path else ""
    return [name for key, part in parts for name in names_in(part, f"{prefix}{key}")]


def put_together(skeleton: Any, tensors: list[Any]) -> Any:
    rest = iter(tensors)
    return transform(skeleton, lambda leaf: next(rest) if isinstance(leaf, Slot) else leaf)


def in_order_of(skeleton: Any, nest: Any) -> Any:
    """`nest`, with the keys of its dicts in the order that they have in `skeleton`."""
    if isinstance(skeleton, Mapping) and isinstance(nest, Mapping):
        if skeleton.keys() != nest.keys():
            raise KeyError(f"it returns the keys {[*nest]}; expected {[*skeleton]}")
        return {key: in_order_of(part, nest[key]) for key, part in skeleton.items()}
    are_sequences = isinstance(skeleton, list | tuple) and isinstance(nest, list | tuple)
    if are_sequences and len(skeleton) == len(nest):
        return [in_order_of(*pair) for pair in zip(skeleton, nest, strict=True)]
    return nest
