"""One input is a slice of another that is written to, and a returned view of the slice loses its
offset.
"""

import torch


class Model(torch.nn.Module):
    def forward(self, table, rest):
        table.mul_(2)
        return rest[0]


def run():
    torch.manual_seed(0)
    table = torch.randn(3, 5)
    return [torch.compile(Model())(table, table[1:])]


for each in run():
    print(each)
