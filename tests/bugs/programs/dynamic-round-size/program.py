"""round(size, -1) is dropped once the size is symbolic, so the first length is right and the
second is wrong.
"""

import torch


class Model(torch.nn.Module):
    def forward(self, x):
        return x.sum(0) / round(x.shape[0], -1)


def run():
    torch.manual_seed(0)
    model = torch.compile(Model())
    return [model(torch.randn(length, 4)) for length in (13, 17)]


for each in run():
    print(each)
