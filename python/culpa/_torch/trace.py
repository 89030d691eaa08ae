"""An FX graph of ATen ops, as the plain data that the C++ front end is made from."""

import keyword
import operator
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import fx
from torch.utils._pytree import tree_leaves

from culpa._observe.frames import module_of, source_of
from culpa._observe.latitude import Latitude, latitude_of
from culpa._observe.ops import Arithmetic, arithmetic_of, is_random
from culpa._torch import source

# Their schemas do not say so, but these may return the very memory that they were given.
UNDECLARED_VIEWS = frozenset(("_unsafe_view", "dropout", "type_as"))


@dataclass(eq=False)
class Variable:
    number: int
    name: str
    # Variables that may share memory have the same number here.
    storage: int
    constant: Any = None
    holder: str = "buffer"
    # Empty if it is no tensor.
    device: str = ""


@dataclass
class Statement:
    """One call of an op. In `code`, $i0 is its first operand and $o0 its first result."""

    name: str
    op: str
    code: str = ""
    attributes: str = ""
    source: str = ""
    module: str = ""
    stack_trace: str = ""
    operands: list[int] = field(default_factory=list)
    results: list[int] = field(default_factory=list)
    writes: list[int] = field(default_factory=list)
    definitions: list[str] = field(default_factory=list)
    arithmetic: int = Arithmetic.PLAIN
    is_random: bool = False
    latitude: Latitude | None = None
    # As `ControlFlow` in frontends/torch/pytorch.h.
    bodies: "list[Trace]" = field(default_factory=list)
    carried: int = 0
    scanned: int = 0


@dataclass
class Input:
    variable: int
    dtype: str
    # The size of each axis, or the symbol of a dynamic one.
    shape: list[int | str]
    example: Any = None


def saved_statistics(node: fx.Node) -> dict[int, Any]:
    """By position, eager's dtype for each result that a 16-bit op gives only for its backward op.

    The model never sees one, so a compiler may keep it in any float format.
    """
    values = node.meta.get("val")
    if not isinstance(values, list | tuple) or "backward" in str(node.target):
        return {}
    items = [each for each in node.users if each.target is operator.getitem]
    seen = {i.args[1] for i in items if any("backward" not in str(u.target) for u in i.users)}
    saved = set(range(1, len(values))) - seen
    if not saved or getattr(values[0], "dtype", None) not in (torch.bfloat16, torch.float16):
        return {}

    def example(operand: fx.Node) -> Any:
        like = operand.meta["val"]
        return torch.ones(like.shape, dtype=like.dtype, device=like.device)

    try:  # The declared dtypes are a compiler's, which need not be eager's.
        args, kwargs = fx.node.map_arg((node.args, node.kwargs), example)
        results = node.target(*args, **kwargs)
    except Exception:
        return {}
    return {k: results[k].dtype for k in sorted(saved) if is_float(results[k])}


def is_float(value: Any) -> bool:
    return bool(torch.is_tensor(value) and value.is_floating_point())


class Trace:
    def __init__(self) -> None:
        self.variables: list[Variable] = []
        self.calls: list[Statement] = []
        self.inputs: list[Input] = []
        self.outputs: list[int] = []
        self.device = "cpu"
        self.whole_source = ""
        self.notes: list[str] = []
        self._names = {"self", "aten", "torch", "operator", "perturbed", "constant", "DEVICE"}

    def add_input(self, node: fx.Node, example: Any) -> Variable:
        declared = node.meta.get("val", example)
        variable = self._variable(node.name, declared)
        shape = [size if isinstance(size, int) else str(size) for size in declared.shape]
        dtype = str(declared.dtype).removeprefix("torch.")
        self.inputs.append(Input(variable.number, dtype, shape, example))
        return variable

    def add_constant(self, node: fx.Node, value: Any, holder: str) -> Variable:
        variable = self._variable(node.name, value)
        variable.constant, variable.holder = value.detach(), holder
        return variable

    def finish(self, results: Any) -> None:
        self.outputs = [each.number for each in tree_leaves(results) if isinstance(each, Variable)]
        written = self.written_storages()
        for variable in self.variables:
            # State that the model updates must be fed afresh on each call.
            if variable.constant is not None and variable.storage in written:
                value, variable.constant = variable.constant, None
                dtype = str(value.dtype).removeprefix("torch.")
                self.inputs.append(Input(variable.number, dtype, list(value.shape), value))

    def name_outputs(self, results: list[Variable], keys: list[str]) -> None:
        """Names each after its key or its position, since two models share no names of ops."""
        for position, (variable, key) in enumerate(zip(results, keys, strict=True)):
            is_computed = variable.constant is None and all(
                variable.number != each.variable for each in self.inputs
            )
            if is_computed and variable.number not in self.outputs:
                is_usable = key.isidentifier() and not keyword.iskeyword(key)
                variable.name = self._unique(key if is_usable else f"output_{position}")
            self.outputs.append(variable.number)

    def written_storages(self) -> set[int]:
        targets = [call.operands[position] for call in self.calls for position in call.writes]
        return {self.variables[number].storage for number in targets}

    def walk(self, module: fx.GraphModule, arguments: list[Any], context: str = "") -> Any:
        """Adds the module's nodes, and gives its results. `context` is a `with` line for each."""
        known = dict(zip(module.graph.find_nodes(op="placeholder"), arguments, strict=True))
        if not self.calls:
            devices = (each.device for each in self.variables if each.device not in ("", "cpu"))
            self.device = next(devices, "cpu")
        for node in module.graph.nodes:
            if node.op == "placeholder" or source.is_assertion(node):
                continue
            args, kwargs = fx.node.map_arg((node.args, node.kwargs), known.__getitem__)
            if node.op == "output":
                return args[0]
            if node.op == "get_attr":
                value = operator.attrgetter(node.target)(module)
                is_tensor = isinstance(value, torch.Tensor)
                known[node] = self.add_constant(node, value, "attribute") if is_tensor else value
            elif node.target is operator.getitem and isinstance(args[0], list | tuple):
                known[node] = args[0][args[1]]
            elif node.target is torch.ops.higher_order.wrap_with_set_grad_enabled:
                known[node] = self.walk(args[1], list(args[2:]), context)
            elif node.target is torch.ops.higher_order.wrap_with_autocast:
                inner = f"with torch.autocast{source.literal(tuple(args[:4]), repr)}:\n    "
                known[node] = self.walk(args[4], list(args[5:]), inner)
            else:
                known[node] = self._add_call(node, args, kwargs, context)
        raise ValueError("the graph has no output")

    def _unique(self, name: str) -> str:
        while name in self._names:
            name = f"{name}_{len(self.variables)}"
        self._names.add(name)
        return name

    def _variable(self, name: str, value: Any) -> Variable:
        unique = self._unique(name)
        number, device = len(self.variables), str(getattr(value, "device", ""))
        self.variables.append(Variable(number, unique, storage=number, device=device))
        return self.variables[-1]

    def _add_call(self, node: fx.Node, args: Any, kwargs: Any, context: str) -> Any:
        is_op = isinstance(node.target, torch._ops.OpOverload)
        call = Statement(node.name, str(node.target) if is_op else node.target.__name__)
        call.stack_trace = node.meta.get("stack_trace") or ""
        call.source, call.module = source_of(node), module_of(node)
        call.definitions += source.needs(node.target)

        def spell(value: Any) -> str:
            if isinstance(value, Variable):
                call.operands.append(value.number)
                # A program is given all its inputs and constants on its own device.
                move = "" if value.device in ("", self.device) else f'.to("{value.device}")'
                return f"\0i{len(call.operands) - 1}{move}"
            if isinstance(value, fx.GraphModule):
                name = f"subgraph_{len(self.calls)}_{len(call.definitions)}"
                call.definitions += source.body(value, name, self.device, node.target)
                return name
            return source.callee(value)

        expression = source.call(node.target, args, kwargs, spell, self.device)
        results, assignment = self._add_results(node, call)
        casts = [f"\n\0o{k} = \0o{k}.to({dtype})" for k, dtype in saved_statistics(node).items()]
        code = f"{context}{assignment}{expression}{''.join(casts)}"
        call.code = code.replace("$", "$$").replace("\0", "$")
        if is_op:
            self._read_schema(node.target, args, kwargs, call)
        elif call.op in ("cond", "while_loop", "scan"):
            self._add_bodies(args, call)
        self.calls.append(call)
        return results

    def _add_bodies(self, args: Any, call: Statement) -> None:
        """A node that takes a size or a number is not opened, since only tensors can be fed."""
        leaves = tree_leaves(args)
        modules = [each for each in leaves if isinstance(each, fx.GraphModule)]
        if len(modules) + sum(bool(getattr(each, "device", "")) for each in leaves) < len(leaves):
            return
        if call.op != "cond":
            call.carried = len(args[len(modules)])
            call.scanned = len(args[2]) if call.op == "scan" else 0
        for module in modules:
            body = Trace()
            inputs = [
                body.add_input(node, None) for node in module.graph.find_nodes(op="placeholder")
            ]
            body.finish(body.walk(module, inputs))
            call.bodies.append(body)

    def _add_results(self, node: fx.Node, call: Statement) -> tuple[Any, str]:
        """A multi-output op and its `getitem`s are one call, whose results take their names."""
        value = node.meta.get("val")
        if value is None and not node.users:
            return None, ""
        if not isinstance(value, list | tuple):
            variable = self._variable(node.name, value)
            call.name, call.results = variable.name, [variable.number]
            return variable, "\0o0 = "
        names = {user.args[1]: user.name for user in node.users if user.target is operator.getitem}
        variables = [
            self._variable(names.get(k, f"{node.name}_{k}"), each) for k, each in enumerate(value)
        ]
        call.results = [variable.number for variable in variables]
        targets = ", ".join(f"\0o{k}" for k in range(len(variables)))
        return variables, f"[{targets}] = "

    def _read_schema(self, op: Any, args: Any, kwargs: Any, call: Statement) -> None:
        formals = op._schema.arguments
        given = {formal.name: each for formal, each in zip(formals, args, strict=False)} | kwargs
        variables = {
            name: [leaf for leaf in tree_leaves(each) if isinstance(leaf, Variable)]
            for name, each in given.items()
        }
        plain = [name for name in given if not variables[name] and given[name] is not None]
        call.attributes = ", ".join(f"{name}={given[name]}" for name in plain)
        defaults = {each.name: each.default_value for each in formals if each.has_default_value()}
        call.is_random = is_random(op, defaults | given)
        call.latitude = latitude_of(op, args, kwargs)

        shared = [each for each in formals if each.alias_info and variables.get(each.name)]
        written = [v for each in shared if each.alias_info.is_write for v in variables[each.name]]
        call.writes = [call.operands.index(variable.number) for variable in written]
        owners = written or [variables[each.name][0] for each in shared]
        if op._opname in UNDECLARED_VIEWS:
            owners = [self.variables[call.operands[0]]]
        for k, result in enumerate(call.results if owners else []):
            self.variables[result].storage = owners[min(k, len(owners) - 1)].storage
        is_view = bool(shared) and not written and op._opname != "to"
        call.arithmetic = (
            Arithmetic.COPY if is_view and op.namespace == "aten" else arithmetic_of(op)
        )
