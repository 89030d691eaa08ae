"""Reads what only Python can: PyTorch's files, and Polygraphy's data loader scripts.

`files.py FOLDER torch FILE NAME` or `files.py FOLDER loader SCRIPT FUNCTION` writes the elements to
FOLDER/data, and sends culpa a line of JSON with their places, or with an error.
"""

import json
import math
import os
import pickle
import re
import sys
import threading
import traceback
import types
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from .processes import descendants_of, try_to_kill
from .telemetry import switch_off_telemetry

SOCKET = 3
ALIGNMENT = 64
MAX_DEPTH = 32
MAX_ITEMS = 1_000_000
MAX_SAMPLES = 10_000
MAX_BYTES = 16 << 30

Sample = list[tuple[str, Any]]


class RefusedError(Exception):
    """Its message is for the user."""


def leaves_of(root: Any) -> Iterator[tuple[tuple[int | str, ...], Any]]:
    """What nested lists and dicts hold, in order, each with the keys that lead to it."""
    pending: list[tuple[tuple[int | str, ...], Any]] = [((), root)]
    items = 0
    while pending:
        keys, value = pending.pop()
        if not isinstance(value, Mapping | list | tuple):
            if value is not None:
                yield keys, value
            continue
        items += len(value)
        if len(keys) == MAX_DEPTH or items > MAX_ITEMS:
            raise RefusedError(f"it nests over {MAX_DEPTH} deep, or has over {MAX_ITEMS} items")
        if isinstance(value, Mapping):
            pending += reversed([((*keys, str(key)), item) for key, item in value.items()])
        else:
            pending += reversed([((*keys, k), item) for k, item in enumerate(value)])


def load_weights(path: str) -> Any:
    try:
        import torch
    except ImportError as error:
        raise RefusedError(f"it needs PyTorch, which {sys.executable} lacks ({error})") from None
    if torch.__version__ < "2.6":
        raise RefusedError(
            f"PyTorch {torch.__version__} may run code even when it loads only weights; expected "
            "2.6 or later"
        )
    try:
        with Path(path).open("rb") as file:
            return torch.load(file, map_location="cpu", weights_only=True)
    except (pickle.UnpicklingError, RuntimeError, EOFError, OSError, LookupError) as error:
        # PyTorch's own message advises loading without the guard.
        if found := re.search(r"GLOBAL (\S+)", str(error)):
            cause = f"it holds a pickled {found[1]}, and only weights are unpickled"
        elif "TorchScript" in str(error):
            cause = "it is a TorchScript program"
        else:
            cause = "it is cut short, or not a file of weights"
        raise RefusedError(f"{cause}; expected tensors from torch.save") from None


def read_torch(path: str, name: str) -> Iterator[Sample]:
    leaves = list(leaves_of(load_weights(path)))
    if any(isinstance(key, str) for keys, _ in leaves for key in keys):
        yield [("/".join(map(str, keys)), value) for keys, value in leaves]
    else:
        yield [(f"arr_{k}" if keys else name, value) for k, (keys, value) in enumerate(leaves)]


def import_script(path: Path) -> types.ModuleType:
    sys.argv = [str(path)]
    sys.path.insert(0, str(path.absolute().parent))
    module = types.ModuleType(path.stem)
    module.__file__ = str(path)
    sys.modules.setdefault(module.__name__, module)
    exec(compile(path.read_bytes(), path, "exec"), vars(module))
    return module


def run_loader(script: str, function: str) -> Iterator[Sample]:
    load = getattr(import_script(Path(script)), function, None)
    if not callable(load):
        raise RefusedError(f"it defines no function '{function}'")
    feeds = load()
    if isinstance(feeds, Mapping) or not isinstance(feeds, Iterable):
        feeds = [feeds]
    count = 0
    for count, feed in enumerate(feeds, 1):
        if not isinstance(feed, Mapping):
            raise RefusedError(
                f"{function}() gave a {type(feed).__name__}; expected dicts from names to arrays"
            )
        if count > MAX_SAMPLES:
            raise RefusedError(f"{function}() gave over {MAX_SAMPLES} samples; expected it to end")
        yield [(str(name), value) for name, value in feed.items()]
    if count == 0:
        raise RefusedError(f"{function}() gave no samples; expected at least one")


def check_room(data: BinaryIO, value: Any) -> None:
    # A view of one element can claim any shape.
    if data.tell() + math.prod(value.shape) * value.itemsize > MAX_BYTES:
        raise RefusedError(f"its tensors take over {MAX_BYTES >> 30} GiB")


def write_torch_tensor(data: BinaryIO, tensor: Any, torch: Any) -> str:
    check_room(data, tensor)
    tensor = tensor.dequantize() if tensor.is_quantized else tensor.detach().to_dense()
    flat = torch.empty(tensor.numel(), dtype=tensor.dtype)
    flat.view(tensor.shape).copy_(tensor)
    data.write(flat.view(torch.uint8).numpy().data)
    return str(tensor.dtype).removeprefix("torch.")


def write_tensor(data: BinaryIO, name: str, value: Any) -> dict[str, Any]:
    data.write(bytes(-data.tell() % ALIGNMENT))
    offset = data.tell()
    torch = sys.modules.get("torch")
    if torch and isinstance(value, torch.Tensor):
        shape, dtype = value.shape, write_torch_tensor(data, value, torch)
    elif (array := np.asarray(value)).dtype.kind not in "OSU":
        check_room(data, array)
        data.write((array if array.dtype.isnative else array.byteswap()).tobytes())
        shape, dtype = array.shape, array.dtype.name
    else:
        raise RefusedError(f"'{name}' is a {type(value).__name__}; expected a tensor of numbers")
    return {"name": name, "dtype": dtype, "shape": list(shape), "offset": offset}


def explain(error: BaseException, path: str) -> str:
    if isinstance(error, RefusedError):
        return str(error)
    frames = traceback.extract_tb(error.__traceback__)
    lines = [frame.lineno for frame in frames if Path(frame.filename) == Path(path)]
    return f"{type(error).__name__}{f' at line {lines[-1]}' if lines else ''}: {error}"


def end_with_parent() -> None:
    os.read(SOCKET, 1)
    for pid in (*descendants_of(os.getpid()), -os.getpgrp()):
        try_to_kill(pid)


def main(folder: str, kind: str, path: str, name: str) -> None:
    switch_off_telemetry()
    threading.Thread(target=end_with_parent, daemon=True).start()
    samples = {"torch": read_torch, "loader": run_loader}[kind](path, name)
    reply: dict[str, Any]
    try:
        # Each sample is written at once, since a loader may reuse its arrays.
        with Path(folder, "data").open("wb") as data:
            reply = {"samples": [[write_tensor(data, *each) for each in one] for one in samples]}
    except (Exception, SystemExit) as error:
        reply = {"error": explain(error, path)}
    with open(SOCKET, "w", closefd=False) as parent:
        print(json.dumps(reply), file=parent)
    # Threads that the script left running must not keep culpa waiting.
    os._exit(0)


if __name__ == "__main__":
    main(*sys.argv[1:])
