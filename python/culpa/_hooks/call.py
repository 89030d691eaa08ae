"""One call of an op or a kernel, as the plain data that the recorder reads."""

import sys
import sysconfig
import traceback
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from culpa import _core
from culpa._observe.source import Source

_PATHS = sysconfig.get_paths()
LIBRARIES = (str(Path(__file__).parents[1]) + "/", _PATHS["purelib"], _PATHS["stdlib"], "<")


UNKNOWN_SOURCE = Source()
# For each outermost module, the paths of those within it, by their ids.
_paths: "weakref.WeakKeyDictionary[Any, dict[int, str]]" = weakref.WeakKeyDictionary()


@dataclass
class SavedProgram:
    """How a back end runs a dumped call again: from `Call.inputs`, it gives `Call.actual`."""

    # The kind of program and the back end, as in "torch" and "inductor".
    format: str
    target: str
    # The program's file, within the dump.
    program: str
    options: dict[str, str] = field(default_factory=dict)
    # The back end's `PlainCalls` as JSON, if it has any and no worker to tell them.
    plain_calls: str = "{}"


@dataclass
class Call:
    """Tensors are anything that `culpa.compare` takes."""

    # What `CallRecorder.begin_call` gave.
    number: int
    # The row that it counts in, and what it computes, if the name does not say.
    name: str
    op: str = ""
    # As they were before the call.
    inputs: Sequence[Any] = ()
    # Every output and every mutated argument: the target's, and the reference's.
    actual: Sequence[Any] = ()
    expected: Sequence[Any] = ()
    # How the target failed, if it gave no results.
    crash: str = ""
    # What to call each of those. The default is "output 0", "output 1" and so on.
    labels: Sequence[str] = ()
    # The values of the arguments that are not tensors, as in "dim=1, keepdim=True".
    arguments: str = ""
    # A warning is given once for each name and source.
    source: Source = UNKNOWN_SOURCE
    # Gives `expected` again from other inputs: read-only NumPy arrays with the strides of `inputs`.
    # It is called only where half a unit in the last place does not explain an error. Floats come
    # as float64 first; if it raises on those, they come in their own formats.
    rerun: Callable[[list[Any]], Sequence[Any]] | None = None
    # In place of `rerun`, for a reference that also perturbs the values that it computes.
    rerun_with_plan: Callable[[list[Any], _core.RerunPlan], Sequence[Any]] | None = None
    # The narrowest float format on the way, if that is narrower than the results'.
    precision: str = ""
    # For each of `actual`, whether it was filled by `_core.poison` before the call.
    poisoned: Sequence[bool] = ()
    # What the results would be had the reference run the whole program.
    eager_values: Sequence[Any] = ()
    # The time that the target took.
    seconds: float = 0.0
    # Writes the call's program into a dump's folder.
    save: Callable[[Path], SavedProgram] | None = None


def user_source() -> Source:
    """The innermost frame of this thread that is in no installed library."""
    frame = sys._getframe(1)
    while frame.f_code.co_filename.startswith(LIBRARIES):
        if frame.f_back is None:
            return UNKNOWN_SOURCE
        frame = frame.f_back
    return Source(frame.f_code.co_filename, frame.f_lineno, module=running_module())


def running_module() -> str:
    """The path of the PyTorch module that this thread is in, within the outermost one."""
    if (torch := sys.modules.get("torch")) is None:
        return ""
    code = torch.nn.Module._call_impl.__code__
    frames = (frame for frame, _ in traceback.walk_stack(sys._getframe()) if frame.f_code is code)
    if not (modules := [frame.f_locals["self"] for frame in frames]):
        return ""
    if id(modules[0]) not in _paths.get(modules[-1], ()):
        _paths[modules[-1]] = {id(each): path for path, each in modules[-1].named_modules()}
    paths = _paths[modules[-1]]
    return next(paths[id(each)] for each in modules if id(each) in paths)
