"""The device under test, and the models that run on it. Workers import the custom ops from here."""

import os
import subprocess
import sys

import torch
from torch import nn

DEVICE = os.environ.get("DEVICE", "cuda")
IS_CUDA = DEVICE.startswith("cuda")
RELU_BUG = f"{'triton' if IS_CUDA else 'cpp'}.inject_relu_bug_TESTING_ONLY"


@torch.library.custom_op("gpu_support::twice", mutates_args=())
def twice(x: torch.Tensor, fault: str) -> torch.Tensor:
    """Right on the CPU. On a GPU it is wrong, or trips an assertion within a kernel."""
    if x.is_cuda and fault == "crash":
        return 2 * x[torch.arange(1, len(x) + 1, device=x.device)]
    return (3 if x.is_cuda else 2) * x


twice.register_fake(lambda x, fault: torch.empty_like(x))


class ConvNet(nn.Module):
    """Wide enough for cuDNN to choose TF32."""

    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Conv2d(32, 64, 3), nn.Conv2d(64, 64, 3)
        self.head = nn.Linear(64, 10)

    def forward(self, x):
        x = self.second(self.first(x).relu()).mean((2, 3))
        return self.head(x) + torch.arange(10, device=x.device)


def conv_net(device="cpu"):
    torch.manual_seed(0)
    return ConvNet().eval().to(device), (torch.randn(8, 32, 16, 16).to(device),)


def layers(x, w):
    return ((x @ w).relu() @ w).sin()


def operands(device=DEVICE):
    torch.manual_seed(0)
    return torch.randn(16, 32).to(device), (torch.randn(32, 32) / 6).to(device)


def spoiling_relu():
    """A compiler that is wrong on one op, and refuses to work on another device."""
    device_type = torch.device(DEVICE).type

    def compile_(module, inputs):
        assert all(each.device.type == device_type for each in inputs)
        for node in module.graph.find_nodes(op="call_function", target=torch.ops.aten.relu.default):
            node.target = torch.ops.aten.abs.default
        module.recompile()
        return module

    return compile_


def run_python(*arguments, **variables):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | variables)


def assert_passes(report):
    assert (report.verdict, report.culprits) == ("pass", []), report


def assert_reproduces(folder):
    run = run_python(folder / "repro.py")
    assert run.returncode == 1, run
    assert "AssertionError" in run.stderr or " is wrong" in run.stdout, run
