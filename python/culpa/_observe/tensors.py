"""Finding, classifying and copying the tensors among a PyTorch call's arguments and results."""

from typing import Any

import torch
from torch.multiprocessing.reductions import StorageWeakRef
from torch.utils._pytree import tree_leaves, tree_map_only

from ..backends.torch_base import span_length


def tensors_in(value: Any) -> list[Any]:
    return [leaf for leaf in tree_leaves(value) if isinstance(leaf, torch.Tensor)]


def is_plain(tensor: Any) -> bool:
    """Whether it is an ordinary dense tensor, which can be copied and compared."""
    return (
        type(tensor) in (torch.Tensor, torch.nn.Parameter)
        and tensor.layout is torch.strided
        and not (tensor.is_quantized or tensor.is_meta or tensor.is_nested)
        and torch._C._has_storage(tensor)
    )


def type_of(tensor: Any) -> str:
    """As in "float32[2, 3]"."""
    return f"{str(tensor.dtype).removeprefix('torch.')}{list(tensor.shape)}"


def memory_key(tensor: Any) -> Any:
    """Equal for tensors in one storage. No other storage gets the key while the key lives."""
    return StorageWeakRef(tensor.untyped_storage())


def laid_out_like(tensor: Any, storage: Any) -> Any:
    """A tensor that autograd knows nothing of, in the same place of `storage`."""
    view = torch.empty(0, dtype=tensor.dtype, device=storage.device)
    view.set_(storage, tensor.storage_offset(), tensor.shape, tensor.stride())
    torch._C._set_conj(view, tensor.is_conj())
    torch._C._set_neg(view, tensor.is_neg())
    return view


def without_repeats(tensor: Any, like: Any) -> Any:
    """The first element along each axis on which `like` is only broadcast."""
    return tensor[tuple(slice(1 if step == 0 else None) for step in like.stride())]


def overwrite(tensor: Any, value: Any) -> None:
    """Autograd does not notice the write, just as it does not notice a kernel's."""
    alias = laid_out_like(tensor, tensor.untyped_storage())
    without_repeats(alias, tensor).copy_(without_repeats(value.detach(), tensor))


def overlap(a: Any, b: Any) -> bool:
    """Whether two tensors have an element in common."""
    if a.numel() == 0 or b.numel() == 0 or memory_key(a) != memory_key(b):
        return False
    if a.data_ptr() == b.data_ptr():
        return True
    # Slices of one buffer can interleave, and still share nothing.
    start = min(a.data_ptr(), b.data_ptr())
    stop = max(t.data_ptr() + span_length(t.shape, t.stride()) * t.itemsize for t in (a, b))
    marks = torch.zeros(stop - start, dtype=torch.bool, device="cpu")

    def bytes_of(tensor: Any) -> Any:
        strides = [step * tensor.itemsize for step in tensor.stride()]
        shape = [*tensor.shape, tensor.itemsize]
        return marks.as_strided(shape, [*strides, 1], tensor.data_ptr() - start)

    bytes_of(a).fill_(True)
    return bool(bytes_of(b).any())


class Copier:
    """Copies tensors with their strides. Those that share memory still do so among the copies."""

    def __init__(self) -> None:
        self._storages: dict[Any, Any] = {}
        self._copies: dict[int, tuple[Any, Any]] = {}
        # For each copy that requires a gradient, by its id, the leaf that collects it.
        self.leaves: dict[int, Any] = {}

    def __call__(self, values: Any) -> Any:
        with torch.inference_mode(False), torch.enable_grad():
            return tree_map_only(torch.Tensor, self._remembered, values)

    def _remembered(self, tensor: Any) -> Any:
        if id(tensor) not in self._copies:
            self._copies[id(tensor)] = tensor, self._copy(tensor)  # The original keeps its id.
        return self._copies[id(tensor)][1]

    def _copy(self, tensor: Any) -> Any:
        if not is_plain(tensor):
            return tensor.detach().clone().requires_grad_(tensor.requires_grad)
        key, base = memory_key(tensor), tensor._base
        # A compiler treats a view of another input in a way of its own.
        if base is not None and id(base) in self._copies and base.dtype is tensor.dtype:
            place = tensor.shape, tensor.stride(), tensor.storage_offset()
            return self._copies[id(base)][1].as_strided(*place)
        if key not in self._storages:
            self._storages[key] = tensor.untyped_storage().clone()
        copy = laid_out_like(tensor, self._storages[key])
        if isinstance(tensor, torch.nn.Parameter):
            copy = torch.nn.Parameter(copy, tensor.requires_grad)
        if not tensor.requires_grad:
            return copy
        if tensor.is_leaf or 0 in tensor.stride():
            leaf = copy.requires_grad_()
        else:  # A leaf could not be written to.
            leaf = copy.clone().requires_grad_()
            copy.copy_(leaf)
        self.leaves[id(copy)] = leaf
        return copy


def copied(values: Any) -> Any:
    return Copier()(values)
