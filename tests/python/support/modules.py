"""Small PyTorch models, and compilers with planted faults, that workers can import."""

import torch

aten = torch.ops.aten


class Lambda(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.forward = function


class Residual(torch.nn.Module):
    """24 residual layers of four ops, and half way the minimum of some bytes."""

    def __init__(self):
        super().__init__()
        self.layers = torch.nn.ModuleList(torch.nn.Linear(32, 32) for _ in range(24))

    def forward(self, x, data):
        for k, layer in enumerate(self.layers):
            if k == len(self.layers) // 2:
                x = x + data.min()
            x = x + 0.1 * torch.tanh(layer(x))
        return x


def residual_with_a_byte_minimum():
    torch.manual_seed(0)
    return Residual().eval(), (torch.randn(4, 32), torch.arange(2, 20, dtype=torch.uint8))


def ops_in(module):
    return [node.target for node in module.graph.nodes if node.op == "call_function"]


def takes_cos_for_sin(module, _):
    for node in module.graph.find_nodes(op="call_function", target=aten.sin.default):
        node.target = aten.cos.default
    module.recompile()
    return module
