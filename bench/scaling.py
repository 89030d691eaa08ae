"""How culpa's own time and memory grow with the number of nodes."""

import sys
import tempfile
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests" / "python"))

from support.graphs import chain
from support.large import run_watched


def measure(nodes: int) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as folder:
        model = chain(Path(folder), nodes).model
        report, memory, seconds = run_watched(
            "check", model, "--target", "onnxruntime:opt=basic", "--reference", "onnx"
        )
    assert report["verdict"] == "pass"
    return seconds, memory / 1e6


if __name__ == "__main__":
    small, big = measure(10_000), measure(100_000)
    print("| culpa's own process | 10,000 nodes | 100,000 nodes | Growth |\n|---|---|---|---|")
    for what, before, after in zip(("CPU time, s", "Memory, MB"), small, big, strict=True):
        print(f"| {what} | {before:.3g} | {after:.3g} | {after / before:.1f} |")
