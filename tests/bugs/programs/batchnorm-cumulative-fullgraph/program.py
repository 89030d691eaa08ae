"""BatchNorm with momentum=None cannot be compiled as one graph in training mode."""

import torch


def make():
    return torch.nn.BatchNorm1d(4, momentum=None).train()


def run():
    torch.manual_seed(0)
    model = make()
    compiled = torch.compile(lambda x: model(x), fullgraph=True)
    return [*(compiled(torch.randn(6, 4)).detach() for _ in range(4)), model.running_mean]


for each in run():
    print(each)
