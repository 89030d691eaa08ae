"""From a user's model to traces. The model, its tensors and the random state stay as they were."""

import contextlib
import copy
import importlib.util
import sys
import traceback
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import torch
from torch.export.graph_signature import InputKind
from torch.fx._pytree import tree_flatten_spec

from culpa._observe.frames import FRAMEWORKS
from culpa._observe.tensors import copied
from culpa._torch import backward
from culpa._torch.own_callable import OwnCallable
from culpa._torch.recording import record
from culpa._torch.trace import Trace
from culpa._worker.versions import require_supported_versions
from culpa.backends.torch_base import own_random_state

HOLDERS = {
    InputKind.PARAMETER: "parameter",
    InputKind.BUFFER: "buffer",
    InputKind.CONSTANT_TENSOR: "attribute",
}


@dataclass
class Captured:
    traces: list[Trace] = field(default_factory=list)
    # Why each part of the model that has no trace has none.
    unchecked: list[str] = field(default_factory=list)
    # Runs the model itself, for a target that takes it with no export.
    own_callable: Callable[[str], str] | None = None
    # If the trace is the record of one run, this records another, on arrays by name.
    record_on: Callable[[dict[str, Any]], Trace] | None = None


@dataclass
class ModelAndInputs:
    model: Any
    args: Any = None
    kwargs: Any = None
    dynamic_shapes: Any = None

    def arguments(self) -> tuple[tuple[Any, ...], dict[str, Any]]:
        args = () if self.args is None else self.args
        return tuple(args) if isinstance(args, tuple | list) else (args,), dict(self.kwargs or {})


class Wrapper(torch.nn.Module):
    def __init__(self, function: Any) -> None:
        super().__init__()
        self.forward = function


def first_line(error: BaseException) -> str:
    return f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0]}"


def load(name: str) -> ModelAndInputs:
    """The model that `FILE.pt2` or `FILE.py:FUNCTION` stands for."""
    file, function = name, ""
    if not name.lower().endswith(".pt2"):
        file, _, function = name.rpartition(":") if ".py:" in name else (name, "", "")
        if not function:
            raise ValueError(f"{name} names no function; expected one, as in {file}:build")
    if not Path(file).is_file():
        raise ValueError(f"cannot read {file}: No such file")
    try:
        return build(Path(file), function) if function else ModelAndInputs(torch.export.load(file))
    except (Exception, SystemExit) as error:
        raise ValueError(f"cannot load {name}: {first_line(error)}") from error


def build(path: Path, function: str) -> ModelAndInputs:
    # Under its own name, so that a worker can import the custom ops that it defines.
    sys.path.insert(0, str(path.resolve().parent))
    spec = importlib.util.spec_from_file_location(path.stem, path.resolve())
    assert spec is not None
    assert spec.loader is not None
    module = importlib.util.module_from_spec(spec)
    sys.modules.setdefault(spec.name, module)
    spec.loader.exec_module(module)
    made = getattr(module, function)()
    if not isinstance(made, tuple | list) or len(made) not in (2, 3) or not callable(made[0]):
        expected = "(module, args) or (module, args, kwargs)"
        raise TypeError(f"{function}() returned a {type(made).__name__}; expected {expected}")
    kwargs = made[2] if len(made) == 3 else None
    return ModelAndInputs(made[0], made[1], kwargs, getattr(module, "DYNAMIC_SHAPES", None))


def trace_program(program: Any, arguments: Any, with_gradients: bool) -> Trace:
    specs = program.graph_signature.input_specs
    leaves = iter(tree_flatten_spec(arguments, program.call_spec.in_spec) if arguments else [])
    state = {**program.state_dict, **program.constants}
    trace, known, values = Trace(), [], []
    for node, spec in zip(program.graph.find_nodes(op="placeholder"), specs, strict=True):
        if spec.kind in HOLDERS:
            values.append(state[spec.target])
            known.append(trace.add_constant(node, values[-1], HOLDERS[spec.kind]))
        elif spec.kind == InputKind.USER_INPUT:
            values.append(next(leaves, getattr(spec.arg, "value", None)))
            is_tensor = isinstance(node.meta.get("val"), torch.Tensor)
            known.append(trace.add_input(node, values[-1]) if is_tensor else values[-1])
        else:
            raise ValueError(f"the model takes a {spec.kind.name.lower()}; expected only tensors")
    trace.finish(trace.walk(program.graph_module, known))
    if not trace.outputs and not trace.written_storages():
        raise ValueError("the model returns no tensor; expected at least one to compare")
    if not with_gradients:
        return trace
    written = trace.written_storages()
    frozen = {k for k, each in enumerate(known) if getattr(each, "storage", None) in written}
    return backward.trace_joint(program, values, frozen)


def whole_stacks() -> Any:
    """Export records only frames called `forward`, which loses the lines of helper functions."""

    hidden = (*FRAMEWORKS, contextlib.__file__, "<string>")

    def from_the_model_on(_: Any, frames: Any) -> Any:
        start = max((k for k, each in enumerate(frames) if each.filename == __file__), default=0)
        own = [each for each in frames[start:] if not each.filename.startswith(hidden)]
        return traceback.StackSummary.from_list(own)

    tracer = torch.fx.proxy.TracerBase
    return mock.patch.object(tracer, "_filter_traceback_frames", from_the_model_on, create=True)


def trace_model(given: ModelAndInputs, with_gradients: bool) -> Trace:
    model, (args, kwargs) = given.model, given.arguments()
    if isinstance(model, torch.export.ExportedProgram):
        has_inputs = given.args is not None or kwargs
        return trace_program(
            model, (args, kwargs) if has_inputs else model.example_inputs, with_gradients
        )
    model = getattr(model, "_orig_mod", model)
    module = model if isinstance(model, torch.nn.Module) else Wrapper(model)
    with torch.set_grad_enabled(with_gradients), whole_stacks():
        program = torch.export.export(module, args, kwargs, dynamic_shapes=given.dynamic_shapes)
    return trace_program(program, (args, kwargs), with_gradients)


def trace_part(given: ModelAndInputs, with_gradients: bool) -> Trace:
    """One graph of several need have no gradient."""
    try:
        return trace_model(given, with_gradients)
    except backward.NoGradientError:
        return trace_model(given, with_gradients=False)


def dynamo_graphs(given: ModelAndInputs, with_gradients: bool) -> list[ModelAndInputs]:
    """Runs a copy of the model, and keeps each graph with the inputs of its first call."""
    graphs: dict[Any, ModelAndInputs] = {}

    def keep(graph: Any, _: Any) -> Any:
        def run(*inputs: Any) -> Any:
            if graph not in graphs:
                graphs[graph] = ModelAndInputs(graph, copied(inputs))
            return graph(*inputs)

        return run

    args, kwargs = copied(given.arguments())
    model = copy.deepcopy(getattr(given.model, "_orig_mod", given.model))
    # The older name of `recompile_limit`, which every version has.
    with (
        torch.set_grad_enabled(with_gradients),
        torch._dynamo.config.patch(cache_size_limit=1 << 10),
    ):
        torch.compile(model, backend=keep, dynamic=False)(*args, **kwargs)
    return list(graphs.values())


def capture(given: ModelAndInputs, target: str, *, with_gradients: bool) -> Captured:
    require_supported_versions("torch")
    is_exported = isinstance(given.model, torch.export.ExportedProgram)
    uses_dynamo = target.partition(":")[0] == "inductor" and not is_exported
    captured = export(given, may_break=uses_dynamo, with_gradients=with_gradients)
    torch.cuda.empty_cache()  # The workers need the card's memory. It starts no driver.
    if uses_dynamo:
        has_scan = any(call.op == "scan" for trace in captured.traces for call in trace.calls)
        if has_scan:
            captured.traces[0].notes.append("It was compiled with fullgraph=True, as scan needs.")
        own = OwnCallable(given.model, *given.arguments(), fullgraph=has_scan)
        captured.own_callable = own.answer
    return captured


def capture_as_run(given: ModelAndInputs) -> Captured:
    """For a comparison of two models. It is quicker than an export, and takes any control flow."""
    require_supported_versions("torch")
    if isinstance(given.model, torch.export.ExportedProgram):
        return export(given, may_break=False, with_gradients=False)
    record_on = partial(record, getattr(given.model, "_orig_mod", given.model), *given.arguments())
    try:
        return Captured([record_on({})], record_on=record_on)
    except Exception as error:
        # Control-flow operators such as `cond` cannot be recorded, but can be exported.
        with contextlib.suppress(ValueError):
            return export(given, may_break=False, with_gradients=False)
        raise ValueError(f"the model does not run: {first_line(error)}") from error


def export(given: ModelAndInputs, *, may_break: bool, with_gradients: bool) -> Captured:
    """If it may, a model that cannot be exported gives each graph that Dynamo captures."""
    with own_random_state():
        try:
            return Captured([trace_model(given, with_gradients)])
        except Exception as error:
            cause = error
        failure = ValueError(f"the model cannot be exported: {first_line(cause)}")
        if not may_break:
            raise failure from cause
        try:
            graphs = dynamo_graphs(given, with_gradients)
        except Exception as error:
            raise ValueError(f"the model does not run: {first_line(error)}") from error

        captured = Captured()
        for number, graph in enumerate(graphs, 1):
            try:
                captured.traces.append(trace_part(graph, with_gradients))
            except Exception as error:
                captured.unchecked.append(f"graph {number} cannot be exported: {first_line(error)}")
        if not captured.traces:
            raise failure from cause
        count = f"Dynamo captured {len(graphs)} graphs, and each was hunted"
        captured.traces[0].notes.append(f"{count}, since {failure}")
        return captured
