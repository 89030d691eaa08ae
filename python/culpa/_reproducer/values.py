"""Arrays as Python source."""

import base64
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._worker.wire import span_of
from .plan import NoPlainFormError

# As `kLargestListed` in reduce/example.h.
LARGEST_LISTED = 256
# With more bytes of values than this, a script would not fit into a bug tracker's form.
MOST_ENCODED_BYTES = 44_000
Generator = tuple[int, float, float]


def generate(generator: Generator, shape: Sequence[int], dtype: Any) -> Any:
    seed, low, high = generator
    return np.random.RandomState(seed).uniform(low, high, shape).astype(dtype)


def number(value: Any) -> str:
    """The shortest text that gives this element back."""
    if value.dtype.kind in "biuU":
        return repr(value.item())
    if not math.isfinite(value):
        return f'float("{float(value)}")'
    return str(value if value.dtype.kind == "f" else np.float32(value))


def listed(array: Any) -> str:
    return f"[{', '.join(map(listed, array))}]" if array.ndim else number(array[()])


@dataclass
class NumpySource:
    generators: Sequence[Generator] = ()
    # How many more bytes may be written as base64. With None, large values are read from files.
    room: float | None = None

    def of(self, array: Any, saved: str = "") -> str:
        """`saved` is an expression that reads its elements from a file."""
        if not isinstance(array, np.ndarray):
            raise NoPlainFormError
        order = sorted(range(array.ndim), key=lambda axis: -array.strides[axis])
        if array.flags.c_contiguous:
            text = self._dense(array)
        elif (dense := array.transpose(order)).flags.c_contiguous:
            text = self._dense(dense)
            text = text and self._permuted(text, np.argsort(order).tolist())
        else:
            span, strides = span_of(array)
            text = self._dense(span.view(array.dtype))
            text = text and self._strided(text, array, strides)
        if not text and not (saved and self.room is None):
            raise NoPlainFormError
        return text or self._loaded(saved, array)

    def is_short(self, array: Any) -> bool:
        return array.size <= LARGEST_LISTED or len(set(np.unique(array).tolist())) == 1

    def _dense(self, array: Any) -> str:
        """Empty if there is no room for it."""
        flat, shape = array.reshape(-1), array.shape

        def holds(other: Any) -> bool:
            return bool(np.asarray(other, array.dtype).tobytes() == flat.tobytes())

        if array.size == 0:
            return self._filled(array, "0")
        if array.dtype.kind == "c":
            return self._encoded(array)
        if array.size > 4 and holds(np.broadcast_to(flat[0], flat.shape)):
            return self._filled(array, number(flat[0]))
        if array.size <= LARGEST_LISTED or array.dtype.kind == "U":
            return self._listed(array)
        if holds(np.arange(array.size) % 7 + 1):
            return self._cast(f"np.resize(np.arange(1, 8), {shape})", array)
        for seed, low, high in self.generators:
            if holds(generate((seed, low, high), flat.shape, array.dtype)):
                draw = f"np.random.RandomState({seed}).uniform({low!r}, {high!r}, {shape})"
                return self._cast(draw, array)
        return self._encoded(array)

    def _encoded(self, array: Any) -> str:
        if self.room is None or array.nbytes > self.room:
            return ""
        self.room -= array.nbytes
        data = f'bytearray(base64.b64decode("{base64.b64encode(array.tobytes()).decode()}"))'
        return f"{self._from_buffer(data, array)}.reshape({array.shape})"

    def dtype(self, array: Any) -> str:
        name = array.dtype.name
        if array.dtype.kind in "Ub":
            return "str" if array.dtype.kind == "U" else "bool"
        return f"np.{name}" if hasattr(np, name) else f"ml_dtypes.{name}"

    def _listed(self, array: Any) -> str:
        return f"np.array({listed(array)}, {self.dtype(array)})"

    def _filled(self, array: Any, value: str) -> str:
        dtype = "" if array.size and array.dtype.kind == "U" else f", {self.dtype(array)}"
        return f"np.full({array.shape}, {value}{dtype})"

    def _cast(self, text: str, array: Any) -> str:
        return f"{text}.astype({self.dtype(array)})"

    def _from_buffer(self, data: str, array: Any) -> str:
        return f"np.frombuffer({data}, {self.dtype(array)})"

    def _permuted(self, text: str, order: list[int]) -> str:
        return f"{text}.transpose({order})"

    def _strided(self, text: str, array: Any, strides: list[int]) -> str:
        return f"np.lib.stride_tricks.as_strided({text}, {array.shape}, {array.strides})"

    def _loaded(self, saved: str, array: Any) -> str:
        is_native = array.dtype.kind == "U" or hasattr(np, array.dtype.name)
        return saved if is_native else f"{saved}.view({self.dtype(array)})"


class TorchSource(NumpySource):
    def dtype(self, array: Any) -> str:
        return f"torch.{array.dtype.name}"

    def _listed(self, array: Any) -> str:
        return f"torch.tensor({listed(array)}, dtype={self.dtype(array)})"

    def _filled(self, array: Any, value: str) -> str:
        return f"torch.full({array.shape}, {value}, dtype={self.dtype(array)})"

    def _cast(self, text: str, array: Any) -> str:
        return f"torch.tensor({text}, dtype={self.dtype(array)})"

    def _from_buffer(self, data: str, array: Any) -> str:
        return f"torch.frombuffer({data}, dtype={self.dtype(array)})"

    def _permuted(self, text: str, order: list[int]) -> str:
        return f"{text}.permute({order})"

    def _strided(self, text: str, array: Any, strides: list[int]) -> str:
        return f"{text}.as_strided({array.shape}, {tuple(strides)})"

    def _loaded(self, saved: str, array: Any) -> str:
        text = f"torch.from_numpy({saved})"
        if not hasattr(np, array.dtype.name):
            bits = f"{saved}.view(np.int{8 * array.itemsize})"
            text = f"torch.from_numpy({bits}).view({self.dtype(array)})"
        if array.flags.c_contiguous:
            return text
        layout = f"{array.shape}, {tuple(span_of(array)[1])}, dtype={self.dtype(array)}"
        return f"torch.empty_strided({layout}).copy_({text})"


def saved_in(file: str, name: str) -> str:
    return f"np.load(HERE / {file!r})[{name!r}]"
