from os import PathLike
from typing import Any

def read_npy(path: str | PathLike[str], raw_dtype: str | None = None) -> Any: ...
def read_npz(path: str | PathLike[str], raw_dtypes: dict[str, str] = ...) -> dict[str, Any]: ...
def write_npy(path: str | PathLike[str], tensor: object) -> None: ...
def write_npz(path: str | PathLike[str], tensors: dict[str, Any]) -> None: ...

class TensorComparison:
    elements: int
    mismatches: int
    nan_disagreements: int
    infinity_disagreements: int
    finite: int
    absolute: tuple[float, list[int]] | None
    relative: tuple[float, list[int]] | None
    ulps: tuple[float, list[int]] | None
    rms_error: float
    rms_actual: float
    rms_expected: float
    cosine: float
    problem: str

def compare(
    actual: object, expected: object, rtol: float | None, atol: float | None
) -> TensorComparison: ...

class Cancellation:
    def request(self) -> None: ...

def hunt(settings: dict[str, Any], cancellation: Cancellation) -> tuple[str, str]: ...
def command_line(arguments: list[bytes]) -> int: ...
