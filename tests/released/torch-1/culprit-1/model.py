import operator
from pathlib import Path

import numpy as np
import torch

aten = torch.ops.aten
DEVICE = "cpu"


def constant(offset, size, dtype, shape, strides):
    data = np.memmap(Path(__file__).with_name("model.weights"), np.uint8, "c", offset, size)
    return torch.frombuffer(data, dtype=dtype).as_strided(shape, strides).to(DEVICE)


DYNAMIC = [[]]


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()

    def forward(self, v0):
        v1 = aten.div.Tensor(v0, 2)
        return (v1,)
