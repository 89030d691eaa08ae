"""Sums of consecutive rows."""

import numpy as np
from support.tflite_graphs import File


def build():
    graph = File().subgraph()
    operands = [graph.input("x", (4, 8)), graph.constant("segments", np.int32([0, 0, 1, 1]))]
    return graph.returns(graph.op("SEGMENT_SUM", operands, graph.tensor("y", (2, 8))))
