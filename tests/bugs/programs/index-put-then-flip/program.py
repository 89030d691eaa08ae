"""After an indexed write to an input, adding its own mirror image in place reads rows already
overwritten.
"""

import torch


class Model(torch.nn.Module):
    def forward(self, x, rows):
        x[rows] = x * 3
        x += x.flip(0)
        return x


def run():
    torch.manual_seed(0)
    return [torch.compile(Model())(torch.randn(4, 8), torch.arange(4))]


for each in run():
    print(each)
