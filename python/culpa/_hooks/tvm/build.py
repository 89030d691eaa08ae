"""Two builds of one Relax module, whose kernels have the same names."""

from dataclasses import dataclass
from typing import Any

import tvm
from tvm import relax


@dataclass
class Origin:
    """What a dump can keep of one side."""

    # A runtime module that has the kernels, if there is one within reach.
    library: Any = None
    # The IRModule that it was compiled from, if that is known.
    source: Any = None


class Kernels(tvm.runtime.Executable):
    """The second build, without the VM's code or the weights. It remembers both sides' origins."""

    def __init__(self, own: Origin, vm: Origin) -> None:
        super().__init__(own.library)
        self._origins = own, vm


def origins_of(mod: Any) -> tuple[Origin, Origin]:
    """Those of the module and of the VM."""
    if isinstance(mod, Kernels):
        return mod._origins
    return Origin(mod.mod if isinstance(mod, tvm.runtime.Executable) else mod), Origin()


def build(fused: Any, target: Any) -> tuple[Any, Origin]:
    target = tvm.target.Target(target)
    # A GPU's own pipeline schedules the kernels. The CPU's would only fuse again.
    is_gpu = "gpu" in target.keys
    with target:
        pipeline = relax.get_default_pipeline(target) if is_gpu else relax.get_pipeline("default")
        lowered = pipeline(fused)
    executable = tvm.compile(lowered, target, relax_pipeline=None)
    if not executable.mod.imports:
        raise ValueError("the module calls no kernel; expected one with something to compare")
    return executable, Origin(executable.mod.imports[0], lowered)


def build_pair(mod: Any, vm_target: Any, module_target: Any) -> tuple[Any, Any]:
    """Fuses an IRModule once and compiles it twice, so that the kernels' names match.

    Returns an executable for `relax.VirtualMachine`, and one with the kernels for `Instrument`.
    """
    fused = relax.get_pipeline("zero")(mod)
    executable, vm = build(fused, vm_target)
    _, own = build(fused, module_target)
    return executable, Kernels(own, vm)
