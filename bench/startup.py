"""Times `culpa --help` beside Polygraphy's, as whole processes."""

import subprocess
import sys
from functools import partial
from pathlib import Path

from _timing import best_times, format_time


def ask_for_help(program: str) -> None:
    subprocess.run(
        [Path(sys.executable).with_name(program), "--help"], check=True, capture_output=True
    )


if __name__ == "__main__":
    ours, theirs = best_times([partial(ask_for_help, each) for each in ("culpa", "polygraphy")], 10)
    print("| `culpa --help` | `polygraphy --help` | Times faster |\n|---|---|---|")
    print(f"| {format_time(ours)} | {format_time(theirs)} | {theirs / ours:.1f} |")
