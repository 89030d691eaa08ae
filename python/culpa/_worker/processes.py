"""Finds and ends what a process started, even in a process group or a session of its own."""

import contextlib
import ctypes
import os
import signal
from pathlib import Path

PR_SET_CHILD_SUBREAPER = 36


def adopt_orphans() -> None:
    """From now on, a descendant whose parent ends becomes a child of this process."""
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(1))


def descendants_of(pid: int) -> list[int]:
    children: list[int] = []
    with contextlib.suppress(OSError):  # A process or a thread can end at any moment.
        for thread in Path(f"/proc/{pid}/task").iterdir():
            with contextlib.suppress(OSError):
                children += map(int, (thread / "children").read_text().split())
    return children + [each for child in children for each in descendants_of(child)]


def try_to_kill(pid: int) -> bool:
    """A negative id stands for a process group."""
    try:
        os.kill(pid, signal.SIGKILL)
    except (ProcessLookupError, PermissionError):
        return False
    return True


def end_family(leader: int) -> None:
    """Ends a process, its group and its descendants."""
    # The leader goes first, so that it cannot report the death of a tool as a crash.
    for pid in (-leader, *descendants_of(leader)):
        try_to_kill(pid)


def end_descendants() -> None:
    """Ends all that this process started, and waits for that. Requires `adopt_orphans`."""
    ended: set[int] = set()
    while fresh := [pid for pid in descendants_of(os.getpid()) if pid not in ended]:
        ended.update(fresh)
        # Parents come first, so each process has become our child by the time that we wait for it.
        for pid in list(filter(try_to_kill, fresh)):
            with contextlib.suppress(ChildProcessError):
                os.waitpid(pid, 0)
