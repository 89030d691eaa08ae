"""With two scans in a row, the forward pass is right and the parameters' gradients are wrong."""

import torch
from torch._higher_order_ops import scan


class Layer(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.keep = torch.nn.Parameter(torch.rand(3))
        self.gain = torch.nn.Parameter(torch.rand(3))
        self.phase = torch.nn.Parameter(torch.rand(3))

    def forward(self, xs):
        def step(h, x):
            h = h + 0.8 * (self.gain * torch.cos(x + self.phase + h) - self.keep * h)
            return h, h.clone()

        return scan(step, torch.zeros(2, 3), xs)[1]


class Model(torch.nn.Sequential):
    def __init__(self):
        super().__init__(Layer(), Layer())


def run():
    torch.manual_seed(0)
    model = Model()
    y = torch.compile(model, fullgraph=True)(torch.randn(4, 2, 3))
    y.square().sum().backward()
    return [y.detach(), *(each.grad for each in model.parameters())]


for each in run():
    print(each)
