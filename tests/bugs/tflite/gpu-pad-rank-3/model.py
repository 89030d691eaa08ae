"""Zeros after each row of a tensor of rank 3."""

import numpy as np
from support.tflite_graphs import File


def build():
    graph = File().subgraph()
    x, pads = graph.input("x", (16, 32, 1)), np.int32([[0, 0], [0, 32], [0, 0]])
    y = graph.op("PAD", [x, graph.constant("pads", pads)], graph.tensor("y", (16, 64, 1)))
    return graph.returns(y)
