"""What the repro.py of a script's hunt runs. It needs no culpa, and checks one event."""

import json
import os
import signal
import socket
import sys
import tempfile
import time
import traceback
import uuid
from pathlib import Path
from typing import Any

import numpy as np

from .._worker import wire
from .._worker.processes import adopt_orphans, end_descendants
from .._worker.reproduce import BUG, FIXED, UNKNOWN, complaint, memory_of_descendants
from .._worker.session import Message, send
from .start import converse

POLL_SECONDS = 0.1


class Run:
    """A child that runs the script, and stops at each event."""

    def __init__(self, plan: Message, scratch: Path) -> None:
        self._channel, theirs = socket.socketpair()
        self._scratch, self._received = scratch, b""
        self.printed = scratch / uuid.uuid4().hex
        if os.fork() == 0:
            try:
                signal.signal(signal.SIGTERM, signal.SIG_DFL)
                converse(theirs)
            finally:
                os._exit(UNKNOWN)
        theirs.close()
        self._channel.settimeout(POLL_SECONDS)
        self._receive({})
        plan = plan | {"printed": str(self.printed)}
        send(self._channel, {"do": "resume", "plan": plan})
        self._receive({})

    def advance(self, request: Message, limits: Message) -> Message:
        file = str(self._scratch / uuid.uuid4().hex)
        self._channel.settimeout(None)
        send(self._channel, {"do": "resume", "into": file, "most_bytes": sys.maxsize} | request)
        self._channel.settimeout(POLL_SECONDS)
        event = self._receive(limits)
        if "error" in event:
            raise RuntimeError(event["error"])
        values = [each and each | {"file": file} for each in event.get("values", [])]
        return event | {"values": values, "file": file}

    def _receive(self, limits: Message) -> Message:
        deadline = time.monotonic() + limits.get("seconds", float("inf"))
        memory = memory_of_descendants() + limits.get("memory_bytes", float("inf"))
        while b"\n" not in self._received.lstrip():
            try:
                if not (chunk := self._channel.recv(1 << 20)):
                    return {"kind": "end", "exception": "crashed"}
                self._received += chunk
            except TimeoutError:
                if time.monotonic() > deadline or memory_of_descendants() > memory:
                    return {"kind": "end", "exception": "hung, or took too much memory"}
        line, _, self._received = self._received.lstrip().partition(b"\n")
        return dict(json.loads(line))


def array_at(place: Message) -> Any:
    """NumPy has no bfloat16, which is the high half of a float32."""
    if place["dtype"] != "bfloat16":
        return wire.read([place])[0]
    bits = wire.read([place | {"dtype": "uint16"}])[0]
    return np.asarray(bits.astype(np.uint32) << 16).view(np.float32)


def wrong_value(actual: Message, expected: Message, experiment: Message, folder: Path) -> str:
    position = expected["labels"].index(experiment["label"])
    got, wanted = actual["values"][position], expected["values"][position]
    if (got["dtype"], got["shape"]) != (wanted["dtype"], wanted["shape"]):
        return f"expected {wanted['dtype']}{wanted['shape']}, got {got['dtype']}{got['shape']}"
    if "limits" not in experiment:
        return ""
    noise = np.load(folder / "noise.npz")["noise.npy"]
    return complaint(array_at(got), array_at(wanted), noise, experiment["limits"])


def wrong_behaviour(actual: Message, expected: Message) -> str:
    for key in ("kind", "name", "facts", "aliases"):
        if actual.get(key) != expected.get(key):
            return f"expected the {key} {expected.get(key)!r}, got {actual.get(key)!r}"
    if expected.get("exception") and not actual.get("exception"):
        return f"expected {expected['exception']}"
    extra = set(actual.get("written", ())) - set(expected.get("labels", ()))
    return f"it changes {sorted(extra)}" if extra else ""


def wrong_line(compiled: Run, eager: Run, number: int) -> str:
    got, wanted = (
        run.printed.read_bytes().split(b"\n")[number - 1 :][:1] for run in (compiled, eager)
    )
    return "" if got == wanted else f"it prints {got}, and in eager {wanted}"


def compare(experiment: Message, folder: Path, scratch: Path) -> int:
    plan = {key: experiment[key] for key in ("command", "most_calls", "compiled_calls")}
    plan["directory"] = str(folder / experiment["directory"])
    plan["temporary_folder"] = os.environ.get("TMPDIR", "")
    tag = uuid.uuid4().hex if experiment["has_own_caches"] else ""
    eager = Run(plan | {"compiled_calls": [], "is_reference": True}, scratch)
    compiled = Run(plan | {"cache_tag": tag}, scratch)
    request: Message = {}
    for position in range(experiment["event"] + 1):
        is_last = position == experiment["event"]
        expected = eager.advance({}, {})
        if expected["kind"] == "end" and (expected["exception"] or not is_last):
            print(f"With no compiling, the script {expected['exception'] or 'ends too soon'}")
            return UNKNOWN
        request |= {key: expected.get(key, []) for key in ("labels", "is_random")}
        actual = compiled.advance(request | ({} if is_last else {"into": ""}), experiment)
        if actual.get("exception") and not expected.get("exception"):
            print(f"The compiled run failed: {actual['exception']}")
            return BUG if is_last and experiment["is_failure_to_run"] else UNKNOWN
        if not is_last:
            if "adopt" in request:
                Path(request["file"]).unlink()
            adopted = {key: expected[key] for key in ("labels", "values", "random_states")}
            request = {"adopt": adopted, "file": expected["file"]}

    if "line" in experiment:
        text = wrong_line(compiled, eager, experiment["line"])
    elif "label" in experiment:
        text = wrong_value(actual, expected, experiment, folder)
        text = text and f"{experiment['label']!r} is wrong: {text}"
    else:
        text = wrong_behaviour(actual, expected)
    print(text or "The bug does not show.")
    return BUG if text else FIXED


def main(folder: Path) -> int:
    adopt_orphans()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(UNKNOWN))
    try:
        experiment = json.loads((folder / "culprit.json").read_bytes())["experiment"]
        with tempfile.TemporaryDirectory() as scratch:
            return compare(experiment, folder, Path(scratch))
    except Exception:
        traceback.print_exc()
        return UNKNOWN
    finally:
        end_descendants()
