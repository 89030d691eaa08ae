"""Hand-written Triton and CUDA kernels, in golden tests and under `checked`."""

import json
from pathlib import Path

import gpu_kernels
import numpy as np
import pytest
import torch
from gpu_support import DEVICE, IS_CUDA, assert_passes, assert_reproduces, run_python

import culpa

EXAMPLES = Path(__file__).parents[2] / "examples" / "kernels"


def in_a_new_process(language, case):
    run = run_python(gpu_kernels.__file__, language, case)
    assert run.returncode == 0, run.stderr
    return json.loads(run.stdout)


@pytest.mark.parametrize(
    ("language", "case", "kinds"),
    [
        ("triton", "healthy", []),
        ("triton", "unwritten", ["unwritten"]),
        pytest.param("cuda", "healthy", [], marks=pytest.mark.cuda),
        pytest.param("cuda", "recent", [], marks=pytest.mark.cuda),
        pytest.param("cuda", "unwritten", ["unwritten"], marks=pytest.mark.cuda),
        pytest.param("cuda", "overrun", ["overrun"], marks=pytest.mark.cuda),
        pytest.param("cuda", "crash", ["crash"], marks=pytest.mark.cuda),
    ],
)
def test_a_kernel_runs_in_a_fork(language, case, kinds):
    report = in_a_new_process(language, case)

    assert report["verdict"] == ("fail" if kinds else "pass"), report
    assert [each["kind"] for each in report["culprits"]] == kinds, report
    assert report["isolated"]


def test_a_driver_that_has_started_is_noticed():
    report = in_a_new_process("triton", "after-is-available")

    assert (report["verdict"], report["isolated"]) == ("pass", not IS_CUDA), report


def test_inputs_that_are_drawn_on_the_device_follow_the_seed():
    def failure():
        return gpu_kernels.check_triton(lambda x: 3 * x, DEVICE).culprits[0].mismatch

    assert_passes(gpu_kernels.check_triton(gpu_kernels.twice, DEVICE))
    assert failure() == failure()


@pytest.mark.cuda
def test_a_cuda_kernel_shares_the_process_with_pytorch():
    held = torch.ones(4, device=DEVICE)

    assert_passes(gpu_kernels.check_cuda("healthy"))
    assert held.sum() == 4


@pytest.mark.cuda
@pytest.mark.parametrize(
    ("scalars", "message"),
    [
        (lambda: [], "takes 3 arguments, but the test has 2 tensors and 0 scalars"),
        (lambda n: [np.int64(n)], "argument 2 of the kernel has 4 bytes, but the test gives it 8"),
    ],
    ids=["count", "size"],
)
def test_arguments_that_do_not_fit_are_the_fault_of_the_test(scalars, message):
    with pytest.raises(ValueError, match=message):
        gpu_kernels.check_cuda("healthy", scalars=scalars)


@pytest.mark.parametrize(
    ("example", "chosen"),
    [
        ("test_cuda.py", "axpy"),
        ("test_triton.py", "matmul and float16"),
        ("test_triton.py", "matmul and float32"),
        ("test_triton.py", "softmax"),
        ("test_triton.py", "dequantise"),
    ],
)
def test_an_example_passes(example, chosen):
    run = run_python("-m", "pytest", EXAMPLES / example, "-k", chosen, CULPA_DEVICE=DEVICE)

    assert run.returncode == 0, run.stdout


@pytest.mark.cuda
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_triton_launcher_is_checked(tmp_path):
    x = torch.randn(70, device=DEVICE)
    out = torch.zeros_like(x)
    healthy = culpa.checked(gpu_kernels.twice, lambda x: 2 * x, outputs=1)
    healthy(x, out)
    assert_passes(healthy.report)

    options = {"outputs": 1, "on_mismatch": "fallback", "out": "found"}
    faulty = culpa.checked(gpu_kernels.twice_but_the_tail, lambda x: 2 * x, **options)
    faulty(x, out.zero_())

    assert [each.mismatch.mismatches for each in faulty.report.culprits] == [6]
    assert out.equal(2 * x)
    assert_reproduces(tmp_path / "found" / "culprit-1")
