"""`culpa watch`: an unedited script, under a hook."""

import contextlib
import os
import runpy
import sys
import traceback
from collections.abc import Iterator
from pathlib import Path

from culpa import _core
from culpa._hooks.hook import OP_SECONDS, ProgressLine, Run

INTERRUPTED = "it was interrupted"


def watch(
    recorder: _core.CallRecorder,
    command: list[bytes],
    lockstep: str,
    target_flows: bool,
    cache: bool,
    diverts: bool,
) -> None:
    sys.argv = [os.fsdecode(word) for word in command]
    script = Path(sys.argv[0])
    try:
        compile(script.read_bytes(), script, "exec")
    except (SyntaxError, ValueError) as error:
        raise ValueError(f"{script} is not a Python script: {error}") from error
    with output_diverted() if diverts else contextlib.nullcontext():
        try:
            run = open_run(recorder, lockstep, target_flows, cache)
        except ImportError as error:
            advice = f"install it with: {sys.executable} -m pip install torch"
            raise ValueError(f"watching needs PyTorch ({error}); {advice}") from error
        sys.path.insert(0, str(script.resolve().parent))
        with run:
            # The run is quiet only since the command prints its report.
            run._progress_line = ProgressLine()
            ending = run_script(sys.argv[0])
        sys.stdout.flush()
    if ending:
        recorder.stop(ending)
        if ending != INTERRUPTED and run.report.verdict != "fail":
            raise ValueError(f"{script} could not be watched to its end, since {ending}")


def open_run(recorder: _core.CallRecorder, lockstep: str, target_flows: bool, cache: bool) -> Run:
    if lockstep:
        from culpa._hooks.lockstep.run import Lockstep

        flow = "target" if target_flows else "eager"
        return Lockstep(recorder, lockstep, flow, timeout=OP_SECONDS, cache=cache, quiet=True)
    from culpa._hooks.inductor import KernelRun

    return KernelRun(recorder, quiet=True)


def run_script(path: str) -> str:
    """Why it did not end well, if it did not."""
    try:
        runpy.run_path(path, run_name="__main__")
    except SystemExit as ending:
        return f"the script exited with {ending.code!r}" if ending.code else ""
    except KeyboardInterrupt:
        return INTERRUPTED
    except Exception as error:
        traceback.print_exc()
        return f"the script raised {type(error).__name__}"
    return ""


@contextlib.contextmanager
def output_diverted() -> Iterator[None]:
    """By descriptor, so that it covers libraries and child processes too."""
    kept = os.dup(1)
    os.dup2(2, 1)
    try:
        yield
    finally:
        sys.stdout.flush()
        os.dup2(kept, 1)
        os.close(kept)
