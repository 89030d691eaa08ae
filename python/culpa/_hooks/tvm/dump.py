"""Writes a call's program into a dump, as the back end `tvm_kernel` reads it."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tvm
import tvm_ffi

from culpa._hooks.call import SavedProgram
from culpa._hooks.tvm.arguments import kind_of
from culpa._hooks.tvm.build import Origin
from culpa._hooks.tvm.check import KernelCheck
from culpa.backends.tvm_kernel import LIBRARY_FILE, SOURCE_FILE, UNDEFINED_FILE, Buffer

PROGRAM_FILE = "kernel.json"


def owner_of(name: str, module: Any) -> Any:
    """The module that has a kernel itself, and not through one of its imports."""
    for imported in module.imports:
        if imported.implements_function(name, query_imports=True):
            return owner_of(name, imported)
    return module


def save_library(name: str, library: Any, path: Path) -> str:
    """Gives the reason if it cannot."""
    if library is None:
        return "a VM does not give up its own"
    if library.kind == "rpc":
        return "the module is remote"
    owner = owner_of(name, library)
    if not owner.is_compilation_exportable():
        return "TVM cannot export a module that it has loaded"
    try:
        owner.export_library(str(path))
    except Exception as error:  # As with no linker, or a module for another processor.
        return f"TVM's export failed: {str(error).strip().partition(chr(10))[0]}"
    return ""


def save_source(name: str, source: Any, folder: Path) -> None:
    if source is not None and name in source:
        script = tvm.IRModule({name: source[name]}).script(show_meta=True)
        (folder / SOURCE_FILE).write_text(script + "\n")


def encode_argument(value: Any) -> dict[str, Any]:
    if isinstance(value, Buffer):
        return {"buffer": vars(value)}
    return {"shape": [*value]} if isinstance(value, tvm_ffi.Shape) else {"value": value}


def encode_poison(array: Any) -> dict[str, Any]:
    element = array.reshape(-1)[:1].tobytes()
    return {"shape": array.shape, "dtype": array.dtype.name, "bytes": element.hex()}


def save(
    name: str, check: KernelCheck, results: Sequence[int], origin: Origin, folder: Path
) -> SavedProgram:
    save_source(name, origin.source, folder)
    if check.undefined:
        masks = {str(place): mask for place, mask in check.undefined.items()}
        np.savez_compressed(folder / UNDEFINED_FILE, **masks)
    program = {
        "name": name,
        "device": kind_of(check.target.device),
        "arguments": [encode_argument(each) for each in check.target.layout],
        "inputs": list(check.inputs),
        "results": list(results),
        "poison": {place: encode_poison(array) for place, array in check.poison.items()},
        "undefined": list(check.undefined),
        "unsaved": save_library(name, origin.library, folder / LIBRARY_FILE),
    }
    (folder / PROGRAM_FILE).write_text(json.dumps(program, indent=1) + "\n")
    return SavedProgram("tvm-kernel", "tvm", PROGRAM_FILE)
