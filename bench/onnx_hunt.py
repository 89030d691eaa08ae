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
from _timing import Timeline, follow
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
print("done")
"""


def hunt(saved: Saved, guilty: list[str]) -> Timeline:
    command = [CULPA, "hunt", saved.model, "--inputs", saved.inputs, "--target", "onnxruntime"]
    timeline = follow([*command, "--no-cache", "--json"])
    assert [each["nodes"] for each in json.loads(timeline.output)["culprits"]] == [guilty]
    return timeline


def compiles_of(timeline: Timeline) -> int:
    return int(json.loads(timeline.output)["compiles"])


def reduce_with_polygraphy(saved: Saved, guilty: list[str], folder: Path) -> float:
    """The seconds that its documented recipe takes."""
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
    seconds = time.perf_counter() - start
    assert [node.name for node in onnx.load(folder / "reduced.onnx").graph.node] == guilty
    return seconds


def main(folder: Path) -> None:
    minilm, (guilty,) = graft(models.minilm(), [BUG], folder / "minilm")
    piper, _ = graft(models.piper(), [BUG], folder / "piper")
    plain_run = [sys.executable, "-c", PLAIN, minilm.model, minilm.inputs]
    # They take turns, so that a busy spell of the machine slows them alike.
    turns = [(hunt(minilm, guilty), follow(plain_run)) for _ in range(7)]
    assert all(plain.output == "done\n" for _, plain in turns)
    ours = min((each for each, _ in turns), key=lambda each: each.seconds)
    located = min(each.until("Confirming") for each, _ in turns)
    plain = min(each.seconds for _, each in turns)
    compiles, more = compiles_of(ours), compiles_of(hunt(piper, guilty))
    theirs = reduce_with_polygraphy(minilm, guilty, folder)

    print("| Work | culpa | Against | Result |\n|---|---|---|---|")
    print(
        f"| The whole hunt | {ours.seconds:.1f} s | Polygraphy, {theirs:.0f} s"
        f" | {theirs / ours.seconds:.0f} times faster |\n"
        f"| Until located | {located:.2f} s | A plain run, {plain:.2f} s"
        f" | {located / plain:.1f} times as long |\n"
        f"| In Piper | {more} compiles | MiniLM, {compiles} | {more - compiles:+} |\n"
    )
    print(ours.profile())


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
