"""The hunts of ONNX models, and Polygraphy's reduction."""

import contextlib
import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from _timing import Row, Timeline, follow, quickest
from polygraphy.json import save_json
from support import models
from support.cases import ONNX_CASES, Saved
from support.command import CULPA
from support.graft import graft
from support.graphs import chain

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


def command_for(saved: Saved) -> list[str | Path]:
    options = ["--inputs", saved.inputs, "--target", "onnxruntime", "--no-cache", "--json"]
    return [CULPA, "hunt", saved.model, *options]


def hunt(saved: Saved, guilty: list[list[str]], *options: str | Path) -> Timeline:
    timeline = follow([*command_for(saved), *options])
    report = json.loads(timeline.output)
    assert report["verdict"] == ("fail" if guilty else "pass")
    assert [each["nodes"] for each in report["culprits"]] == guilty
    return timeline


def plain_run(saved: Saved) -> Timeline:
    timeline = follow([sys.executable, "-c", PLAIN, saved.model, saved.inputs])
    assert timeline.output == "done\n"
    return timeline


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


def fusion_bug(folder: Path) -> Iterator[Row]:
    saved, guilty = graft(models.minilm(), [BUG], folder / "minilm")
    with_folder = partial(hunt, saved, guilty, "--out", folder / "found")
    ours, written, plain = quickest(
        [partial(hunt, saved, guilty), with_folder, partial(plain_run, saved)], rounds=5
    )
    work = "A six-op bug in MiniLM"
    yield Row(work, ours.seconds, "A plain run", plain.seconds, goal=4)
    yield Row(
        f"{work}, with `--out`",
        written.seconds,
        "A plain run",
        plain.seconds,
        profile=written.profile(),
    )
    theirs = reduce_with_polygraphy(saved, guilty[0], folder)
    yield Row(work, ours.seconds, "Polygraphy", theirs, goal=45, is_peer=True)


def time_healthy(work: str, saved: Saved) -> Row:
    ours, plain = quickest([partial(hunt, saved, []), partial(plain_run, saved)], rounds=3)
    return Row(work, ours.seconds, "A plain run", plain.seconds, goal=10, profile=ours.profile())


def healthy_models(_: Path) -> Iterator[Row]:
    yield time_healthy("A healthy MiniLM", models.minilm())
    yield time_healthy("A healthy DINOv2-small", models.dinov2())
    yield time_healthy("A healthy encoder of Whisper-tiny", models.whisper_encoder())


def long_chain(folder: Path) -> Iterator[Row]:
    yield time_healthy("A healthy chain of 10,000 nodes", chain(folder, 10_000))


def bytes_of_values(saved: Saved) -> int:
    """Of the results of all nodes."""
    model = onnx.load(saved.model)
    names = [name for node in model.graph.node for name in node.output]
    model.graph.ClearField("output")
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names if name)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return sum(each.nbytes for each in session.run(None, dict(np.load(saved.inputs))))


def bytes_in(folder: Path) -> int:
    total = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with contextlib.suppress(FileNotFoundError):
                total += Path(parent, name).stat().st_blocks * 512
    return total


def peak_scratch(saved: Saved, folder: Path) -> int:
    folder.mkdir()
    environment, peak = os.environ | {"TMPDIR": str(folder)}, 0
    quiet = subprocess.DEVNULL
    with subprocess.Popen(command_for(saved), env=environment, stdout=quiet, stderr=quiet) as run:
        while run.poll() is None:
            peak = max(peak, bytes_in(folder))
            time.sleep(0.005)
    assert run.returncode in (0, 1)
    return peak


def scratch_space(folder: Path) -> Iterator[Row]:
    whisper = models.whisper_encoder()
    with_bug, _ = graft(whisper, [BUG], folder / "bug")
    for state, saved in (("healthy", whisper), ("with the six-op bug", with_bug)):
        ours, values = peak_scratch(saved, folder / state) / 1e9, bytes_of_values(saved) / 1e9
        work = f"Scratch space for Whisper's encoder, {state}"
        yield Row(work, ours, "Its values", values, goal=3, unit="GB")


WORK = [fusion_bug, healthy_models, long_chain, scratch_space]
