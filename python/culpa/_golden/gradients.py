"""The backward pass of a golden or a kernel, for the inputs that require gradients."""

import contextlib
import os
from collections.abc import Iterator
from typing import Any

import numpy as np

from culpa._golden import fork, nests
from culpa._golden.records import UnavailableError


@contextlib.contextmanager
def recording(skeleton: Any, inputs: Any, is_on: bool) -> Iterator[list[Any]]:
    """Has autograd follow those of the inputs that the user's did, and gives them."""
    if not is_on:
        yield []
        return
    import torch

    pairs = zip(nests.leaves_of(skeleton), nests.leaves_of(inputs), strict=True)
    wanted = [each for slot, each in pairs if isinstance(slot, nests.Slot) and slot.requires_grad]
    with torch.enable_grad():
        yield [each.requires_grad_() for each in wanted]


def roots_among(results: list[Any]) -> list[int]:
    return [k for k, result in enumerate(results) if getattr(result, "requires_grad", False)]


def of(results: list[Any], roots: list[int], leaves: list[Any], seed: int) -> list[Any]:
    """The gradients of the leaves, from random gradients of the results at `roots`."""
    import torch

    if missing := set(roots) - set(roots_among(results)):
        raise unchecked(f"output {min(missing)} is differentiable only in the golden")

    def incoming(k: int) -> Any:
        drawn = np.random.default_rng([seed, k]).standard_normal(tuple(results[k].shape))
        # Rounded to few digits, so that a rerun in float64 gets the same numbers.
        return torch.as_tensor(drawn).bfloat16().to(results[k])

    try:
        outputs = [results[k] for k in roots]
        grads = torch.autograd.grad(
            outputs, leaves, [*map(incoming, roots)], materialize_grads=True
        )
    except RuntimeError as error:
        # A custom op has no other way to tell that it lacks a backward pass.
        if isinstance(error, NotImplementedError) or "no autograd formula" in str(error):
            raise unchecked("a backward pass is missing") from error
        raise
    return [each.detach().to_dense() for each in grads]


def survive_fork() -> bool:
    """Once autograd has started a thread for a device, even a pretended one, it refuses to run in a
    fork. PyTorch does not tell whether it has, so this is tried."""
    import torch

    def differentiate() -> None:
        with torch.enable_grad():
            leaf = torch.zeros((), device="cpu", requires_grad=True)
            torch.autograd.grad(leaf, leaf)

    differentiate()  # As the golden will.
    if pid := fork.fork():
        return os.waitpid(pid, 0)[1] == 0
    try:
        differentiate()
        os._exit(0)
    finally:
        os._exit(1)


def unchecked(reason: str) -> UnavailableError:
    return UnavailableError(f"gradients were not checked, since {reason}")
