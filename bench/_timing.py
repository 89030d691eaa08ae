"""What the benchmarks share."""

import re
import subprocess
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any


def best_times(actions: list[Callable[[], object]], rounds: int) -> list[float]:
    """The actions take turns, so that a busy spell of the machine slows them alike."""
    best = [float("inf")] * len(actions)
    for _ in range(rounds):
        for i, action in enumerate(actions):
            start = time.perf_counter()
            action()
            best[i] = min(best[i], time.perf_counter() - start)
    return best


def format_time(seconds: float) -> str:
    return f"{seconds * 1e3:.1f} ms" if seconds >= 1e-3 else f"{seconds * 1e6:.1f} µs"


@dataclass
class Timeline:
    """When each stage of a hunt began, by the lines that it wrote to standard error."""

    starts: list[tuple[str, float]]
    seconds: float
    output: str

    def until(self, stage: str) -> float:
        return next(start for name, start in self.starts if name == stage)

    def profile(self) -> str:
        spent: dict[str, float] = defaultdict(float)
        stops = [start for _, start in self.starts[1:]] + [self.seconds]
        for (name, start), stop in zip(self.starts, stops, strict=True):
            spent[name] += stop - start
        return "\n".join(f"  {seconds:6.2f} s  {name}" for name, seconds in spent.items())


def follow(command: Sequence[Any], **options: Any) -> Timeline:
    with tempfile.TemporaryFile("w+") as output:
        start, starts = time.perf_counter(), [("Starting", 0.0)]
        with subprocess.Popen(
            command, stdout=output, stderr=subprocess.PIPE, text=True, **options
        ) as process:
            for line in process.stderr or ():
                if stage := re.match(r"(?:culpa:|\[ *[\d.]+ s\]) (?!Found)(.*)", line):
                    starts.append((stage[1], time.perf_counter() - start))
        seconds = time.perf_counter() - start
        output.seek(0)
        return Timeline(starts, seconds, output.read())
