"""One job's presence on one node of a cluster: copies of its files, and workers that use them.

Ray carries this file to the node, so it imports nothing of culpa's.
"""

import collections
import contextlib
import fcntl
import itertools
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from pathlib import Path
from typing import Any

Message = dict[str, Any]
# As for culpa's other scratch folders, so that any later run clears one that was left.
PREFIX, MARKER = "culpa-scratch-", "in-use"
# Gives a worker its socket as descriptor 3.
START = "import os, sys; os.dup2(int(sys.argv[1]), 3); os.execvp(sys.argv[2], sys.argv[2:])"


def lock(folder: Path) -> int:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        os.close(descriptor)
        raise
    return descriptor


def remove_abandoned() -> None:
    for marker in Path(tempfile.gettempdir()).glob(f"{PREFIX}*/{MARKER}"):
        with contextlib.suppress(OSError):
            held = lock(marker.parent)
            shutil.rmtree(marker.parent, ignore_errors=True)
            os.close(held)


class Child:
    def __init__(self, control: socket.socket) -> None:
        self._channel, theirs = socket.socketpair()
        reader, writer = os.pipe()
        with theirs:
            socket.send_fds(control, [b"\0"], [theirs.fileno(), writer])
        os.close(writer)
        self._lines = self._channel.makefile("rb")
        self._output: collections.deque[bytes] = collections.deque(maxlen=2)
        threading.Thread(target=self._drain, args=[reader], daemon=True).start()
        self._pid = self._receive()["pid"]

    def _drain(self, reader: int) -> None:
        while block := os.read(reader, 1 << 16):
            self._output.append(block)
        os.close(reader)

    def _receive(self) -> Message:
        for line in self._lines:
            with contextlib.suppress(ValueError):
                return dict(json.loads(line))
        raise RuntimeError(
            "the worker ended unexpectedly; expected Python 3.10 or later, with NumPy"
        )

    def ask(self, request: Message) -> Message:
        if "into" in request:
            Path(request["into"]).parent.mkdir(parents=True, exist_ok=True)
        with contextlib.suppress(OSError):  # If the child has died, the reply says how.
            self._channel.sendall(json.dumps(request).encode() + b"\n")
        reply = self._receive()
        if "exit" in reply:
            self._pid = 0
            reply["output"] = b"".join(self._output)[-4096:].decode(errors="replace")
        return reply

    def end(self) -> None:
        if self._pid:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._pid, signal.SIGKILL)
        self._channel.close()


class NodeAgent:
    """Its methods are called from several threads. A `path` is one on culpa's own machine."""

    def __init__(self) -> None:
        remove_abandoned()
        self._folder = Path(tempfile.mkdtemp(prefix=PREFIX))
        self._held = lock(self._folder)
        (self._folder / MARKER).touch()
        self._starting = threading.Lock()
        self._workers: dict[tuple[str, str], tuple[socket.socket, subprocess.Popen[bytes]]] = {}
        self._children: dict[int, Child] = {}
        self._numbers = itertools.count()

    def root(self) -> str:
        """What is put before a path to get that of its copy."""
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
                        [sys.executable, "-c", START, str(theirs.fileno()), *command],
                        pass_fds=[theirs.fileno()],
                        env=os.environ
                        | {"TMPDIR": str(self._folder), "ORT_DISABLE_TELEMETRY": "1"},
                    )
                self._workers[module, python] = ours, process
            return self._workers[module, python][0]

    def open(self, program: str, module: str, python: str) -> int:
        number = next(self._numbers)
        self._children[number] = Child(self._worker(program, module, python))
        return number

    def ask(self, number: int, request: Message) -> Message:
        return self._children[number].ask(request)

    def close(self, number: int) -> None:
        self._children.pop(number).end()

    def leave(self) -> None:
        for control, process in self._workers.values():
            control.close()
            process.terminate()
            process.wait()
        shutil.rmtree(self._folder, ignore_errors=True)
