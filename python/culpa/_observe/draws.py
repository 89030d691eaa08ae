"""Makes the random number that an element gets depend only on its indices.

PyTorch's kernels draw in the order of memory. A compiler is free to lay a tensor out in another
way, and would then get other numbers from the same seed, though it has no bug.
"""

import contextlib
import functools
import warnings
from collections.abc import Iterator
from typing import Any

import torch

# Every other random op is made of these, apart from a GPU's fused attention.
FILLS = (
    "bernoulli_.float bernoulli_.Tensor cauchy_ exponential_ geometric_ log_normal_ normal_ "
    "random_ random_.from random_.to uniform_"
)
FUSED_DROPOUT = "native_dropout"


@torch._disable_dynamo
def fill(kernel: Any, keys: Any, tensor: Any, *args: Any, **kwargs: Any) -> Any:
    if tensor.is_contiguous():
        return kernel.call_boxed(keys, tensor, *args, **kwargs)
    dense = torch.empty_like(tensor, memory_format=torch.contiguous_format)
    return tensor.copy_(kernel.call_boxed(keys, dense, *args, **kwargs))


@torch._disable_dynamo
def drop_out(kernel: Any, keys: Any, tensor: Any, *args: Any) -> Any:
    results = kernel.call_boxed(keys, tensor.contiguous(), *args)
    return tuple(torch.empty_like(tensor, dtype=each.dtype).copy_(each) for each in results)


@functools.cache
def replacements() -> list[tuple[str, str, Any]]:
    """None before PyTorch 2.9, which cannot hand out a kernel."""
    wanted = [(name, device, fill) for name in FILLS.split() for device in ("CPU", "CUDA")]
    kernel_of = getattr(torch.library, "get_kernel", None)
    return [
        (name, device, functools.partial(wrapper, kernel_of(f"aten::{name}", device)))
        for name, device, wrapper in [*wanted, (FUSED_DROPOUT, "CUDA", drop_out)]
        if kernel_of and torch._C._dispatch_has_kernel_for_dispatch_key(f"aten::{name}", device)
    ]


@contextlib.contextmanager
def drawing_by_index() -> Iterator[None]:
    with torch.library._scoped_library("aten", "IMPL") as library:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # That a kernel is overridden.
            for name, device, kernel in replacements():
                library.impl(name, kernel, device, with_keyset=True, allow_override=True)
        yield
