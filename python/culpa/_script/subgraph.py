"""A graph that Dynamo captured, with the inputs of one call, and subgraphs that are cut from it."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import fx
from torch.fx.experimental.proxy_tensor import make_fx

from .._observe.context import Context
from .._observe.frames import module_of, source_of
from .._observe.tensors import Copier, copied, tensors_in, type_of
from ..backends.torch_base import own_random_state


def declared(node: fx.Node) -> Any:
    return node.meta.get("example_value")


def is_part_of_result(node: fx.Node) -> bool:
    return node.target is operator.getitem and isinstance(declared(node.args[0]), tuple | list)


def is_number(node: fx.Node) -> bool:
    numbers = int | float | torch.SymInt | torch.SymFloat | torch.SymBool | torch.Size
    return isinstance(declared(node), numbers)


def is_op(node: fx.Node) -> bool:
    """Whether it makes a tensor, or is there only to write to one."""
    if not node.op.startswith("call_") or is_part_of_result(node):
        return False
    takes_tensors = any(tensors_in(declared(each)) for each in node.all_input_nodes)
    return bool(tensors_in(declared(node))) or (takes_tensors and not is_number(node))


def sets_context(node: fx.Node) -> bool:
    """As entering autocast does. Every subgraph keeps such nodes."""
    if not node.op.startswith("call_") or is_op(node) or is_number(node) or is_part_of_result(node):
        return False
    return all(map(sets_context, node.all_input_nodes))


@dataclass
class Subgraph:
    module: fx.GraphModule
    inputs: list[Any]
    # For each input, which of its axes were dynamic. None if no size was.
    dynamic_axes: list[list[int]] | None
    context: Context

    def has_control_flow(self) -> bool:
        targets = (node.target for node in self.module.graph.nodes)
        return any(isinstance(each, torch._ops.HigherOrderOperator) for each in targets)

    def compiled(self, compile_function: Callable[..., Any], options: dict[str, Any]) -> Any:
        function: Any = self.module
        if self.has_control_flow():  # Dynamo cannot read its own calls of these again.
            opaque = torch.compiler.allow_in_graph(lambda *inputs: self.module(*inputs))
            function = lambda *inputs: opaque(*inputs)  # noqa: E731
        compiled = compile_function(function, **options | {"dynamic": bool(self.dynamic_axes)})

        def call(*inputs: Any) -> Any:
            for value, axes in zip(inputs, self.dynamic_axes or [], strict=False):
                static = set(range(value.dim())) - set(axes) if torch.is_tensor(value) else ()
                if static:
                    torch._dynamo.mark_static(value, sorted(static))
            return compiled(*inputs)

        return call


class CapturedGraph:
    def __init__(self, module: fx.GraphModule, inputs: Sequence[Any]) -> None:
        self._module, self._inputs, self._context = module, copied(list(inputs)), Context.current()
        self.ops = list(filter(is_op, module.graph.nodes))

    def edges(self) -> list[list[int]]:
        """For each op, the positions of those whose results it reads."""
        positions = {node: position for position, node in enumerate(self.ops)}

        def producers(node: fx.Node) -> set[int]:
            found = (
                {positions[n]} if n in positions else producers(n) for n in node.all_input_nodes
            )
            return set().union(*found)

        return [sorted(producers(node)) for node in self.ops]

    def cut(self, positions: Sequence[int]) -> Subgraph:
        """A value is a result if anything outside reads it, which leaves the same room to fuse."""
        members = {self.ops[position] for position in positions}
        for node in self._module.graph.nodes:
            is_body = node.op == "get_attr" and not tensors_in(self._attribute(node))
            if (
                is_body
                or sets_context(node)
                or (is_part_of_result(node) and node.args[0] in members)
            ):
                members.add(node)
        kept = [node for node in self._module.graph.nodes if node in members]
        values = self._values_read_by(members)

        graph = fx.Graph()
        copies = {node: graph.placeholder(node.name) for node in values}
        for node in kept:
            copies[node] = graph.node_copy(node, copies.__getitem__)
            copies[node].meta = {}
        results = [n for n in kept if tensors_in(declared(n)) and not members.issuperset(n.users)]
        graph.output(tuple(copies[node] for node in results))

        sizes = [getattr(declared(node), "shape", ()) for node in values]
        axes = [[k for k, size in enumerate(each) if not isinstance(size, int)] for each in sizes]
        is_dynamic = any(axes) or any(isinstance(declared(each), torch.SymInt) for each in values)
        module = fx.GraphModule(self._module, graph)
        return Subgraph(module, list(values.values()), axes if is_dynamic else None, self._context)

    def _attribute(self, node: fx.Node) -> Any:
        return operator.attrgetter(node.target)(self._module)

    def _values_read_by(self, members: set[fx.Node]) -> dict[fx.Node, Any]:
        """Each value from outside, as it is when the first of the members reads it."""
        values: dict[fx.Node, Any] = {}
        copy_value, attribute = Copier(), self._attribute

        class Collector(fx.Interpreter):
            def run_node(self, node: fx.Node) -> Any:
                for read in node.all_input_nodes if node in members else ():
                    if read not in members and read not in values:
                        values[read] = copy_value(self.env[read])
                if node.op == "get_attr" and tensors_in(attribute(node)):
                    return copied(attribute(node))
                return super().run_node(node)

        with own_random_state(seed=0), self._context.entered():
            Collector(self._module).run(*copied(self._inputs))
        return values

    def describe(self, position: int) -> dict[str, Any]:
        node, alone = self.ops[position], self.cut([position])
        results = tensors_in(declared(node))
        return {
            "name": node.name,
            "op": ", ".join(aten_ops_in(alone))
            or getattr(node.target, "__name__", str(node.target)),
            "attributes": "",
            "source": source_of(node),
            "module": module_of(node),
            "position": position,
            "inputs": list(map(type_of, tensors_in(alone.inputs))),
            "outputs": list(map(type_of, results)),
        }


def aten_ops_in(subgraph: Subgraph) -> list[str]:
    """Their names as `torch.export` has them. Dynamo has only the Python functions."""
    if subgraph.has_control_flow():
        return []
    try:
        with subgraph.context.entered():
            trace = make_fx(subgraph.module, pre_dispatch=True)
            nodes = trace(*copied(subgraph.inputs)).graph.nodes
    except Exception:
        return []
    names = (str(node.target) for node in nodes if isinstance(node.target, torch._ops.OpOverload))
    return list(dict.fromkeys(names))
