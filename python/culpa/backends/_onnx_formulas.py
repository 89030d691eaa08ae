"""How formulas for ONNX's ops are registered, and what they share.

A formula takes a node's inputs by position and its attributes by name. So a node that has an input
or an attribute that the formula does not know is refused, and never computed wrongly.
"""

import math
import warnings
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator

Array = Any
Formula = TypeVar("Formula", bound=Callable[..., Any])
MICROSOFT = "com.microsoft"
# Attributes are float32, also on a node that computes in float64.
EPSILON = np.float32(1e-5)
NARROW_FLOATS = ("float16", "bfloat16", "float32")

# Whether a formula is for a node, given the node and its opset.
Condition = Callable[[Any, int], bool]
# By domain and op. The first whose condition holds is used.
FORMULAS: dict[tuple[str, str], list[tuple[Condition, Callable[..., Any]]]] = {}


class OpenResult(UserWarning):
    """The specification allows other results than the one that is given."""


def formula(
    domain: str, *ops: str, when: Condition = lambda node, opset: True
) -> Callable[[Formula], Formula]:
    def register(function: Formula) -> Formula:
        for op in ops:
            FORMULAS.setdefault((domain, op), []).append((when, function))
        return function

    return register


def before(first: int) -> Condition:
    return lambda node, opset: opset < first


def require(condition: Any, feature: str) -> None:
    if not condition:
        raise NotImplementedError(f"{feature} is not implemented")


def leave_open(condition: Any, subject: str) -> None:
    if condition:
        warnings.warn(subject, OpenResult, stacklevel=2)


def in_float64(function: Callable[..., Any]) -> Callable[..., Any]:
    """Rounds only the results, to the format of the first float, so that no step overflows."""

    def is_narrow(value: Any) -> bool:
        return isinstance(value, np.ndarray) and value.dtype.name in NARROW_FLOATS

    def run(*inputs: Any, **attributes: Any) -> tuple[Any, ...]:
        wide = (each.astype(np.float64) if is_narrow(each) else each for each in inputs)
        results = as_tuple(function(*wide, **attributes))
        floats = (x.dtype for x in inputs if x is not None and "float" in x.dtype.name)
        dtype = next(floats, np.float64)
        return tuple(each.astype(dtype) if each.dtype == np.float64 else each for each in results)

    return run


def as_tuple(results: Any) -> tuple[Any, ...]:
    return results if isinstance(results, tuple) else (results,)


def evaluate(op: str, *inputs: Any, outputs: int = 1, domain: str = "", **attributes: Any) -> Any:
    """What the evaluator itself gives for the newest version of an op."""
    names = ["" if each is None else f"x{k}" for k, each in enumerate(inputs)]
    given = {key: each for key, each in attributes.items() if not isinstance(each, list) or each}
    node = onnx.helper.make_node(op, names, [f"y{k}" for k in range(outputs)], domain=domain)
    node.attribute.extend(onnx.helper.make_attribute(*each) for each in given.items())
    results = ReferenceEvaluator(node).run(None, dict(zip(names, inputs, strict=True)))
    return tuple(results) if outputs > 1 else results[0]


def plus(x: Array, bias: Array) -> Array:
    return x if bias is None else x + bias


def along(values: Array, axis: int, rank: int) -> Array:
    """One value, or one for each place on an axis, in a shape that broadcasts."""
    return np.reshape(values, [-1] + [1] * (rank - 1 - axis % rank)) if rank else values.reshape(())


def erf(x: Array) -> Array:
    return np.fromiter(
        map(math.erf, np.ascontiguousarray(x, np.float64).ravel().data), np.float64, x.size
    ).reshape(x.shape)


def sigmoid(x: Array) -> Array:
    return 1 / (1 + np.exp(-x))


def softmax(x: Array) -> Array:
    powers = np.exp(x - x.max(-1, keepdims=True, initial=-np.inf))
    return powers / powers.sum(-1, keepdims=True)
