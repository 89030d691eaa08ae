from collections.abc import Sequence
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
def quickly_matches(
    actual: object, expected: object, rtol: float | None, atol: float | None
) -> bool: ...

class Cancellation:
    def request(self) -> None: ...

def hunt(request: Any, cancellation: Cancellation) -> tuple[str, str]: ...
def hunt_keywords() -> list[str]: ...
def command_line(arguments: list[bytes]) -> int: ...

class CallRecorder:
    """Every method may be called from several threads at once."""

    def __init__(self, settings: dict[str, Any]) -> None: ...
    @property
    def on_mismatch(self) -> str: ...
    def describe(
        self,
        program: str,
        unit: str,
        target: tuple[str, str],
        reference: tuple[str, str],
        shows_times: bool = False,
    ) -> None:
        """Names what is watched, its unit ("op" or "kernel"), and each side with its version."""
    def begin_call(self, name: str, signature: str = "", op: str = "") -> int:
        """Counts a call. Gives its number, or 0 if a filter leaves it unchecked."""
    @property
    def needs_signatures(self) -> bool: ...
    def judge(self, call: Any) -> tuple[str, bool]:
        """Gives what is wrong with a numbered call, if anything, and whether its site is new."""
    def mark_unchecked(self, call: Any, reason: str) -> None:
        """Records why a numbered call was not checked. It takes the call's name, or the call
        itself, whose `expected` is then searched for the run's first NaN or infinity."""
    def judge_whole(self, call: Any, advice: str) -> tuple[str, bool]:
        """As `judge`, for a whole graph. It is no culprit, and says nothing once there is one."""
    def dump(self, call: Any) -> None:
        """Dumps a call whether it fails or not."""
    def note(self, text: str) -> None:
        """Adds a note to the report, once."""
    def leave_unchecked(self, name: str, reason: str) -> None:
        """Lists something other than a call as unchecked, once."""
    def stop(self, reason: str) -> None:
        """Says why the program did not run to its end."""
    def count_compiles(self, count: int) -> None: ...
    def reset(self) -> None: ...
    def report(self) -> tuple[str, str]: ...
    def publish(self) -> None: ...

def passes(call: Any, rtol: Sequence[str] = (), atol: Sequence[str] = ()) -> bool:
    """Whether the judge finds every result of the call healthy. Nothing is recorded."""

class RerunPlan:
    def perturbation_for(self, tensor: object, value_id: int) -> Any:
        """What to add to a tensor, or None. Values with different ids move independently."""

def poison(tensor: object) -> None:
    """Fills a writable tensor in the CPU's memory with a pattern that shows what is unwritten."""

class OpRunner:
    def __init__(
        self, target: str, options: dict[str, str], python: str, cache: bool, timeout: float
    ) -> None: ...
    precision: str
    def describe_to(self, recorder: CallRecorder, program: str, reference: tuple[str, str]) -> None:
        """As `CallRecorder.describe`, with this runner's back end as the target."""
    def is_better_batched(self, op: Any) -> bool: ...
    def prepare(self, ops: list[Any]) -> None: ...
    def run(self, op: Any) -> list[Any] | str:
        """The results, or else why there are none."""
    def take_compiles(self) -> int: ...

def check_golden(adapter: Any, settings: dict[str, Any]) -> tuple[str, str]: ...
def golden_points(adapter: Any) -> list[str]: ...
def fenced_bytes(size: int) -> Any:
    """Writable bytes, next to which any access is a crash."""
