"""Takes a worker's place, and passes each session on to a node of a Ray cluster."""

import contextlib
import functools
import json
import os
import select
import signal
import socket
import sys
import threading
from typing import TYPE_CHECKING

from .server import CONTROL_FD
from .session import Message, send

if TYPE_CHECKING:
    from .cluster import Cluster

_connecting = threading.Lock()


@functools.cache
def _cluster(address: str) -> "Cluster":
    try:
        from .cluster import Cluster
    except ModuleNotFoundError as error:
        advice = f"install it with: {sys.executable} -m pip install ray"
        raise RuntimeError(f"--cluster needs Ray ({error}); {advice}") from None
    return Cluster(address)


def relay(channel: socket.socket) -> None:
    def is_abandoned() -> bool:
        """culpa sends nothing while it waits, so a readable socket has been closed."""
        return bool(select.select([channel], [], [], 0)[0])

    with channel, channel.makefile("rb") as lines, contextlib.suppress(OSError):
        try:
            wanted: Message = json.loads(next(lines))
            with _connecting:
                cluster = _cluster(wanted.pop("cluster"))
            with cluster.session(is_abandoned, **wanted) as session:
                send(channel, {"pid": 0})
                for line in lines:
                    send(channel, session.ask(json.loads(line)))
        except Exception as error:
            send(channel, {"error": str(error), "cause": "setup"})


def main() -> None:
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    control = socket.socket(fileno=CONTROL_FD)
    control.set_inheritable(False)
    try:
        while fds := socket.recv_fds(control, 1, 2)[1]:
            os.close(fds[1])
            threading.Thread(target=relay, args=[socket.socket(fileno=fds[0])], daemon=True).start()
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        if cluster := sys.modules.get(f"{__package__}.cluster"):
            cluster.Cluster.leave_all()
        os._exit(0)
