"""What the writer is told of a culprit. reproducer/scripts.cpp fills it in."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypedDict

from .._worker.reproduce import load_arrays
from ..backends._plain_calls import PlainCalls


class Comparison(TypedDict):
    """A `PlainTolerance`, and the output that it is for."""

    output: str
    is_of_types: bool
    # Each is None unless it shows the bug: rtol and atol for all elements; the index of one element
    # and its atol; and how far from 1 a common factor may be.
    whole: tuple[float, float] | None
    element: tuple[list[int], float] | None
    factor: float | None


@dataclass
class Plan:
    folder: str
    # What is wrong, in a sentence.
    title: str
    # The kind of program, and `experiment` as culprit.json has it.
    format: str
    experiment: dict[str, Any]
    kind: str
    message: str = ""
    # The call that fails, counted from 1.
    call: int = 1
    is_flaky: bool = False
    # The process dies, hangs or runs out of memory.
    ends_process: bool = False
    # None if no result is wrong.
    comparison: Comparison | None = None
    plain_calls: PlainCalls = field(default_factory=PlainCalls)
    packages: list[str] = field(default_factory=list)
    is_external: bool = False
    is_reference_eager: bool = False
    # No one is to paste it, so large values are better left in their files.
    prefers_files: bool = False
    # The seed and the range of each generator that may have made a value.
    generators: list[tuple[int, float, float]] = field(default_factory=list)

    def arrays(self, file: str, key: str) -> dict[str, Any]:
        """The arrays in one of the folder's files, by name."""
        entries = self.experiment.get(key, [])
        arrays = load_arrays(Path(self.folder, file), entries) if entries else []
        return {entry["name"]: array for entry, array in zip(entries, arrays, strict=True)}

    @property
    def program(self) -> Path:
        return Path(self.folder, self.experiment["model"])


class NoPlainFormError(Exception):
    """This draft cannot be written, so the next is tried."""
