"""The shortcut of a ResNet's block, with quantised weights."""

import numpy as np
from support.tflite_graphs import File, integers, schema


def build():
    graph = File().subgraph()
    operands = [
        graph.input("x", (1, 8, 8, 16)),
        graph.constant("w", integers(32, 1, 1, 16), scale=[0.01] * 32),
        graph.constant("b", np.zeros(32, np.float32)),
    ]
    options = schema.Conv2DOptionsT(schema.Padding.VALID, 2, 2)
    y = graph.op("CONV_2D", operands, graph.tensor("y", (1, 4, 4, 32)), options=options)
    return graph.returns(y)
