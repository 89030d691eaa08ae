"""The script for a bug that no plain one shows. It runs the model in a child, and judges it.

The child is free to crash or to hang, and the results are held to their noise element by element.
"""

import contextlib
import functools
import multiprocessing
import os
import signal
import sys
import time
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np

from .nesting import flatten, unflatten
from .processes import adopt_orphans, descendants_of, end_descendants, try_to_kill

HERE = Path(__file__).resolve().parent
FIXED, BUG, UNKNOWN = 0, 1, 2


def load_arrays(file: str | Path, entries: list[dict[str, Any]]) -> list[Any]:
    arrays = []
    with np.load(HERE / file) as archive:
        for entry in entries:
            array = archive[entry["name"] + ".npy"]
            if entry["dtype"] not in (array.dtype.name, "string"):
                import ml_dtypes

                array = array.view(getattr(ml_dtypes, entry["dtype"]))
            if "strides" in entry:
                length = 1 + int(np.dot(np.subtract(array.shape, 1), entry["strides"]))
                strides = [stride * array.itemsize for stride in entry["strides"]]
                values, memory = array, np.zeros(length, array.dtype)
                array = np.lib.stride_tricks.as_strided(memory, values.shape, strides)
                array[...] = values
            arrays.append(unflatten(array, entry["nesting"]) if "nesting" in entry else array)
    return arrays


def as_reals(array: Any) -> Any:
    flat = np.ascontiguousarray(array).reshape(-1)
    if flat.dtype.kind == "U":
        return np.zeros(flat.size)
    return (flat.view(flat.real.dtype) if flat.dtype.kind == "c" else flat).astype(np.float64)


def complaint(actual: Any, expected: Any, noise: Any, limits: dict[str, Any]) -> str:
    """An element's score is its error divided by how far rounding alone can move it."""
    is_nested = isinstance(actual, list | dict)
    (actual, nesting), (expected, wanted) = flatten(actual), flatten(expected)
    if is_nested and nesting != wanted:
        return f"expected the nesting {wanted}, got {nesting}"
    is_text = actual.dtype.kind == expected.dtype.kind == "U"
    if actual.shape != expected.shape or (actual.dtype != expected.dtype and not is_text):
        return f"expected {expected.dtype}{[*expected.shape]}, got {actual.dtype}{[*actual.shape]}"
    got, want = as_reals(actual), as_reals(expected)
    with np.errstate(all="ignore"):
        error = np.nan_to_num(np.abs(got - want), nan=np.inf, posinf=np.inf)
        error[(got == want) | (np.isnan(got) & np.isnan(want))] = 0
        if expected.dtype.kind in "iuU":  # Large integers that differ can round to one float.
            error = np.maximum(error, (actual != expected).reshape(-1))
        score = np.where((error == 0) | np.isinf(noise), 0, error / noise)
        outliers = score > float(limits["worst"])
        rms = np.sqrt(np.mean(np.where(outliers, 0, score) ** 2)) if score.size else 0
        products = (got - want) / noise * (want / noise)
        known = np.isfinite(products)
        factor = products[known].sum() / np.square(want / noise)[known].sum()
    # A few small outliers may be steps that rounding has flipped.
    flips = np.count_nonzero(error[~outliers])
    most = min(limits["strays"], 1 + flips / 8 + flips**0.5)
    are_strays = outliers.sum() <= most and all(error[outliers] <= float(limits["largest_stray"]))
    if are_strays and not rms > float(limits["rms"]):
        is_scaled = abs(factor) > float(limits["factor"])
        return f"it is {1 + factor:.4f} times the expected result" if is_scaled else ""
    worst = int(np.argmax(score)) * expected.size // score.size
    index = tuple(int(k) for k in np.unravel_index(worst, expected.shape))
    return f"at {list(index)}, expected {expected[index]}, got {actual[index]}"


def check_set_up(backend_type: Any, settings: dict[str, Any], deadlines: Connection) -> int:
    for name in (settings["model"], *settings["files"]):
        if not (HERE / name).is_file():
            raise FileNotFoundError(f"{name} is missing from {HERE}")
    backend_type(**settings["options"]).describe()  # It raises if a device is missing.
    return FIXED


def status_after(error: Exception, settings: dict[str, Any]) -> int:
    """An exception shows the bug only if nothing else explains it."""
    if cause := getattr(error, "culpa_cause", None):
        return BUG if cause == "bad" else UNKNOWN
    if isinstance(error, ModuleNotFoundError):
        return UNKNOWN
    if settings["has_wrong_results"] and not isinstance(error, ChildProcessError):
        print("The bug was a wrong result, so this is some other failure.")
        return UNKNOWN
    for name, size in settings["files"].items():
        if (HERE / name).stat().st_size != size:
            print(f"{name} has changed since it was saved, and may be damaged.")
            return UNKNOWN
    return BUG


def run_once(backend_type: Any, settings: dict[str, Any], deadlines: Connection) -> int:
    backend = backend_type(**settings["options"])
    inputs, outputs = settings["inputs"], settings["outputs"]
    expected = load_arrays("expected.npz", outputs)
    noise = np.load(HERE / "noise.npz")
    feeds = [load_arrays("inputs.npz", inputs) for _ in range(settings["calls"])]
    # Some bugs show only in a program that has been called on other inputs before.
    earlier = settings.get("earlier_inputs")
    first = load_arrays("earlier.npz", earlier) if earlier else feeds[0]
    examples = {entry["name"]: array for entry, array in zip(inputs, first, strict=True)}
    names = [entry["name"] for entry in outputs]
    compiled, status = None, FIXED
    for arrays in feeds:
        try:
            if compiled is None:
                deadlines.send(settings["compile_seconds"])
                compiled = backend.compile(str(HERE / settings["model"]), examples, names)
                if earlier:
                    compiled(first)
            deadlines.send(settings["run_seconds"])
            results = compiled(arrays + expected if settings["judges"] else arrays)
        except Exception as error:
            print(f"{type(error).__name__}: {error}")
            return status_after(error, settings)
        judged = [] if settings["judges"] else zip(outputs, results, expected, strict=True)
        for entry, actual, wanted in judged:
            if "limits" not in entry:
                continue
            if actual is None:
                print(f"Output {entry['name']!r} is not a tensor, so it cannot be compared.")
                status = UNKNOWN
            elif text := complaint(actual, wanted, noise[entry["name"] + ".npy"], entry["limits"]):
                print(f"Output {entry['name']!r} is wrong: {text}")
                return BUG
    return status


def child(task: Callable[[Connection], int], pipe: Connection) -> None:
    os.setpgid(0, 0)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    try:
        status = task(pipe)
    except Exception as error:
        print(f"Cannot run the reproducer: {error}")
        status = UNKNOWN
    pipe.send({"status": status})


def memory_of_descendants() -> int:
    pages = 0
    for pid in descendants_of(os.getpid()):
        with contextlib.suppress(OSError):
            _, resident, mapped = map(int, Path(f"/proc/{pid}/statm").read_text().split()[:3])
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
        elif memory_bytes and memory_of_descendants() > memory_bytes:
            print(f"It takes more than {memory_bytes >> 20} MiB of memory.")
            return BUG
    if status is None or process.exitcode != 0:
        print(f"The process ended with exit code {process.exitcode}.")
        return BUG
    return status


def run_in_child(task: Callable[[Connection], int], memory_bytes: int) -> int:
    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe(duplex=False)
    process = context.Process(target=child, args=(task, theirs))
    process.start()
    try:
        return watch(process, ours, memory_bytes)
    finally:
        assert process.pid
        try_to_kill(-process.pid)
        end_descendants()


def main(backend_type: Any, settings: dict[str, Any]) -> int:
    with contextlib.suppress(KeyError, OSError):
        os.chdir(settings["directory"])
    adopt_orphans()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(UNKNOWN))
    # Only children make a back end, since a process that has opened a GPU cannot fork.
    if run_in_child(functools.partial(check_set_up, backend_type, settings), 0) != FIXED:
        return UNKNOWN
    attempt = functools.partial(run_once, backend_type, settings)
    for _ in range(settings["attempts"]):
        if (status := run_in_child(attempt, settings["memory_bytes"])) != FIXED:
            return status
    print("The bug does not show.")
    return FIXED
