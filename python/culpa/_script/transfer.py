"""Values cross to and from culpa in files. NumPy need not know their formats."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from .._worker import wire
from ..backends import SetupError

Places = list[Any]
# What a format that NumPy lacks travels as, by its size.
BITS = {1: "uint8", 2: "int16", 4: "int32"}


def carrier_of(dtype: Any) -> Any:
    is_known = hasattr(np, str(dtype).removeprefix("torch."))
    return dtype if is_known else getattr(torch, BITS[dtype.itemsize])


def size_of(values: Sequence[Any]) -> int:
    return sum(getattr(each, "nbytes", 0) for each in values)


def write(values: Sequence[Any], into: str) -> Places:
    """Each value is a tensor, an array, a number, or None."""
    arrays = []
    for value in values:
        if torch.is_tensor(value):
            tensor = value.detach().cpu().resolve_conj().resolve_neg()
            arrays.append(tensor.view(carrier_of(tensor.dtype)).numpy())
        else:
            arrays.append(None if value is None else np.asarray(value))
    try:
        places: Places = wire.write(arrays, Path(into))
    except OSError as error:  # A full disk is not the script's fault.
        raise SetupError(f"cannot write {into}: {error.strerror}") from None
    for place, value in zip(places, values, strict=True):
        if torch.is_tensor(value):
            place["dtype"] = str(value.dtype).removeprefix("torch.")
    return places


def read(places: Places) -> list[Any]:
    dtypes = [getattr(torch, place["dtype"]) for place in places]
    names = [str(carrier_of(dtype)).removeprefix("torch.") for dtype in dtypes]
    arrays = wire.read([each | {"dtype": name} for each, name in zip(places, names, strict=True)])
    return [torch.from_numpy(each).view(dtype) for each, dtype in zip(arrays, dtypes, strict=True)]
