"""One child's conversation with culpa: a line of JSON for each request, and one for each answer."""

import dataclasses
import importlib
import itertools
import json
import os
import platform
import socket
import typing
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy

from . import wire
from .library import Library

Message = dict[str, Any]


def send(channel: socket.socket, message: Message) -> None:
    # The first line end closes whatever a dying child left half written.
    channel.sendall(b"\n" + json.dumps(message).encode() + b"\n")


def make_backend(module: ModuleType, options: dict[str, str]) -> Any:
    fields = {field.name: field for field in dataclasses.fields(module.Backend) if field.init}
    for key, value in options.items():
        if key not in fields:
            expected = ", ".join([*fields, "python"])
            raise ValueError(f"it has no option '{key}'; expected one of {expected}")
        choices = typing.get_args(fields[key].type)
        if choices and value not in choices:
            expected = ", ".join(filter(None, choices))
            raise ValueError(f"{key}={value} is not valid; expected one of {expected}")
    return module.Backend(**options)


def cause_of(error: BaseException) -> str:
    if isinstance(error, MemoryError):
        return "memory"
    if isinstance(error, ChildProcessError):
        return "crash"
    return str(getattr(error, "culpa_cause", "error"))


def installed_at(module: ModuleType) -> str:
    """Tells apart builds of a framework that carry one version number."""
    imported = [value for value in vars(module).values() if isinstance(value, ModuleType)]
    files = sorted(file for each in imported if (file := getattr(each, "__file__", None)))
    return " ".join(f"{file}:{Path(file).stat().st_mtime_ns}" for file in files)


def arguments_for(
    path: str, inputs: list[str], examples: list[Message], outputs: list[str]
) -> tuple[str, dict[str, Any], list[str]]:
    return path, dict(itertools.zip_longest(inputs, wire.read(examples))), outputs


def deliver(results: list[Any], into: str) -> Message:
    try:
        return {"outputs": wire.write(results, Path(into))}
    except OSError as error:  # A full disk is not the back end's fault.
        return {"error": f"cannot write {into}: {error.strerror}", "cause": "setup"}


class Session:
    def __init__(self, module: ModuleType) -> None:
        self.module = module
        self.compiled: Callable[[list[Any]], list[Any]] | None = None
        self.library: Library | None = None

    def describe(self, options: dict[str, str]) -> Message:
        environment = f"Python {platform.python_version()}, NumPy {numpy.__version__}"
        backend = make_backend(self.module, options)
        return {
            "environment": environment,
            "build": installed_at(self.module),
            "keeps_builds": hasattr(backend, "translate"),
            **backend.describe(),
        }

    def passes(self, options: dict[str, str], **program: Any) -> Message:
        backend = make_backend(self.module, options)
        path, inputs, _ = arguments_for(**program)
        return {"passes": backend.passes(path, inputs) if hasattr(backend, "passes") else []}

    def compile(self, options: dict[str, str], **program: Any) -> Message:
        backend = make_backend(self.module, options)
        self.compiled = backend.compile(*arguments_for(**program))
        return {"notes": getattr(backend, "notes", [])}

    def run(self, inputs: list[Message], into: str) -> Message:
        assert self.compiled is not None
        return deliver(self.compiled(wire.read(inputs)), into)

    def build(self, options: dict[str, str], members: list[Message]) -> Message:
        self._library(options).build(members)
        return {}

    def call(
        self, options: dict[str, str], path: str, build: str, inputs: list[Message], into: str
    ) -> Message:
        return deliver(self._library(options).call(path, build, wire.read(inputs)), into)

    def _library(self, options: dict[str, str]) -> Library:
        self.library = self.library or Library(make_backend(self.module, options))
        return self.library


def answer(session: Session, request: Message) -> Message:
    request.pop("attachments", None)  # Only a relay needs them.
    try:
        return dict(getattr(session, request.pop("do"))(**request))
    except BaseException as error:  # Even SystemExit: a framework that quits has failed.
        text = str(error).encode(errors="replace").decode()
        return {"error": text, "type": type(error).__name__, "cause": cause_of(error)}


def load(name: str) -> ModuleType | Exception:
    try:
        return importlib.import_module(f"..backends.{name}", __package__)
    except Exception as error:
        return error


def answerer(backend: ModuleType | Exception) -> Callable[[str | bytes], Message]:
    if isinstance(backend, Exception):
        cause = "missing" if isinstance(backend, ModuleNotFoundError) else "setup"
        return lambda _: {"error": str(backend), "cause": cause}
    session = Session(backend)
    return lambda request: answer(session, json.loads(request))


def serve(
    backend: ModuleType | Exception, channel: socket.socket, after_each: Callable[[], None]
) -> None:
    send(channel, {"pid": os.getpid()})
    respond = answerer(backend)
    for line in channel.makefile("rb"):
        reply = respond(line)
        after_each()  # Once it has the reply, culpa may end this process.
        send(channel, reply)


def local(name: str) -> Callable[[str], str]:
    """A session in the user's own process, for what cannot travel to a worker."""
    respond = answerer(load(name))
    return lambda request: json.dumps(respond(request))
