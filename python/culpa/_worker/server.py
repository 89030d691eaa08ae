"""Imports a framework once, then forks a child for each session that culpa asks for.

The server runs nothing itself, so a crash, a hang or a corrupted heap costs one child.
"""

import contextlib
import gc
import importlib
import os
import resource
import select
import signal
import socket
import sys
import warnings
from types import ModuleType
from typing import NoReturn

from . import session

CONTROL_FD = 3
# Only models with narrow floats need it, and its import takes longer than most compiles. So the
# server imports it once a child has, and says so by a signal.
SLOW_MODULE, SLOW_MODULE_SIGNAL = "ml_dtypes", signal.SIGUSR1


class Server:
    def __init__(self, backend: ModuleType | Exception) -> None:
        self.backend = backend
        self.control = socket.socket(fileno=CONTROL_FD)
        self.control.set_inheritable(False)
        self.children: dict[int, socket.socket] = {}
        self.signals, self.signal_writer = socket.socketpair()
        self.poller = select.poll()
        self.pid = os.getpid()
        self.has_slow_module = SLOW_MODULE in sys.modules

    def serve(self) -> None:
        self.signal_writer.setblocking(False)
        signal.set_wakeup_fd(self.signal_writer.fileno())
        for number in (signal.SIGCHLD, SLOW_MODULE_SIGNAL):
            signal.signal(number, lambda *_: None)
        signal.signal(signal.SIGTERM, lambda *_: sys.exit())
        self.poller.register(self.control, select.POLLIN)
        self.poller.register(self.signals, select.POLLIN)
        try:
            while True:
                for fd, _ in self.poller.poll():
                    if fd == self.signals.fileno():
                        self.heed(self.signals.recv(4096))
                    elif not self.accept():
                        return
        finally:
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            for pid in self.children:
                end_group(pid)
                with contextlib.suppress(ChildProcessError):
                    os.waitpid(pid, 0)

    def heed(self, signals: bytes) -> None:
        self.reap()
        if SLOW_MODULE_SIGNAL in signals:
            self.has_slow_module = True
            with contextlib.suppress(Exception):
                importlib.import_module(SLOW_MODULE)

    def accept(self) -> bool:
        """Starts a session. False once culpa has gone, however it ended."""
        _, fds, _, _ = socket.recv_fds(self.control, 1, 2)
        if not fds:
            return False
        channel, output = socket.socket(fileno=fds[0]), fds[1]
        channel.set_inheritable(False)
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
            for number in (signal.SIGCHLD, signal.SIGTERM, SLOW_MODULE_SIGNAL):
                signal.signal(number, signal.SIG_DFL)
            for other in (self.control, self.signals, self.signal_writer, *self.children.values()):
                other.close()
            os.dup2(output, 1)
            os.dup2(output, 2)
            os.close(output)
            session.serve(self.backend, channel, self.tell_of_slow_module)
        finally:
            os._exit(0)

    def tell_of_slow_module(self) -> None:
        if SLOW_MODULE in sys.modules and not self.has_slow_module and os.getppid() == self.pid:
            self.has_slow_module = True
            os.kill(self.pid, SLOW_MODULE_SIGNAL)

    def reap(self) -> None:
        for pid in list(self.children):
            ended, status = os.waitpid(pid, os.WNOHANG)
            if ended:
                end_group(pid)
                with self.children.pop(pid) as channel, contextlib.suppress(OSError):
                    session.send(channel, {"exit": os.waitstatus_to_exitcode(status)})


def end_group(pid: int) -> None:
    """Ends a child, and any compiler that it started."""
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(pid, signal.SIGKILL)


def main() -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    try:
        backend = session.load(sys.argv[1])
        with contextlib.suppress(Exception):  # It only saves time, and most have none.
            backend.Backend.warm_up()  # type: ignore[union-attr]
        gc.freeze()  # Or each child would copy the whole heap by collecting it.
        Server(backend).serve()
    finally:
        os._exit(0)  # Some frameworks take seconds to unload.
