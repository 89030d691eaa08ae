"""Runs the experiment in a child process, which is free to crash, and judges the results."""

import contextlib
import multiprocessing
import os
import signal
import time
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np

HERE = Path(__file__).resolve().parent
FIXED, BUG, UNKNOWN = 0, 1, 2


def load_arrays(file: str, entries: list[dict[str, Any]]) -> list[Any]:
    arrays = []
    with np.load(HERE / file) as archive:
        for entry in entries:
            array = archive[entry["name"] + ".npy"]
            if array.dtype.name != entry["dtype"]:
                import ml_dtypes

                array = array.view(getattr(ml_dtypes, entry["dtype"]))
            if "strides" in entry:
                length = 1 + int(np.dot(np.subtract(array.shape, 1), entry["strides"]))
                strides = [stride * array.itemsize for stride in entry["strides"]]
                values, memory = array, np.zeros(length, array.dtype)
                array = np.lib.stride_tricks.as_strided(memory, values.shape, strides)
                array[...] = values
            arrays.append(array)
    return arrays


def as_reals(array: Any) -> Any:
    flat = np.ascontiguousarray(array).reshape(-1)
    return (flat.view(flat.real.dtype) if flat.dtype.kind == "c" else flat).astype(np.float64)


def complaint(actual: Any, expected: Any, noise: Any, limits: dict[str, Any]) -> str:
    """An element's score is its error divided by how far rounding alone can move it."""
    actual = np.asarray(actual)
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        return f"expected {expected.dtype}{[*expected.shape]}, got {actual.dtype}{[*actual.shape]}"
    got, want = as_reals(actual), as_reals(expected)
    with np.errstate(all="ignore"):
        error = np.nan_to_num(np.abs(got - want), nan=np.inf, posinf=np.inf)
        error[(got == want) | (np.isnan(got) & np.isnan(want))] = 0
        if expected.dtype.kind in "iu":  # Large integers that differ can round to one float.
            error = np.maximum(error, (actual != expected).reshape(-1))
        score = np.where((error == 0) | np.isinf(noise), 0, error / noise)
        rms = np.sqrt(np.mean(score**2)) if score.size else 0
    outliers = np.count_nonzero(score > float(limits["worst"]))
    if outliers <= limits["strays"] and not rms > float(limits["rms"]):
        return ""
    worst = int(np.argmax(score)) * expected.size // score.size
    index = tuple(int(k) for k in np.unravel_index(worst, expected.shape))
    return f"at {list(index)}, expected {expected[index]}, got {actual[index]}"


def run_once(backend: Any, experiment: dict[str, Any], deadlines: Connection) -> int:
    inputs, outputs = experiment["inputs"], experiment["outputs"]
    expected = load_arrays("expected.npz", outputs)
    noise = np.load(HERE / "noise.npz")
    feeds = [load_arrays("inputs.npz", inputs) for _ in range(experiment["calls"])]
    examples = {entry["name"]: array for entry, array in zip(inputs, feeds[0], strict=True)}
    names = [entry["name"] for entry in outputs]
    try:
        deadlines.send(experiment["compile_seconds"])
        compiled = backend.compile(str(HERE / experiment["model"]), examples, names)
        for arrays in feeds:
            deadlines.send(experiment["run_seconds"])
            results = compiled(arrays + expected if experiment["judges"] else arrays)
            judged = [] if experiment["judges"] else zip(outputs, results, expected, strict=True)
            for entry, actual, wanted in judged:
                if "limits" not in entry:
                    continue
                own_noise = noise[entry["name"] + ".npy"]
                if text := complaint(actual, wanted, own_noise, entry["limits"]):
                    print(f"Output {entry['name']!r} is wrong: {text}")
                    return BUG
    except Exception as error:
        print(f"{type(error).__name__}: {error}")
        return UNKNOWN if getattr(error, "culpa_cause", "") in ("skip", "setup") else BUG
    return FIXED


def child(backend: Any, experiment: dict[str, Any], pipe: Connection) -> None:
    os.setpgid(0, 0)
    try:
        status = run_once(backend, experiment, pipe)
    except Exception as error:
        print(f"Cannot run the experiment: {error}")
        status = UNKNOWN
    pipe.send({"status": status})


def memory_of_group(leader: int) -> int:
    pages = 0
    for statm in Path("/proc").glob("[0-9]*/statm"):
        with contextlib.suppress(OSError):
            if os.getpgid(int(statm.parent.name)) == leader:
                _, resident, mapped = map(int, statm.read_text().split()[:3])
                pages += resident - mapped
    return pages * os.sysconf("SC_PAGE_SIZE")


def watch(process: Any, pipe: Connection, memory_bytes: int) -> int:
    deadline, status = float("inf"), None
    while process.is_alive() or pipe.poll():
        if pipe.poll(0.02):
            message = pipe.recv()
            if isinstance(message, dict):
                status = int(message["status"])
            else:
                deadline = time.monotonic() + message
        elif time.monotonic() > deadline:
            print("It hangs.")
            return BUG
        elif memory_bytes and memory_of_group(process.pid) > memory_bytes:
            print(f"It takes more than {memory_bytes >> 20} MiB of memory.")
            return BUG
    if status is None or process.exitcode != 0:
        print(f"The process ended with exit code {process.exitcode}.")
        return BUG
    return status


def main(backend_type: Any, experiment: dict[str, Any]) -> int:
    with contextlib.suppress(KeyError, OSError):
        os.chdir(experiment["directory"])
    backend = backend_type(**experiment["options"])
    if "cmd" in experiment["options"]:
        backend.describe()  # A command that is missing must not pass for the bug.
    context = multiprocessing.get_context("fork")
    for _ in range(experiment["attempts"]):
        ours, theirs = context.Pipe(duplex=False)
        process = context.Process(target=child, args=(backend, experiment, theirs))
        process.start()
        try:
            status = watch(process, ours, experiment["memory_bytes"])
        finally:
            with contextlib.suppress(OSError):
                os.killpg(process.pid or 0, signal.SIGKILL)
        if status != FIXED:
            return status
    print("The bug does not show.")
    return FIXED
