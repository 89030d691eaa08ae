"""What runs within the user's own process, on tensors that are on the device."""

import pytest
import torch
import torch._inductor.config as inductor_config
from gpu_support import (
    DEVICE,
    IS_CUDA,
    RELU_BUG,
    assert_passes,
    assert_reproduces,
    conv_net,
    layers,
    operands,
    spoiling_relu,
)
from torch import nn

import culpa

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


@pytest.fixture(autouse=True)
def no_compiled_code():
    torch.compiler.reset()


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.int64], ids=str)
def test_tensors_are_compared(dtype):
    expected = torch.arange(24).reshape(4, 6).to(DEVICE, dtype).t()[::2]
    actual = expected.clone()
    culpa.assert_close(actual, expected)
    culpa.assert_close(actual, expected.cpu())
    actual[1, 2] += 8

    comparison = culpa.compare({"y": actual}, {"y": expected})
    assert (comparison.mismatches, comparison.worst_absolute) == (1, (8, ("y",), (1, 2)))
    with pytest.raises(AssertionError, match=r"\[1, 2\]"):
        culpa.assert_close(actual, expected)


@pytest.mark.parametrize("mode", ["default", "reduce-overhead"] if IS_CUDA else ["default"])
def test_healthy_kernels_of_a_training_step_pass(mode):
    model, args = conv_net(DEVICE)
    with culpa.check_kernels(quiet=True) as run:
        torch.compile(model, mode=mode)(*args).square().sum().backward()

    assert_passes(run.report)
    generated = [row for row in run.report.rows if ("triton" if IS_CUDA else "cpp") in row.name]
    assert sum(row.checked for row in generated) >= 3, run.report


@pytest.mark.cuda
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_healthy_kernels_of_a_transformer_pass(dtype):
    torch.manual_seed(0)
    model = nn.TransformerEncoderLayer(64, 4, 128, dropout=0, batch_first=True).to(DEVICE, dtype)
    with culpa.check_kernels(quiet=True) as run:
        compiled = torch.compile(model, dynamic=True)
        for length in (16, 23):
            compiled(torch.randn(2, length, 64).to(DEVICE, dtype)).sin().sum().backward()

    assert_passes(run.report)
    assert run.report.coverage.checked > run.report.coverage.unchecked, run.report


@inductor_config.patch({RELU_BUG: "accuracy"})
def test_a_wrong_kernel_is_blamed_and_replaced(tmp_path):
    args = operands()
    with culpa.check_kernels(on_mismatch="fallback", quiet=True, out="found") as run:
        result = torch.compile(layers)(*args)

    assert [each.ops for each in run.report.culprits] == [["aten.relu.default"]], run.report
    torch.testing.assert_close(result, layers(*args))
    assert_reproduces(tmp_path / "found" / "culprit-1")


def test_the_compile_backend_leaves_a_healthy_program_as_it_was(recwarn):
    model, args = conv_net(DEVICE)
    torch.manual_seed(1)
    torch.compile(model, backend="culpa")(*args)
    drawn = torch.rand(4, device=DEVICE)
    torch.manual_seed(1)

    assert drawn.equal(torch.rand(4, device=DEVICE))
    assert [each.message for each in recwarn if "culpa" in str(each.message)] == []


def test_the_compile_backend_does_not_shift_random_draws():
    def draws(backend):
        compiled = torch.compile(lambda x: x + 0 * torch.rand_like(x), backend=backend)
        x, _ = operands()
        compiled(x)
        return torch.rand(4, device=DEVICE)

    # To compare a random graph, the back end makes Inductor draw as eager does.
    assert draws("culpa").equal(draws("eager"))


@pytest.mark.parametrize("target", ["eager", "eager:device=cpu", "inductor"])
def test_lockstep_passes_a_healthy_target(target):
    model, (x,) = conv_net(DEVICE)
    with culpa.lockstep(target, quiet=True) as run, torch.no_grad():
        model.first(x).relu()

    assert_passes(run.report)
    assert run.report.coverage.checked == 2, run.report


def test_lockstep_checks_a_backward_pass():
    model, args = conv_net(DEVICE)
    with culpa.lockstep("eager", quiet=True) as run:
        model(*args).square().sum().backward()

    assert_passes(run.report)
    assert "aten.convolution_backward.default" in [
        row.name for row in run.report.rows if row.checked
    ]


def test_lockstep_blames_a_wrong_op(tmp_path):
    args = operands()
    with culpa.lockstep(spoiling_relu(), quiet=True, out="found") as run:
        layers(*args)

    assert [each.nodes for each in run.report.culprits] == [["aten.relu.default"]], run.report
    assert_reproduces(tmp_path / "found" / "culprit-1")
