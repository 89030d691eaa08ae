"""One dispatched PyTorch op, as a function of its tensors alone."""

import functools
from collections import UserString
from collections.abc import Sequence
from typing import Any

import torch
from torch.utils._pytree import tree_flatten, tree_leaves, tree_unflatten

from culpa._observe.ops import is_allocation, is_random
from culpa._observe.tensors import tensors_in
from culpa._torch import source
from culpa.backends.torch_base import to_tensor

# In training, a batch norm updates these, though its schema does not say so.
SECRETLY_WRITTEN = ("running_mean", "running_var")


@functools.cache
def computes(func: Any) -> bool:
    """False for what only views, allocates or tells about tensors."""
    if func.is_view or torch.Tag.inplace_view in func.tags or is_allocation(func):
        return False
    if func._opname in ("_unsafe_view", "_local_scalar_dense", "_reshape_alias"):
        return False
    schema = func._schema
    writes = any(each.alias_info and each.alias_info.is_write for each in schema.arguments)
    return writes or any("Tensor" in str(each.type) for each in schema.returns)


class Op:
    """Its results are the new tensors that it returns, then the arguments that it writes."""

    def __init__(self, func: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> None:
        self.func = func
        formals = func._schema.arguments
        given = {formal.name: each for formal, each in zip(formals, args, strict=False)} | kwargs
        defaults = {each.name: each.default_value for each in formals if each.has_default_value()}
        self.is_random = is_random(func, defaults | given)
        self.arguments = ", ".join(
            f"{name}={each}"
            for name, each in given.items()
            if not tensors_in(each) and each is not None
        )

        leaves, self._structure = tree_flatten((tuple(args), kwargs))
        self._places = [k for k, leaf in enumerate(leaves) if isinstance(leaf, torch.Tensor)]
        self.tensors = [leaves[k] for k in self._places]
        self._plain = [None if k in self._places else leaf for k, leaf in enumerate(leaves)]
        # For each tensor, the argument that it is in.
        owners = [name for name, each in given.items() for _ in tensors_in(each)]
        written = {each.name for each in formals if each.alias_info and each.alias_info.is_write}
        if "batch_norm" in func._opname and given.get("training"):
            written.update(SECRETLY_WRITTEN)
        self.written = [k for k, owner in enumerate(owners) if owner in written]
        self._owners = owners
        # What an `out` tensor holds before the call is no input.
        outs = {each.name for each in formals if each.is_out}
        self.read = [k for k, owner in enumerate(owners) if owner not in outs]
        self._devices = [self.tensors[k].device for k in self.read]
        self._fresh: list[int] = []

    def select(self, returned: Any) -> list[Any]:
        """Decides which of the returned tensors are results, and gives all results."""
        leaves = tree_leaves(returned)
        written = [self.tensors[k] for k in self.written]
        fresh = [
            k
            for k, leaf in enumerate(leaves)
            if isinstance(leaf, torch.Tensor) and not any(leaf is each for each in written)
        ]
        # Empty results beside others are placeholders, whose shapes differ between devices.
        self._fresh = [k for k in fresh if leaves[k].numel()] or fresh
        self._is_sequence = isinstance(returned, tuple | list)
        outs = {k: self.tensors[k] for k in self.written if k not in self.read}
        self._outs = {k: (list(each.shape), each.dtype) for k, each in outs.items()}
        return self._results(returned, self.tensors)

    def labels(self) -> list[str]:
        written = [f"argument {self._owners[k]}" for k in self.written]
        return [f"output {k}" for k in self._fresh] + [
            label if written.count(label) == 1 else f"{label} ({k})"
            for k, label in enumerate(written)
        ]

    def run(self, tensors: Sequence[Any]) -> list[Any]:
        """Runs the op with `tensors` in place of its own."""
        args, kwargs = self._with(tensors)
        return self._results(self.func(*args, **kwargs), tensors)

    def rerun(self, device: Any, arrays: Sequence[Any]) -> list[Any]:
        """As `run`, given NumPy arrays for only those that it reads."""
        inputs = [to_tensor(*pair) for pair in zip(arrays, self._devices, strict=True)]
        is_wide = any(each.dtype is torch.float64 for each in inputs)
        tensors = dict(zip(self.read, inputs, strict=True))
        for k, (shape, dtype) in self._outs.items():
            wide = torch.float64 if is_wide and dtype.is_floating_point else dtype
            tensors[k] = torch.empty(shape, dtype=wide, device=device)
        return self.run([tensors[k] for k in sorted(tensors)])

    def program(self, device: str) -> str:
        """Source whose `Model` takes the tensors that it reads."""
        names = [Name(f"x{k}") for k in range(len(self._owners))]
        lines = [f"{names[k]} = {names[k]}.clone()" for k in self.written if k in self.read]
        for k, (shape, dtype) in self._outs.items():
            lines.append(f"{names[k]} = torch.empty({shape}, dtype={dtype}, device=DEVICE)")
        args, kwargs = self._with(names)
        call = source.call(self.func, args, kwargs, _spell)
        lines.append(
            f"y = torch.utils._pytree.tree_leaves({call})" if self._is_sequence else f"y = {call}"
        )
        fresh = [f"y[{k}]" if self._is_sequence else "y" for k in self._fresh]
        lines.append(f"return ({', '.join([*fresh, *(str(names[k]) for k in self.written)])},)")
        parameters = ", ".join(str(names[k]) for k in self.read)
        function = "\n    ".join([f"def op({parameters}):", *lines])
        return source.program([*source.needs(self.func), function], "op", device)

    def _with(self, tensors: Sequence[Any]) -> Any:
        leaves = list(self._plain)
        for place, tensor in zip(self._places, tensors, strict=True):
            leaves[place] = tensor
        return tree_unflatten(leaves, self._structure)

    def _results(self, returned: Any, tensors: Sequence[Any]) -> list[Any]:
        leaves = tree_leaves(returned)
        return [leaves[k] for k in self._fresh] + [tensors[k] for k in self.written]


class Name(UserString):
    """Stands for a tensor in source. A plain string would be quoted."""


def _spell(value: Any) -> str:
    if not isinstance(value, Name):
        raise ValueError(f"it takes a {type(value).__name__}, which cannot reach the target")
    return str(value)
