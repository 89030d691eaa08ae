"""Custom ops that eager runs and LiteRT cannot lower. Workers import them from here."""

import torch

library = torch.library.Library("odd", "DEF")
library.define("halve(Tensor x) -> Tensor")


@torch.library.impl(library, "halve", "CompositeExplicitAutograd")
def _halve(x):
    return x / 2 if x.max() > 0 else x.clone()


@torch.library.impl(library, "halve", "Meta")
def _halve_meta(x):
    return torch.empty_like(x)


@torch.library.custom_op("odd::count", mutates_args=())
def count(tensors: list[torch.Tensor]) -> torch.Tensor:
    return torch.tensor(len(tensors))


count.register_fake(lambda tensors: torch.empty((), dtype=torch.int64))
halve = torch.ops.odd.halve.default


class TwoAmongThirty(torch.nn.Module):
    def forward(self, x):
        for k in range(30):
            x = halve(x) if k in (9, 22) else (torch.sin, torch.cos, torch.tanh)[k % 3](x)
        return x
