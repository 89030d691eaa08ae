"""`torch.compile` with Inductor."""

import contextlib
import multiprocessing
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

# Built kernels are worth keeping, and the temporary folder of a worker is not kept.
CACHES = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
os.environ.setdefault("TORCHINDUCTOR_CACHE_DIR", str(CACHES / "culpa" / "inductor"))
# Importing Inductor asks if there is a GPU. The usual check starts the driver, which a fork could
# then not use.
os.environ.setdefault("PYTORCH_NVML_BASED_CUDA_CHECK", "1")

import torch
import torch._inductor.compile_fx
from filelock import FileLock

from ._inductor_switches import (
    FALLBACK_SWITCHES,
    code_for,
    has_setting,
    parse_settings,
    plain_calls_for,
    setting_switches,
    switched,
    switches_for,
)
from ._plain_calls import PlainCalls
from .eager import Eager
from .torch_base import has_gpu, to_array, to_tensor

METADATA = {
    "format": "torch",
    "packages": ["torch"],
    "order": 2,
    "shared_with_reference": ["device"],
}

# A cached graph would hide what `disable` changes.
ALWAYS = {"fx_graph_cache": False}


def pick_instruction_set(cpu_vec_isa: Any) -> None:
    """Inductor builds a test of each that the CPU has. If the widest passes, so would the rest."""
    flags = set(cpu_vec_isa.x86_isa_checker())
    own = [each for each in cpu_vec_isa.supported_vec_isa_list if flags >= set(str(each).split())]
    with torch._inductor.config.patch({"cpp.vec_isa_ok": True} if own and own[0] else {}):
        cpu_vec_isa.pick_vec_isa()


def compile_threads() -> int:
    """C++ kernels are built on threads, but Triton's in a pool that takes seconds to start."""
    usual = torch._inductor.config.decide_compile_threads()
    return 1 if has_gpu() else int(os.environ.get("CULPA_CPU_QUOTA", usual))


def remove_unfinished(headers: Path) -> None:
    """Inductor would keep a header whose build was killed, and every kernel would go without."""
    for header in headers.rglob("*.h.gch"):
        lock = headers / "locks" / header.name.replace(".h.gch", ".lock")
        with FileLock(lock), header.open("rb") as file:
            if file.read(4) != b"gpch":  # GCC writes this last.
                header.unlink()


def build_header() -> None:
    """Starts on the precompiled header that every kernel needs. A compile waits for its lock."""
    kernel = torch.compile(lambda x: x + 1)
    multiprocessing.get_context("fork").Process(target=kernel, args=[torch.empty(64)]).start()


@dataclass
class Inductor(Eager):
    mode: Literal[
        "", "default", "reduce-overhead", "max-autotune", "max-autotune-no-cudagraphs"
    ] = ""
    # Switches, with commas between them.
    disable: str = ""
    # Assignments to torch._inductor.config, as in "cpp.simdlen=256; max_fusion_size=8".
    config: str = ""

    def describe(self) -> dict[str, Any]:
        switches = setting_switches(on_gpu=self.device not in ("", "cpu"))
        switches += filter(has_setting, FALLBACK_SWITCHES.split())
        fallback_options = [
            {"disable": f"{self.disable},{switch}".strip(",")} for switch in switches
        ]
        described = {
            "code": code_for(self.disable.split(","), parse_settings(self.config)),
            "fallback_options": fallback_options,
            "wants_examples": True,
            "feeds_weights": not parse_settings(self.config).get(
                "freezing", torch._inductor.config.freezing
            ),
        }
        return super().describe() | described

    def _plain_calls(self) -> PlainCalls:
        if self.dtype:
            return super()._plain_calls()
        lines = [code_for(self.disable.split(","), parse_settings(self.config))]
        lines += ["torch.backends.cuda.matmul.allow_tf32 = True"] * (self.precision == "tf32")
        lines += ["torch.set_deterministic_debug_mode('warn')"] * bool(self.deterministic)
        return plain_calls_for("\n".join(lines).strip(), self.mode, self.device)

    @contextlib.contextmanager
    def configured(self) -> Iterator[None]:
        settings = ALWAYS | {"compile_threads": compile_threads()} | parse_settings(self.config)
        with (
            switched(self.disable.split(","), settings),
            torch._functorch.config.patch(enable_autograd_cache=False),
        ):
            yield

    def build(self, module: Any, examples: list[Any], dynamic: list[list[int]]) -> Any:
        optimised = torch.compile(
            module,
            mode=self.mode or None,
            dynamic=None if any(dynamic) else False,
            fullgraph=type(module).forward.__globals__.get("NEEDS_ONE_GRAPH", False),
        )

        def compiled(*tensors: Any) -> Any:
            for tensor, axes in zip(tensors, dynamic, strict=False):
                torch._dynamo.maybe_mark_dynamic(tensor, axes)
            return optimised(*tensors)

        # Compiling happens within the first call.
        with self.configured():
            self.call(compiled, *(to_tensor(to_array(each), each.device) for each in examples))
        return compiled

    def passes(self, path: str, inputs: Any) -> list[str]:
        return switches_for(lambda: self.compile(path, inputs, []))

    @staticmethod
    def warm_up() -> None:
        """Does once, before any fork, what the first compile in a process does."""
        from torch._inductor import codecache, cpu_vec_isa

        # The precompiled header takes ten seconds to build, and ignores the cache's own variable.
        headers = Path(os.environ["TORCHINDUCTOR_CACHE_DIR"], "precompiled_headers")
        codecache._HEADER_DIR, codecache._HEADER_LOCK_DIR = str(headers), str(headers / "locks")
        remove_unfinished(headers)
        if has_gpu():
            return  # The rest would start its driver, which a fork could then not use.
        from torch._inductor.fx_passes import joint_graph, post_grad, pre_grad

        pick_instruction_set(cpu_vec_isa)
        for patterns in (pre_grad, joint_graph, post_grad):
            patterns.lazy_init()
        if not headers.exists():
            build_header()


Backend = Inductor
