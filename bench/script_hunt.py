"""Times the hunt of a healthy script beside one eager and one compiled run of it.

All are whole processes, once with Inductor's caches empty and once with them filled.
"""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from _timing import best_times

SCRIPTS = Path(__file__).parents[1] / "tests" / "python" / "scripts"
WORKLOADS = {
    "20 steps of training under autocast": ["autocast_training.py"],
    "8 tokens from two layers of SmolLM2": ["generate.py", "float32"],
}
CULPA = Path(sys.executable).with_name("culpa")


def run(command: list[str | Path], cache: str, **variables: str) -> None:
    """With no `cache`, it has an empty one."""
    with tempfile.TemporaryDirectory() as empty:
        environment = os.environ | {"TORCHINDUCTOR_CACHE_DIR": cache or empty} | variables
        subprocess.run(command, check=True, capture_output=True, env=environment)


if __name__ == "__main__":
    print("| Script | Caches | Hunt | Eager | Compiled | Hunt over their sum |")
    print("|---|---|---|---|---|---|")
    for title, (name, *arguments) in WORKLOADS.items():
        plain = [sys.executable, SCRIPTS / name, *arguments]
        with tempfile.TemporaryDirectory() as filled:
            for state, cache, rounds in (("empty", "", 1), ("filled", filled, 2)):
                actions = [
                    partial(run, [CULPA, "hunt", SCRIPTS / name, "--", *arguments], cache),
                    partial(run, plain, cache, TORCHDYNAMO_DISABLE="1"),
                    partial(run, plain, cache),
                ]
                hunt, eager, compiled = best_times(list(actions), rounds)
                times = " | ".join(f"{each:.1f} s" for each in (hunt, eager, compiled))
                print(f"| {title} | {state} | {times} | {hunt / (eager + compiled):.2f} |")
