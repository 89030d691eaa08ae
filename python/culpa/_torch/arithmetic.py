"""What an ATen op does that bears on how far rounding can move its result."""

import enum
import re
from typing import Any

COPIES = re.compile(
    "abs|cat|clamp|clone|copy|embedding|flip|gather|index|index_select|lift_fresh_copy|masked_fill"
    "|max_pool2d|neg|relu|repeat|roll|stack|tril|triu|where|_unsafe_view"
)
SUMS = re.compile(
    r"sum|mean|norm|softmax|avg_pool|^conv|attention|loss|^(var|std|linear$|matmul)|(mm|mv|dot)$"
    r"|(index|scatter)_(add|reduce)|embedding_(bag|dense)"
)
LOGS_OF_SUMS = re.compile("cross_entropy|log_softmax|log(cum)?sumexp")
SCALING = re.compile("fft|stft")
SATURATING = re.compile(r"sigmoid|tanh|erf$|silu|mish|softplus|^(g|s|c|)elu|^(glu|gru|lstm)")


class Arithmetic(enum.IntEnum):
    """As in graph/graph.h."""

    PLAIN = 0
    COPY = 1
    SUM = 2
    SATURATING = 3
    LOG_OF_SUM = 4
    SCALING = 5


def arithmetic_of(op: Any) -> Arithmetic:
    name = op._opname.rstrip("_")
    if op.namespace == "aten" and COPIES.fullmatch(name):
        return Arithmetic.COPY
    if SCALING.search(name):
        return Arithmetic.SCALING
    if LOGS_OF_SUMS.search(name):
        return Arithmetic.LOG_OF_SUM
    if SUMS.search(name):
        return Arithmetic.SUM
    return Arithmetic.SATURATING if SATURATING.search(name) else Arithmetic.PLAIN
