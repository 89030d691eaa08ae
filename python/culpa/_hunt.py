"""`culpa.hunt`."""

import contextlib
import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from culpa import _core
from culpa._report import Report

AnyPath = str | os.PathLike[str]
Sample = AnyPath | Mapping[str, Any]
Range = tuple[float, float]


def hunt(
    model: Any,
    *,
    target: str,
    inputs: Sample | Sequence[Sample] | None = None,
    reference: str | None = None,
    out: AnyPath | None = None,
    rtol: float | Mapping[str, float] | None = None,
    atol: float | Mapping[str, float] | None = None,
    input_shapes: Mapping[str, Sequence[int]] | None = None,
    val_range: Range | Mapping[str, Range] | None = None,
    seed: int = 1,
    iterations: int = 1,
    anonymize: bool = False,
    timeout: float | None = None,
    max_memory: int | str | None = None,
    max_seconds: float | None = None,
    jobs: int = 1,
    cache: bool = True,
) -> Report:
    """Finds the nodes of `model` that `target` gets wrong, as `culpa hunt` does.

    `model` is a path or an `onnx.ModelProto`. `inputs` is a mapping from names to tensors, the path
    of an .npz file, or a list of those for several samples. The other arguments are the command's
    flags. Raises `ValueError` where the command exits with 2.
    """
    numbers = {
        "iterations": iterations,
        "jobs": jobs,
        "timeout": timeout,
        "max_seconds": max_seconds,
    }
    for name, number in numbers.items():
        if number is not None and not number > 0:
            raise ValueError(f"{name} is {number}; expected a positive number")
    samples = [inputs] if isinstance(inputs, Mapping | str | os.PathLike) else list(inputs or [])
    settings = {
        "target": target,
        "reference": reference,
        "input_files": [each for each in samples if not isinstance(each, Mapping)],
        "samples": [dict(each) for each in samples if isinstance(each, Mapping)],
        "out": out,
        "rtol": _spelt(rtol),
        "atol": _spelt(atol),
        "input_shapes": _spelt(input_shapes),
        "val_range": _spelt(val_range),
        "seed": seed,
        "iterations": iterations,
        "anonymize": anonymize,
        "timeout": float(timeout or 0),
        "max_memory": None if max_memory is None else str(max_memory),
        "max_seconds": float(max_seconds or 0),
        "jobs": jobs,
        "cache": cache,
    }
    with _as_file(model) as (path, name):
        return Report(*_core.hunt({**settings, "model": path, "name": name}))


def _spelt(setting: Any) -> list[str]:
    """A setting, overall or by name, as the command line spells it."""
    if setting is None:
        return []
    if isinstance(setting, Mapping):
        return [f"{name}:{_spelt(value)[0]}" for name, value in setting.items()]
    if isinstance(setting, Sequence):
        return [f"[{','.join(map(str, setting))}]"]
    return [str(setting)]


@contextlib.contextmanager
def _as_file(model: Any) -> Iterator[tuple[Path, str]]:
    """The model's file, and what to call it."""
    if isinstance(model, str | os.PathLike):
        yield Path(model), ""
    elif hasattr(model, "SerializeToString"):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "model.onnx")
            path.write_bytes(model.SerializeToString())
            yield path, "the model"
    else:
        raise TypeError(f"expected a path or an onnx.ModelProto, found {type(model).__name__}")
