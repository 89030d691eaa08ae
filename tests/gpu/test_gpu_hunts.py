"""Hunts, whose workers are forks that must each start the device for themselves."""

import pytest
import torch
from gpu_support import (
    DEVICE,
    IS_CUDA,
    RELU_BUG,
    assert_passes,
    assert_reproduces,
    conv_net,
    layers,
    operands,
    run_python,
    spoiling_relu,
    twice,
)
from torch import nn

import culpa

SCRIPT = """import torch
import torch._inductor.config

{fault}
step = torch.compile(lambda x, w: (x @ w).relu().sin())
step(torch.randn(16, 32, device="{device}"), torch.randn(32, 32, device="{device}") / 6)
"""


@pytest.mark.parametrize("target", ["eager", "inductor"])
def test_a_healthy_device_passes(target):
    report = culpa.hunt(*conv_net(), target=f"{target}:device={DEVICE}")

    assert_passes(report)
    assert any("TF32" in note for note in report.notes) == IS_CUDA
    assert report.target.device.startswith(DEVICE)
    assert report.reference.device.startswith(DEVICE if target == "inductor" else "cpu")


def test_tf32_passes_where_it_is_declared():
    assert_passes(culpa.hunt(*conv_net(), target=f"eager:device={DEVICE},precision=tf32"))


@pytest.mark.parametrize("is_faulty", [False, True], ids=["healthy", "faulty"])
def test_a_script(is_faulty, tmp_path):
    fault = f"torch._inductor.config.{RELU_BUG} = 'accuracy'" if is_faulty else ""
    (tmp_path / "script.py").write_text(SCRIPT.format(fault=fault, device=DEVICE))
    report = culpa.hunt(tmp_path / "script.py")

    assert report.verdict == ("fail" if is_faulty else "pass"), report
    assert [each.ops for each in report.culprits] == [["aten.relu.default"]] * is_faulty, report


@pytest.mark.cuda
@pytest.mark.parametrize("target", ["inductor", "onnxruntime"])
def test_a_cpu_model_on_a_machine_with_a_gpu(target):
    pytest.importorskip("onnxscript")
    assert_passes(culpa.hunt(layers, operands("cpu"), target=target))


@pytest.mark.parametrize("options", [{}, {"backward": True}], ids=["forward", "backward"])
def test_a_module_that_is_on_the_device(options):
    model, args = conv_net(DEVICE)
    state = torch.get_device_module(DEVICE).get_rng_state if IS_CUDA else torch.get_rng_state
    before = state()

    assert_passes(culpa.hunt(model, args, target="inductor", **options))
    assert state().equal(before)


@pytest.mark.cuda
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_a_transformer_under_cuda_graphs(dtype):
    torch.manual_seed(0)
    model = nn.TransformerEncoderLayer(64, 4, 128, batch_first=True).eval().to(DEVICE, dtype)
    x = torch.randn(2, 16, 64).to(DEVICE, dtype)

    assert_passes(culpa.hunt(model, (x,), target="inductor:mode=reduce-overhead"))


def test_a_model_that_keeps_some_tensors_on_the_cpu():
    def model(x, scales):
        return x * scales.cumsum(0).add(torch.ones(32)).to(x.device)

    assert_passes(culpa.hunt(model, (operands()[0], torch.rand(32)), target="inductor"))


@pytest.mark.parametrize("home", dict.fromkeys(["cpu", DEVICE]))
def test_a_wrong_kernel_of_inductor_is_found(home, tmp_path):
    target = f"inductor:device={DEVICE},config={RELU_BUG}='accuracy'"
    report = culpa.hunt(layers, operands(home), target=target, out=tmp_path / "found")

    assert [(each.ops, each.blame) for each in report.culprits] == [
        (["aten.relu.default"], "target")
    ], report
    assert report.healed
    assert_reproduces(tmp_path / "found" / "culprit-1")


@pytest.mark.cuda
@pytest.mark.parametrize(("fault", "kind"), [("value", "wrong-value"), ("crash", "crash")])
def test_an_op_that_fails_only_on_the_gpu_is_found(fault, kind, tmp_path):
    def model(x, w):
        return twice(x @ w, fault).sin()

    report = culpa.hunt(model, operands("cpu"), target=f"eager:device={DEVICE}", out="found")

    found = [(each.ops, each.kind) for each in report.culprits]
    assert found == [(["gpu_support.twice.default"], kind)], report
    script = tmp_path / "found" / "culprit-1" / "repro.py"
    assert run_python(script).returncode == 1
    assert run_python(script, CUDA_VISIBLE_DEVICES="").returncode == 2


def test_find_culprits_gives_a_function_the_module_on_its_device(tmp_path):
    (culprit,) = culpa.find_culprits(*conv_net(DEVICE), target=spoiling_relu(), numerics=True)

    assert culprit.ops == ["aten.relu.default"]
    (result,) = culprit.graph_module(*culprit.inputs)
    assert result.device.type == torch.device(DEVICE).type
    (tmp_path / "culprit.py").write_text(culprit.code)
    run = run_python("culprit.py")
    assert run.returncode == 1, run
    assert "compile_" not in run.stderr and "device" not in run.stderr, run


def test_a_device_that_is_not_there_is_an_error():
    with pytest.raises(ValueError, match="PyTorch has no device cuda:99"):
        culpa.hunt(layers, operands("cpu"), target="inductor:device=cuda:99")
