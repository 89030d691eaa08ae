"""random.seed inside compiled code has no effect on the first call; and the drawn float, traced
as float32, reaches Inductor's kernel as float64.
"""

import random

import torch


class Model(torch.nn.Module):
    def forward(self, x):
        random.seed(7)
        return x * random.uniform(1, 2)


def run():
    torch.manual_seed(0)
    return [torch.compile(Model())(torch.randn(4))]


for each in run():
    print(each)
