"""What lets culpa work on a GPU, as far as it shows without one. tests/gpu has the rest."""

import operator
import subprocess
import sys

import pytest
import torch
from culpa._hooks.inductor.reference import needs_16_bits
from culpa._hooks.inductor.slicing import is_generator_state
from culpa._observe.ops import uses_tf32
from culpa._torch import capture
from culpa.backends.torch_base import without_tf32
from torch._subclasses import FakeTensorMode

import culpa

aten = torch.ops.aten
WARM_UP_BESIDE_A_GPU = """
import os, torch
from culpa.backends import inductor, torch_base

torch_base.GPU_FILES = ("/",)
torch_base.TorchBackend.warm_up()
inductor.Backend.warm_up()
if os.fork() == 0:
    os._exit(torch.cuda._is_in_bad_fork())
assert os.wait()[1] == 0
"""


def test_warming_up_leaves_a_gpu_usable_by_forks():
    subprocess.run([sys.executable, "-c", WARM_UP_BESIDE_A_GPU], check=True)


def test_a_missing_device_is_named():
    with pytest.raises(ValueError, match="PyTorch has no device cuda:99"):
        culpa.hunt(torch.nn.ReLU(), (torch.ones(2),), target="eager:device=cuda:99")


def test_tf32_is_off_only_within_the_block_and_only_on_a_gpu():
    with without_tf32("cpu"):
        assert torch.backends.cudnn.allow_tf32
    with without_tf32("cuda:0"):
        assert not torch.backends.cudnn.allow_tf32
    assert torch.backends.cudnn.allow_tf32


def test_only_float32_convolutions_on_a_gpu_use_tf32_by_default():
    with FakeTensorMode():
        on_gpu = torch.empty(2, device="cuda")
        half = torch.empty(2, device="cuda", dtype=torch.float16)

    assert uses_tf32(aten.convolution.default, [on_gpu])
    assert not uses_tf32(aten.convolution.default, [half, torch.empty(2)])
    assert not uses_tf32(aten.mm.default, [on_gpu])


@pytest.mark.parametrize(("device", "mentions"), [("cpu", 0), ("meta", 2)])
def test_only_a_model_on_an_accelerator_keeps_tensors_on_the_cpu(device, mentions):
    def model(x):
        return x + torch.arange(2, device="cpu").to(x.device)

    given = capture.ModelAndInputs(model, (torch.empty(2, device=device),))
    trace = capture.trace_model(given, with_gradients=False)

    assert trace.device == device
    assert "".join(call.code for call in trace.calls).count('"cpu"') == mentions


def test_a_function_that_mentions_torch_ops_reaches_a_worker():
    def predicate(module, inputs):
        return any(node.target is torch.ops.aten.relu.default for node in module.graph.nodes)

    report = culpa.hunt(torch.nn.ReLU(), (torch.ones(2),), predicate=predicate)

    assert (report.isolated, report.culprits[0].ops) == (True, ["aten.relu.default"])


def test_a_gpus_fused_attention_is_neither_widened_nor_held_to_its_generators_state():
    attention = aten._scaled_dot_product_cudnn_attention.default
    graph = torch.fx.Graph()
    call = graph.call_function(attention, (graph.placeholder("q"),))
    results = [graph.call_function(operator.getitem, (call, k)) for k in range(9)]

    assert [k for k, each in enumerate(results) if is_generator_state(each)] == [6, 7]
    assert needs_16_bits(attention)
    assert not needs_16_bits(aten._scaled_dot_product_flash_attention_for_cpu.default)
