"""Answers culpa's request for the drafts of a script."""

import contextlib
import functools
import importlib.metadata
import platform
from collections.abc import Callable, Iterator
from typing import Any

from . import tflite_model, torch_model, torch_script
from .calls import through_backend
from .plan import NoPlainFormError, Plan
from .script import Script
from .values import MOST_ENCODED_BYTES, NumpySource, TorchSource


def of_onnx_model(plan: Plan, room: float | None) -> Script:
    try:
        from . import onnx_model
    except ModuleNotFoundError:
        raise NoPlainFormError from None
    return onnx_model.write(plan, NumpySource(plan.generators, room))


def of_torch_model(plan: Plan, room: float | None) -> Script:
    return torch_model.write(plan, TorchSource(plan.generators, room))


def of_tflite_model(plan: Plan, room: float | None) -> Script:
    return tflite_model.write(plan, NumpySource(plan.generators, room))


MODEL_WRITERS = {"onnx": of_onnx_model, "tflite": of_tflite_model, "torch": of_torch_model}
SCRIPT_WRITERS = {"function": torch_script.of_function, "script": torch_script.of_whole_script}


def writers(plan: Plan) -> Iterator[Callable[[], Script]]:
    """Plainest first."""
    experiment = plan.experiment
    # These take a watch over the processes that the bug starts, or a judge of the back end's own.
    if plan.kind == "memory" or (plan.ends_process and plan.is_external):
        return
    if plan.format in SCRIPT_WRITERS:
        yield functools.partial(SCRIPT_WRITERS[plan.format], plan)
        return
    if experiment["judges"] or any("nesting" in each for each in experiment["outputs"]):
        return
    if plan.plain_calls and plan.format in MODEL_WRITERS:
        yield functools.partial(
            MODEL_WRITERS[plan.format], plan, 0 if plan.prefers_files else MOST_ENCODED_BYTES
        )
        yield functools.partial(MODEL_WRITERS[plan.format], plan, None)
    yield functools.partial(through_backend, plan, NumpySource(plan.generators))


def drafts(**fields: Any) -> dict[str, Any]:
    plan, texts = Plan(**fields), []
    for write in writers(plan):
        with contextlib.suppress(NoPlainFormError):
            texts.append(write().text(plan))
    return {"drafts": list(map(described, dict.fromkeys(texts))), "versions": versions(plan)}


def described(text: str) -> dict[str, Any]:
    needs_backend = "from backend import Backend" in text
    needs_files = needs_backend or "Path(__file__)" in text
    return {"text": text, "needs_backend": needs_backend, "needs_files": needs_files}


def versions(plan: Plan) -> list[str]:
    """What the frameworks' bug templates ask for, and culpa does not know without Python."""
    facts = {}
    for name in (*plan.packages, *["onnx"] * (plan.format == "onnx"), "numpy"):
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            facts[name] = importlib.metadata.version(name)
    facts["Python"] = platform.python_version()
    with contextlib.suppress(OSError):
        facts["OS"] = platform.freedesktop_os_release()["PRETTY_NAME"]
    facts["C library"] = " ".join(platform.libc_ver())
    return [f"{key}: {text}" for key, text in (facts | plan.plain_calls.get("facts", {})).items()]
