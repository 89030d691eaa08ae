"""Bugs that one run of the whole model hides, and culprits that need their surroundings."""

import numpy as np
import pytest
from onnx import helper, numpy_helper
from support.cases import ONNX_CASES, save
from support.command import hunt, nodes_of, report_of, reproduce
from support.graphs import chain, normal, write

import culpa

NORM = ONNX_CASES["ort-layernorm-keepdims-off"]


def followed_by(steps, weights, folder):
    """The faulty norm, whose result then goes through steps such as ("Add", "bias")."""
    model = NORM.model()
    graph = model.graph
    last = graph.output[0].name
    for number, (op, *operands) in enumerate(steps):
        name = f"step{number}"
        graph.node.append(helper.make_node(op, [last, *operands], [name], name))
        last = name
    graph.output[0].name = last
    for name, weight in weights.items():
        graph.initializer.append(numpy_helper.from_array(np.float32(weight), name))
    return save(model, NORM.inputs(), folder)


ROTATION = np.linalg.qr(normal(4, 4))[0]
LAYER = [("MatMul", "w"), ("Neg",), ("Add", "b"), ("Transpose",)]
DILUTIONS = {
    "chain": (LAYER * 50, {"w": 0.5 * ROTATION, "b": normal(4, seed=1)}),
    "long chain": (LAYER * 2500, {"w": 0.99 * ROTATION, "b": normal(4, seed=1)}),
    "bias": ([("Gemm", "w", "b")], {"w": 1e-7 * ROTATION, "b": normal(4, seed=1)}),
    "saturation": ([("Add", "b"), ("Tanh",)], {"b": 12}),
}


@pytest.mark.parametrize(
    ("dilution", "command"),
    [
        ("chain", "hunt"),
        ("bias", "check"),
        ("saturation", "check"),
        pytest.param("long chain", "hunt", marks=pytest.mark.full),
        pytest.param("long chain", "check", marks=pytest.mark.full),
    ],
)
def test_a_gross_error_that_later_nodes_dilute(dilution, command, tmp_path):
    saved = followed_by(*DILUTIONS[dilution], tmp_path)
    report = hunt(saved, "onnxruntime", command=command)

    (culprit,) = report["culprits"]
    assert (culprit["nodes"], culprit["blame"]) == (NORM.culprit, "target")
    assert any("dilute" in note for note in culprit["notes"])
    if command == "hunt":
        assert culprit["passes"] == NORM.optimizer
        assert hunt(saved, report["workaround"]["spec"])["verdict"] == "pass"


def plug_in(folder, rewrite):
    """ONNX Runtime, given the graph as `rewrite` leaves it on the first call."""
    path = folder / "rewriting.py"
    path.write_text(f"""\
import onnx
import onnxruntime

{rewrite}

class Backend:
    def describe(self):
        return {{"version": "1"}}

    def compile(self, path, inputs, outputs):
        sessions = []

        def run(arrays):
            feeds = dict(zip(inputs, arrays))
            if not sessions:
                model = onnx.load(path)
                rewrite(model.graph, feeds)
                sessions.append(onnxruntime.InferenceSession(model.SerializeToString()))
            return sessions[0].run(outputs, feeds)

        return run
""")
    return path


KEEPS_SHAPES = """\
def rewrite(graph, feeds):
    for node in graph.node:
        if node.op_type == "Size" and node.input[0] in feeds:
            size = feeds[node.input[0]].size
            node.CopyFrom(onnx.helper.make_node("Constant", [], node.output, value_int=size))
"""
MEAN = """g (float[n, 3] x) => (float[n, 3] y) {
    [size] count = Size (x)
    [cast] divisor = Cast <to = 1> (count)
    [divide] y = Div (x, divisor)
}"""


def test_a_shape_that_is_kept_from_the_first_call(tmp_path):
    saved = write(tmp_path, MEAN, {"x": normal(5, 3)})
    report = hunt(saved, plug_in(tmp_path, KEEPS_SHAPES), "--out", tmp_path / "found")

    (culprit,) = report["culprits"]
    assert (culprit["nodes"], culprit["call"]) == (["size"], 2)
    folder = tmp_path / "found" / culprit["reproducer"]
    assert reproduce(folder).returncode == 1
    assert report_of("replay", folder)["verdict"] == "fail"
    assert report_of("replay", folder, "--target", "onnxruntime")["verdict"] == "pass"


@pytest.mark.parametrize("iterations", [1, pytest.param(4, marks=pytest.mark.full)])
def test_a_result_that_is_kept_from_the_first_call(iterations):
    import torch

    def compiler(module, examples):
        results = []

        def run(*inputs):
            results.append(module(*inputs))
            return results[0]

        return run

    arguments = (torch.randn(4, 8),)
    report = culpa.hunt(torch.nn.Tanh(), arguments, target=compiler, iterations=iterations)

    assert report.verdict == "fail"
    assert [culprit.call for culprit in report.culprits] == [2]


NEEDS_CONSTANT_SHAPES = """\
def rewrite(graph, feeds):
    constants = {each.name for each in graph.initializer}
    if any(node.op_type == "Expand" and node.input[1] not in constants for node in graph.node):
        raise ValueError("out of registers")
"""


@pytest.mark.parametrize("rows", ["5", "n"])
def test_a_shape_operand_stays_computed_where_the_bug_needs_it(rows, tmp_path):
    text = f"""g (float[{rows}, 3] x, float[3] row) => (float[{rows}, 3] y) {{
        [relu] positive = Relu (x)
        [shape] sizes = Shape (positive)
        [expand] rows = Expand (row, sizes)
        [add] y = Add (rows, positive)
    }}"""
    saved = write(tmp_path, text, {"x": normal(5, 3), "row": normal(3)})
    report = hunt(saved, plug_in(tmp_path, NEEDS_CONSTANT_SHAPES), "--out", tmp_path / "found")

    assert nodes_of(report) == [["expand"]]
    assert report["healed"]
    assert reproduce(tmp_path / "found" / "culprit-1").returncode == 1


SPOILS_AN_EXPOSED_VALUE = """\
def rewrite(graph, feeds):
    outputs = {each.name for each in graph.output}
    for node in list(graph.node):
        if node.op_type == "Sin" and node.output[0] in outputs:
            name, node.output[0] = node.output[0], node.output[0] + "/inner"
            for user in graph.node:
                user.input[:] = [node.output[0] if each == name else each for each in user.input]
            graph.node.append(onnx.helper.make_node("Neg", node.output, [name]))
"""


def test_an_error_that_only_exposing_makes_is_not_diluted(tmp_path):
    report = hunt(chain(tmp_path, 4, {1: "Sin"}), plug_in(tmp_path, SPOILS_AN_EXPOSED_VALUE))

    assert report["verdict"] == "pass"
    assert [each["nodes"] for each in report["suspects"]] == [["n1"]]
