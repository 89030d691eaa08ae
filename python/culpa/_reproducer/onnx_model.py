"""The script for an ONNX model."""

from collections.abc import Iterator
from typing import Any

import onnx
from onnx import numpy_helper

from .calls import add_calls, input_dicts
from .plan import NoPlainFormError, Plan
from .script import Script
from .tidy import text_block
from .values import LARGEST_LISTED, NumpySource

# A longer text would not fit into a bug tracker's form.
LONGEST_TEXT = 20_000


def write(plan: Plan, source: NumpySource) -> Script:
    script, names = Script(), {}
    if source.room is None:
        script.set_up.append(f"model = onnx.load(HERE / {plan.program.name!r})")
    else:
        model = onnx.load(plan.program)
        # An error message may name a node or a value, and the bug report quotes it.
        names = shorten_names(model.graph) if plan.comparison else {}
        add_text_form(script, model, source)
    script.set_up += input_dicts(plan, source, names)
    add_calls(script, plan, plan.plain_calls, source)
    return script


def shorten_names(graph: Any) -> dict[str, str]:
    """Exporters' names fill several lines for each node. Gives the new name of each value."""
    if any(each.HasField("g") for node in graph.node for each in node.attribute):
        return {}  # A body reads the values outside it by their names.
    groups = {
        "x": [each.name for each in graph.input],
        "c": [each.name for each in graph.initializer],
        "y": [each.name for each in graph.output],
        "t": [name for node in graph.node for name in node.output],
    }
    names = {"": ""}
    for letter, group in groups.items():
        fresh = [name for name in group if name not in names]
        names |= {name: letter + str(k) * (len(fresh) > 1) for k, name in enumerate(fresh)}
    for each in (*graph.input, *graph.initializer, *graph.output, *graph.value_info):
        each.name = names.get(each.name, each.name)
    for node in graph.node:
        node.ClearField("name")
        for operands in (node.input, node.output):
            operands[:] = [names.get(name, name) for name in operands]
    return names


def add_text_form(script: Script, model: Any, source: NumpySource) -> None:
    script.set_up.append("model = onnx.parser.parse_model(MODEL)")
    for name in ("producer_name", "producer_version", "doc_string", "metadata_props"):
        model.ClearField(name)
    # Older versions print a float with too few digits, and some formats not at all.
    for largest_printed in (LARGEST_LISTED, -1):
        for tensor in list(model.graph.initializer):
            if (array := numpy_helper.to_array(tensor)).size > largest_printed:
                model.graph.initializer.remove(tensor)
                made = f"onnx.numpy_helper.from_array({source.of(array)}, {tensor.name!r})"
                script.set_up.append(f"model.graph.initializer.append({made})")
        text = onnx.printer.to_text(model).replace(" \n", "\n")
        if len(text) <= LONGEST_TEXT and is_exact(text, model):
            script.heading = f"MODEL = {text_block(text)}"
            return
    raise NoPlainFormError


def is_exact(text: str, model: Any) -> bool:
    try:
        return [*numbers_in(onnx.parser.parse_model(text).graph)] == [*numbers_in(model.graph)]
    except onnx.parser.ParseError:
        return False


def numbers_in(graph: Any) -> Iterator[str]:
    attributes = [each for node in graph.node for each in node.attribute]
    for tensor in (*graph.initializer, *(each.t for each in attributes if each.HasField("t"))):
        yield repr(numpy_helper.to_array(tensor).tolist())
    for each in attributes:
        yield repr([each.f, *each.floats])
        yield from numbers_in(each.g)
