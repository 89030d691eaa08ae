"""What the benchmarks share."""

import time
from collections.abc import Callable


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
