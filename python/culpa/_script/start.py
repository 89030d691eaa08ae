"""Runs the script in this process, as `python SCRIPT` would."""

import importlib.abc
import os
import random
import runpy
import socket
import sys
import tempfile
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from .._worker.versions import require_supported_versions
from .conversation import Conversation, Plan

SEED = 0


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
    np.random.seed(SEED)


def converse(channel: socket.socket) -> NoReturn:
    conversation = Conversation(channel)
    plan = Plan(**conversation.pause({"pid": os.getpid()})["plan"])
    set_up(plan)
    first_request = conversation.pause({})

    def observe() -> None:
        require_supported_versions("torch")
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
