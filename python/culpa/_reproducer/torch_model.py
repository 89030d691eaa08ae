"""The script for a PyTorch module, as frontends/torch/writer.cpp and the hooks save one."""

import ast
from typing import Any

import numpy as np

from .._worker.wire import dtype_named
from ..backends._plain_calls import PlainCalls
from .calls import add_calls, input_arrays, keywords
from .plan import Plan
from .script import Script, as_module
from .values import TorchSource


class Inliner(ast.NodeTransformer):
    """Writes out the device, and the constants that the program reads from its file of weights."""

    def __init__(self, plan: Plan, source: TorchSource, device: str) -> None:
        self._plan, self._source, self._device = plan, source, device

    def visit_Name(self, name: ast.Name) -> ast.expr:
        is_device = name.id == "DEVICE" and isinstance(name.ctx, ast.Load)
        return ast.Constant(self._device) if is_device else name

    def visit_Call(self, call: ast.Call) -> ast.AST:
        if ast.unparse(call.func) != "constant" or self._source.room is None:
            return self.generic_visit(call)
        dtype = dtype_named(ast.unparse(call.args[2]).removeprefix("torch."))
        offset, size, shape, strides = map(ast.literal_eval, call.args[:2] + call.args[3:])
        data = np.fromfile(self._plan.program.with_suffix(".weights"), np.uint8, size, "", offset)
        array: Any = np.ndarray(shape, dtype, data, 0, [each * dtype.itemsize for each in strides])
        return ast.parse(on_device(self._source.of(array), self._device), mode="eval").body

    def visit_ClassDef(self, model: ast.ClassDef) -> ast.AST:
        idle = "def __init__(self):\n    super().__init__()"
        model.body = [each for each in model.body if ast.unparse(each) != idle]
        return self.generic_visit(model)


def on_device(tensor: str, device: str) -> str:
    return tensor if device == "cpu" else f"{tensor}.to({device!r})"


def setting(program: ast.Module, name: str) -> Any:
    for each in program.body:
        if isinstance(each, ast.Assign) and ast.unparse(each.targets[0]) == name:
            return ast.literal_eval(each.value)
    return None


def for_program(calls: PlainCalls, plan: Plan, program: ast.Module) -> PlainCalls:
    """With the options that this program needs."""
    dynamic = setting(program, "DYNAMIC")
    shapes = [", ".join(f"{axis}: torch.export.Dim.AUTO" for axis in axes) for axes in dynamic]
    listed = "".join(f"{{{each}}}, " for each in shapes)
    options = ", fullgraph=True" * bool(setting(program, "NEEDS_ONE_GRAPH"))
    if any(dynamic) or "earlier_inputs" in plan.experiment:
        options += f", dynamic={any(dynamic)}"
    compile_ = (
        calls["compile"]
        .replace(", **EXPORT_OPTIONS", f", dynamic_shapes=({listed})" * any(dynamic))
        .replace(", **COMPILE_OPTIONS", options)
    )
    return calls | {"compile": compile_, "run": called(calls["run"], program)}


def called(run: str, program: ast.Module) -> str:
    """A program that takes gradients says how to call it."""
    has_call = any(getattr(each, "name", "") == "call" for each in program.body)
    return "call(" + run.replace("(*inputs())", ", *inputs())") if has_call else run


def readable(plan: Plan, source: TorchSource) -> str:
    """Source that defines `Model`, and its inputs as `args`."""
    program = ast.parse(plan.program.read_bytes())
    device = setting(program, "DEVICE")
    tensors = (on_device(each, device) for each in input_arrays(plan, source)["inputs"].values())
    model = ast.unparse(Inliner(plan, source, device).visit(program))
    return as_module([model, f"args = ({''.join(f'{each}, ' for each in tensors)})"], "Model, args")


def write(plan: Plan, source: TorchSource, backend_source: str = "") -> Script:
    """A back end that has no calls of a framework's to show comes from `backend_source`, or else
    from backend.py."""
    program, calls = ast.parse(plan.program.read_bytes()), plan.plain_calls
    device = calls.get("device", "cpu") or setting(program, "DEVICE")
    calls = for_program(calls, plan, program)
    script = Script(set_up=[ast.unparse(Inliner(plan, source, device).visit(program))])
    for key, arrays in input_arrays(plan, source).items():
        tensors = "".join(f"{on_device(each, device)}, " for each in arrays.values())
        script.set_up.append(f"def {key}(): return ({tensors})")
    script.set_up.append("module = Model().eval()")
    if device.startswith("cuda") and plan.experiment["options"].get("precision") != "tf32":
        script.set_up.append("torch.backends.cudnn.allow_tf32 = False")
    if calls.get("needs_backend"):
        script.heading = backend_source.strip()
        if not backend_source:
            script.set_up.append("from backend import Backend")
        script.set_up.append(f"backend = Backend({keywords(plan.experiment['options'])})")
    reference = called("module(*inputs())", program) if plan.is_reference_eager else ""
    add_calls(script, plan, calls, source, reference)
    return script
