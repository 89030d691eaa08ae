"""What an ATen op does that bears on how far its result can differ from one run to another."""

import enum
import re
from collections.abc import Iterable
from typing import Any

import torch

# The formats that floats are computed in, coarsest first.
PRECISIONS = ("bfloat16", "float16", "tf32", "float32", "float64")
COPIES = re.compile(
    "abs|cat|clamp|clone|copy|embedding|flip|gather|index|index_select|lift_fresh_copy|masked_fill"
    "|max_pool2d|neg|relu|repeat|roll|stack|tril|triu|where|_unsafe_view"
)
SUMS = re.compile(
    r"sum|mean|norm|softmax|avg_pool|^conv|attention|loss|^(var|std|linear$|matmul)|(mm|mv|dot)$"
    r"|(index|scatter)_(add|reduce)|embedding_(bag|dense)"
)
PRODUCTS = re.compile(r"^conv|attention|rnn|^(linear$|matmul|gru|lstm)|mm_?$")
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


def is_allocation(op: Any) -> bool:
    return bool(re.fullmatch(r"(new_)?empty(_like|_strided|_permuted)?", op._opname))


def is_random(op: Any, arguments: dict[str, Any]) -> bool:
    """Uninitialised memory counts: its values too must come from the reference."""
    if is_allocation(op):
        return True
    switches = ("dropout", "dropout_p", "train", "training")
    is_idle = any(arguments.get(key) in (0, False) for key in switches)
    is_idle |= "dropout" in op._opname and arguments.get("p") == 0
    return torch.Tag.nondeterministic_seeded in op.tags and not is_idle


def coarsest(formats: Iterable[Any]) -> str:
    """The name of the coarsest float format. Each of these is a name or a dtype."""
    present = {str(each).removeprefix("torch.") for each in formats}
    return next((each for each in PRECISIONS if each in present), "float64")


def precision_of(op: Any, tensors: Iterable[Any], declared: str) -> str:
    """What an op is held to beside a back end that declares a precision. TF32 is for products."""
    if declared == "tf32" and not PRODUCTS.search(op._opname):
        declared = ""
    return coarsest([declared, "tf32" if uses_tf32(op, tensors) else ""])


def uses_tf32(op: Any, tensors: Iterable[Any]) -> bool:
    """Whether the settings let a GPU compute the op in TF32."""
    if not any(each.device.type == "cuda" and each.dtype is torch.float32 for each in tensors):
        return False
    try:
        if re.search("convolution|cudnn_rnn", op._opname):
            return bool(torch.backends.cudnn.allow_tf32)
        return op._opname.rstrip("_").endswith("mm") and bool(torch.backends.cuda.matmul.allow_tf32)
    except RuntimeError:  # The flags cannot be read once the newer `fp32_precision` has been set.
        return True
