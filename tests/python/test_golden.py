"""What a golden test takes, and how it is run."""

import json
import os
import shutil
import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest
import torch
from support.command import ROOT

from culpa.golden import Size, Test, check, compiled, cuda, opencl

X = np.linspace(-1, 1, 24, dtype=np.float32).reshape(4, 6)
TWICE_CL = """kernel void twice(global const float* x, global float* y) {
  y[get_global_id(0)] = 2 * x[get_global_id(0)];
}"""
TWICE_CU = """#include <cuda_fp16.h>
template <typename T> __global__ void twice(const T* x, T* y) { y[blockIdx.x] = 2 * x[blockIdx.x]; }
"""


def twice(x):
    return 2 * x


def fill_twice(x, y):
    y[...] = 2 * x


def test_one_line_gives_the_usual_report(tmp_path):
    report = check(fill_twice, twice, [X], out=tmp_path / "found")

    assert (report.verdict, report.isolated, report.coverage.checked) == ("pass", True, 5)
    assert [row.name for row in report.rows] == ["fill_twice"]
    assert json.loads((tmp_path / "found" / "report.json").read_text())["verdict"] == "pass"
    assert not check(fill_twice, np.negative, [X])


def test_the_sweep_goes_round_each_tile():
    sizes = {"m": Size(8, step=4, least=4), "n": 64}
    test = Test(twice, twice, lambda m, n: np.ones((m, n)), sizes=sizes, tiles={"m": 8, "n": 16})

    assert test.points() == [
        *(f"m={m}/8-n=64/16" for m in (8, 20, 12, 4)),
        *(f"m=8/8-n={n}/16" for n in (37, 17, 15, 16, 1, 0)),
        "m=20/8-n=37/16",
        *(f"m=8/8-n=64/16-{values}" for values in ("large", "tiny", "signed_zeros", "offset")),
    ]


def test_a_point_that_the_golden_refuses_is_unchecked():
    report = check(
        np.max, np.max, lambda n: np.ones(n), sizes={"n": 4}, tiles={"n": 4}, returns=True
    )

    assert report.verdict == "pass"
    assert ["n=0/4" in each.reason for each in report.unchecked] == [True]


def test_nested_results_and_scalars():
    def golden(pair, scale):
        return {"sum": float(pair["a"].sum() * scale), "rest": [pair["b"].argmax(), (pair["b"],)]}

    def returns(pair, scale):
        return dict(reversed(golden(pair, scale).items()))

    def fills(pair, scale, total, index, copy):
        total[...], index[...], copy[...] = pair["a"].sum() * scale, pair["b"].argmax(), pair["b"]

    inputs = [{"a": torch.rand(5), "b": torch.arange(3)}, 0.5]
    assert check(returns, golden, inputs) and check(fills, golden, inputs)
    assert check(lambda pair, scale: 1.0, golden, inputs).culprits[0].kind == "wrong-shape"


FORMATS = "bool int8 uint16 int64 float16 bfloat16 float64 complex64 float8_e4m3fn float8_e5m2"


@pytest.mark.parametrize("name", [*FORMATS.split(), "int4", "uint4", "float4_e2m1fn"])
def test_every_format(name):
    x = np.array([1, 0, 3, 2, 1, 4, 6]).astype(getattr(ml_dtypes, name, name))

    def copy(x, y):
        y[:] = x

    def all_but_the_first(x, y):
        y[1:] = x[1:]

    assert check(copy, np.copy, [x])
    assert check(all_but_the_first, np.copy, [x]).verdict == "fail"


def test_tolerances_for_each_output():
    def kernel(x):
        return x * 1.001, x * 1.01

    def passes(**limits):
        return bool(check(kernel, lambda x: (x, x), [X], **limits))

    assert not passes() and not passes(rtol=0.005) and not passes(rtol=[0.02, None])
    assert passes(rtol=0.02) and passes(rtol=[0.002, 0.02])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rtol": [1, 2, 3]}, "rtol has a length of 3"),
        ({"atol": -1}, "atol is -1"),
        ({"dynamic_inputs": [0, 0]}, "dynamic_inputs has a length of 2; expected 1"),
        ({"dynamic_outputs": [0, 0]}, "dynamic_outputs has a length of 2; expected 1"),
        ({"dynamic_inputs": [2]}, "names axis 2 of input 0"),
        ({"dynamic_inputs": [0], "dynamic_outputs": [1]}, "axis 0 of output 0 changes with"),
        ({"values": ["huge"]}, "values has 'huge'"),
        ({"tiles": {"n": 4}}, "tiles is"),
        ({"point": "q=1"}, "unknown part 'q=1'"),
        ({"device": "opencl"}, "the kernel runs on host"),
        ({"device": "host:3"}, "no device host:3"),
        ({"mode": "fast"}, "mode is 'fast'"),
        ({"timeout": 0}, "timeout is 0"),
        ({"golden": lambda x: None}, "gives no result"),
        ({"kernel": lambda x, y, z: None}, "cannot take the inputs"),
    ],
)
def test_a_malformed_test_is_an_error(options, message):
    with pytest.raises(ValueError, match=message):
        check(**{"kernel": twice, "golden": twice, "inputs": [X]} | options)


def test_the_golden_s_own_exception_is_raised():
    with pytest.raises(ZeroDivisionError):
        check(twice, lambda x: 1 // 0, [X])


def test_one_build_runs_at_every_dynamic_size():
    builds, shapes = [], set()

    @compiled
    def kernel(x, y):
        builds.append(x.shape)
        return lambda x, y: shapes.add(x.shape) or fill_twice(x, y)

    report = check(kernel, twice, [X], dynamic_inputs=[0], dynamic_outputs=[0], isolate=False)

    assert report and builds == [(4, 6)] and report.compiles == 1
    assert shapes == {(rows, 6) for rows in (1, 3, 4, 5, 8)}


def test_a_seed_gives_the_same_inputs_and_leaves_the_generators_alone(monkeypatch):
    def seen(**options):
        firsts = []
        check(
            lambda a, b: firsts.append((float(a[0]), float(b[0]))) or a,
            lambda a, b: a,
            lambda: [torch.rand(3), np.random.rand(3)],
            isolate=False,
            **options,
        )
        return firsts

    state = torch.get_rng_state()
    assert seen() == seen(seed=1) != seen(seed=2)
    assert torch.equal(state, torch.get_rng_state())
    monkeypatch.setenv("CULPA_SEED", "2")
    assert seen() == seen(seed=2)


def test_compile_only_runs_nothing():
    assert check(compiled(lambda x, y: os.abort), twice, [X], mode="compile-only")
    assert check(fill_twice, twice, [X], mode="compile-only").verdict == "inconclusive"
    report = check(compiled(lambda x, y: 1 // 0), twice, [X], mode="compile-only")
    assert report.culprits[0].kind == "compile-error"


@pytest.mark.parametrize("header", ["cuda/std/cstdint", "cooperative_groups.h", "mma.h"])
def test_cuda_finds_the_headers_of_its_toolkit(header):
    source = f"#include <{header}>\n{TWICE_CU}"
    assert check(cuda(source, "twice<float>"), twice, [X], mode="compile-only")


def test_cuda_compiles_with_no_gpu():
    report = check(cuda(TWICE_CU, "twice<float>"), twice, [X], mode="compile-only")
    assert report and "was not run" in report.summary

    broken = cuda(TWICE_CU.replace("; }", " }"), "twice<float>")
    (found,) = check(broken, twice, [X], mode="compile-only").culprits
    assert found.kind == "compile-error" and 'kernel.cu(2): error: expected a ";"' in found.message
    assert not check(cuda(TWICE_CU, "thrice"), twice, [X], mode="compile-only")


def test_opencl_devices_and_errors(monkeypatch):
    test = Test(opencl(TWICE_CL, "twice"), twice, [X], layouts=["misaligned"])
    assert test.check(mode="jit") and "misaligned" in test.check().unchecked[0].reason

    (found,) = check(opencl(TWICE_CL.replace(";", ""), "twice"), twice, [X]).culprits
    assert found.kind == "compile-error" and "expected ';'" in found.message
    with pytest.raises(ValueError, match="takes 2 arguments, but the test has 2 tensors and 1"):
        check(opencl(TWICE_CL, "twice", scalars=lambda: [1]), twice, [X])

    monkeypatch.setenv("CULPA_DEVICE", "opencl:99")
    with pytest.raises(ValueError, match="no device opencl:99"):
        test.check()
    assert test.check(device="opencl:0")
    assert "does not apply" in check(twice, twice, [X]).notes[0]


def test_pytorch_ops_run_after_the_parent_has_used_its_threads():
    @torch.library.custom_op("golden_test::square", mutates_args=())
    def square(x: torch.Tensor) -> torch.Tensor:
        return x @ x

    x = torch.randn(256, 256)
    for kernel, device in ((square, None), (torch.ops.golden_test.square, "cpu")):
        assert check(kernel, lambda x: x @ x, [x], device=device, mode="jit", timeout=20)
    with pytest.raises(ValueError, match="PyTorch has no device vulkan:0"):
        check(square, lambda x: x @ x, [x], device="vulkan")


def test_a_tvm_module():
    import tvm
    from tvm import te

    @compiled
    def kernel(x, y):
        source = te.placeholder(x.shape, str(x.dtype))
        result = te.compute(x.shape, lambda *at: 2 * source[at])
        return tvm.compile(te.create_prim_func([source, result]), target="llvm").jit()["main"]

    assert check(kernel, twice, [X]).compiles == 1
    assert check(kernel, twice, [X]) and not check(kernel, np.negative, [X])


def test_the_pytest_plug_in(tmp_path):
    (tmp_path / "test_it.py").write_text("""
import os
from culpa.golden import Test

def kernel(x, y, n):
    y[:] = os.abort() if n == 3 else x

test_copy = Test(kernel, lambda x: x, lambda rng, n: rng.random(n), sizes={"n": 8}, tiles={"n": 4})
""")

    def run(*flags):
        command = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", *flags]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout

    output = run("--culpa-seed", "7", "--culpa-device", "host")
    assert "FAILED test_it.py::test_copy[n=3/4]" in output and "1 failed, 10 passed" in output
    assert 'seed=7 and point="n=3/4"' in output
    assert "11 skipped" in run("--culpa-compile-only")
    assert "no device host:2" in run("--culpa-device", "host:2", "-x")


def build_and_run(project, build, *flags):
    for command in (
        ["cmake", "-S", project, "-B", build, "-G", "Ninja", *flags],
        ["cmake", "--build", build, "--target", "kernels_test"],
    ):
        subprocess.run(command, check=True, capture_output=True)
    (program,) = (each for each in build.rglob("kernels_test") if each.is_file())
    return subprocess.run([program], check=True, capture_output=True, text=True).stdout


def test_a_project_outside_finds_the_installed_package(tmp_path):
    prefix = tmp_path / "prefix"
    for component in ("library", "command"):
        install = ["cmake", "--install", ROOT / "build" / "dev", "--component", component]
        subprocess.run([*install, "--prefix", prefix], check=True, capture_output=True)
    project = shutil.copytree(ROOT / "examples" / "kernels", tmp_path / "project")

    assert "PASSED" in build_and_run(project, tmp_path / "build", f"-DCMAKE_PREFIX_PATH={prefix}")
    assert subprocess.check_output([prefix / "bin" / "culpa", "--version"]).startswith(b"culpa ")


@pytest.mark.full
def test_a_project_adds_culpa_as_a_subdirectory(tmp_path):
    (tmp_path / "CMakeLists.txt").write_text(f"""
cmake_minimum_required(VERSION 3.25)
project(outer CXX)
add_subdirectory("{ROOT}" culpa EXCLUDE_FROM_ALL)
add_subdirectory("{ROOT}/examples/kernels" kernels)
""")
    assert "PASSED" in build_and_run(tmp_path, tmp_path / "build")
