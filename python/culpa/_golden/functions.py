"""A test's inputs and its golden, as functions of a point."""

import contextlib
import pickle
import random
import sys
from collections.abc import Iterator
from typing import Any

import cloudpickle
import numpy as np

from culpa._golden import nests, signatures
from culpa._golden.definition import Definition
from culpa._golden.records import Buffer, Point
from culpa._hooks.arrays import snapshot
from culpa._worker.wire import dtype_named


@contextlib.contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seeds the global generators, and then puts them back as they were."""
    with contextlib.ExitStack() as stack:
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state())
        random.seed(seed)
        np.random.seed(seed % 2**32)
        if "torch" in sys.modules:
            from culpa.backends.torch_base import own_random_state

            stack.enter_context(own_random_state(seed))
        yield


class UserFunctions:
    def __init__(self, test: Definition) -> None:
        self.test = test
        # The skeleton of the golden's latest results.
        self._results: Any = None

    def parameters(self, point: Point) -> dict[str, Any]:
        """What the user's functions may ask for by name."""
        sizes = {name: value for name, value, _ in point.sizes if name in self.test.sizes}
        tiles = {f"tile_{name}": tile for name, _, tile in point.sizes if tile}
        return {**self.test.params, **sizes, **tiles}

    def skeleton(self, point: Point) -> Any:
        # `make_inputs` pickled it, in this process or its parent.
        return pickle.loads(point.attachment)

    def make_inputs(self, point: Point) -> tuple[list[Any], bytes]:
        inputs = self.test.inputs
        if callable(inputs):
            offered = self.parameters(point) | {"rng": np.random.default_rng(point.seed)}
            with seeded(point.seed):
                inputs = signatures.call(inputs, [], offered)
        arguments = list(inputs) if isinstance(inputs, list | tuple) else [inputs]
        tensors, skeleton = nests.take_apart(arguments, with_numbers=False)
        return tensors, cloudpickle.dumps(skeleton)

    def run_golden(self, arrays: list[Any], point: Point) -> list[Any]:
        skeleton = self.skeleton(point)
        copies = list(map(_copy_for, nests.slots_of(skeleton), arrays))
        with np.errstate(all="ignore"):
            results = signatures.call(
                self.test.golden, nests.put_together(skeleton, copies), self.parameters(point)
            )
        tensors, self._results = nests.take_apart(results, with_numbers=True)
        # A Python float has no format, so it takes the inputs'.
        floats = [each.dtype for each in arrays if "float" in each.dtype.name and each.itemsize > 1]
        widest = max(floats, key=lambda dtype: dtype.itemsize, default=np.float64)
        return [
            tensor.astype(widest) if slot.is_number and tensor.dtype == np.float64 else tensor
            for tensor, slot in zip(tensors, nests.slots_of(self._results), strict=True)
        ]

    def returned(self, results: Any, outputs: list[Buffer]) -> list[Any]:
        """The tensors among what a kernel returns, in the golden's order."""
        ordered = nests.in_order_of(self._results, results)
        tensors, skeleton = nests.take_apart(ordered, with_numbers=True)
        places = zip(nests.slots_of(skeleton), nests.slots_of(self._results), outputs, strict=False)
        for k, (ours, theirs, output) in enumerate(places):
            if (ours.is_number or theirs.is_number) and tensors[k].ndim == 0:
                number, dtype = np.asarray(tensors[k].item()), dtype_named(output.dtype)
                if number.dtype.kind != "f" or "float" in dtype.name:
                    tensors[k] = number.astype(dtype)
        return tensors


def _copy_for(slot: nests.Slot, array: Any) -> Any:
    if slot.device is None:
        return snapshot(array)
    from culpa.backends.torch_base import to_tensor

    return to_tensor(array, slot.device)
