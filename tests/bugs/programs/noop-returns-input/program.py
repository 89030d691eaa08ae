"""Dividing by 1.0 returns the input itself, so the caller's later write to the result changes
the input.
"""

import torch


class Model(torch.nn.Module):
    def forward(self, scores, heat):
        return scores / heat


def run():
    torch.manual_seed(0)
    scores = torch.randn(6)
    cooled = torch.compile(Model())(scores, 1.0)
    cooled[:3] = -9
    return [cooled, scores]


for each in run():
    print(each)
