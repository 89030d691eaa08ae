"""A helper object made in the compiled code appends to a list of the enclosing scope, and the
append is lost.
"""

import torch


def make():
    history = []

    class Recorder:
        def note(self, value):
            history.append(value)

    class Model(torch.nn.Module):
        def forward(self, x):
            Recorder().note(1)
            return x * 2

    return Model(), history


def run():
    torch.manual_seed(0)
    model, history = make()
    compiled = torch.compile(model)
    return [*(compiled(torch.randn(4)) for _ in range(3)), torch.tensor(len(history))]


for each in run():
    print(each)
