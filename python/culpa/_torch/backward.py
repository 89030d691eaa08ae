"""A model and its gradients as one graph, so that a backward op can be a culprit like any other."""

from typing import Any

import torch
from torch import fx
from torch.export.graph_signature import InputKind
from torch.fx.experimental.proxy_tensor import make_fx

from culpa._observe.tensors import tensors_in
from culpa._torch import source
from culpa._torch.trace import Trace

# The untouched model is the forward graph under real autograd, as in training.
WHOLE = """

class Model(torch.nn.Module):
    def forward(self, {parameters}):
        return forward_pass({arguments})


def call(compiled, *tensors):
    leaves, seeds = tensors[:{count}], tensors[{count}:]
    wanted = [leaves[k].requires_grad_() for k in {wanted}]
    with torch.enable_grad():
        results = compiled(*leaves)
        roots = [results[k] for k in {roots}]
        gradients = torch.autograd.grad(roots, wanted, seeds, materialize_grads=True)
    return (*[results[k] for k in {kept}], *gradients, *[leaves[k] for k in {written}])
"""


class NoGradientError(ValueError):
    pass


class WithSources(fx.Interpreter):
    """Has each op that it runs, and each op of that op's gradient, keep its line and module."""

    def run_node(self, node: fx.Node) -> Any:
        result = super().run_node(node)
        origin = {key: node.meta.get(key) for key in ("stack_trace", "nn_module_stack")}
        stack = [each.grad_fn for each in tensors_in(result)]
        while stack:
            if (step := stack.pop()) is not None and "culpa_seen" not in step.metadata:
                step.metadata["culpa_seen"] = True
                step.register_prehook(lambda _: fx.traceback.get_current_meta().update(origin))
                stack += [child for child, _ in step.next_functions]
        return result

    def call_function(self, target: Any, args: Any, kwargs: Any) -> Any:
        if target is torch.ops.higher_order.wrap_with_autocast:
            with torch.autocast(*args[:4]):
                return WithSources(args[4]).run(*args[5:])
        if target is torch.ops.higher_order.wrap_with_set_grad_enabled:
            with torch.set_grad_enabled(args[0]):
                return WithSources(args[1]).run(*args[2:])
        return super().call_function(target, args, kwargs)


def trace_joint(program: Any, values: list[Any], written: set[int]) -> Trace:
    """`values` has one for each placeholder, and the model writes to those at `written`."""
    module, specs = program.graph_module, program.graph_signature.input_specs
    placeholders = module.graph.find_nodes(op="placeholder")
    positions = [k for k, value in enumerate(values) if isinstance(value, torch.Tensor)]
    wanted = [
        k
        for k in positions
        if values[k].is_floating_point()
        and k not in written
        and (specs[k].kind == InputKind.USER_INPUT or values[k].requires_grad)
    ]

    def forward(leaves: Any) -> Any:
        merged = dict(enumerate(values)) | dict(zip(positions, leaves, strict=True))
        return WithSources(module).run(*merged.values())

    leaves = [values[k].detach().clone().requires_grad_(k in wanted) for k in positions]
    with torch.enable_grad():
        results = forward(leaves)
    kept = [k for k, result in enumerate(results) if isinstance(result, torch.Tensor)]
    roots = [k for k in kept if results[k].requires_grad]
    if not roots:
        raise NoGradientError(
            "no output depends on a float parameter or input, so none has a gradient"
        )
    generator = torch.Generator().manual_seed(0)
    seeds = [torch.randn(results[k].shape, generator=generator).to(results[k]) for k in roots]

    def joint(*tensors: Any) -> Any:
        outputs = forward(tensors[: len(positions)])
        sources = [tensors[positions.index(k)] for k in wanted]
        seeded = [outputs[k] for k in roots], sources, tensors[len(positions) :]
        return (*[outputs[k] for k in kept], *torch.autograd.grad(*seeded, materialize_grads=True))

    with torch.enable_grad(), fx.traceback.preserve_node_meta():
        graph = make_fx(joint, tracing_mode="fake", _allow_non_fake_inputs=True)(*leaves, *seeds)

    trace = Trace()
    names = [placeholders[k].name for k in positions] + [f"gradient_of_output_{k}" for k in roots]
    examples = [values[k].detach() for k in positions] + seeds
    known = []
    for node, name, example in zip(
        graph.graph.find_nodes(op="placeholder"), names, examples, strict=True
    ):
        node.name = name
        known.append(trace.add_input(node, example))
    trace.finish(trace.walk(graph, known))

    words = [
        node.name if k in positions else source.literal(values[k], repr)
        for k, node in enumerate(placeholders)
    ]
    definitions = source.function(module, "forward_pass", trace.device)
    trace.whole_source = "\n\n" + "\n\n\n".join(definitions) + "\n"
    trace.whole_source += WHOLE.format(
        parameters=", ".join(names[: len(positions)]),
        arguments=", ".join(words),
        count=len(positions),
        wanted=[positions.index(k) for k in wanted],
        roots=roots,
        kept=kept,
        written=[positions.index(k) for k in sorted(written)],
    )
    return trace
