"""FX nodes as Python source."""

import keyword
import math
import operator
from collections.abc import Callable
from typing import Any

import torch
from torch import fx

from culpa._torch import custom_ops

Spell = Callable[[Any], str]
SCAN_BODY = """# Inductor compiles a scan only with fullgraph=True.
NEEDS_ONE_GRAPH = True


def as_graph(function):
    graph = torch.fx.Graph()
    inputs = [graph.placeholder(f"input_{k}") for k in range(function.__code__.co_argcount)]
    graph.output(graph.call_function(function, tuple(inputs)))
    return torch.fx.GraphModule({}, graph)"""
PROGRAM = """import operator

import torch

aten = torch.ops.aten
DEVICE = {device!r}
DYNAMIC = []


{definitions}


class Model(torch.nn.Module):
    def forward(self, *inputs):
        return {function}(*inputs)
"""


def literal(value: Any, spell_other: Spell, device: str = "") -> str:
    """Source for a plain value. `spell_other` is asked about anything else within it.

    `device` is the program's own, which is written DEVICE so that a back end can choose another.
    Without it, every device is taken to be that.
    """
    if isinstance(value, list | tuple):
        items = ", ".join(literal(item, spell_other, device) for item in value)
        return f"({items}{',' * (len(value) == 1)})" if isinstance(value, tuple) else f"[{items}]"
    if isinstance(value, slice):
        return "slice" + literal((value.start, value.stop, value.step), spell_other)
    if isinstance(value, float) and not math.isfinite(value):
        return f'float("{value}")'
    if isinstance(value, complex):
        return "complex" + literal((value.real, value.imag), spell_other)
    if isinstance(value, torch.device):
        is_own = not device or str(value) in (device, device.partition(":")[0])
        return "DEVICE" if is_own else f'torch.device("{value}")'
    plain = (bool, int, float, str, torch.dtype, torch.layout, torch.memory_format, type(None))
    return repr(value) if isinstance(value, plain) or value is ... else spell_other(value)


def callee(target: Any) -> str:
    if isinstance(target, torch._ops.OpOverload):
        packet, _, overload = str(target).rpartition(".")
        packet = packet if target.namespace == "aten" else f"torch.ops.{packet}"
        is_reserved = keyword.iskeyword(overload)
        return f"getattr({packet}, {overload!r})" if is_reserved else f"{packet}.{overload}"
    if isinstance(target, torch._ops.HigherOrderOperator):
        return f"torch.ops.higher_order.{target.name()}"
    name = getattr(target, "__name__", "")
    for prefix, module in (("operator", operator), ("torch", torch), ('__import__("math")', math)):
        if getattr(module, name, None) is target:
            return f"{prefix}.{name}"
    raise ValueError(f"the graph calls {target!r}; expected only operators of PyTorch")


def call(target: Any, args: Any, kwargs: Any, spell_other: Spell, device: str = "") -> str:
    words = [literal(each, spell_other, device) for each in args]
    for key, each in kwargs.items():
        text = literal(each, spell_other, device)
        words.append(f"**{{{key!r}: {text}}}" if keyword.iskeyword(key) else f"{key}={text}")
    return f"{callee(target)}({', '.join(words)})"


def needs(target: Any) -> list[str]:
    """The definitions without which a program cannot call `target`."""
    if not isinstance(target, torch._ops.OpOverload) or target.namespace in ("aten", "prims"):
        return []
    return [*custom_ops.imports(target), f"assert {callee(target)}"]


def is_assertion(node: fx.Node) -> bool:
    """Export adds these, and arithmetic on sizes that only they read."""
    if str(node.target).startswith(("aten._assert", "aten.sym_constrain_range")):
        return True
    is_size = isinstance(node.meta.get("val"), torch.SymInt | torch.SymBool | torch.SymFloat)
    return node.op == "call_function" and is_size and all(map(is_assertion, node.users))


def function(module: fx.GraphModule, name: str, device: str = "") -> list[str]:
    """Definitions, of which the last is a function `name` that does as the module does."""
    definitions, lines = [], []

    def spell(value: Any) -> str:
        if not isinstance(value, fx.Node):
            raise ValueError(f"the graph holds a {type(value).__name__}; expected plain values")
        return str(f"{name}_{value.name}" if value.op == "get_attr" else value.name)

    for node in module.graph.nodes:
        if node.op == "get_attr":
            held, user = operator.attrgetter(node.target)(module), next(iter(node.users), node)
            definitions += body(held, spell(node), device, user.target)
        elif node.op == "call_function" and not is_assertion(node):
            definitions += needs(node.target)
            expression = call(node.target, node.args, node.kwargs, spell, device)
            lines.append(f"{node.name} = {expression}")
        elif node.op == "output":
            lines.append(f"return {literal(node.args[0], spell)}")
    parameters = ", ".join(node.name for node in module.graph.find_nodes(op="placeholder"))
    return [*definitions, "\n    ".join([f"def {name}({parameters}):", *lines])]


def body(module: fx.GraphModule, name: str, device: str, op: Any) -> list[str]:
    """Definitions by which `name` can be given to the higher-order `op`."""
    definitions = function(module, name, device)
    # Dynamo takes a scan's flat results only from a graph module.
    is_scan = getattr(op, "__name__", "").endswith("scan")
    return [SCAN_BODY, *definitions, f"{name} = as_graph({name})"] if is_scan else definitions


def program(definitions: list[str], function_name: str, device: str) -> str:
    """A whole program for a back end, whose `Model` calls the function that is defined last."""
    body = "\n\n\n".join(dict.fromkeys(definitions))
    return PROGRAM.format(device=device, definitions=body, function=function_name)
