"""Forks the process in which a kernel runs."""

import contextlib
import faulthandler
import os
import sys
import warnings


def flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(AttributeError, OSError, ValueError):
            stream.flush()


def fork() -> int:
    flush()
    with warnings.catch_warnings():
        # Python warns of other threads. The child uses none of them, and a hang is timed out.
        warnings.simplefilter("ignore", DeprecationWarning)
        pid = os.fork()
    if pid == 0:
        # The report tells of a crash, and shrinking repeats it many times.
        faulthandler.disable()
    return pid
