"""A script's side of the talk with culpa: a line of JSON for each request, and for each answer."""

import importlib.abc
import json
import os
import random
import runpy
import socket
import sys
import tempfile
import traceback
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from .._worker.session import Message, answer, send

SEED = 0


@dataclass
class Plan:
    """As `ScriptPlan` in script/script_run.h."""

    command: list[str]
    directory: str
    printed: str
    temporary_folder: str = ""
    is_reference: bool = False
    most_calls: int = 0
    # The numbers of the calls that are compiled. None is all.
    compiled_calls: list[int] | None = None
    stage: str = ""
    switches: list[str] = field(default_factory=list)
    cache_tag: str = ""
    capture_from: int = 0


class Conversation:
    def __init__(self, channel: socket.socket) -> None:
        self._channel, self._lines = channel, channel.makefile("rb")
        self._pid = os.getpid()

    def is_ours(self) -> bool:
        """False in a process that the script has forked."""
        return os.getpid() == self._pid

    def pause(self, message: Message, handler: object = None) -> Message:
        """Sends `message`, and answers with the handler's methods until it is told to resume."""
        send(self._channel, message)
        for line in filter(bytes.strip, self._lines):
            if (request := json.loads(line))["do"] == "resume":
                return dict(request)
            send(self._channel, answer(handler, line))
        os._exit(0)

    def end(self, failure: str = "", *, is_cut: bool = False) -> NoReturn:
        for stream in (sys.stdout, sys.__stdout__):
            if stream and not stream.closed:
                stream.flush()
        if self.is_ours():
            self.pause({"kind": "end", "exception": failure, "is_cut": is_cut})
        os._exit(bool(failure))


class AfterImport(importlib.abc.MetaPathFinder):
    """A script may set variables that PyTorch reads as it loads, so the script is to import it."""

    def __init__(self, name: str, action: Callable[[], object]) -> None:
        self._name, self._action = name, action

    def find_spec(self, name: str, path: Any, target: Any = None) -> Any:
        if name != self._name:
            return None
        specs = (each.find_spec(name, path, target) for each in sys.meta_path if each is not self)
        spec: Any = next(filter(None, specs), None)
        if spec is not None:
            execute = spec.loader.exec_module
            spec.loader.exec_module = lambda module: (execute(module), self._action())
        return spec


def describe_failure(error: BaseException) -> str:
    """The exception, after the last line of the script's own that it came through."""
    frames = traceback.extract_tb(error.__traceback__)
    own = [each for each in frames if each.filename == sys.argv[0]]
    place = f" at {own[-1].filename}:{own[-1].lineno}" if own else ""
    return f"raised {type(error).__name__}{place}: {error}"


def set_up(plan: Plan) -> None:
    """Makes this process as `python SCRIPT` would have, but for the seeds."""
    os.chdir(plan.directory)
    # Inductor's caches are under it.
    os.environ.pop("TMPDIR", None)
    os.environ.update({"TMPDIR": plan.temporary_folder} if plan.temporary_folder else {})
    tempfile.tempdir = None
    with Path(plan.printed).open("wb") as file:
        os.dup2(file.fileno(), sys.stdout.fileno())
    sys.argv = plan.command
    sys.path[0] = str(Path(plan.command[0]).resolve().parent)
    random.seed(SEED)
    np.random.seed(SEED)  # noqa: NPY002 - the script may use this generator


def converse(channel: socket.socket) -> NoReturn:
    conversation = Conversation(channel)
    plan = Plan(**conversation.pause({"pid": os.getpid()})["plan"])
    set_up(plan)
    first_request = conversation.pause({})

    def observe() -> None:
        from .observer import Observer

        sys.modules["torch"].manual_seed(SEED)
        Observer(plan, conversation, first_request).install()

    sys.meta_path.insert(0, AfterImport("torch", observe))
    try:
        runpy.run_path(plan.command[0], run_name="__main__")
    except SystemExit as ending:
        conversation.end(f"exited with {ending.code!r}" if ending.code else "")
    except BaseException as error:
        conversation.end(describe_failure(error))
    conversation.end()
