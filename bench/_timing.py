"""What the benchmarks share."""

import os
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
    cpu_seconds: float
    output: str

    def profile(self) -> str:
        spent: dict[str, float] = defaultdict(float)
        stops = [start for _, start in self.starts[1:]] + [self.seconds]
        for (name, start), stop in zip(self.starts, stops, strict=True):
            spent[name] += stop - start
        spent["CPU time of all its processes"] = self.cpu_seconds
        return "\n".join(f"  {seconds:6.2f} s  {name}" for name, seconds in spent.items())


@dataclass
class Row:
    """A line of the table of hunts: culpa's cost, beside that of a plain run or of a peer."""

    work: str
    ours: float
    against: str
    theirs: float
    # The most times as much that culpa may take, or against a peer, the fewest times as little.
    goal: float | None = None
    is_peer: bool = False
    unit: str = "s"
    profile: str = ""

    def __str__(self) -> str:
        ratio = self.theirs / self.ours if self.is_peer else self.ours / self.theirs
        goal = ""
        if self.goal:
            is_met = ratio >= self.goal if self.is_peer else ratio <= self.goal
            goal = f"{self.goal:g}, {'met' if is_met else 'missed'}"
        cells = [
            self.work,
            f"{self.ours:.3g} {self.unit}",
            f"{self.against}, {self.theirs:.3g} {self.unit}",
            f"{ratio:.1f} times {'faster' if self.is_peer else 'as much'}",
            goal,
        ]
        return f"| {' | '.join(cells)} |"


def quickest(actions: Sequence[Callable[[], Timeline]], rounds: int) -> list[Timeline]:
    """As `best_times`, for processes."""
    turns = [[action() for action in actions] for _ in range(rounds)]
    return [min(runs, key=lambda run: run.seconds) for runs in zip(*turns, strict=True)]


def cpu_time_of_children() -> float:
    return os.times().children_user + os.times().children_system


def follow(command: Sequence[Any], **options: Any) -> Timeline:
    with tempfile.TemporaryFile("w+") as output:
        start, starts = time.perf_counter(), [("Starting", 0.0)]
        cpu_before = cpu_time_of_children()
        with subprocess.Popen(
            command, stdout=output, stderr=subprocess.PIPE, text=True, **options
        ) as process:
            for line in process.stderr or ():
                if stage := re.match(r"(?:culpa:|\[ *[\d.]+ s\]) (?!Found)(.*)", line):
                    starts.append((stage[1], time.perf_counter() - start))
        seconds = time.perf_counter() - start
        output.seek(0)
        return Timeline(starts, seconds, cpu_time_of_children() - cpu_before, output.read())
