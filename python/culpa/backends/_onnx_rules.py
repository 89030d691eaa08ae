"""What the ONNX standard forbids in a model, and which results it leaves open."""

import re
from collections.abc import Iterator
from typing import Any

import ml_dtypes
import numpy as np
import onnx

from ._onnx_formulas import Array, leave_open

CHOICES = (
    "approximate auto_pad coordinate_transformation_mode direction keep_aspect_ratio_policy mode "
    "nearest_mode padding_mode reduction"
)
ORDERING_OPS = (
    "ArgMax ArgMin Clip DynamicQuantizeLinear GlobalMaxPool Hardmax Max MaxPool Min "
    "NonMaxSuppression QuantizeLinear ReduceMax ReduceMin Relu Sign TopK Unique"
)


def attributes_of(node: Any) -> dict[str, Any]:
    return {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}


def graphs_in(graph: Any) -> Iterator[Any]:
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from graphs_in(attribute.g)


def check_node(node: Any, context: Any, types: dict[str, int]) -> None:
    opset = context.opset_imports[node.domain]
    if not onnx.defs.has(node.op_type, opset, node.domain):
        if node.op_type == "LayerNormalization":  # It was a vendor's own op before that.
            return
        raise ValueError(f"opset {opset} does not have this op yet")
    schema, given = onnx.defs.get_schema(node.op_type, opset, node.domain), attributes_of(node)
    # The checker would not know the values that a body captures. Runtimes keep deprecated ops.
    if not schema.deprecated and not any(each.HasField("g") for each in node.attribute):
        onnx.checker.check_node(node, context)

    # The standard states the rest only in words.
    for key in given.keys() & schema.attributes.keys() & set(CHOICES.split()):
        words = re.findall(r"\w+", f"{schema.attributes[key].description} {schema.doc}".lower())
        if given[key] and given[key].decode().lower() not in words:
            raise ValueError(f"opset {opset} has no {key} '{given[key].decode()}'")
    if node.op_type == "Mod" and schema.since_version <= 13 and not given.get("fmod"):
        name = onnx.TensorProto.DataType.Name(types.get(node.input[0], 0))
        if "FLOAT" in name or name == "DOUBLE":
            raise ValueError(f"in opset {opset}, Mod on floats needs fmod=1")


def without_shapes(model: Any) -> Any:
    for graph in graphs_in(model.graph):
        for value in (*graph.value_info, *graph.output):
            if value.type.HasField("tensor_type"):
                value.type.tensor_type.ClearField("shape")
    return model


def violation(model: Any) -> str:
    """The first, or nothing. Ops that the standard does not have at all are a vendor's own."""
    context = onnx.checker.C.CheckerContext()
    context.ir_version = model.ir_version
    opsets = {each.domain: each.version for each in model.opset_import}
    context.opset_imports = opsets | {"": opsets.get("ai.onnx", opsets.get("", 0))}
    if context.opset_imports[""] > onnx.defs.onnx_opset_version():
        return ""
    try:
        problem, model = "", onnx.shape_inference.infer_shapes(model, True, strict_mode=True)
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError) as error:
        problem = "" if "external" in str(error) else str(error)  # Weights are not loaded.

    types: dict[str, int] = {}
    for graph in graphs_in(model.graph):
        values = (*graph.input, *graph.value_info, *graph.output)
        types |= {each.name: each.type.tensor_type.elem_type for each in values}
        types |= {each.name: each.data_type for each in graph.initializer}
        later = {name for node in graph.node for name in node.output if name}
        for node in graph.node:
            try:
                if early := later.intersection(node.input):
                    raise ValueError(f"it comes before the node that makes '{min(early)}'")
                later.difference_update(node.output)
                if node.domain in opsets and onnx.defs.has(node.op_type, node.domain):
                    check_node(node, context, types)
            except (ValueError, onnx.checker.ValidationError) as error:
                name = f" '{node.name}'" if node.name else ""
                return f"{node.op_type} node{name}: {str(error).splitlines()[0]}"
    return " ".join(problem.split())


def has_repeats(places: Array) -> bool:
    return len(np.unique(places, axis=0)) < len(places)


def note_open_results(node: Any, inputs: tuple[Any, ...]) -> None:
    """Warns if the standard allows several results for these inputs."""
    op, given = node.op_type, attributes_of(node)
    padded: tuple[Any, ...] = (*inputs, None, None)
    x, y = padded[:2]
    if not isinstance(x, np.ndarray):
        return
    if op in ORDERING_OPS.split():
        leave_open(any(np.any(each != each) for each in inputs), "how NaN is ordered")
    if op in ("Cast", "CastLike"):
        to = y.dtype if op == "CastLike" else onnx.helper.tensor_dtype_to_np_dtype(given["to"])
        leave_open((x.dtype.kind in "OU") != (to.kind in "OU"), "how numbers are spelt")
        if "float" in x.dtype.name and "int" in to.name:
            limits, wide = ml_dtypes.iinfo(to), np.trunc(x.astype(np.float64))
            fits = (wide >= limits.min) & (wide < limits.max + 1.0)
            leave_open(not fits.all(), "what a float becomes as an integer that cannot hold it")
    if x.dtype.kind in "iu":
        leave_open(op in ("Div", "Mod") and not y.all(), "an integer divided by zero")
        leave_open(op == "ReduceMean", "how the mean of integers is rounded")
        if op == "Pow":
            power = np.abs(x.astype(np.float64) ** y)
            leave_open(np.any((power % 1 != 0) | (power > np.iinfo(x.dtype).max)), "this power")
    leave_open(op == "TopK" and not given.get("sorted", 1), "the order of the results")
    leave_open(op == "Dropout" and len(inputs) == 1 and any(node.output[1:]), "the mask")
    if op.startswith("Scatter") and given.get("reduction", b"none") == b"none":
        if op == "ScatterND":
            places = (y % x.shape[: y.shape[-1]]).reshape(-1, y.shape[-1])
        else:
            places, axis = np.indices(y.shape), given.get("axis", 0)
            places[axis] = y % x.shape[axis]
            places = places.reshape(y.ndim, -1).T
        leave_open(has_repeats(places), "which of several updates to one place is kept")
    leave_open(given.get("post_transform") == b"PROBIT", "how closely PROBIT is approximated")
    leave_open(op == "SVMClassifier", "the layout of the scores")
    if op == "TreeEnsembleClassifier" and len(classes := set(given["class_ids"])) == 1:
        is_signed = min(given.get("class_weights", [-1])) < 0
        is_raw = given.get("post_transform", b"NONE") != b"LOGISTIC"
        leave_open(classes != {0} or (is_signed and is_raw), "how one score stands for two classes")
