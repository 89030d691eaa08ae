"""Runs a slice in eager PyTorch."""

import contextlib
import operator
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import torch
from torch import fx
from torch.utils._pytree import tree_leaves

from culpa._hooks.inductor.aliasing import has_schema, named_arguments
from culpa._hooks.inductor.plan import Slice, UncheckableError
from culpa._torch.trace import is_random
from culpa.backends.torch_base import to_tensor

RANDOM = "it draws random numbers"
# Coarsest first.
HALVES = (torch.bfloat16, torch.float16)
# What these give depends on the format of their arguments, and not only on the values.
BY_FORMAT = frozenset(("aten.view.dtype", "aten.nextafter.default", "aten.nan_to_num.default"))


def is_custom(op: Any) -> bool:
    return op.namespace not in ("aten", "prims")


def require_repeatable(op: Any, args: Any, kwargs: Any) -> None:
    is_seeded = torch.Tag.nondeterministic_seeded in op.tags
    # Inductor's own generators are functions of a seed, but not the same ones in eager.
    is_inductors = op._opname.startswith(("inductor_rand", "inductor_seed"))
    if is_inductors or (is_seeded and is_random(op, named_arguments(op, args, kwargs))):
        raise UncheckableError(RANDOM)
    if "c10d" in op.namespace:
        raise UncheckableError("it communicates with other processes")


def call_custom(op: Any, args: Any, kwargs: Any) -> Any:
    """A custom op need not say that it is random, and the program's own draws must not change."""
    generators = [torch.default_generator, *torch.cuda.default_generators]
    states = [generator.get_state() for generator in generators]
    result = op(*args, **kwargs)
    if all(map(torch.equal, states, (generator.get_state() for generator in generators))):
        return result
    for generator, state in zip(generators, states, strict=True):
        generator.set_state(state)
    raise UncheckableError(RANDOM)


def snapshot(tensor: Any) -> Any:
    """A copy with the same strides, gaps and overlaps included."""
    tensor = tensor.detach()
    shape, strides = tensor.shape, tensor.stride()
    if tensor.numel() == 0 or tensor.is_contiguous():
        return tensor.clone()
    length = 1 + sum((size - 1) * step for size, step in zip(shape, strides, strict=True))
    return tensor.as_strided([length], [1]).clone().as_strided(shape, strides)


def overwrite(tensor: Any, value: Any) -> None:
    """Goes round autograd, as a kernel does."""
    once = tuple(slice(1 if step == 0 else None) for step in tensor.stride())
    tensor.data[once].copy_(value[once])


def tensors_like(arrays: Sequence[Any], originals: Sequence[Any]) -> list[Any]:
    return [to_tensor(array, each.device) for array, each in zip(arrays, originals, strict=True)]


def coarsest(dtypes: Iterable[Any]) -> str:
    """The name of the coarsest 16-bit format among these, if there is one."""
    present = set(dtypes)
    return next((str(each).removeprefix("torch.") for each in HALVES if each in present), "")


def declared_dtypes(node: fx.Node) -> list[Any]:
    leaves = tree_leaves(node.meta.get("val"))
    return [each.dtype for each in leaves if isinstance(each, torch.Tensor)]


def widened(tensor: Any, formats: dict[Any, Any]) -> Any:
    if tensor.dtype not in formats:
        return tensor
    shape, strides = tensor.shape, tensor.stride()
    length = 1 + sum((size - 1) * step for size, step in zip(shape, strides, strict=True))
    memory = tensor.as_strided([length if tensor.numel() else 0], [1])
    return memory.to(formats[tensor.dtype]).as_strided(shape, strides)


@contextlib.contextmanager
def as_in_a_kernel() -> Iterator[None]:
    """The graph already has the casts of autocast, and its own backward."""
    with torch.no_grad(), torch._C._DisableAutocast():
        yield


class Reference:
    """Like a kernel, and unlike eager, it keeps 16-bit floats in float32 from op to op."""

    def __init__(self, piece: Slice) -> None:
        self._piece = piece
        self._calls = [node for node in piece.graph.nodes if node.op == "call_function"]
        self._results = piece.graph.output_node().args[0]
        self._can_widen = all(map(self._is_format_blind, self._calls))
        self.precision = coarsest(each for node in self._calls for each in declared_dtypes(node))

    def run(self, inputs: Sequence[Any], sizes: Sequence[Any]) -> list[Any]:
        formats = dict.fromkeys(HALVES, torch.float32) if self._can_widen else {}
        results = self._evaluate(inputs, sizes, formats)
        declared = [next(iter(declared_dtypes(node)), None) for node in self._results]
        return [
            result.to(dtype) if dtype in formats else result
            for result, dtype in zip(results, declared, strict=True)
        ]

    def rerun(self, inputs: Sequence[Any], sizes: Sequence[Any]) -> list[Any]:
        """The inputs have either their own formats, or float64 in place of each float."""
        own = [node.meta["val"].dtype for node in self._piece.tensors]
        if [each.dtype for each in inputs] == own:
            return self.run(inputs, sizes)
        if not self._can_widen:
            raise TypeError("the slice has an op that takes only its own formats")
        return self._evaluate(inputs, sizes, dict.fromkeys((*HALVES, torch.float32), torch.float64))

    @staticmethod
    def _is_format_blind(node: fx.Node) -> bool:
        if not has_schema(node):
            return node.target is operator.getitem
        return not is_custom(node.target) and str(node.target) not in BY_FORMAT

    def _evaluate(
        self, inputs: Sequence[Any], sizes: Sequence[Any], formats: dict[Any, Any]
    ) -> list[Any]:
        known = dict(zip(self._piece.sizes, sizes, strict=True))

        def resolve(argument: Any) -> Any:
            if isinstance(argument, torch.dtype):
                return formats.get(argument, argument)
            return known[argument] if isinstance(argument, fx.Node) else argument

        with as_in_a_kernel():
            for node, tensor in zip(self._piece.tensors, inputs, strict=True):
                known[node] = widened(tensor, formats)
            for node in self._calls:
                args, kwargs = fx.node.map_aggregate((node.args, node.kwargs), resolve)
                if has_schema(node) and is_custom(node.target):
                    known[node] = call_custom(node.target, args, kwargs)
                else:
                    known[node] = node.target(*args, **kwargs)
        return [known[node] for node in self._results]
