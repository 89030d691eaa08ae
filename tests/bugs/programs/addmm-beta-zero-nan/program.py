"""addmm with beta=0 must ignore its first operand, but lets its NaNs through."""

import torch


class Model(torch.nn.Module):
    def forward(self, unused, x, weight):
        return torch.addmm(unused, x.relu(), weight, beta=0).tanh()


def run():
    torch.manual_seed(0)
    return [
        torch.compile(Model())(torch.full((5,), torch.nan), torch.randn(1, 4), torch.randn(4, 5))
    ]


for each in run():
    print(each)
