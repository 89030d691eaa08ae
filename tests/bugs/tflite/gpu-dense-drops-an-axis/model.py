"""A linear layer over a sequence, with quantised weights."""

import numpy as np
from support.tflite_graphs import File, integers


def build():
    graph = File().subgraph()
    operands = [
        graph.input("x", (1, 16, 256)),
        graph.constant("w", integers(64, 256), scale=[0.001] * 64),
        graph.constant("b", np.zeros(64, np.float32)),
    ]
    return graph.returns(graph.op("FULLY_CONNECTED", operands, graph.tensor("y", (16, 64))))
