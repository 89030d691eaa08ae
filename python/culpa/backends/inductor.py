"""`torch.compile` with Inductor."""

import ast
import contextlib
import multiprocessing
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal
from unittest import mock

# Built kernels are worth keeping, and the temporary folder of a worker is not kept.
CACHES = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
os.environ.setdefault("TORCHINDUCTOR_CACHE_DIR", str(CACHES / "culpa" / "inductor"))
# Importing Inductor asks if there is a GPU. The usual check starts the driver, which a fork could
# then not use.
os.environ.setdefault("PYTORCH_NVML_BASED_CUDA_CHECK", "1")

import torch
import torch._inductor.compile_fx
from torch._inductor import config, graph, lowering
from torch.fx.passes.graph_transform_observer import GraphTransformObserver

from .eager import Eager
from .torch_base import has_gpu, to_array, to_tensor

METADATA = {"format": "torch", "packages": ["torch"], "order": 2}

# Settings that each switch one optimisation off. `disable` takes these, "pass:NAME" for a graph
# pass, and "lowering:OP" for an op that is to run as in eager.
SWITCHES = (
    "pattern_matcher=False joint_graph_constant_folding=False layout_optimization=False "
    "inplace_buffers=False allow_buffer_reuse=False max_fusion_size=1 "
    "cpp.enable_loop_tail_vec=False cpp.simdlen=1"
)
FALLBACK_SWITCHES = (
    "use_joint_graph_passes=False use_post_grad_passes=False fallback_by_default=True"
)
# A cached graph would hide what `disable` changes, and a pool of compilers takes seconds to start.
ALWAYS = {"fx_graph_cache": False, "compile_threads": 1}


def has_setting(switch: str) -> bool:
    return switch.partition("=")[0] in config.get_config_copy()


def parse_settings(text: str) -> dict[str, Any]:
    try:
        lines: list[Any] = ast.parse(text).body
        return {ast.unparse(each.targets[0]): ast.literal_eval(each.value) for each in lines}
    except (AttributeError, SyntaxError, ValueError):
        raise ValueError(f"config is {text!r}; expected NAME=VALUE; NAME=VALUE...") from None


def try_instruction_sets(cpu_vec_isa: Any) -> None:
    """Inductor builds a test of each, one after another, and keeps what it learns on disk."""
    flags, children = set(cpu_vec_isa.x86_isa_checker()), []
    for each in cpu_vec_isa.supported_vec_isa_list:
        if flags.issuperset(str(each).split()):
            children.append(multiprocessing.get_context("fork").Process(target=bool, args=[each]))
            children[-1].start()
    for child in children:
        child.join()


@dataclass
class Inductor(Eager):
    mode: Literal[
        "", "default", "reduce-overhead", "max-autotune", "max-autotune-no-cudagraphs"
    ] = ""
    disable: str = ""
    # Assignments to torch._inductor.config, as in "cpp.simdlen=256; max_fusion_size=8".
    config: str = ""

    def switches(self, prefix: str) -> list[str]:
        names = self.disable.split(",")
        return [name.removeprefix(prefix) for name in names if name.startswith(prefix)]

    def settings(self) -> dict[str, Any]:
        pairs = [switch.partition("=") for switch in self.switches("") if "=" in switch]
        settings = parse_settings(self.config)
        settings |= {key: ast.literal_eval(value) for key, _, value in pairs}
        if passes := self.switches("pass:"):
            settings["disabled_passes"] = ",".join(passes)
        return settings

    def describe(self) -> dict[str, Any]:
        lines = [
            f"torch._inductor.config.{key} = {each!r}" for key, each in self.settings().items()
        ]
        for op in self.switches("lowering:"):
            lines.append("from torch._inductor import lowering")
            lines.append(
                f"lowering.lowerings[torch.ops.{op}] = lowering.fallback_handler(torch.ops.{op})"
            )
        switches = filter(has_setting, [*SWITCHES.split(), *FALLBACK_SWITCHES.split()])
        fallback_options = [
            {"disable": f"{self.disable},{switch}".strip(",")} for switch in switches
        ]
        described = {
            "code": "\n".join(lines),
            "fallback_options": fallback_options,
            "wants_examples": True,
        }
        return super().describe() | described

    @contextlib.contextmanager
    def configured(self) -> Iterator[None]:
        ops = [op for op in lowering.lowerings if str(op) in self.switches("lowering:")]
        fallbacks = {op: lowering.fallback_handler(op, add_to_fallback_set=False) for op in ops}
        with (
            config.patch(ALWAYS | self.settings()),
            torch._functorch.config.patch(enable_autograd_cache=False),
            mock.patch.dict(lowering.lowerings, fallbacks),
        ):
            yield

    def build(self, module: Any, examples: list[Any], dynamic: list[list[int]]) -> Any:
        optimised = torch.compile(
            module, mode=self.mode or None, dynamic=None if any(dynamic) else False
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
        """Finds those that change this program, by compiling it as far as the first kernel."""
        changing: list[str] = []
        lowered: list[str] = []
        enter, leave = GraphTransformObserver.__enter__, GraphTransformObserver.__exit__

        def note_before(observer: Any) -> Any:
            observer.text_before = str(observer.gm.graph)
            return enter(observer)

        def note_after(observer: Any, *error: Any) -> Any:
            if str(observer.gm.graph) != observer.text_before:
                changing.append(f"pass:{observer.passname}")
            return leave(observer, *error)

        def note_ops(lowerer: Any, *_: Any) -> None:
            targets = [node.target for node in lowerer.module.graph.nodes]
            own = [
                op for op in targets if op in lowering.lowerings and op not in lowering.fallbacks
            ]
            lowered.extend(f"lowering:{op}" for op in own if isinstance(op, torch._ops.OpOverload))
            raise InterruptedError

        with (
            mock.patch.multiple(GraphTransformObserver, __enter__=note_before, __exit__=note_after),
            mock.patch.object(graph.GraphLowering, "run", note_ops),
            contextlib.suppress(Exception),
        ):
            self.compile(path, inputs, [])
        named = changing if has_setting("disabled_passes") else []
        return list(dict.fromkeys([*named, *filter(has_setting, SWITCHES.split()), *lowered]))

    @staticmethod
    def warm_up() -> None:
        """Does once, before any fork, what the first compile in a process does."""
        from torch._inductor import codecache, cpu_vec_isa

        # The precompiled header takes ten seconds to build, and ignores the cache's own variable.
        headers = Path(os.environ["TORCHINDUCTOR_CACHE_DIR"], "precompiled_headers")
        codecache._HEADER_DIR, codecache._HEADER_LOCK_DIR = str(headers), str(headers / "locks")
        if has_gpu():
            return  # The rest would start its driver, which a fork could then not use.
        from torch._inductor.fx_passes import joint_graph, post_grad, pre_grad

        if not headers.exists():
            try_instruction_sets(cpu_vec_isa)
        cpu_vec_isa.pick_vec_isa()
        for patterns in (pre_grad, joint_graph, post_grad):
            patterns.lazy_init()


Backend = Inductor
