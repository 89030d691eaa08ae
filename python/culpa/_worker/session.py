"""One child's conversation with culpa: a line of JSON for each request, and one for each answer."""

import dataclasses
import json
import os
import platform
import socket
import typing
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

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


class Session:
    def __init__(self, module: ModuleType) -> None:
        self.module = module
        self.compiled: Callable[[list[Any]], list[Any]] | None = None

    def describe(self, options: dict[str, str]) -> Message:
        import numpy

        environment = f"Python {platform.python_version()}, NumPy {numpy.__version__}"
        common = {"environment": environment, "build": installed_at(self.module)}
        return {**common, **make_backend(self.module, options).describe()}

    def passes(self, options: dict[str, str], path: str) -> Message:
        backend = make_backend(self.module, options)
        return {"passes": backend.passes(path) if hasattr(backend, "passes") else []}

    def compile(
        self, options: dict[str, str], path: str, inputs: list[str], outputs: list[str]
    ) -> Message:
        backend = make_backend(self.module, options)
        self.compiled = backend.compile(path, inputs, outputs)
        return {"notes": getattr(backend, "notes", [])}

    def run(self, inputs: list[Message], into: str) -> Message:
        from . import wire

        assert self.compiled is not None
        results = self.compiled(wire.read(inputs))
        try:
            return {"outputs": wire.write(results, Path(into))}
        except OSError as error:  # A full disk is not the back end's fault.
            return {"error": f"cannot write {into}: {error.strerror}", "cause": "setup"}


def answer(session: Session, request: Message) -> Message:
    try:
        return dict(getattr(session, request.pop("do"))(**request))
    except BaseException as error:  # Even SystemExit: a framework that quits has failed.
        text = str(error).encode(errors="replace").decode()
        return {"error": text, "type": type(error).__name__, "cause": cause_of(error)}


def serve(backend: ModuleType | Exception, channel: socket.socket) -> None:
    send(channel, {"pid": os.getpid()})
    if isinstance(backend, Exception):
        cause = "missing" if isinstance(backend, ModuleNotFoundError) else "setup"
        channel.recv(1)
        send(channel, {"error": str(backend), "cause": cause})
        return
    session = Session(backend)
    for line in channel.makefile("rb"):
        send(channel, answer(session, json.loads(line)))
