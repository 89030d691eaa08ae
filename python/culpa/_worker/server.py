"""Imports a framework once, then forks a child for each session that culpa asks for.

The server runs nothing itself, so a crash, a hang or a corrupted heap costs one child.
"""

import contextlib
import functools
import gc
import importlib
import mmap
import os
import resource
import select
import signal
import socket
import sys
import warnings
from collections.abc import Callable
from typing import NoReturn

from . import session
from .processes import adopt_orphans, end_descendants, try_to_kill
from .telemetry import switch_off_telemetry

CONTROL_FD = 3


class Server:
    def __init__(self, name: str) -> None:
        self.converse: Callable[[socket.socket], None]
        if name == "--script":
            self.converse = importlib.import_module(".._script.start", __package__).converse
        else:
            self.respond = session.responder(name, will_fork=True)
            self.converse = functools.partial(session.serve, self.answer)
        self.control = socket.socket(fileno=CONTROL_FD)
        self.control.set_inheritable(False)
        self.children: dict[int, socket.socket] = {}
        self.signals, self.signal_writer = socket.socketpair()
        self.poller = select.poll()
        # Importing ml_dtypes takes longer than most compiles, and few models need it. So the server
        # imports it only once a child has, which the child notes in this shared byte.
        self.needs_ml_dtypes = mmap.mmap(-1, 1)

    def serve(self) -> None:
        # A daemon that a tool starts may serve later sessions too, so it lives as long as we do.
        adopt_orphans()
        self.signal_writer.setblocking(False)
        signal.set_wakeup_fd(self.signal_writer.fileno())
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.signal(signal.SIGTERM, lambda *_: sys.exit())
        self.poller.register(self.control, select.POLLIN)
        self.poller.register(self.signals, select.POLLIN)
        try:
            while True:
                for fd, _ in self.poller.poll():
                    if fd == self.signals.fileno():
                        self.signals.recv(4096)
                        self.reap()
                    elif not self.accept():
                        return
        finally:
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            for pid in self.children:
                try_to_kill(-pid)
            end_descendants()

    def accept(self) -> bool:
        """Starts a session. False once culpa has gone, however it ended."""
        _, fds, _, _ = socket.recv_fds(self.control, 1, 2)
        if not fds:
            return False
        channel, output = socket.socket(fileno=fds[0]), fds[1]
        channel.set_inheritable(False)
        if self.needs_ml_dtypes[0]:
            with contextlib.suppress(ImportError):
                import ml_dtypes  # noqa: F401
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)  # NumPy's idle threads are safe.
            pid = os.fork()
        if pid == 0:
            self.become_child(channel, output)
        with contextlib.suppress(OSError):  # The child does so too; whichever is first wins.
            os.setpgid(pid, pid)
        os.close(output)
        self.children[pid] = channel
        return True

    def become_child(self, channel: socket.socket, output: int) -> NoReturn:
        try:
            os.setpgid(0, 0)
            signal.set_wakeup_fd(-1)
            for number in (signal.SIGCHLD, signal.SIGTERM):
                signal.signal(number, signal.SIG_DFL)
            for other in (self.control, self.signals, self.signal_writer, *self.children.values()):
                other.close()
            os.dup2(output, 1)
            os.dup2(output, 2)
            os.close(output)
            self.converse(channel)
        finally:
            os._exit(0)

    def answer(self, request: str | bytes) -> session.Message:
        reply = self.respond(request)
        if sys.modules.get("ml_dtypes"):
            self.needs_ml_dtypes[0] = 1
        return reply

    def reap(self) -> None:
        with contextlib.suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                pid, status = ended
                if pid in self.children:
                    try_to_kill(-pid)  # Any compiler that it started.
                    with self.children.pop(pid) as channel, contextlib.suppress(OSError):
                        session.send(channel, {"exit": os.waitstatus_to_exitcode(status)})


def main() -> None:
    switch_off_telemetry()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    try:
        server = Server(sys.argv[1])
        gc.freeze()  # Or each child would copy the whole heap by collecting it.
        server.serve()
    finally:
        os._exit(0)  # Some frameworks take seconds to unload.
