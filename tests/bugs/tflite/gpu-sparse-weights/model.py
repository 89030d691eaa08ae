"""A pointwise convolution of a pruned model."""

from support.tflite_graphs import File, sparse_convolutions


def build():
    graph = File().subgraph()
    return graph.returns(sparse_convolutions(graph, "y"))
