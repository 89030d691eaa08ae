"""Copies the FX nodes between a launch's inputs and its results into a graph of their own."""

import operator
from collections.abc import Callable, Hashable
from typing import Any

import torch
from torch import fx

from culpa._hooks.inductor.aliasing import Aliasing, Value, has_schema
from culpa._hooks.inductor.plan import Slice, UncheckableError
from culpa._hooks.inductor.reference import require_repeatable

aten = torch.ops.aten
SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool)
# These address memory, so what they give depends on the strides of their first argument.
BY_STRIDES = frozenset(("as_strided", "as_strided_copy", "as_strided_scatter"))
# Results of fused attention, for its backward pass. With no dropout they are left uninitialised.
GENERATOR_STATE = frozenset(("philox_seed", "philox_offset", "rng_state", "unused"))


def is_generator_state(node: fx.Node) -> bool:
    if node.target is not operator.getitem or not has_schema(node.args[0]):
        return False
    results, index = node.args[0].target._schema.returns, node.args[1]
    return index < len(results) and results[index].name in GENERATOR_STATE


def require_eager_form(node: fx.Node) -> None:
    if is_generator_state(node):
        raise UncheckableError("it is the state of a random generator")
    if has_schema(node):
        require_repeatable(node.target, node.args, node.kwargs)
        if "empty" in node.target._opname.split("_"):
            raise UncheckableError("it starts from uninitialised memory")
    elif getattr(node.target, "_inductor_lowering_function", False):
        raise UncheckableError("it comes from a fused pattern that has no eager form")
    elif isinstance(node.target, torch._ops.HigherOrderOperator):
        raise UncheckableError(f"{node.target.name()} has no reference but itself")


class Slicer:
    """Makes one slice. A node that two results compute from the same buffers is copied once."""

    def __init__(self, module: fx.GraphModule, aliasing: Aliasing) -> None:
        self._module, self._aliasing = module, aliasing
        self._slice = Slice(fx.Graph(), {}, {})
        self._results: list[fx.Node] = []
        self._shared: dict[Hashable, fx.Node] = {}
        # These three are of the result that is being added.
        self._buffers: dict[Value, str] = {}
        self._copies: dict[Value, Any] = {}
        self._used: set[str] = set()

    def add(self, result: Value, buffers: dict[Value, str]) -> set[str]:
        """Goes back from `result` as far as the values in `buffers`. Gives those that it reads."""
        self._buffers, self._copies, self._used = buffers, {}, set()
        known = set(self._slice.graph.nodes)
        try:
            self._results.append(self._value(result))
        except UncheckableError:
            self._keep_only(known)
            raise
        return self._used

    def finish(self) -> Slice:
        self._slice.graph.output(tuple(self._results))
        return self._slice

    def _keep_only(self, known: set[fx.Node]) -> None:
        for node in reversed(self._slice.graph.nodes):
            if node not in known:
                self._slice.graph.erase_node(node)
                self._slice.tensors.pop(node, None)
                self._slice.sizes.pop(node, None)
        self._shared = {key: node for key, node in self._shared.items() if node in known}

    def _value(self, value: Value) -> Any:
        if value not in self._copies:
            self._copies[value] = self._compute(value)
        return self._copies[value]

    def _compute(self, value: Value) -> Any:
        node, declared = value.node, value.node.meta.get("val")
        if value in self._buffers:
            self._used.add(name := self._buffers[value])
            return self._input(self._slice.tensors, name, name, declared)
        if isinstance(declared, SYMBOLIC):
            return self._input(self._slice.sizes, node.name, declared.node.expr, declared)
        if isinstance(declared, int | float):
            return declared
        if node in self._aliasing.parents:
            return self._view(node, self._value(Value(self._aliasing.parents[node], value.writes)))
        if value.writes:
            return self._write(self._aliasing.last_writer(value))[1][node]
        if node in self._aliasing.written:
            return self._write(node)[0]
        if node.op == "get_attr":
            return self._constant(node)
        if node.op == "placeholder":
            raise UncheckableError("it takes an object that is not a tensor")
        return self._copy(node, {})

    def _input(self, inputs: dict[fx.Node, Any], name: str, origin: Any, declared: Any) -> fx.Node:
        if name not in self._shared:
            node = self._shared[name] = self._slice.graph.placeholder(name)
            node.meta["val"], inputs[node] = declared, origin
        return self._shared[name]

    def _constant(self, node: fx.Node) -> fx.Node:
        constant = operator.attrgetter(node.target)(self._module)
        if not isinstance(constant, torch.Tensor) or constant.layout is not torch.strided:
            raise UncheckableError("it takes a constant that is not a plain tensor")
        return self._input(self._slice.tensors, node.name, constant, constant)

    def _view(self, node: fx.Node, parent: fx.Node) -> fx.Node:
        """An in-place op gives its argument back, and `parent` has the write already."""
        if node in self._aliasing.written:
            return parent
        return self._copy(node, {self._aliasing.parents[node]: parent})

    def _write(self, writer: fx.Node) -> tuple[fx.Node, dict[fx.Node, fx.Node]]:
        """Has an op write to clones. Gives the op, and the clone of each root."""
        written, clones = self._aliasing.written[writer], {}
        for root in self._aliasing.roots(written):
            earlier = self._value(self._aliasing.before(writer, root))
            clones[root] = self._slice.graph.call_function(aten.clone.default, (earlier,))
            clones[root].meta["val"] = root.meta.get("val")

        def view_of_clone(node: fx.Node) -> fx.Node:
            if node in clones:
                return clones[node]
            return self._view(node, view_of_clone(self._aliasing.parents[node]))

        call = self._copy(writer, {each: view_of_clone(each) for each in written})
        for root, clone in clones.items():
            self._copies[Value(root, self._aliasing.before(writer, root).writes + 1)] = clone
        return call, clones

    def _copy(self, node: fx.Node, given: dict[fx.Node, fx.Node]) -> fx.Node:
        require_eager_form(node)
        arguments = dict(given)
        for each in node.all_input_nodes:
            if each not in given:
                arguments[each] = self._value(self._aliasing.before(node, each))
        if has_schema(node) and node.target._opname in BY_STRIDES:
            arguments[node.args[0]] = self._as_declared(node.args[0], arguments[node.args[0]])
        key = (node, *arguments.values())
        if key not in self._shared:
            self._shared[key] = self._slice.graph.node_copy(node, arguments.__getitem__)
        return self._shared[key]

    def _as_declared(self, node: fx.Node, copy: fx.Node) -> fx.Node:
        """Undoes any change of layout that Inductor made to the buffers upstream."""
        declared = node.meta["val"]
        if node in self._aliasing.parents or self._aliasing.latest(node).writes:
            return copy
        hints = [
            step if isinstance(step, int) else step.node.hint or 0 for step in declared.stride()
        ]
        order = sorted(range(declared.dim()), key=lambda axis: -hints[axis])
        if not torch._prims_common.is_non_overlapping_and_dense_or_false(declared):
            return copy
        call: Callable[..., fx.Node] = self._slice.graph.call_function
        dense = call(aten.contiguous.default, (call(aten.permute.default, (copy, order)),))
        return call(aten.permute.default, (dense, [order.index(k) for k in range(len(order))]))
