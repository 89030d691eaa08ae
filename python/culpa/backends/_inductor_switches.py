"""What can be switched off in Inductor.

A switch is a setting as in "cpp.simdlen=1", "pass:NAME" for a graph pass, or "lowering:OP" for an
op that is to run as in eager.
"""

import ast
import contextlib
import functools
import os
import subprocess
from collections.abc import Callable, Iterator, Sequence
from typing import Any
from unittest import mock

import torch
from torch._inductor import config, graph, lowering
from torch.fx.passes.graph_transform_observer import GraphTransformObserver

from ._plain_calls import PlainCalls

# Settings that each switch one optimisation off.
SWITCHES = (
    "pattern_matcher=False joint_graph_constant_folding=False layout_optimization=False "
    "inplace_buffers=False allow_buffer_reuse=False max_fusion_size=1 "
    "cpp.enable_loop_tail_vec=False cpp.simdlen=1"
)
GPU_SWITCHES = (
    "triton.cudagraphs=False triton.persistent_reductions=False split_reductions=False "
    "triton.max_tiles=1 triton.divisible_by_16=False epilogue_fusion=False shape_padding=False"
)
FALLBACK_SWITCHES = (
    "use_joint_graph_passes=False use_post_grad_passes=False fallback_by_default=True"
)


def has_setting(switch: str) -> bool:
    return switch.partition("=")[0] in config.get_config_copy()


def setting_switches(*, on_gpu: bool) -> list[str]:
    """Those that this version has, and that bear on the device."""
    switches = SWITCHES.split()
    if on_gpu:
        switches = [each for each in switches if not each.startswith("cpp.")] + GPU_SWITCHES.split()
    return list(filter(has_setting, switches))


def parse_settings(text: str) -> dict[str, Any]:
    try:
        lines: list[Any] = ast.parse(text).body
        return {ast.unparse(each.targets[0]): ast.literal_eval(each.value) for each in lines}
    except (AttributeError, SyntaxError, ValueError):
        raise ValueError(f"config is {text!r}; expected NAME=VALUE; NAME=VALUE...") from None


def with_prefix(switches: Sequence[str], prefix: str) -> list[str]:
    return [name.removeprefix(prefix) for name in switches if name.startswith(prefix)]


def settings_of(switches: Sequence[str]) -> dict[str, Any]:
    pairs = [switch.partition("=") for switch in switches if "=" in switch]
    settings = {key: ast.literal_eval(value) for key, _, value in pairs}
    if passes := with_prefix(switches, "pass:"):
        settings["disabled_passes"] = ",".join(passes)
    return settings


def code_for(switches: Sequence[str], settings: dict[str, Any]) -> str:
    """Python by which a user gets the switches, on top of the settings."""
    settings = settings | settings_of(switches)
    lines = [f"torch._inductor.config.{key} = {each!r}" for key, each in settings.items()]
    for op in with_prefix(switches, "lowering:"):
        lines.append("from torch._inductor import lowering")
        lines.append(
            f"lowering.lowerings[torch.ops.{op}] = lowering.fallback_handler(torch.ops.{op})"
        )
    return "\n".join(lines)


@functools.cache
def cxx_version() -> str:
    return subprocess.getoutput(f"{os.environ.get('CXX', 'g++')} --version").partition("\n")[0]


def plain_calls_for(code: str, mode: str = "", device: str = "") -> PlainCalls:
    """`code` makes the settings."""
    option = f", mode={mode!r}" if mode else ""
    return {
        "imports": ["import torch._inductor.config"] if code else [],
        "set_up": code,
        "compile": f"compiled = torch.compile(module{option}, **COMPILE_OPTIONS)",
        "run": "compiled(*inputs())",
        "is_lazy": True,
        "device": device,
        "facts": {
            "CUDA used to build PyTorch": str(torch.version.cuda),
            "C++ compiler": cxx_version(),
        },
    }


@contextlib.contextmanager
def switched(switches: Sequence[str], settings: dict[str, Any]) -> Iterator[None]:
    names = with_prefix(switches, "lowering:")
    usual = {op: each for op, each in lowering.lowerings.items() if names and str(op) in names}
    lowering.lowerings.update(
        {op: lowering.fallback_handler(op, add_to_fallback_set=False) for op in usual}
    )
    try:
        with config.patch(settings | settings_of(switches)):
            yield
    finally:
        lowering.lowerings.update(usual)


def switches_for(compile_program: Callable[[], object], last_graph: int = 1) -> list[str]:
    """Those that change a program. It is compiled only up to the first kernel of a graph."""
    changing: list[str] = []
    lowered: list[list[str]] = []
    devices: set[str] = set()
    enter, leave = GraphTransformObserver.__enter__, GraphTransformObserver.__exit__
    lower = graph.GraphLowering.run

    def note_before(observer: Any) -> Any:
        observer.text_before = str(observer.gm.graph)
        return enter(observer)

    def note_after(observer: Any, *error: Any) -> Any:
        if str(observer.gm.graph) != observer.text_before:
            changing.append(f"pass:{observer.passname}")
        return leave(observer, *error)

    def note_ops(lowerer: Any, *args: Any) -> Any:
        targets = [node.target for node in lowerer.module.graph.nodes]
        devices.update(each.device.type for each in args if isinstance(each, torch.Tensor))
        own = [op for op in targets if op in lowering.lowerings and op not in lowering.fallbacks]
        lowered.append([f"lowering:{op}" for op in own if isinstance(op, torch._ops.OpOverload)])
        if len(lowered) == last_graph:
            raise InterruptedError
        return lower(lowerer, *args)

    with (
        mock.patch.multiple(GraphTransformObserver, __enter__=note_before, __exit__=note_after),
        mock.patch.object(graph.GraphLowering, "run", note_ops),
        contextlib.suppress(Exception),
    ):
        compile_program()
    named = changing if has_setting("disabled_passes") else []
    ops = [op for each in lowered for op in each]
    settings = setting_switches(on_gpu=bool(devices - {"cpu"}))
    return list(dict.fromkeys([*named, *settings, *ops]))
