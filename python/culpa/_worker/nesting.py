"""Sequences, maps and optionals, as one array of all their elements and a record of its nesting.

The nesting of a tensor is its shape, and that of a map is `{"keys": [...]}`. A sequence has
`{"count": n, "each": ...}` if its items are alike, and otherwise `{"items": [...]}`. An optional
result is a list of at most one item. An optional input is what it holds, or `None`.
"""

from typing import Any

import numpy as np


def as_leaf(value: Any) -> Any:
    array = np.asarray(value)
    if array.dtype.kind not in "OST":
        return array
    texts = [each.decode() if isinstance(each, bytes) else each for each in array.flat]
    if not all(isinstance(text, str) for text in texts):
        raise TypeError(f"expected a tensor, a list or a dict, found {type(value).__name__}")
    return np.array(texts, str).reshape(array.shape)


def flatten(value: Any) -> tuple[Any, Any]:
    """Raises `TypeError` or `ValueError` for a value that has no such form."""
    if value is None:
        return np.empty(0, np.float32), None
    if isinstance(value, dict):
        keys = sorted(value)
        array = as_leaf([value[key] for key in keys]).reshape(len(keys))
        # Python has one kind of float, and the maps that ops return hold float32.
        is_narrowed = all(type(each) is float for each in value.values())
        return array.astype(np.float32) if is_narrowed else array, {"keys": as_leaf(keys).tolist()}
    if not isinstance(value, list | tuple):
        array = as_leaf(value)
        return array, list(array.shape)
    if not value:
        return np.empty(0, np.float32), {"items": []}
    arrays, nestings = zip(*map(flatten, value), strict=True)
    if all(each == nestings[0] for each in nestings):
        return np.stack(arrays), {"count": len(value), "each": nestings[0]}
    return np.concatenate([array.ravel() for array in arrays]), {"items": list(nestings)}


def unflatten(array: Any, nesting: Any) -> Any:
    rest = array.ravel()

    def take(part: Any) -> Any:
        nonlocal rest
        if part is None:
            return None
        if isinstance(part, list):
            leaf, rest = np.split(rest, [int(np.prod(part))])
            return leaf.reshape(part)
        if "keys" in part:
            return dict(zip(part["keys"], take([len(part["keys"])]).tolist(), strict=True))
        return list(map(take, part["items"] if "items" in part else [part["each"]] * part["count"]))

    return take(nesting)
