"""A Python float that scales the input and also sets a norm's eps keeps its second value in all
later calls.
"""

import torch
import torch.nn.functional as F


class Model(torch.nn.Module):
    def forward(self, x, level):
        return F.rms_norm(x * level, (8,), eps=level + 0.01)


def run():
    torch.manual_seed(0)
    model, x = torch.compile(Model()), torch.randn(2, 8)
    return [model(x, level) for level in (0.25, 0.5, 2.0, 8.0)]


for each in run():
    print(each)
