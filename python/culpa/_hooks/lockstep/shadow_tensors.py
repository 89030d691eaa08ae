"""The values that a program would have had if eager had run all of it."""

import weakref
from typing import Any

import torch

from culpa._hooks.lockstep.op import Op


class ShadowTensors:
    """A shadow belongs to a storage rather than a tensor, so that views need no tracking."""

    def __init__(self) -> None:
        self._storages: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()

    def arguments_for(self, op: Op) -> list[Any]:
        """Call before the op runs."""
        for k in op.written:
            self._track(op.tensors[k])
        return [self._shadow_of(tensor) for tensor in op.tensors]

    def follow(self, op: Op, arguments: list[Any], results: list[Any]) -> list[Any]:
        """Runs the op on the shadows, and stores what it gives as the shadows of `results`."""
        values = results if op.is_random else op.run(arguments)
        for result, value in zip(results, values, strict=True):
            self._track(result)
            # A shape that depends on data may have changed with the error.
            if value.shape == result.shape:
                self._shadow_of(result).copy_(value)
        return values

    def _track(self, tensor: Any) -> None:
        if (storage := tensor.untyped_storage()) not in self._storages:
            self._storages[storage] = storage.clone()

    def _shadow_of(self, tensor: Any) -> Any:
        storage = tensor.untyped_storage()
        shadow = self._storages.get(storage)
        if shadow is None:
            return tensor
        if shadow.nbytes() < storage.nbytes():
            shadow.resize_(storage.nbytes())
        view = torch.empty(0, dtype=tensor.dtype, device=tensor.device)
        view.set_(shadow, tensor.storage_offset(), tensor.shape, tensor.stride())
        return view.conj() if tensor.is_conj() else view
