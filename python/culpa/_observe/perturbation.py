"""Moves an op's result as other rounding might have.

These are the rules of numerics/perturbation.cpp and numerics/summation.cpp, for tensors that stay
on their device, and in a process that may not have culpa.
"""

import math
from collections.abc import Mapping
from typing import Any

import torch

from ..backends.torch_base import memory_of
from .ops import Arithmetic
from .tensors import without_repeats

PERTURBED = (torch.bfloat16, torch.float16, torch.float32, torch.float64)
# For each format that perturbations are computed in, the integers of its size, and its exponent.
BITS = {torch.float32: (torch.int32, 0xFF << 23), torch.float64: (torch.int64, 0x7FF << 52)}
LONGEST_SHORT_SUM = 128
TERMS_WITHIN_LIMITS = 4096
SAMPLED_RUNS, RUN_LENGTH = 16, 32
# Larger values stand in for infinity, as in an attention mask.
SENTINEL, FLOAT16_SENTINEL = 2.0**100, 65000
FLOAT32_ULP = torch.finfo(torch.float32).eps
TAIL_ULPS = 4


def resolution_of(precision: str) -> tuple[float, float]:
    """A format's unit in the last place of 1, and its smallest normal number."""
    if precision == "tf32":
        return torch.finfo(torch.float16).eps, torch.finfo(torch.float32).tiny
    form = torch.finfo(getattr(torch, precision))
    return form.eps, form.tiny


def terms_of(operands: list[Any], result: Any) -> float:
    """About how many terms each element of a sum has. The largest operand is first."""
    first, size = operands[0], result.numel()
    reduced = first.numel() / size
    if len(operands) > 1 and operands[1].dim() >= 2:  # A product of [m, k] and [k, n].
        return float(max(reduced, math.sqrt(first.numel() * operands[1].numel() / size)))
    if first.shape != result.shape or first.dim() == 0:
        return float(reduced)
    return float(max(*first.shape, math.prod(first.shape[2:])))


def summation_gain(operands: list[Any], result: Any) -> float:
    """How many times more than one rounding the order of summing can change the result."""
    floats = [each for each in operands if each.dtype in PERTURBED and each.numel() > 0]
    floats.sort(key=lambda each: -each.numel())
    if not floats or (terms := terms_of(floats, result)) <= LONGEST_SHORT_SUM:
        return 1
    # The roundings of different terms cancel. Those of equal terms all go the same way.
    memory = memory_of(floats[0])
    length = min(len(memory), RUN_LENGTH)
    runs = memory.unfold(0, length, max(1, len(memory) // SAMPLED_RUNS))
    are_alike = (runs[:, :, None] == runs[:, None, :]) & (runs != runs.round())[:, None, :]
    repeats = are_alike.triu(int(length > 1)).sum().item()
    chance = repeats / max(1, len(runs) * length * (length - 1) // 2)
    return max(1, math.sqrt(terms / TERMS_WITHIN_LIMITS), terms * chance**0.5 / LONGEST_SHORT_SUM)


class Perturber:
    """One rerun of the schedule in numerics/noise.h, as `describe(RerunPlan)` gives it there."""

    def __init__(self, plan: Mapping[str, Any]) -> None:
        self._seed, self._direction = plan["seed"], plan["direction"]
        self._amplitudes = plan["amplitudes"]
        self._generators: dict[Any, Any] = {}

    def perturb(self, tensor: Any, precision: str, arithmetic: Arithmetic, gain: float) -> None:
        """Moves `tensor` in place, as if it had been rounded to `precision` another way."""
        tensor = without_repeats(tensor, tensor)
        (ulp, least), amplitude = resolution_of(precision), self._amplitudes[precision]
        # A 16-bit result is summed in float32, so its gain counts only for float32's error.
        share = self._amplitudes["float32"] * FLOAT32_ULP / (amplitude * ulp)
        gain = max(1, gain * min(1, share))
        is_absolute = arithmetic in (Arithmetic.SATURATING, Arithmetic.LOG_OF_SUM)
        if is_absolute:
            least = TAIL_ULPS * min(ulp, FLOAT32_ULP) / (amplitude * ulp)

        numbers = tensor.to(torch.float64 if precision == "float64" else torch.float32)
        integer, exponent = BITS[numbers.dtype]
        bits, size = numbers.view(integer), numbers.abs()
        moves = size < (FLOAT16_SENTINEL if precision == "float16" else SENTINEL)
        if gain == 1 and not is_absolute:  # No rounding made a number whose low half is zero.
            low_bits = -math.log2(torch.finfo(numbers.dtype).eps) - -math.log2(ulp) // 2
            moves &= (bits & (2 ** int(low_bits) - 1)) != 0
        steps = (bits & exponent).view(numbers.dtype).clamp_min_(least)
        draws = self._draw(numbers, amplitude).mul_(gain * ulp)
        if precision == "tf32" and self._direction == 0:  # Some libraries truncate to it.
            draws -= ulp * numbers.sign()
        steps *= draws
        steps = steps.where(moves, -0.0)
        if precision != "float16" and not is_absolute:  # Subnormal numbers may be flushed.
            steps = steps.where((size >= least) | (size == 0), -numbers)
        tensor.add_(steps)

    def _draw(self, like: Any, amplitude: float) -> Any:
        if like.device not in self._generators:
            self._generators[like.device] = torch.Generator(like.device).manual_seed(self._seed)
        draws, generator = torch.empty_like(like), self._generators[like.device]
        if self._direction == 0:
            return draws.random_(-1, 2, generator=generator)
        return draws.random_(2, generator=generator).sub_(0.5).mul_(2 * self._direction * amplitude)
