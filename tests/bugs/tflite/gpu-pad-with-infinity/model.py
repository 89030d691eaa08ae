"""The pad that a converter puts before a max pool."""

import numpy as np
from support.tflite_graphs import File


def build():
    graph = File().subgraph()
    operands = [
        graph.input("x", (1, 8, 8, 4)),
        graph.constant("pads", np.int32([[0, 0], [1, 1], [1, 1], [0, 0]])),
        graph.constant("value", np.array(-np.inf, np.float32)),
    ]
    return graph.returns(graph.op("PADV2", operands, graph.tensor("y", (1, 10, 10, 4))))
