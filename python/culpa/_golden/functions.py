"""A test's inputs and its golden, as functions of a point."""

import contextlib
import pickle
import random
import sys
from collections.abc import Iterator
from typing import Any

import cloudpickle
import numpy as np

from culpa._golden import gradients, nests, signatures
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
        # The positions of the golden's results that gradients flow back from.
        self.roots: list[int] = []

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
        inputs = nests.put_together(skeleton, copies)
        if point.backward and not self.roots:
            raise gradients.unchecked("the golden is not differentiable")
        with gradients.recording(skeleton, inputs, point.backward) as leaves:
            tensors = self._call_golden(inputs, point)
        grads = gradients.of(tensors, self.roots, leaves, point.seed) if leaves else []
        # A Python float has no format, so it takes the inputs'.
        floats = [each.dtype for each in arrays if "float" in each.dtype.name and each.itemsize > 1]
        widest = max(floats, key=lambda dtype: dtype.itemsize, default=np.float64)
        return [
            tensor.astype(widest) if slot.is_number and tensor.dtype == np.float64 else tensor
            for tensor, slot in zip(tensors, nests.slots_of(self._results), strict=True)
        ] + grads

    def _call_golden(self, inputs: list[Any], point: Point) -> list[Any]:
        with np.errstate(all="ignore"):
            results = signatures.call(self.test.golden, inputs, self.parameters(point))
        tensors, self._results = nests.take_apart(results, with_numbers=True)
        return tensors

    def labels(self, point: Point) -> list[str]:
        """The names of the golden's latest results. Those in plain sequences are numbered."""
        labels = [
            name if name.strip("0123456789.") else f"output {k}"
            for k, name in enumerate(nests.names_in(self._results))
        ]
        slots = nests.slots_of(self.skeleton(point)) if point.backward else []
        return labels + [
            f"gradient of input {k}" for k, slot in enumerate(slots) if slot.requires_grad
        ]

    def find_roots(self, tensors: list[Any], point: Point) -> None:
        skeleton = self.skeleton(point)
        inputs = nests.put_together(skeleton, list(map(snapshot, tensors)))
        # If the golden fails here, it will again, where that is reported.
        with contextlib.suppress(Exception), gradients.recording(skeleton, inputs, True):
            self.roots = gradients.roots_among(self._call_golden(inputs, point))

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
