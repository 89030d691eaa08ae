"""A training loop in which Inductor's code for `tanh` is 1% off, as a faulty kernel might be."""

from collections import OrderedDict

import torch
from torch import nn
from torch._inductor import lowering

tanh, multiply = (
    lowering.lowerings[op] for op in (torch.ops.aten.tanh.default, torch.ops.aten.mul)
)
lowering.lowerings[torch.ops.aten.tanh.default] = lambda x: multiply(tanh(x), 1.01)
# A changed lowering is not part of a cached graph's key, so other programs would get it too.
torch.compiler.config.cache_key_tag = "faulty-tanh"


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.up, self.down = nn.Linear(16, 64), nn.Linear(64, 16)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x + self.down(self.up(x).tanh())


model = nn.Sequential(OrderedDict(embed=nn.Linear(8, 16), block=Block(), head=nn.Linear(16, 1)))
compiled, optimizer = torch.compile(model), torch.optim.SGD(model.parameters(), lr=0.01)
for step in range(1000):
    x = torch.randn(32, 8)
    loss = (compiled(x) - x.sum(1, keepdim=True)).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(f"step {step}: loss {loss.item():.4f}")
