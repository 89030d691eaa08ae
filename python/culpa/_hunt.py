"""`culpa.hunt`."""

import base64
import contextlib
import json
import os
import sys
import tempfile
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from culpa._job import Job
from culpa._report import Report

Function = Callable[[Any, tuple[Any, ...]], Any]
AnyPath = str | os.PathLike[str]
Sample = AnyPath | Mapping[str, Any]
Range = tuple[float, float]


def hunt(
    model: Any,
    args: Any = None,
    *,
    target: str | Function | None = None,
    predicate: Function | None = None,
    kwargs: Mapping[str, Any] | None = None,
    dynamic_shapes: Any = None,
    backward: bool = False,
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

    `model` is what the command takes, an `onnx.ModelProto`, an `ExportedProgram`, or a module with
    its `args` and `kwargs`. `inputs` is a mapping from names to tensors, the path of an .npz file,
    or a list of those for several samples. For PyTorch, `target` may be a function from a module
    and example inputs to a compiled callable; in its place, `predicate` takes the same and says
    whether the module is bad. The other arguments are the command's flags.

    Raises `ValueError` where the command exits with 2.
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
    if args is None and isinstance(inputs, tuple) and _is_torch(model):
        args, inputs = inputs, None
    samples = [inputs] if isinstance(inputs, Mapping | str | os.PathLike) else list(inputs or [])
    chosen = {
        "reference": reference,
        "input_files": [each for each in samples if not isinstance(each, Mapping)],
        "samples": [dict(each) for each in samples if isinstance(each, Mapping)],
        "out": out,
        "rtol": spelt(rtol),
        "atol": spelt(atol),
        "input_shapes": spelt(input_shapes),
        "val_range": spelt(val_range),
        "seed": seed,
        "iterations": iterations,
        "anonymize": anonymize,
        "timeout": float(timeout or 0),
        "max_memory": None if max_memory is None else str(max_memory),
        "max_seconds": float(max_seconds or 0),
        "jobs": jobs,
        "cache": cache,
    }
    with prepare(model, (args, kwargs, dynamic_shapes), target, predicate, backward) as settings:
        job = Job(settings | chosen)
        try:
            return job.outcome.result()
        finally:
            job.finish()


@contextlib.contextmanager
def prepare(
    model: Any, call: tuple[Any, Any, Any], target: Any, predicate: Any, backward: bool
) -> Iterator[dict[str, Any]]:
    """The settings for a model and a target. `call` is the args, kwargs and dynamic shapes."""
    with contextlib.ExitStack() as stack:
        settings = target_settings(target, predicate, stack)
        settings["backward"] = backward
        if _is_torch(model):
            from culpa._torch import capture

            subject = capture.Subject(model, *call)
            trace = partial(capture.capture, subject, settings["target"], with_gradients=backward)
            yield settings | {"capture": trace, "name": type(model).__name__}
        elif any(each is not None for each in call):
            raise ValueError("args, kwargs and dynamic_shapes are for a module; expected `inputs`")
        elif isinstance(model, str | os.PathLike):
            yield settings | {"model": Path(model)}
        elif hasattr(model, "SerializeToString"):
            path = Path(stack.enter_context(tempfile.TemporaryDirectory()), "model.onnx")
            path.write_bytes(model.SerializeToString())
            yield settings | {"model": path, "name": "the model"}
        else:
            raise TypeError(f"expected a path or a model, found {type(model).__name__}")


def capture_file(name: str, target: str, backward: bool) -> Any:
    """The command line's way to a PyTorch model."""
    try:
        from culpa._torch import capture
    except ImportError as error:
        advice = f"install it with: {sys.executable} -m pip install torch"
        raise ValueError(f"{name} needs PyTorch ({error}); {advice}") from error
    # ComparePolicy output is for the report.
    with contextlib.redirect_stdout(sys.stderr):
        return capture.capture(capture.load(name), target, with_gradients=backward)


def _is_torch(model: Any) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and (
        callable(model) or isinstance(model, torch.export.ExportedProgram)
    )


def target_settings(target: Any, predicate: Any, stack: contextlib.ExitStack) -> dict[str, Any]:
    if (target is None) == (predicate is None):
        raise ValueError("expected either a target or a predicate")
    if isinstance(target, str):
        return {"target": target}
    import cloudpickle

    from culpa.backends.function import LOCAL_FUNCTIONS

    function = predicate or target
    try:
        payload = json.dumps([sys.path, base64.b64encode(cloudpickle.dumps(function)).decode()])
    except Exception:
        payload = uuid.uuid4().hex  # No worker can load this, so the hunt stays in this process.
    LOCAL_FUNCTIONS[payload] = function
    stack.callback(LOCAL_FUNCTIONS.pop, payload, None)
    options = {"payload": payload, "role": "predicate" if predicate else "compile"}
    return {"target": "function", "target_options": options}


def spelt(setting: Any) -> list[str]:
    """A setting, overall or by name, as the command line spells it."""
    if setting is None:
        return []
    if isinstance(setting, Mapping):
        return [f"{name}:{spelt(value)[0]}" for name, value in setting.items()]
    if isinstance(setting, Sequence):
        return [f"[{','.join(map(str, setting))}]"]
    return [str(setting)]
