"""The Python half of passing tensors to and from C++. No framework is imported before its use."""

import json
import sys
from typing import Any


def exportable(value: Any) -> Any:
    """Returns `value` in a form that C++ can view: a NumPy array, or something DLPack can carry."""
    # Asked first, since asking a type for what it lacks is slow.
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(value, torch.Tensor):
        return torch.to_dlpack(_materialize(value, torch))
    if hasattr(type(value), "__array_struct__") or hasattr(value, "__dlpack__"):
        return value
    if isinstance(value, bool | int | float | complex):
        import numpy as np

        return np.asarray(value)
    raise TypeError(f"expected a tensor or a number, found {type(value).__name__}")


def _materialize(tensor: Any, torch: Any) -> Any:
    """Applies whatever PyTorch would apply to the tensor's memory before showing its values."""
    if tensor.layout is not torch.strided:
        tensor = tensor.to_dense()
    if tensor.is_quantized:
        tensor = tensor.dequantize()
    if tensor.is_conj() or tensor.is_neg():
        tensor = tensor.resolve_conj().resolve_neg()
    return tensor if tensor.is_cpu else tensor.cpu()


def model_input(value: Any) -> tuple[Any, list[str] | None, str]:
    """Returns an array, its strings if it holds any, and its nesting as JSON if it has one."""
    from ._worker.nesting import flatten

    is_nested = value is None or isinstance(value, list | tuple | dict)
    kind = getattr(getattr(value, "dtype", None), "kind", "")
    if not (is_nested or isinstance(value, str) or kind in ("O", "S", "T", "U")):
        return value, None, ""
    array, nesting = flatten(value)
    strings = array.ravel().tolist() if array.dtype.kind == "U" else None
    text = json.dumps(nesting, separators=(",", ":"), ensure_ascii=False)
    return array, strings, text if is_nested else ""


def string_array(strings: list[str], shape: list[int]) -> Any:
    import numpy as np

    return np.array(strings, str).reshape(shape)


def is_writable(value: Any) -> bool:
    if hasattr(type(value), "__array_struct__"):
        return bool(value.flags.writeable and value.dtype.isnative)
    return bool(getattr(value, "is_cpu", True))


def native_copy(array: Any) -> Any:
    """Copies an array whose bytes are swapped, or whose strides are not whole elements."""
    return array.astype(array.dtype.newbyteorder("="), order="C")


def view_bytes(buffer: Any, offset: int, name: str, shape: list[int], strides: list[int]) -> Any:
    """Views `buffer` as an array of the named format. The strides count elements."""
    import ml_dtypes
    import numpy as np

    dtype = np.dtype(getattr(ml_dtypes, name, name))
    return np.ndarray(shape, dtype, buffer, offset, [step * dtype.itemsize for step in strides])
