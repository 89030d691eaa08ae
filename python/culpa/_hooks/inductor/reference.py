"""Runs a slice in eager PyTorch."""

import contextlib
import operator
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import fx
from torch.utils._pytree import tree_leaves

from culpa._hooks.inductor.aliasing import has_schema, named_arguments
from culpa._hooks.inductor.plan import Slice, UncheckableError
from culpa._observe.ops import coarsest, is_random, uses_tf32
from culpa.backends.torch_base import generators, memory_of, own_random_state, to_tensor

RANDOM = "it draws random numbers"
HALVES = (torch.bfloat16, torch.float16)
# What these give depends on the format of their arguments, and not only on the values.
BY_FORMAT = frozenset(("aten.view.dtype", "aten.nextafter.default", "aten.nan_to_num.default"))


def needs_16_bits(op: Any) -> bool:
    """A GPU's fused attention refuses wider floats, or in cuDNN's case misreads them."""
    name = op._opname
    return ("cudnn_attention" in name or "flash_attention" in name) and "for_cpu" not in name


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
    states = [generator.get_state() for generator in generators()]
    with own_random_state():
        result = op(*args, **kwargs)
        if not all(map(torch.equal, states, (each.get_state() for each in generators()))):
            raise UncheckableError(RANDOM)
    return result


def tensors_like(arrays: Sequence[Any], originals: Sequence[Any]) -> list[Any]:
    return [to_tensor(array, each.device) for array, each in zip(arrays, originals, strict=True)]


def declared_tensors(node: fx.Node) -> list[Any]:
    return [each for each in tree_leaves(node.meta.get("val")) if isinstance(each, torch.Tensor)]


def formats_of(node: fx.Node) -> list[Any]:
    """The formats narrower than float32 that a node rounds to."""
    results = declared_tensors(node)
    is_tf32 = has_schema(node) and uses_tf32(node.target, results)
    return ["tf32"] if is_tf32 else [each.dtype for each in results if each.dtype in HALVES]


def widened(tensor: Any, formats: dict[Any, Any]) -> Any:
    if tensor.dtype not in formats:
        return tensor
    return memory_of(tensor).to(formats[tensor.dtype]).as_strided(tensor.shape, tensor.stride())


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
        self.precision = coarsest(each for node in self._calls for each in formats_of(node))

    def run(self, inputs: Sequence[Any], sizes: Sequence[Any]) -> list[Any]:
        formats = dict.fromkeys(HALVES, torch.float32) if self._can_widen else {}
        results = self._evaluate(inputs, sizes, formats)
        declared = [getattr(node.meta.get("val"), "dtype", None) for node in self._results]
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
        op = node.target
        return not (is_custom(op) or needs_16_bits(op) or str(op) in BY_FORMAT)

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
