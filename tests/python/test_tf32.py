"""TF32 is one finding where it is not declared, and no excuse for anything else where it is."""

import json

import numpy as np
import pytest
import torch
from culpa._observe.ops import precision_of, uses_tf32
from culpa.backends.torch_base import tf32_allowed
from support import tf32_backend
from support.command import error_of, faulty, hunt, nodes_of, report_of, reproduce
from support.graphs import normal, write
from support.tf32_backend import tf32
from torch._subclasses import FakeTensorMode

import culpa

aten = torch.ops.aten
GPU = tf32_backend.__file__
NETWORK = """g (float[2, 8, 6, 6] x, float[8, 8, 3, 3] k, float[8] b, float[128, 64] v,
                float[64, 10] w) => (float[2, 10] y, float[2, 8, 6, 6] z) {
    [conv] c = Conv (x, k, b)
    f = Flatten (c)
    [fc1] h = MatMul (f, v)
    r = Relu (h)
    [fc2] y = MatMul (r, w)
    [tanh] z = Tanh (x) }"""
SHAPES = {"x": (2, 8, 6, 6), "k": (8, 8, 3, 3), "b": (8,), "v": (128, 64), "w": (64, 10)}


@pytest.fixture
def network(tmp_path):
    inputs = {name: normal(*shape, seed=k) for k, (name, shape) in enumerate(SHAPES.items())}
    return write(tmp_path, NETWORK, inputs)


def kinds_of(report):
    return [(each["nodes"], each["kind"]) for each in report["culprits"]]


@pytest.mark.parametrize("rounding", ["nearest", "down"])
def test_it_is_one_finding_until_it_is_declared(rounding, network, tmp_path):
    target = f"{GPU}:rounding={rounding}"
    report = hunt(network, target, "--out", tmp_path / "found")

    assert kinds_of(report) == [(["conv", "fc1", "fc2"], "precision")]
    assert "precision=tf32" in " ".join(report["culprits"][0]["notes"])
    folder = tmp_path / "found" / "culprit-1"
    assert reproduce(folder).returncode == 1
    declared = f"{target},precision=tf32"
    assert report_of("replay", folder, "--target", declared)["verdict"] == "pass"
    report = hunt(network, declared)
    assert (report["verdict"], report["target"]["precision"]) == ("pass", "tf32")


@pytest.mark.full
def test_other_ops_are_still_held_to_float32(network, tmp_path):
    target = f"{GPU}:tanh_factor=1.0002"
    report = hunt(network, f"{target},precision=tf32", "--out", tmp_path / "found")

    assert kinds_of(report) == [(["tanh"], "wrong-value")]
    assert reproduce(tmp_path / "found" / "culprit-1").returncode == 1
    assert nodes_of(hunt(network, target)) == [["conv", "fc1", "fc2"], ["tanh"]]


def test_a_fault_as_small_as_its_rounding_is_not_taken_for_it(network):
    report = hunt(network, f"{GPU}:rounding=none,matmul_factor=1.0003")

    assert kinds_of(report) == [(["fc1"], "wrong-value"), (["fc2"], "wrong-value")]


def test_it_is_no_excuse_for_a_wrong_product(network):
    report = hunt(network, f"{GPU}:matmul_factor=1.01,precision=tf32")

    assert nodes_of(report) == [["fc1"], ["fc2"]]


@pytest.mark.full
def test_a_command_declares_it_too(network):
    assert hunt(network, faulty(precision="tf32"))["target"]["precision"] == "tf32"
    message = error_of("hunt", network.model, "--target", "onnxruntime:precision=tf16")
    assert "precision=tf16 is not valid" in message


def by_checked(kernel, inputs, **options):
    wrapped = culpa.checked(kernel, np.matmul, max_dump_bytes=1, **options)
    wrapped(*inputs)
    return wrapped.report


def by_golden(kernel, inputs, **options):
    return culpa.golden.check(kernel, lambda a, b: a @ b, inputs, returns=True, **options)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("check", [by_checked, by_golden])
@pytest.mark.parametrize("rounding", ["nearest", "down"])
def test_in_a_hand_written_kernel(check, rounding):
    def kernel(a, b):
        return tf32(a, rounding) @ tf32(b, rounding)

    # Numbers this small would be lost in float16, which has as many digits.
    inputs = [1e-4 * normal(16, 64), 1e-4 * normal(64, 16, seed=1)]

    (culprit,) = json.loads(check(kernel, inputs).to_json())["culprits"]
    assert culprit["kind"] == "precision"
    assert "TF32" in " ".join(culprit["notes"])
    assert check(kernel, inputs, precision="tf32").verdict == "pass"
    assert check(lambda a, b: 1.01 * kernel(a, b), inputs, precision="tf32").verdict == "fail"
    (culprit,) = check(lambda a, b: 1.0003 * (a @ b), inputs).culprits
    assert culprit.kind == "wrong-value"
    with pytest.raises(ValueError, match="precision=tf16 is not valid"):
        check(kernel, inputs, precision="tf16")


@pytest.mark.parametrize("is_allowed", [False, True])
def test_it_is_switched_only_within_the_block_and_only_on_a_gpu(is_allowed):
    def flags():
        return torch.backends.cudnn.allow_tf32, torch.backends.cuda.matmul.allow_tf32

    with tf32_allowed("cpu", is_allowed):
        assert flags() == (True, False)
    with tf32_allowed("cuda:0", is_allowed):
        assert flags() == (is_allowed, is_allowed)
    assert flags() == (True, False)


def test_only_float32_convolutions_on_a_gpu_use_it_by_default():
    with FakeTensorMode():
        on_gpu = torch.empty(2, device="cuda")
        half = torch.empty(2, device="cuda", dtype=torch.float16)

    assert uses_tf32(aten.convolution.default, [on_gpu])
    assert not uses_tf32(aten.convolution.default, [half, torch.empty(2)])
    assert not uses_tf32(aten.mm.default, [on_gpu])


def test_lockstep_allows_for_it_in_products_alone():
    tensors = [torch.empty(2, 2)]

    assert precision_of(aten.addmm.default, tensors, "tf32") == "tf32"
    assert precision_of(aten.sum.default, tensors, "tf32") == "float64"
    assert precision_of(aten.sum.default, tensors, "bfloat16") == "bfloat16"
