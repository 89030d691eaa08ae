"""CUDA golden tests, against a stand-in for the driver. NVRTC is the real one."""

import os
import subprocess
import sys

import pytest

# A GPU of compute capability 9.0 whose memory is the host's. Every kernel takes (x, y, int n), and
# doubles x. It prints how much shared memory it is given.
DRIVER = """#include <cstdio>
#include <cstdlib>
#include <cstring>
#define OK(name) int name() { return 0; }
extern "C" {
OK(cuInit) OK(cuDeviceGet) OK(cuDevicePrimaryCtxRetain) OK(cuDevicePrimaryCtxRelease_v2)
OK(cuCtxPushCurrent_v2) OK(cuCtxPopCurrent_v2) OK(cuCtxSynchronize) OK(cuModuleUnload)
OK(cuModuleGetFunction) OK(cuGetErrorName) OK(cuDeviceGetName) OK(cuMemFree_v2)
int cuGetExportTable() { return 1; }
int cuDriverGetVersion(int* version) { *version = 12000; return 0; }
int cuCtxGetCurrent() { return 3; }
int cuDeviceGetAttribute(int* value, int key) { *value = key == 75 ? 9 : 0; return 0; }
int cuMemAlloc_v2(void** memory, size_t size) { *memory = malloc(size); return 0; }
int cuMemcpyHtoD_v2(void* to, void* from, size_t size) { memcpy(to, from, size); return 0; }
int cuMemcpyDtoH_v2(void* to, void* from, size_t size) { memcpy(to, from, size); return 0; }
int cuModuleLoadData(void** module, const char* code) {
  *module = module;
  return getenv("REFUSE") || memcmp(code, "\\177ELF", 4) ? 222 : 0;
}
int cuFuncGetParamInfo(void*, size_t k, size_t*, size_t* size) {
  *size = k < 2 ? 8 : 4;
  return k > 2;
}
int cuFuncSetAttribute(void*, int key, int value) { return key != 8 || value > 200000; }
int cuLaunchKernel(void*, int, int, int, int, int, int, unsigned shared, void*, void** given) {
  fprintf(stderr, "shared=%u\\n", shared);
  for (int k = 0; k < *(int*)given[2]; ++k)
    (*(float**)given[1])[k] = 2 * (*(float**)given[0])[k];
  return 0;
}
}"""
# The intrinsic needs sm_80, which is beyond NVRTC's default.
SCRIPT = """import numpy as np
from culpa import golden

source = '''extern "C" __global__ void twice(const float* x, float* y, int n) {{
  y[blockIdx.x] = __reduce_max_sync(1, 2) * x[blockIdx.x]; }}'''
kernel = golden.cuda(source, "twice", {options})
report = golden.check(kernel, lambda x: 2 * x, lambda rng, n: rng.random(n, "f"), sizes={{"n": 8}})
print(report.verdict)
"""


@pytest.fixture(scope="module")
def run_test(tmp_path_factory):
    folder = tmp_path_factory.mktemp("driver")
    command = ["c++", "-shared", "-fPIC", "-o", folder / "libcuda.so.1", "-xc++", "-"]
    subprocess.run(command, input=DRIVER, text=True, check=True)

    def run(options="", **variables):
        environment = os.environ | variables | {"LD_LIBRARY_PATH": str(folder)}
        command = [sys.executable, "-c", SCRIPT.format(options=options)]
        return subprocess.run(command, env=environment, capture_output=True, text=True, cwd=folder)

    return run


def test_a_kernel_is_compiled_for_the_device_and_gets_its_shared_memory(run_test):
    run = run_test("shared_bytes=lambda n: 4 * n")

    assert run.stdout == "pass\n", run.stderr
    assert "shared=32\n" in run.stderr


@pytest.mark.parametrize(
    ("options", "variables", "message"),
    [
        ("", {"REFUSE": "1"}, "cuModuleLoadData gave 222"),
        ("scalars=lambda: []", {}, "takes 3 arguments"),
        ("scalars=lambda n: [np.int64(n)]", {}, "argument 2 of the kernel has 4 bytes"),
        ("shared_bytes=1 << 20", {}, "cuFuncSetAttribute gave"),
    ],
    ids=["old-driver", "count", "size", "shared-memory"],
)
def test_a_fault_of_the_set_up_is_not_the_kernels(options, variables, message, run_test):
    last_line = run_test(options, **variables).stderr.splitlines()[-1]

    assert last_line.startswith("ValueError") and message in last_line
