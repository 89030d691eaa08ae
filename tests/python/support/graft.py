"""Buries small failing models inside a real one, to see whether a search finds them again."""

from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, compose, helper, numpy_helper, version_converter

from support.cases import OnnxCase, Saved, load_arrays, save


def graft(host: Saved, cases: list[OnnxCase], folder: Path) -> tuple[Saved, list[list[str]]]:
    """Splices the cases into the host's main path, and returns the guilty nodes of each.

    A case's inputs wait on a host activation, and its distance from the right answer is added back
    to that activation, so a healthy back end still computes the host's own result. That suits
    cases whose right answer is finite and whose wrong answer has the right shape.

    All the models are raised to the highest opset among them, which can cure a bug.
    """
    model, inputs = onnx.load(host.model), load_arrays(host.inputs)
    guests = [case.model() for case in cases]
    opset = max(map(_opset, [model, *guests]))
    model = _raise_opset(model, opset)
    model.ir_version = max(each.ir_version for each in [model, *guests])
    values = _splice_points(model.graph, len(cases))
    for value, case, guest in zip(values, cases, guests, strict=True):
        inputs |= _Splice(model.graph, case).insert(_raise_opset(guest, opset), after=value)
    guilty = [[f"{case.name}/{node}" for node in case.culprit] for case in cases]
    return save(model, inputs, folder), guilty


def _opset(model):
    return next(entry.version for entry in model.opset_import if entry.domain in ("", "ai.onnx"))


def _raise_opset(model, opset):
    return model if _opset(model) == opset else version_converter.convert_version(model, opset)


def _splice_points(graph, count):
    """Evenly spaced results of matrix products and convolutions."""
    heavy = [node.output[0] for node in graph.node if node.op_type in ("MatMul", "Conv")]
    return [heavy[len(heavy) * (2 * k + 3) // (2 * count + 3)] for k in range(count)]


class _Splice:
    """The nodes of one case, and the glue that ties them to the host's graph."""

    def __init__(self, graph, case):
        self.graph = graph
        self.case = case
        self.prefix = f"{case.name}/"
        self.nodes = []

    def insert(self, guest, after):
        """Puts `guest` behind the value `after`, and returns the inputs that the host gains."""
        position, producer = next(
            (index, node) for index, node in enumerate(self.graph.node) if after in node.output
        )
        activation = producer.output[0] = self.prefix + "host"
        inputs = self._feed_after(activation)

        guest = compose.add_prefix(guest, self.prefix)
        self.nodes.extend(guest.graph.node)
        self.graph.initializer.extend(guest.graph.initializer)

        self._add_errors_to(activation)
        self.nodes[-1].output[0] = after
        for index, node in enumerate(self.nodes, position + 1):
            self.graph.node.insert(index, node)
        return inputs

    def _feed_after(self, activation):
        """Picks each input from a stack of one, by a zero that no compiler can fold away."""
        half = self._constant("half", np.array(0.5, np.float32))
        squashed = self._emit("Sigmoid", [self._emit("ReduceMean", [activation], keepdims=0)])
        zero = self._emit("Cast", [self._emit("Mul", [squashed, half])], to=TensorProto.INT64)
        stacks = {}
        for name, array in self.case.inputs().items():
            stack = f"{self.case.name}_{name}"
            stacks[stack] = array[None]
            element = helper.np_dtype_to_tensor_dtype(array.dtype)
            self.graph.input.append(
                helper.make_tensor_value_info(stack, element, stacks[stack].shape)
            )
            self._emit("Gather", [stack, zero], output=self.prefix + name)
        return stacks

    def _add_errors_to(self, total):
        for name, expected in self.case.expected().items():
            actual = self.prefix + name
            if expected.dtype.itemsize < 4:  # Sub rejects some narrow types, and wraps on others.
                actual = self._emit("Cast", [actual], to=TensorProto.FLOAT)
                expected = expected.astype(np.float32)
            error = self._emit("Sub", [actual, self._constant(f"{name}_right", expected)])
            error = self._emit("Abs", [self._emit("Cast", [error], to=TensorProto.FLOAT)])
            total = self._emit("Add", [total, self._emit("ReduceMean", [error], keepdims=0)])

    def _constant(self, name, array):
        self.graph.initializer.append(numpy_helper.from_array(array, self.prefix + name))
        return self.prefix + name

    def _emit(self, op, inputs, output=None, **attributes):
        name = f"{self.prefix}glue_{len(self.nodes)}"
        self.nodes.append(helper.make_node(op, inputs, [output or name], name, **attributes))
        return output or name
