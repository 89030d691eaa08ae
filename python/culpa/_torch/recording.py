"""A trace of the ops that a module runs on one set of inputs, with no export."""

import contextlib
import inspect
import linecache
import operator
import re
import sys
from collections.abc import Iterator
from types import FrameType, SimpleNamespace
from typing import Any

import torch
from torch import fx
from torch.overrides import TorchFunctionMode
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes

from culpa._observe.frames import FRAMEWORKS, user_frame
from culpa._observe.tape import written_by
from culpa._observe.tensors import copied, memory_key, overwrite, tensors_in
from culpa._torch.trace import Trace
from culpa.backends.torch_base import own_random_state, to_tensor

# These are left out where they return their operand.
OFTEN_IDLE = frozenset(("to", "type_as", "dropout", "detach_"))
EXITS = (torch.Tensor.numpy, torch.Tensor.tolist, torch.Tensor.item, torch.Tensor.__array__)

# A kernel that bypasses PyTorch's dispatcher writes its results into what these give.
ALLOCATIONS = re.compile(r"(new_)?(empty|zeros|ones|full)(_like|_strided|_permuted)?")


def bytes_of(tensor: Any) -> Any:
    return torch.empty(0, dtype=torch.uint8, device=tensor.device).set_(tensor.untyped_storage())


def current_frame() -> str:
    """The innermost frame that is the model's own and no framework's, as a traceback shows it."""
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_code.co_filename.startswith((*FRAMEWORKS, contextlib.__file__, "<")):
        frame = None if frame.f_code is record.__code__ else frame.f_back
    if frame is None:
        return ""
    file, line = frame.f_code.co_filename, frame.f_lineno
    return f'File "{file}", line {line}, in f\n    {linecache.getline(file, line).strip()}'


def with_float_defaults(op: Any, args: Any, kwargs: dict[str, Any]) -> dict[str, Any]:
    """The dispatcher drops an epsilon that has its default value, but a report must show it."""
    omitted = op._schema.arguments[len(args) :]
    return {a.name: a.default_value for a in omitted if isinstance(a.default_value, float)} | kwargs


class Recorder(TorchDispatchMode):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.graph, self.trace = fx.Graph(), Trace()
        # What each of the graph's placeholders stands for.
        self.variables: list[Any] = []
        self._model = model if isinstance(model, torch.nn.Module) else torch.nn.Module()
        state = (*self._model.named_parameters(), *self._model.named_buffers())
        self._names = {id(tensor): name for name, tensor in state}
        # Each tensor is kept, so that no other gets its id.
        self._nodes: dict[int, tuple[Any, fx.Node]] = {}
        self._inputs: dict[Any, Any] = {}
        self._own_memory: set[Any] = set()
        self._overwritten: list[tuple[Any, Any]] = []
        self._modules: list[str] = []
        # What each storage that other code may write to held when that became possible.
        self._watched: dict[Any, Any] = {}
        # The lines at which values left the trace, or came into it from elsewhere.
        self.gaps: list[str] = []

    @contextlib.contextmanager
    def recording(self) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            stack.callback(self._restore)
            for path, module in self._model.named_modules():
                stack.enter_context(
                    module.register_forward_pre_hook(lambda *_, own=path: self._modules.append(own))
                )
                stack.enter_context(module.register_forward_hook(self._leave))
            # Below autograd, an op such as `linear` arrives whole.
            with own_random_state(), torch.no_grad(), torch._C._AutoDispatchBelowAutograd(), self:
                yield

    def _leave(self, *_: Any) -> None:
        self._modules.pop()

    def _restore(self) -> None:
        for tensor, before in reversed(self._overwritten):
            overwrite(tensor, before)

    def add_input(self, name: str, example: Any, arrays: dict[str, Any]) -> Any:
        """Gives the tensor to call the model with."""
        node = self.graph.placeholder(name)
        node.meta["val"] = example
        self.variables.append(self.trace.add_input(node, example))
        name = self.variables[-1].name
        tensor = to_tensor(arrays[name], example.device) if name in arrays else copied(example)
        self.trace.inputs[-1].example = tensor = tensor.detach()
        self._remember(tensor, node)
        self._inputs[memory_key(tensor)] = tensor
        return tensor

    def watch(self, tensor: Any) -> None:
        with _disable_current_modes():
            self._watched.setdefault(memory_key(tensor), bytes_of(tensor).clone())

    def notice_foreign_write(self, tensor: Any) -> None:
        """No op can repeat a write that was not recorded, so its result becomes a constant."""
        key = memory_key(tensor)
        if key in self._watched and not torch.equal(self._watched[key], bytes_of(tensor)):
            self._nodes = {k: v for k, v in self._nodes.items() if memory_key(v[0]) != key}
            self._own_memory.discard(key)
            del self._watched[key]
            self.gaps.append(current_frame())

    def node_of(self, tensor: Any) -> fx.Node:
        if id(tensor) not in self._nodes:
            name = re.sub(r"\W", "_", self._names.get(id(tensor), "unnamed"))
            node = self._remember(tensor, self.graph.placeholder(f"w_{name}"))
            self.variables.append(self.trace.add_constant(node, tensor, "buffer"))
        return self._nodes[id(tensor)][1]

    def _read_from_copy(self, source: Any) -> None:
        """An input that is written to would be a further output, which the other model lacks."""
        placeholder = self.node_of(source)
        with self.graph.inserting_after(placeholder):
            copy = self.graph.call_function(torch.ops.aten.clone.default, (placeholder,))
        placeholder.replace_all_uses_with(copy, lambda user: user is not copy)
        self._remember(source, copy)

    def _remember(self, tensor: Any, node: fx.Node) -> fx.Node:
        node.meta["val"] = tensor
        self._nodes[id(tensor)] = tensor, node
        return node

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        written = written_by(op, args, kwargs)
        for tensor in tensors_in((args, kwargs)):
            self.notice_foreign_write(tensor)
        for tensor in written:
            if (source := self._inputs.pop(memory_key(tensor), None)) is not None:
                self._read_from_copy(source)
            self._watched.pop(memory_key(tensor), None)
            if memory_key(tensor) not in self._own_memory:
                self._overwritten.append((tensor, tensor.clone()))
        returned = op(*args, **kwargs)
        results = tensors_in(returned)
        if not (results or written) or (op._opname in OFTEN_IDLE and returned is args[0]):
            return returned

        if op is torch.ops.aten.detach.default:  # PyTorch adds one to each new tensor.
            self._nodes[id(returned)] = returned, self.node_of(args[0])
            return returned

        given = set(map(memory_key, tensors_in((args, kwargs))))
        self._own_memory |= set(map(memory_key, results)) - given
        if ALLOCATIONS.fullmatch(op._opname):
            self.watch(returned)
        if op is torch.ops.aten.lift_fresh.default:  # A literal, which the model may yet write to.
            op, args = torch.ops.aten.lift_fresh_copy.default, (returned.clone(),)
        arguments = (tuple(args), with_float_defaults(op, args, kwargs))
        operands = pytree.tree_map_only(torch.Tensor, self.node_of, arguments)
        node = self.graph.create_node("call_function", op, *operands, op._opname)
        node.meta["stack_trace"] = current_frame()
        node.meta["nn_module_stack"] = {"": (self._modules[-1], None)} if self._modules else {}
        node.meta["val"] = returned
        if isinstance(returned, torch.Tensor):
            self._remember(returned, node)
        for k, item in enumerate(returned if isinstance(returned, list | tuple) else ()):
            if isinstance(item, torch.Tensor):
                part = self.graph.create_node(
                    "call_function", operator.getitem, (node, k), name=f"{node.name}_part{k}"
                )
                self._remember(item, part)
        return returned


class ExitWatcher(TorchFunctionMode):
    """Tells the recorder where tensors leave PyTorch."""

    def __init__(self, recorder: Recorder) -> None:
        super().__init__()
        self._recorder = recorder

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in EXITS and args[0].is_floating_point():
            self._recorder.gaps.append(current_frame())
            self._recorder.watch(args[0])
        return func(*args, **(kwargs or {}))


def name_for(path: Any, prefix: str = "") -> str:
    """As in "past_0_key", for the way to a tensor among nested arguments or results."""
    return "_".join(filter(None, [prefix, *re.findall(r"\w+", pytree.keystr(path))]))


def positional_names(model: Any, count: int) -> list[str]:
    names = []
    with contextlib.suppress(ValueError, TypeError):
        formals = inspect.signature(getattr(model, "forward", model)).parameters.values()
        names = [each.name for each in formals if each.kind <= each.POSITIONAL_OR_KEYWORD]
    return names[:count] + [f"input_{k}" for k in range(len(names), count)]


def record(model: Any, args: Any, kwargs: dict[str, Any], arrays: dict[str, Any]) -> Trace:
    """`arrays` replace the inputs of their names. Whatever the model writes to is put back."""
    recorder = Recorder(model)

    def as_input(prefix: str, value: Any) -> Any:
        def add(path: Any, leaf: Any) -> Any:
            is_tensor = isinstance(leaf, torch.Tensor)
            return recorder.add_input(name_for(path, prefix), leaf, arrays) if is_tensor else leaf

        return pytree.tree_map_with_path(add, value)

    args = list(map(as_input, positional_names(model, len(args)), args))
    kwargs = {key: as_input(key, value) for key, value in kwargs.items()}
    with recorder.recording(), ExitWatcher(recorder):
        returned = model(*args, **kwargs)

    leaves = pytree.tree_leaves_with_path(returned)
    outputs = [(name_for(path), leaf) for path, leaf in leaves if isinstance(leaf, torch.Tensor)]
    if not outputs:
        raise ValueError("the model returns no tensor; expected at least one to compare")
    for _, tensor in outputs:
        recorder.notice_foreign_write(tensor)
    recorder.graph.output([recorder.node_of(tensor) for _, tensor in outputs])
    trace = recorder.trace
    results = trace.walk(SimpleNamespace(graph=recorder.graph), recorder.variables)
    trace.name_outputs(results, [name for name, _ in outputs])
    if recorder.gaps:
        place = user_frame(recorder.gaps[0])
        near = " near {}:{}".format(*place) if place else ""
        trace.notes.append(
            f"Some values are computed outside PyTorch{near}."
            " They count as constants, so an op that reads them may only inherit an error."
        )
    return trace
