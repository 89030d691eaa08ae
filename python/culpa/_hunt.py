"""`culpa.hunt`."""

import base64
import contextlib
import json
import os
import sys
import tempfile
import threading
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from culpa import _core
from culpa._report import Report

Function = Callable[[Any, tuple[Any, ...]], Any]
AnyPath = str | os.PathLike[str]
Sample = AnyPath | Mapping[str, Any]
Range = tuple[float, float]


@dataclass
class Request:
    """What `_core.hunt` takes: the options as text, and the objects that text cannot spell."""

    function: str
    keywords: dict[str, list[bytes]]
    target_options: dict[str, str]
    model: AnyPath = ""
    name: str = ""
    script_arguments: list[bytes] = field(default_factory=list)
    # A module in memory has a format, and a function that traces it. `captured` gets the traces of
    # the model and of the reference model.
    format: str = ""
    reference_format: str = ""
    captures: list[Callable[[], Any] | None] = field(default_factory=lambda: [None, None])
    captured: Future[Any] | None = None
    input_files: list[AnyPath] = field(default_factory=list)
    samples: list[Mapping[str, Any]] = field(default_factory=list)
    # An object with the methods `begin` and `found`, which the hunt's thread calls.
    listener: Any = None


class BackgroundHunt:
    """A hunt on its own thread, so that the caller can handle Ctrl-C and take culprits early."""

    def __init__(self, request: Request) -> None:
        self.report: Future[Report] = Future()
        self.captured: Future[Any] = Future()
        request.captured = self.captured
        self._cancellation = _core.Cancellation()
        # A daemon, since a generator that is never finished leaves its hunt waiting.
        self._thread = threading.Thread(target=self._run, args=(request,), daemon=True)
        self._thread.start()
        # PyTorch's modes are per thread, so the caller's thread traces while the workers start.
        try:
            self.captured.set_result([each() if each else None for each in request.captures])
        except BaseException as error:
            self.captured.set_exception(error)
            self.finish()
            raise

    def cancel(self) -> None:
        self._cancellation.request()

    def finish(self) -> None:
        """Stops the hunt if it still runs, and waits until its workers have gone."""
        self.cancel()
        self._thread.join()

    def _run(self, request: Request) -> None:
        try:
            self.report.set_result(Report(*_core.hunt(request, self._cancellation)))
        except BaseException as error:
            self.report.set_exception(error)


def hunt(
    model: Any,
    args: Any = None,
    *,
    target: AnyPath | Function | None = None,
    predicate: Function | None = None,
    kwargs: Mapping[str, Any] | None = None,
    dynamic_shapes: Any = None,
    backward: bool | None = None,
    inputs: Sample | Sequence[Sample] | None = None,
    reference: AnyPath | None = None,
    reference_model: Any = None,
    out: AnyPath | None = None,
    rtol: float | Mapping[str, float] | None = None,
    atol: float | Mapping[str, float] | None = None,
    input_shapes: Mapping[str, Sequence[int]] | None = None,
    val_range: Range | Mapping[str, Range] | None = None,
    seed: int | None = None,
    iterations: int | None = None,
    anonymize: bool | None = None,
    timeout: float | None = None,
    max_memory: int | str | None = None,
    max_seconds: float | None = None,
    jobs: int | None = None,
    cache: bool | None = None,
    **options: Any,
) -> Report:
    """Finds the nodes of `model` that `target` gets wrong, as `culpa hunt` does.

    `model` is what the command takes, an `onnx.ModelProto`, an `ExportedProgram`, or a module with
    its `args` and `kwargs`. For a script, `args` are its command-line arguments.

    `inputs` is a mapping from names to tensors, the path of an .npz file,
    or a list of those for several samples. For PyTorch, `target` may be a function from a module
    and example inputs to a compiled callable; in its place, `predicate` takes the same and says
    whether the module is bad.

    `reference_model` is another implementation to compare it with, in any of those forms. A module
    is called with the same `args` and `kwargs`. No `target` is needed then.

    Every other flag of the command is a keyword too, as in `save_inputs="inputs.npz"` for
    `--save-inputs`. One that is `None` has the command's default.

    Raises `ValueError` where the command exits with 2.
    """
    named = dict(locals())
    known = _core.hunt_keywords()
    if unknown := options.keys() - known:
        raise TypeError(f"hunt() got an unexpected keyword argument {min(unknown)!r}")
    options |= {name: named[name] for name in known if name in named and name != "inputs"}
    if args is None and isinstance(inputs, tuple) and any(map(_is_torch, (model, reference_model))):
        args, inputs = inputs, None
    samples = [inputs] if isinstance(inputs, Mapping | str | os.PathLike) else list(inputs or [])

    with prepare("hunt", model, (args, kwargs, dynamic_shapes), predicate, options) as request:
        request.input_files = [each for each in samples if not isinstance(each, Mapping)]
        request.samples = [dict(each) for each in samples if isinstance(each, Mapping)]
        running = BackgroundHunt(request)
        try:
            return running.report.result()
        finally:
            running.finish()


@contextlib.contextmanager
def prepare(
    function: str, model: Any, call: tuple[Any, Any, Any], predicate: Any, options: dict[str, Any]
) -> Iterator[Request]:
    """The request for a call of `function`. `call` is the args, kwargs and dynamic shapes."""
    with contextlib.ExitStack() as stack:
        target: dict[str, Any] = {}
        is_script = isinstance(model, str | os.PathLike) and os.fspath(model).endswith(".py")
        if is_script and predicate is None:
            options = options | {"target": options["target"] or "inductor"}
        other = options.get("reference_model")
        is_compared = other is not None
        if is_compared:
            name = type(other).__name__ if _is_torch(other) else _path_of(other, stack)
            options = options | {"reference_model": name}
        needs_no_target = options.get("check") or (is_compared and options["target"] is None)
        if not needs_no_target or predicate is not None:
            target = target_settings(options["target"], predicate, stack)
        target_options = target.pop("target_options", {})
        texts = {name: spelt(value) for name, value in (options | target).items()}
        keywords = {name: [*map(os.fsencode, values)] for name, values in texts.items() if values}
        request = Request(function, keywords, target_options)
        spec, backward = target.get("target", ""), bool(options.get("backward"))
        if _is_torch(other):
            request.reference_format = "torch"
            request.captures[1] = partial(_capture, (other, *call), "", backward, is_compared)
        if _is_torch(model):
            target_options |= inherited_options(spec)
            request.format, request.name = "torch", type(model).__name__
            request.captures[0] = partial(_capture, (model, *call), spec, backward, is_compared)
        elif is_script and call[1:] == (None, None):
            if isinstance(call[0], str):
                raise TypeError(f"args is {call[0]!r}; expected a list of the script's arguments")
            request.model = Path(model)
            request.script_arguments = [os.fsencode(str(each)) for each in call[0] or ()]
        elif any(each is not None for each in call) and not _is_torch(other):
            raise ValueError("args, kwargs and dynamic_shapes are for a module; expected `inputs`")
        else:
            request.model = _path_of(model, stack)
            request.name = "" if isinstance(model, str | os.PathLike) else "the model"
        yield request


def _path_of(model: Any, stack: contextlib.ExitStack) -> Path:
    if isinstance(model, str | os.PathLike):
        return Path(model)
    if not hasattr(model, "SerializeToString"):
        raise TypeError(f"expected a path or a model, found {type(model).__name__}")
    path = Path(stack.enter_context(tempfile.TemporaryDirectory()), "model.onnx")
    path.write_bytes(model.SerializeToString())
    return path


def _capture(source: str | tuple[Any, ...], target: str, backward: bool, is_compared: bool) -> Any:
    """`source` names a file, or is a module with its args, kwargs and dynamic shapes."""
    from culpa._torch import capture

    given = capture.load(source) if isinstance(source, str) else capture.ModelAndInputs(*source)
    if is_compared:
        return capture.capture_as_run(given)
    return capture.capture(given, target, with_gradients=backward)


def capture_file(name: str, target: str, backward: bool, is_compared: bool) -> Any:
    """Traces a PyTorch model that is named by its file. C++ calls this."""
    try:
        import torch  # noqa: F401
    except ImportError as error:
        advice = f"install it with: {sys.executable} -m pip install torch"
        raise ValueError(f"{name} needs PyTorch ({error}); {advice}") from error
    # Standard output is for the report.
    with contextlib.redirect_stdout(sys.stderr):
        return _capture(name, target, backward, is_compared)


def _is_torch(model: Any) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and (
        callable(model) or isinstance(model, torch.export.ExportedProgram)
    )


def target_settings(target: Any, predicate: Any, stack: contextlib.ExitStack) -> dict[str, Any]:
    if (target is None) == (predicate is None):
        raise ValueError("expected either a target or a predicate")
    if isinstance(target, str | os.PathLike):
        return {"target": os.fspath(target)}
    from culpa import _pickling
    from culpa.backends.function import LOCAL_FUNCTIONS

    function = predicate or target
    try:
        payload = json.dumps([sys.path, base64.b64encode(_pickling.dumps(function)).decode()])
    except Exception:
        payload = uuid.uuid4().hex  # No worker can load this, so the hunt stays in this process.
    LOCAL_FUNCTIONS[payload] = function
    stack.callback(LOCAL_FUNCTIONS.pop, payload, None)
    options = {"payload": payload, "role": "predicate" if predicate else "compile"}
    return {"target": "function", "target_options": options}


def inherited_options(target: str) -> dict[str, str]:
    """The options that give a PyTorch target's worker the settings of this process."""
    from culpa._torch.settings import options_for_worker

    return options_for_worker(*_core.parse_spec(target)) if target else {}


def spelt(setting: Any) -> list[str]:
    """The values of an option, as the command line spells them."""
    if setting is None:
        return []
    if isinstance(setting, str | os.PathLike):
        return [os.fspath(setting)]
    if isinstance(setting, Mapping):
        return [f"{name}:{text}" for name, value in setting.items() for text in spelt(value)]
    if not isinstance(setting, Sequence):
        return [str(setting)]
    if setting and all(isinstance(each, str | os.PathLike) for each in setting):
        return [os.fspath(each) for each in setting]
    return [f"[{','.join(map(str, setting))}]"]
