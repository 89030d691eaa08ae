"""IREE."""

import importlib.metadata
import re
import shlex
import signal
from dataclasses import dataclass
from typing import Any

import numpy as np
from iree import compiler, runtime

from ._plain_calls import PlainCalls

# Each switches one optimisation off. `disable` takes these as they stand.
SWITCHES = (
    "--iree-opt-level=O0 --iree-opt-const-eval=false --iree-opt-const-expr-hoisting=false "
    "--iree-opt-data-tiling=false --iree-llvmcpu-enable-ukernels=none "
    "--iree-llvmcpu-target-cpu=generic --iree-llvmcpu-reassociate-fp-reductions=false "
    "--iree-dispatch-creation-fuse-multi-use=false --iree-stream-partitioning-favor=debug"
)
# For each target, unless it has the same name.
DRIVERS = {
    "llvm-cpu": "local-sync",
    "vmvx": "local-sync",
    "vmvx-inline": "local-sync",
    "rocm": "hip",
    "vulkan-spirv": "vulkan",
    "metal-spirv": "metal",
}


def condensed(error: Exception) -> Exception:
    """The compiler's first complaint, without its command line and its dump of the program."""
    if killed := re.search(r"Error code: -(\d+)", str(error)):
        return ChildProcessError(f"iree-compile died of {signal.Signals(int(killed[1])).name}")
    complaint = re.search(r"error: (.*)", str(error))
    return RuntimeError(complaint[1]) if complaint else error


def from_device(value: Any, declared: Any) -> Any:
    if not hasattr(value, "to_host"):
        return None
    array = np.array(value.to_host())
    # IREE's integers carry no sign, so an unsigned result arrives as the signed type.
    lost_sign = declared.kind == "u" and array.dtype == f"int{8 * declared.itemsize}"
    return array.view(declared) if lost_sign else array


@dataclass
class Iree:
    # The importers leave an op that they lack as a generic one.
    unsupported_phrases = ("'torch.operator'",)

    target: str = "llvm-cpu"
    # By default, the one for the target.
    driver: str = ""
    flags: str = ""
    disable: str = ""

    def __post_init__(self) -> None:
        self.driver = self.driver or DRIVERS.get(self.target, self.target)

    def arguments(self) -> list[str]:
        defaults = ["--iree-llvmcpu-target-cpu=host", "--iree-input-demote-f64-to-f32=false"]
        words = [*defaults, *shlex.split(self.flags), *filter(None, self.disable.split(","))]
        overridden = {word.partition("=")[0] for word in words[len(defaults) :]}
        kept = [word for word in defaults if word.partition("=")[0] not in overridden]
        return kept + words[len(defaults) :]

    def describe(self) -> dict[str, Any]:
        if self.driver not in (drivers := runtime.query_available_drivers()):
            raise ValueError(f"it has no driver {self.driver}; expected one of {drivers}")
        try:
            runtime.get_device(self.driver, cache=False)
        except Exception as error:
            raise ValueError(f"its driver {self.driver} finds no device: {error}") from None
        words = ["iree-compile", f"--iree-hal-target-backends={self.target}", *self.arguments()]
        return {
            "version": importlib.metadata.version("iree-base-compiler"),
            "code": f"{shlex.join(words)} model.mlir -o model.vmfb",
        }

    def calls_for(self, importer: str, steps: str, module: str, input_type: str) -> PlainCalls:
        """After `steps`, the expression `module` is the model in MLIR."""
        options = f"input_type={input_type!r}, target_backends={[self.target]}, extra_args=flags"
        return {
            "imports": ["from iree import compiler, runtime", importer],
            "set_up": f"flags = {self.arguments()}",
            "device_check": f"runtime.get_device({self.driver!r})",
            "compile": f"{steps}\nbinary = compiler.compile_str({module}.get_asm(), {options})\n"
            f"main = runtime.load_vm_flatbuffer(binary, driver={self.driver!r}).main",
            "facts": {"Target": self.target, "Driver": self.driver},
        }

    def compile_binary(self, source: str, input_type: str) -> Any:
        try:
            return compiler.compile_str(
                source,
                input_type=input_type,
                target_backends=[self.target],
                extra_args=self.arguments(),
            )
        except compiler.CompilerToolError as error:
            raise condensed(error) from None

    def load_binary(self, binary: bytes) -> Any:
        self.ran_on = "cpu" if self.driver.startswith("local-") else self.driver
        context = runtime.SystemContext(config=runtime.Config(self.driver))
        context.add_vm_module(runtime.VmModule.copy_buffer(context.instance, binary))
        return context.modules.module

    def passes(self, path: str, inputs: Any) -> list[str]:
        return SWITCHES.split()
