"""Under a low activation memory budget the backward pass draws a new dropout mask."""

import torch
import torch._functorch.config
import torch.nn.functional as F

torch._functorch.config.activation_memory_budget = 0.0


class Model(torch.nn.Module):
    def forward(self, x):
        return F.dropout(x, 0.5, training=True)


def run():
    torch.manual_seed(0)
    x = torch.ones(4, 16, requires_grad=True)
    y = torch.compile(Model())(x)
    y.sum().backward()
    # Whatever mask was drawn, the gradient must be zero just where the output is.
    return [((y == 0) != (x.grad == 0)).sum()]


for each in run():
    print(each)
