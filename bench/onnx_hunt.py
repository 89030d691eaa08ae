"""Times the hunt for a six-op fusion bug beside Polygraphy's reduction, and beside one plain run.

Each time is that of whole processes, with every cache empty.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests" / "python"))

import numpy as np
import onnx
from _timing import best_times
from polygraphy.json import save_json
from support import models
from support.cases import ONNX_CASES, Saved
from support.command import CULPA
from support.graft import graft

BUG = ONNX_CASES["ort-layernorm-keepdims-off"]
POLYGRAPHY = str(CULPA.with_name("polygraphy"))
PLAIN = """
import sys, numpy, onnxruntime as ort
for level in ("ORT_DISABLE_ALL", "ORT_ENABLE_ALL"):
    options = ort.SessionOptions()
    options.graph_optimization_level = getattr(ort.GraphOptimizationLevel, level)
    ort.InferenceSession(sys.argv[1], options).run(None, dict(numpy.load(sys.argv[2])))
"""


def hunt(saved: Saved, guilty: list[str]) -> tuple[float, float, int]:
    """The seconds until the culprit is located, those in all, and the compiles."""
    command = [CULPA, "hunt", saved.model, "--inputs", saved.inputs, "--target", "onnxruntime"]
    with tempfile.TemporaryFile() as output:
        start = time.perf_counter()
        process = subprocess.Popen(
            [*command, "--no-cache", "--json"], stdout=output, stderr=subprocess.PIPE, text=True
        )
        assert process.stderr is not None
        confirming = [time.perf_counter() for line in process.stderr if "Confirming" in line]
        process.wait()
        seconds = time.perf_counter() - start
        output.seek(0)
        report = json.load(output)
    assert [each["nodes"] for each in report["culprits"]] == [guilty]
    return confirming[0] - start, seconds, report["compiles"]


def reduce_with_polygraphy(saved: Saved, folder: Path) -> tuple[float, int]:
    """Its documented recipe. Gives the seconds, and the nodes that are left."""
    inputs = dict(np.load(saved.inputs))
    save_json([inputs], folder / "inputs.json")
    shapes = [f"{name}:{list(array.shape)}".replace(" ", "") for name, array in inputs.items()]
    steps = [
        f"surgeon sanitize {saved.model} -o folded.onnx --fold-constants"
        f" --override-input-shapes {' '.join(shapes)}",
        "run folded.onnx --onnxrt --load-inputs inputs.json --onnx-outputs mark all"
        " --save-outputs golden.json",
        "data merge inputs.json golden.json -o layerwise.json",
        "debug reduce folded.onnx -o reduced.onnx --mode=bisect --load-inputs layerwise.json"
        f" --check {POLYGRAPHY} run polygraphy_debug.onnx --onnxrt --load-inputs layerwise.json"
        " --load-outputs golden.json --rtol 1e-3 --atol 1e-3",
    ]
    start = time.perf_counter()
    for step in steps:
        subprocess.run([POLYGRAPHY, *step.split()], cwd=folder, check=True, capture_output=True)
    return time.perf_counter() - start, len(onnx.load(folder / "reduced.onnx").graph.node)


def main(folder: Path) -> None:
    minilm, (guilty,) = graft(models.minilm(), [BUG], folder / "minilm")
    piper, _ = graft(models.piper(), [BUG], folder / "piper")
    located, seconds, compiles = min(hunt(minilm, guilty) for _ in range(3))
    plain_run = [sys.executable, "-c", PLAIN, minilm.model, minilm.inputs]
    (plain,) = best_times([lambda: subprocess.run(plain_run, check=True)], 3)

    print("| Work | culpa | Against | Ratio |\n|---|---|---|---|")
    print(
        f"| Until located | {located:.1f} s | A plain run, {plain:.2f} s | {located / plain:.1f} |"
    )
    more = hunt(piper, guilty)[2]
    print(f"| In Piper | {more} compiles | MiniLM, {compiles} | {more - compiles:+} |", flush=True)
    theirs, nodes = reduce_with_polygraphy(minilm, folder)
    peer = f"Polygraphy, {theirs:.0f} s, to {nodes} nodes"
    print(f"| The whole hunt | {seconds:.1f} s | {peer} | {theirs / seconds:.1f} times faster |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
