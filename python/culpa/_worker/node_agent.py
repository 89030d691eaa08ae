"""The part of a job that runs on a node of a cluster: copies of its files, and their workers.

Ray carries this file and processes.py to the node, and nothing else. It only passes requests on.
Time limits and the meaning of an exit are decided on culpa's own machine.
"""

import contextlib
import fcntl
import itertools
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .processes import end_family

Message = dict[str, Any]
# Named and locked as in support/scratch.cpp, so that culpa and agents clear what either has left.
PREFIX, MARKER = "culpa-scratch-", "in-use"
OUTPUT_KEPT = 4096
# A worker expects its socket as descriptor 3, which Popen cannot arrange.
WITH_STDIN_AS_SOCKET = ["sh", "-c", 'exec "$@" 3<&0 </dev/null', "sh"]


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Raises OSError if a live process holds the folder."""
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(descriptor)


class Child:
    """One session, which the worker at the other end of `control` forks and reaps."""

    def __init__(self, control: socket.socket) -> None:
        self._channel, theirs = socket.socketpair()
        reader, writer = os.pipe()
        with theirs:
            socket.send_fds(control, [b"\0"], [theirs.fileno(), writer])
        os.close(writer)
        self._lines = self._channel.makefile("rb")
        self._output = b""
        threading.Thread(target=self._drain, args=[reader], daemon=True).start()
        self._pid = self._receive()["pid"]

    def _drain(self, reader: int) -> None:
        while block := os.read(reader, 1 << 16):
            self._output = (self._output + block)[-OUTPUT_KEPT:]
        os.close(reader)

    def _receive(self) -> Message:
        for line in self._lines:
            with contextlib.suppress(ValueError):
                return dict(json.loads(line))
        raise RuntimeError(
            "the worker ended unexpectedly; expected Python 3.10 or later, with NumPy"
        )

    def ask(self, request: Message) -> Message:
        with contextlib.suppress(OSError):  # If the child has died, the reply says how.
            self._channel.sendall(json.dumps(request).encode() + b"\n")
        reply = self._receive()
        if "exit" in reply:
            self._pid = 0
            reply["last_line"] = self._output.decode(errors="replace").strip().split("\n")[-1]
        return reply

    def end(self) -> None:
        if self._pid:
            end_family(self._pid)
        self._channel.close()


class NodeAgent:
    """Its methods are called from several threads. A `path` is one on culpa's own machine."""

    def __init__(self) -> None:
        for marker in Path(tempfile.gettempdir()).glob(f"{PREFIX}*/{MARKER}"):
            with contextlib.suppress(OSError), locked(marker.parent):
                shutil.rmtree(marker.parent, ignore_errors=True)
        self._folder = Path(tempfile.mkdtemp(prefix=PREFIX))
        self._cleanup = contextlib.ExitStack()
        self._cleanup.enter_context(locked(self._folder))
        self._cleanup.callback(shutil.rmtree, self._folder, ignore_errors=True)
        (self._folder / MARKER).touch()
        self._starting = threading.Lock()
        self._workers: dict[tuple[str, str], socket.socket] = {}
        self._children: dict[int, Child] = {}
        self._numbers = itertools.count()

    def root(self) -> str:
        """The prefix that turns a path into the path of its copy."""
        return str(self._folder / "files")

    def write(self, path: str, offset: int, data: bytes) -> None:
        copy = Path(self.root() + path)
        copy.parent.mkdir(parents=True, exist_ok=True)
        with copy.open("r+b" if offset else "wb") as file:
            file.seek(offset)
            file.write(data)

    def read(self, path: str, offset: int, size: int) -> bytes:
        with Path(self.root() + path).open("rb") as file:
            file.seek(offset)
            return file.read(size)

    def remove(self, paths: list[str]) -> None:
        for path in paths:
            Path(self.root() + path).unlink(missing_ok=True)

    def _worker(self, program: str, module: str, python: str) -> socket.socket:
        with self._starting:
            if (module, python) not in self._workers:
                ours, theirs = socket.socketpair()
                command = [python or sys.executable, self.root() + program, module]
                with theirs:
                    process = subprocess.Popen(
                        WITH_STDIN_AS_SOCKET + command,
                        stdin=theirs.fileno(),
                        env=os.environ | {"TMPDIR": str(self._folder)},
                    )
                self._cleanup.enter_context(process)
                self._cleanup.callback(process.terminate)
                self._workers[module, python] = self._cleanup.enter_context(ours)
            return self._workers[module, python]

    def open(self, program: str, module: str, python: str) -> int:
        number = next(self._numbers)
        self._children[number] = Child(self._worker(program, module, python))
        return number

    def ask(self, number: int, request: Message) -> Message:
        if "into" in request:
            Path(request["into"]).parent.mkdir(parents=True, exist_ok=True)
        return self._children[number].ask(request)

    def close(self, number: int) -> None:
        self._children.pop(number).end()

    def leave(self) -> None:
        """Ends the workers, and then removes the files."""
        self._cleanup.close()
