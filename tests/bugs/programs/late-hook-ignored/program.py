"""A backward hook that is added to a layer after the first call never runs."""

import torch


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(4, 2)

    def forward(self, x):
        return self.layer(x).tanh()


def run():
    torch.manual_seed(0)
    model, x = Model(), torch.randn(3, 4, requires_grad=True)
    compiled = torch.compile(model)
    compiled(x)
    model.layer.register_full_backward_hook(lambda _, grads, __: (-grads[0],))
    compiled(x).sum().backward()
    return [x.grad]


for each in run():
    print(each)
