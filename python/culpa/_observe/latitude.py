"""What PyTorch's ops leave open, and a way to see those ops as a reference runs them."""

from collections.abc import Callable
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from ..backends.torch_base import to_tensor

# The kind and the axes, as numerics/latitude.h defines them.
Latitude = tuple[str, list[int]]
# Given an op's latitude, operands and results, it gives other results to go on with, or none.
Choose = Callable[[Latitude, list[Any], list[Any]], list[Any]]

DECOMPOSITIONS = {
    "linalg_eigh": [0, -1],
    "linalg_qr": [-1, -2],
    "linalg_svd": [-1, 0, -2],
    "qr": [-1, -2],
    "svd": [-1, 0, -1],
}


def latitude_of(op: Any, args: Any, kwargs: dict[str, Any]) -> Latitude | None:
    if not isinstance(op, torch._ops.OpOverload) or op.namespace != "aten":
        return None
    name, formals = op._opname.strip("_"), op._schema.arguments
    given = {each.name: each.default_value for each in formals} | kwargs
    given |= {formal.name: each for formal, each in zip(formals, args, strict=False)}
    axes = [given["dim"]] if isinstance(given.get("dim"), int) else []
    if any(each.is_out for each in formals):
        return None
    if name in ("argmax", "argmin") or (name in ("max", "min") and axes):
        return "float_ties", axes
    if name in ("argsort", "kthvalue", "median", "mode", "nanmedian", "sort", "topk") and axes:
        kind = "ties" if given.get("sorted", True) else "ties_and_order"
        return None if given.get("stable") else (kind, axes)
    if name in DECOMPOSITIONS:
        return "signs", DECOMPOSITIONS[name]
    if name == "scatter" and op._overloadname == "src":
        return "scatter_elements", axes
    if name == "index_copy":
        return "scatter_slices", axes
    if name in ("index_put", "index_put_impl", "unsafe_index_put") and not given["accumulate"]:
        axes = [axis for axis, index in enumerate(given["indices"]) if index is not None]
        if axes and axes[-1] - axes[0] == len(axes) - 1:
            return "scatter_slices", axes
    return None


class Interceptor(TorchDispatchMode):
    supports_higher_order_operators = True

    def __init__(self, choose: Choose) -> None:
        super().__init__()
        self._choose = choose

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """Or the first op would import Dynamo, which takes seconds."""
        return False

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        returned = func(*args, **(kwargs or {}))
        if latitude := latitude_of(func, args, kwargs or {}):
            operands = [each for each in tree_leaves((args, kwargs)) if torch.is_tensor(each)]
            results = tree_leaves(returned)
            # Copies, since the reference may go on to change them.
            copies = [[each.detach().clone() for each in group] for group in (operands, results)]
            for result, other in zip(results, self._choose(latitude, *copies), strict=False):
                result.copy_(other if torch.is_tensor(other) else to_tensor(other))
        return returned
