"""A script's side of the talk with culpa: a line of JSON for each request, and for each answer."""

import json
import os
import socket
import sys
from dataclasses import dataclass, field
from typing import NoReturn

from .._worker.session import Message, answer, send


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
