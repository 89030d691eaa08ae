"""Apache TVM's Relax, with the pipeline that fuses ops."""

import json
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

# TVM imports PyTorch whenever it is installed, which takes seconds and serves nothing here.
sys.modules.setdefault("torch", None)  # type: ignore[arg-type]

import numpy as np
import tvm
from tvm import relax

from ._errors import SkipError
from ._plain_calls import PlainCalls

# Passes without which a module still compiles.
OPTIONAL_PASSES = (
    "FoldConstant FuseOps RewriteDataflowReshape StaticPlanBlockMemory "
    "tirx.NarrowDataType tirx.VectorizeLoop tirx.StorageRewrite tirx.UnrollLoop "
    "tirx.StmtSimplify tirx.CommonSubexprElim s_tir.HoistIfThenElse s_tir.LoopPartition"
)


@tvm.instrument.pass_instrument
class Skip:
    """Unlike a pass context's `disabled_pass`, this reaches passes outside a `Sequential` too."""

    def __init__(self, names: list[str]) -> None:
        self.names = names

    def should_run(self, module: Any, info: Any) -> bool:
        return info.name not in self.names


def is_packed(dtype: Any) -> bool:
    """TVM's bridge to NumPy takes no 4-bit integers, which is no fault of any op."""
    return str(dtype) in ("int4", "uint4")


def to_vm(array: Any, device: Any) -> Any:
    if is_packed(array.dtype):
        raise SkipError(f"TVM takes no {array.dtype} input from NumPy")
    return tvm.runtime.tensor(array.copy(), device)


def from_vm(value: Any) -> Any:
    if hasattr(value, "numpy"):
        return None if is_packed(value.dtype) else value.numpy()
    # A shape arrives as a tuple of integers, and a size as an integer.
    is_shape = isinstance(value, int) or all(isinstance(size, int) for size in value)
    return (
        np.array(value if isinstance(value, int) else list(value), np.int64) if is_shape else None
    )


@dataclass
class Tvm:
    target: str = "llvm"
    disable: str = ""

    def make_target(self) -> Any:
        return tvm.target.Target(json.loads(self.target) if "{" in self.target else self.target)

    def open_device(self) -> Any:
        kind = self.make_target().kind.name
        if kind == "c":
            raise ValueError("TVM's Relax has no pipeline for target=c; expected llvm for a CPU")
        device = tvm.cpu() if kind == "llvm" else tvm.device(kind)
        if not device.exist:
            raise ValueError(f"it finds no {kind} device, or was built without support for one")
        self.ran_on = "cpu" if kind == "llvm" else str(device)
        return device

    def describe(self) -> dict[str, Any]:
        self.open_device()
        code = (
            "@tvm.instrument.pass_instrument\n"
            "class Skip:\n"
            "    def should_run(self, module, info):\n"
            f"        return info.name not in {self.disable.split(',')}\n\n"
            "with tvm.transform.PassContext(instruments=[Skip()]):\n"
            "    pipeline = relax.get_default_pipeline(target)\n"
            "    executable = tvm.compile(module, target, relax_pipeline=pipeline)"
        )
        return {"version": tvm.__version__, "code": code}

    def calls_for(self, importer: str, module: str, arrays: str) -> PlainCalls:
        """`module` is the expression that imports the model, and `arrays` gives its inputs."""
        if self.disable or self.make_target().kind.name != "llvm":
            return {}
        target = json.loads(self.target) if "{" in self.target else self.target
        return {
            "imports": ["import tvm", "from tvm import relax", importer],
            "set_up": f"target = tvm.target.Target({target!r})",
            "compile": f"imported = relax.transform.DecomposeOpsForInference()({module})\n"
            "pipeline = relax.get_default_pipeline(target)\n"
            "executable = tvm.compile(imported, target, relax_pipeline=pipeline)\n"
            "machine = relax.VirtualMachine(executable, tvm.cpu())",
            "run": f"machine['main'](*map(tvm.runtime.tensor, {arrays}))",
            "facts": {"Target": self.target},
        }

    def compile_module(self, module: Any) -> Any:
        module = relax.transform.DecomposeOpsForInference()(module)
        target = self.make_target()
        with tvm.transform.PassContext(instruments=[Skip(self.disable.split(","))]):
            # The target's own pipeline fuses ops; the one called "default" does not.
            pipeline = relax.get_default_pipeline(target)
            return tvm.compile(module, target, relax_pipeline=pipeline)

    def load_executable(self, executable: Any, returns_tuple: bool) -> Callable[..., list[Any]]:
        device = self.open_device()
        machine = relax.VirtualMachine(executable, device)

        def run(arrays: list[Any]) -> list[Any]:
            result = machine["main"](*(to_vm(each, device) for each in arrays))
            return [from_vm(value) for value in (result if returns_tuple else [result])]

        return run

    def passes(self, path: str, inputs: Any) -> list[str]:
        return OPTIONAL_PASSES.split()
