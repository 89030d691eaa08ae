"""Compares tensors, and nested lists, tuples and dicts of them."""

import math
import numbers
import sys
from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

from culpa import _core

Path = tuple[Hashable, ...]

_MAX_PROBLEMS_SHOWN = 10


class WorstError(NamedTuple):
    """The largest error of one kind: the keys that lead to its tensor, and its indices there."""

    error: float
    path: Path
    indices: tuple[int, ...]


class Comparison:
    """The result of `compare`. It is true if everything matches, and `str` explains what does not.

    The statistics pool all pairs of tensors that agree in shape and dtype. Errors are taken over
    the positions where both sides are finite.
    """

    def __init__(self) -> None:
        self._tensors: dict[Path, _core.TensorComparison] = {}
        self._problems: list[tuple[Path, str]] = []

    @property
    def matches(self) -> bool:
        """Whether structure, shapes and dtypes agree, and no element is a mismatch."""
        return not self._problems

    @property
    def elements(self) -> int:
        """How many elements were compared."""
        return self._total("elements")

    @property
    def mismatches(self) -> int:
        """Elements beyond the tolerance, with the NaN and infinity disagreements."""
        return self._total("mismatches")

    @property
    def mismatch_share(self) -> float:
        """The mismatches as a fraction of the elements."""
        return self.mismatches / max(self.elements, 1)

    @property
    def nan_disagreements(self) -> int:
        """Positions where one side is NaN and the other is not."""
        return self._total("nan_disagreements")

    @property
    def infinity_disagreements(self) -> int:
        """Other positions where one side is infinite and the other is not the same infinity."""
        return self._total("infinity_disagreements")

    @property
    def worst_absolute(self) -> WorstError | None:
        """The largest `|actual - expected|`, or None if there is no error at all."""
        return self._worst("absolute")

    @property
    def worst_relative(self) -> WorstError | None:
        """The largest error relative to `|expected|`, which is infinite where that is zero."""
        return self._worst("relative")

    @property
    def worst_ulps(self) -> WorstError | None:
        """The largest error in units in the last place of the expected value."""
        return self._worst("ulps")

    @property
    def rms_error(self) -> float:
        """The root mean square of `actual - expected`."""
        return math.hypot(*self._weighted("rms_error"))

    @property
    def cosine(self) -> float:
        """The cosine similarity: one if both sides are all zeros, and zero if only one is."""
        actual, expected = self._weighted("rms_actual"), self._weighted("rms_expected")
        actual_norm, expected_norm = math.hypot(*actual), math.hypot(*expected)
        if not actual_norm or not expected_norm:
            return float(actual_norm == expected_norm)
        cosine = sum(
            pair.cosine * (a / actual_norm) * (e / expected_norm)
            for pair, a, e in zip(self._tensors.values(), actual, expected, strict=True)
        )
        return max(-1.0, min(cosine, 1.0))

    def __bool__(self) -> bool:
        return self.matches

    def __str__(self) -> str:
        if self.matches:
            return f"all {self.elements} elements match"
        lines = [_locate(path) + text for path, text in self._problems[:_MAX_PROBLEMS_SHOWN]]
        if len(self._problems) > len(lines):
            lines.append(f"and {len(self._problems) - len(lines)} more")
        return "\n".join(lines)

    def __repr__(self) -> str:
        return f"<Comparison: {str(self).splitlines()[0]}>"

    def _total(self, count: str) -> int:
        return sum(getattr(pair, count) for pair in self._tensors.values())

    def _worst(self, kind: str) -> WorstError | None:
        found = ((path, getattr(pair, kind)) for path, pair in self._tensors.items())
        errors = (WorstError(worst[0], path, tuple(worst[1])) for path, worst in found if worst)
        return max(errors, key=lambda worst: worst.error, default=None)

    def _weighted(self, rms: str) -> list[float]:
        """Scales each pair's RMS so that their squares add up to the pooled mean square."""
        finite = max(self._total("finite"), 1)
        return [getattr(p, rms) * math.sqrt(p.finite / finite) for p in self._tensors.values()]

    def _add(
        self, path: Path, actual: Any, expected: Any, rtol: float | None, atol: float | None
    ) -> None:
        kind = _kind_of(expected)
        if _kind_of(actual) != kind or (kind == "label" and actual != expected):
            self._problems.append((path, f"got {_name(actual)}, expected {_name(expected)}"))
        elif kind == "tensor":
            pair = self._tensors[path] = _core.compare(actual, expected, rtol, atol)
            if pair.problem:
                self._problems.append((path, pair.problem))
        elif kind == "object":
            self._add(path, _tensors_held_by(actual), _tensors_held_by(expected), rtol, atol)
        elif kind != "label":
            keys, problems = _match_keys(actual, expected)
            self._problems += [(path, problem) for problem in problems]
            for key in keys:
                self._add((*path, key), actual[key], expected[key], rtol, atol)


def compare(
    actual: Any, expected: Any, *, rtol: float | None = None, atol: float | None = None
) -> Comparison:
    """Measures how `actual` differs from `expected`, without copying either.

    Both are NumPy or PyTorch tensors or numbers, or lists, tuples or dicts of them. Of another
    object, such as a key-value cache, the PyTorch tensors that it holds are compared. An element
    matches if `|actual - expected| <= atol + rtol * |expected|`. A tolerance that is left out is
    torch.testing's for the dtype. NaNs and infinities must agree in place. A different structure,
    shape or dtype makes the result false, and raises nothing.
    """
    comparison = Comparison()
    comparison._add((), actual, expected, rtol, atol)
    return comparison


def assert_close(
    actual: Any, expected: Any, *, rtol: float | None = None, atol: float | None = None
) -> None:
    """Raises an AssertionError that says where and how much, unless `compare` finds a match."""
    __tracebackhide__ = True  # pytest then points at the caller.
    is_pair = type(actual) is type(expected) and hasattr(type(expected), "__dlpack__")
    # A tensor on a device would be fetched twice.
    is_near = is_pair and getattr(expected, "is_cpu", True)
    if is_near and _core.quickly_matches(actual, expected, rtol, atol):
        return
    comparison = compare(actual, expected, rtol=rtol, atol=atol)
    if not comparison.matches:
        raise AssertionError(str(comparison))


def _kind_of(value: object) -> str:
    # Asked first because it is the usual case, and asking about `Mapping` is slow.
    if hasattr(type(value), "__dlpack__"):
        return "tensor"
    if isinstance(value, (list, tuple)):
        return "sequence"
    if isinstance(value, Mapping):
        return "mapping"
    if value is None or isinstance(value, (str, bytes)):
        return "label"
    return "object" if _tensors_held_by(value) else "tensor"


def _tensors_held_by(value: object) -> dict[str, Any]:
    """Those of an object such as a key-value cache, by the way to each."""
    if "torch" not in sys.modules or isinstance(value, numbers.Number):
        return {}
    from culpa._observe.reachable import tensors_within

    return {label.removeprefix("."): each for label, each in tensors_within({"": value}).items()}


def _match_keys(actual: Any, expected: Any) -> tuple[list[Hashable], list[str]]:
    """Returns the keys under which two containers can be compared, and how their keys differ."""
    if not isinstance(expected, Mapping):
        if len(actual) != len(expected):
            return [], [f"got a length of {len(actual)}, expected {len(expected)}"]
        return list(range(len(expected))), []
    missing = [f"the key {key!r} is missing" for key in expected if key not in actual]
    extra = [f"the key {key!r} is not expected" for key in actual if key not in expected]
    return [key for key in expected if key in actual], missing + extra


def _name(value: object) -> str:
    return repr(value) if _kind_of(value) == "label" else type(value).__name__


def _locate(path: Path) -> str:
    return "at " + "".join(f"[{key!r}]" for key in path) + ": " if path else ""
