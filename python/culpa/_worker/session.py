"""One child's conversation with culpa: a line of JSON for each request, and one for each answer."""

import contextlib
import dataclasses
import functools
import importlib
import importlib.machinery
import inspect
import itertools
import json
import os
import socket
import typing
from collections.abc import Callable, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

from ..backends import Compiled, SetupError
from ..backends._errors import Cause
from . import wire
from .library import Library
from .versions import require_supported_versions

Message = dict[str, Any]
Responder = Callable[[str | bytes], Message]
SERVICES = {"--registry": ".registry", "--writer": ".._reproducer.writer"}
PRECISIONS = ("float16", "bfloat16", "tf32", "float32", "float64")


def send(channel: socket.socket, message: Message) -> None:
    # The first line end closes whatever a dying child left half written.
    channel.sendall(b"\n" + json.dumps(message, default=str).encode() + b"\n")


def option_types(module: ModuleType) -> dict[str, Any]:
    fields = dataclasses.fields(module.Backend) if dataclasses.is_dataclass(module.Backend) else ()
    return {field.name: field.type for field in fields if field.init}


def make_backend(module: ModuleType, options: dict[str, str]) -> Any:
    kinds = option_types(module)
    for key, value in options.items():
        if key not in kinds:
            expected = ", ".join(dict.fromkeys([*kinds, "precision", "python"]))
            raise ValueError(f"it has no option '{key}'; expected one of {expected}")
        with contextlib.suppress(
            NameError
        ):  # An annotation names what only a type checker imports.
            kinds[key] = typing.get_type_hints(module.Backend)[key]
        choices = typing.get_args(kinds[key])
        if typing.get_origin(kinds[key]) is typing.Literal and value not in choices:
            expected = ", ".join(filter(None, map(str, choices)))
            raise ValueError(f"{key}={value} is not valid; expected one of {expected}")
    return module.Backend(**options)


def description_of(backend: Any) -> Message:
    """What `describe` returns, checked, so that a mistake in it is not taken for culpa's own."""
    given = backend.describe()
    if not isinstance(given, dict) or "version" not in given:
        raise ValueError(f"describe() returned {given!r}; expected a dict with the key 'version'")
    if (precision := given.get("precision")) and precision not in PRECISIONS:
        raise ValueError(
            f"describe() gave the precision {precision!r}; expected one of {PRECISIONS}"
        )
    fallbacks = given.get("fallback_options", [])
    if not all(isinstance(options, dict) for options in fallbacks):
        raise ValueError(
            f"describe() gave fallback_options={fallbacks!r}; expected a list of dicts"
        )
    return given | {
        "version": str(given["version"]),
        "code": str(given.get("code") or ""),
        "wants_examples": bool(given.get("wants_examples", getattr(backend, "wants_examples", 0))),
        "fallback_options": [{k: str(v) for k, v in options.items()} for options in fallbacks],
    }


def cause_of(error: BaseException, unsupported_phrases: Sequence[str]) -> Cause:
    if isinstance(error, MemoryError):
        return "memory"
    if isinstance(error, ChildProcessError):
        return "crash"
    is_unsupported = any(each.lower() in str(error).lower() for each in unsupported_phrases)
    return getattr(error, "culpa_cause", "unsupported" if is_unsupported else "error")


def build_of(backend: type) -> str:
    """Tells apart builds of a framework that carry one version number, by the files it imports."""
    homes = filter(None, map(inspect.getmodule, backend.__mro__[:-1]))
    values = [value for home in homes for value in vars(home).values()]
    named = [
        value
        for value in values
        if isinstance(value, ModuleType | type) or inspect.isroutine(value)
    ]
    loaders = [getattr(inspect.getmodule(value), "__loader__", None) for value in named]
    from_disk = importlib.machinery.SourceFileLoader | importlib.machinery.ExtensionFileLoader
    files = {Path(loader.path) for loader in loaders if isinstance(loader, from_disk)}
    # The worker's own files are written anew for each job.
    kept = sorted(file for file in files if not file.is_relative_to(Path(__file__).parents[1]))
    return " ".join(f"{file}:{file.stat().st_mtime_ns}" for file in kept)


def arguments_for(
    path: str, inputs: list[str], examples: list[Message], outputs: list[str]
) -> tuple[str, dict[str, Any], list[str]]:
    return path, dict(itertools.zip_longest(inputs, wire.read(examples))), outputs


def write_results(results: list[Any], into: str) -> Message:
    if not isinstance(results, list | tuple):
        raise SetupError(
            f"the back end returned a {type(results).__name__}; expected a list of arrays"
        )
    try:
        return {"outputs": wire.write(results, Path(into))}
    except OSError as error:  # A full disk is not the back end's fault.
        raise SetupError(f"cannot write {into}: {error.strerror}") from None


class Session:
    def __init__(self, module: ModuleType) -> None:
        self.module = module
        self.unsupported_phrases = getattr(module.Backend, "unsupported_phrases", ())
        self.compiled: Compiled | None = None
        self.library: Library | None = None

    def describe(self, options: dict[str, str]) -> Message:
        # A user may declare the precision of any back end. Only some can also set it.
        if "precision" not in option_types(self.module):
            options.pop("precision", None)
        try:
            notes = require_supported_versions()
            backend = make_backend(self.module, options)
            description = description_of(backend)
        except ValueError as error:
            raise SetupError(error) from None
        except ModuleNotFoundError as error:
            return unusable(error)
        return {
            "options": options,
            "notes": notes,
            "build": build_of(type(backend)),
            "keeps_builds": hasattr(backend, "translate"),
            "plain_calls": getattr(backend, "_plain_calls", dict)(),
            **description,
        }

    def passes(self, options: dict[str, str], **program: Any) -> Message:
        backend = make_backend(self.module, options)
        path, inputs, _ = arguments_for(**program)
        names = backend.passes(path, inputs) if hasattr(backend, "passes") else []
        return {"passes": list(map(str, names))}

    def review(self, method: str, options: dict[str, str], **program: Any) -> Message:
        ask = getattr(make_backend(self.module, options), method, lambda *_: "")
        return {"answer": ask(*arguments_for(**program)[:2])}

    check_model = functools.partialmethod(review, "_check_model")
    check_nodes = functools.partialmethod(review, "_check_nodes")
    open_results = functools.partialmethod(review, "_open_results")
    left_out = functools.partialmethod(review, "_left_out")

    def compile(self, options: dict[str, str], **program: Any) -> Message:
        backend = make_backend(self.module, options)
        self.compiled = backend.compile(*arguments_for(**program))
        if not callable(self.compiled):
            raise SetupError(
                f"the back end's compile() returned {self.compiled!r}; expected a function"
            )
        return {
            "notes": list(map(str, getattr(backend, "notes", []))),
            "device": str(getattr(backend, "ran_on", "")),
            "fallback": getattr(backend, "_fallback", ""),
        }

    def run(self, inputs: list[Message], into: str) -> Message:
        assert self.compiled is not None
        return write_results(self.compiled(wire.read(inputs)), into)

    def build(self, options: dict[str, str], members: list[Message]) -> Message:
        self._library(options).build(members)
        return {}

    def call(
        self, options: dict[str, str], path: str, build: str, inputs: list[Message], into: str
    ) -> Message:
        return write_results(self._library(options).call(path, build, wire.read(inputs)), into)

    def _library(self, options: dict[str, str]) -> Library:
        self.library = self.library or Library(make_backend(self.module, options))
        return self.library


def answer(handler: object, line: str | bytes) -> Message:
    """A request names a method of the handler, and gives its arguments."""
    request = json.loads(line)
    request.pop("attachments", None)  # Only a relay needs them.
    try:
        return dict(getattr(handler, request.pop("do"))(**request))
    except BaseException as error:  # Even SystemExit: a framework that quits has failed.
        text = str(error).encode(errors="replace").decode()
        cause = cause_of(error, getattr(handler, "unsupported_phrases", ()))
        return {"error": text, "type": type(error).__name__, "cause": cause}


def unusable(error: Exception) -> Message:
    cause: Cause = "missing" if isinstance(error, ModuleNotFoundError) else "setup"
    return {"error": str(error), "cause": cause}


def load(name: str) -> ModuleType:
    """A back end, by the name of its module among the worker's or by the path of its file."""
    if not name.endswith(".py"):
        return importlib.import_module(f"..backends.{name}", __package__)
    module = ModuleType(Path(name).stem)
    exec(Path(name).read_bytes(), vars(module))
    return module


def responder(name: str, will_fork: bool) -> Responder:
    if name in SERVICES:
        return functools.partial(answer, importlib.import_module(SERVICES[name], __package__))
    try:
        try:
            module = load(name)
        except Exception:
            require_supported_versions()  # A version that is too old is the likelier cause.
            raise
    except Exception as error:
        reply = unusable(error)
        return lambda _: reply
    if will_fork:
        with contextlib.suppress(Exception):  # It only saves time, and most have none.
            module.Backend.warm_up()
    return functools.partial(answer, Session(module))


def serve(respond: Responder, channel: socket.socket) -> None:
    send(channel, {"pid": os.getpid()})
    for line in channel.makefile("rb"):
        send(channel, respond(line))


def local(name: str) -> Callable[[str], str]:
    """A session in the user's own process, for what cannot travel to a worker."""
    respond = responder(name, will_fork=False)
    return lambda request: json.dumps(respond(request), default=str)
