"""A residual addition in a quantised transformer."""

from support.tflite_graphs import File


def build():
    graph, form = File().subgraph(), {"dtype": "int8", "scale": 1 / 64}
    operands = [graph.input("x", (1, 16, 64), **form), graph.input("branch", (16, 64), **form)]
    return graph.returns(graph.op("ADD", operands, graph.tensor("y", (1, 16, 64), **form)))
