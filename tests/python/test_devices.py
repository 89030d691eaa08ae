"""What lets culpa work on a GPU, as far as it shows without one. tests/gpu has the rest."""

import contextlib
import operator
import os
import types

import numpy as np
import pytest
import torch
from culpa._golden.devices import TorchPlatform
from culpa._hooks.inductor.reference import needs_16_bits
from culpa._hooks.inductor.slicing import is_generator_state
from culpa._torch import capture
from culpa._torch.settings import options_for_worker
from culpa.backends._inductor_switches import GPU_SWITCHES, setting_switches
from culpa.backends.torch_base import own_random_state, tf32_allowed
from support.command import LITERT_PYTHON, error_of, hunt
from support.graphs import chain, normal

import culpa

aten = torch.ops.aten
# PyTorch marks a fork as spoilt once the parent has asked the driver anything, GPU or no GPU.
PRETEND_A_GPU = """
import os, pathlib, sys

exists = pathlib.Path.exists
pathlib.Path.exists = lambda path, **how: str(path) == "/dev/nvidiactl" or exists(path, **how)


def note_the_fork():
    if torch := sys.modules.get("torch"):
        with open(os.environ["FORK_LOG"], "a") as log:
            print(torch.cuda._is_in_bad_fork(), file=log)


def fork(fork=os.fork, server=os.getpid()):
    is_server = os.getpid() == server
    if (child := fork()) == 0 and is_server:
        note_the_fork()
    return child


os.fork = fork
"""
IN_OWN_ENVIRONMENT = f"litert:python={LITERT_PYTHON}"


@pytest.mark.parametrize(
    "target",
    [
        "inductor",
        pytest.param(lambda module, inputs: module, id="function"),
        *(
            pytest.param(name, marks=pytest.mark.full)
            for name in ("onnxruntime", "openvino", "onnx", "tvm", "iree", IN_OWN_ENVIRONMENT)
        ),
    ],
)
def test_beside_a_gpu_workers_fork_before_the_driver_starts(target, tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text(PRETEND_A_GPU)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setenv("FORK_LOG", str(tmp_path / "forks"))

    report = culpa.hunt(torch.nn.Linear(2, 2), (torch.ones(1, 2),), target=target)

    assert (report.verdict, report.isolated) == ("pass", True)
    assert set((tmp_path / "forks").read_text().split()) == {"False"}


def test_a_missing_device_is_named():
    with pytest.raises(ValueError, match="PyTorch has no device cuda:99"):
        culpa.hunt(torch.nn.ReLU(), (torch.ones(2),), target="eager:device=cuda:99")


@pytest.mark.parametrize(
    ("target", "message"),
    [
        ("iree:target=cuda", "driver cuda"),
        ("tvm:target=c", "no pipeline for target=c"),
        ("tvm:target=opencl", "finds no opencl device"),
        ("openvino:device=NPU", "NPU"),
    ],
)
def test_a_device_that_is_not_there_is_no_fault_of_the_model(target, message, tmp_path):
    assert message in error_of("hunt", chain(tmp_path, 2).model, "--target", target)


@pytest.mark.parametrize("target", ["onnxruntime", "openvino", "iree", "tvm"])
def test_the_report_names_the_device(target, tmp_path):
    report = hunt(chain(tmp_path, 2), target)

    assert (report["target"]["device"], report["reference"]["device"]) == ("cpu", "cpu")


@pytest.mark.full
def test_the_reference_takes_the_targets_device():
    target = "inductor:device=cpu,config=cpp.inject_relu_bug_TESTING_ONLY='accuracy'"
    report = culpa.hunt(torch.nn.ReLU(), (torch.randn(8),), target=target, cache=False)

    assert (report.reference.spec, report.reference.device) == ("eager:device=cpu", "cpu")
    assert [each.blame for each in report.culprits] == ["target"]


@pytest.mark.full
def test_a_worker_gets_inductors_settings():
    with torch._inductor.config.patch({"cpp.inject_relu_bug_TESTING_ONLY": "accuracy"}):
        report = culpa.hunt(torch.nn.ReLU(), (torch.randn(8),), target="inductor")

    assert [each.ops for each in report.culprits] == [["aten.relu.default"]]


@pytest.mark.full
def test_a_worker_gets_deterministic_mode():
    def is_deterministic(module, inputs):
        return torch.are_deterministic_algorithms_enabled() and "cos" in module.code

    assert (
        culpa.hunt(lambda x: x.cos(), (torch.ones(2),), predicate=is_deterministic).verdict
        == "pass"
    )
    torch.use_deterministic_algorithms(True)
    try:
        report = culpa.hunt(lambda x: x.cos(), (torch.ones(2),), predicate=is_deterministic)
    finally:
        torch.use_deterministic_algorithms(False)
    assert report.verdict == "fail"


def test_a_worker_on_a_gpu_gets_tf32_if_the_user_has_it():
    assert options_for_worker("eager", {"device": "cuda"}) == {}
    with tf32_allowed("cuda", True):
        assert options_for_worker("eager", {"device": "cuda"}) == {"precision": "tf32"}
        assert options_for_worker("eager", {"device": "cpu"}) == {}
        assert options_for_worker("onnxruntime", {"device": "cuda"}) == {}


def test_inductors_switches_suit_the_device():
    assert set(GPU_SWITCHES.split()) <= set(setting_switches(on_gpu=True))
    assert not any(each.startswith("cpp.") for each in setting_switches(on_gpu=True))
    assert not any(each.startswith("triton.") for each in setting_switches(on_gpu=False))


def test_a_gpus_generator_is_seeded_and_restored(monkeypatch):
    generator = torch.Generator().manual_seed(7)
    monkeypatch.setattr(torch.cuda, "default_generators", (generator,))

    with own_random_state(seed=3):
        assert generator.initial_seed() == 3
        torch.rand(1, generator=generator)
    assert generator.get_state().equal(torch.Generator().manual_seed(7).get_state())


def test_a_golden_test_makes_its_gpu_the_current_one(monkeypatch):
    current = []
    gpu = types.SimpleNamespace(device=lambda name: contextlib.nullcontext(current.append(name)))
    monkeypatch.setattr("culpa.backends.torch_base.open_device", lambda name: None)
    monkeypatch.setattr(torch, "get_device_module", lambda name: gpu)

    with TorchPlatform("cuda").open(1).launching():
        assert current == ["cuda:1"]


def test_a_golden_test_stays_in_the_process_once_the_driver_has_started(monkeypatch):
    def open_unless_forked(name, parent=os.getpid()):  # noqa: B008
        assert os.getpid() == parent

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr("culpa.backends.torch_base.open_device", lambda name: None)
    assert TorchPlatform("cuda").survives_fork()
    monkeypatch.setattr("culpa.backends.torch_base.open_device", open_unless_forked)
    assert not TorchPlatform("cuda").survives_fork()


def sum_as_atomics_do(x):
    order = np.random.default_rng().permutation(x.shape[-1])
    return np.cumsum(np.asarray(x)[..., order], axis=-1, dtype=np.float32)[..., -1].copy()


@pytest.mark.full
def test_a_sum_in_no_fixed_order_is_healthy():
    def target(module, inputs):
        is_sum = "sum" in module.code
        return (lambda x: (torch.from_numpy(sum_as_atomics_do(x)),)) if is_sum else module

    x = normal(16, 4096)

    assert culpa.golden.check(sum_as_atomics_do, lambda x: x.sum(-1), [x], returns=True)
    assert culpa.hunt(lambda x: x.sum(-1), (torch.from_numpy(x),), target=target).verdict == "pass"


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
