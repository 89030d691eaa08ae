"""The providers and settings that ONNX Runtime is deployed with."""

import subprocess

import pytest
from culpa.backends._ort_providers import declared_precision, parse_providers
from support.command import OLDEST_PYTHON, error_of, hunt
from support.graphs import chain

AVAILABLE = [f"{name}ExecutionProvider" for name in ("Tensorrt", "CUDA", "QNN", "CPU")]
# A library with no ops, which notes each session that registers it.
LIBRARY = """#include <cstdio>
extern "C" void* RegisterCustomOps(void*, const void*) {
  std::FILE* log = std::fopen(LOG, "a");
  std::fputs("registered\\n", log);
  std::fclose(log);
  return nullptr;
}"""


def test_options_go_to_the_first_provider_unless_they_name_another():
    providers = parse_providers("tensorrt,CUDA", "device_id=1; cuda.use_tf32=0", AVAILABLE)

    assert providers == {AVAILABLE[0]: {"device_id": "1"}, AVAILABLE[1]: {"use_tf32": "0"}}


@pytest.mark.parametrize(
    ("names", "options", "precision"),
    [
        ("cpu", "", None),
        ("cuda", "", "tf32"),
        ("cuda", "use_tf32=0", None),
        ("tensorrt,cuda", "cuda.use_tf32=0", "tf32"),
        ("tensorrt,cuda", "trt_fp16_enable=True", "float16"),
        ("qnn", "backend_path=libQnnHtp.so", "float16"),
        ("qnn", "backend_path=libQnnCpu.so", None),
    ],
)
def test_the_precision_follows_from_the_options(names, options, precision):
    assert declared_precision(parse_providers(names, options, AVAILABLE)) == precision


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("provider=cuda", "it has no provider cuda"),
        # Every build has this provider, which takes no standard op.
        ("provider=azure", "AzureExecutionProvider took none of the model's nodes"),
        ("provider_options=device_id", "expected NAME=VALUE"),
        ("custom_ops=missing.so", "missing.so"),
    ],
)
def test_what_cannot_be_had_is_an_error(options, message, tmp_path):
    assert message in error_of(
        "hunt", chain(tmp_path, 2).model, "--target", f"onnxruntime:{options}"
    )


@pytest.mark.full
def test_the_gpu_package_with_no_gpu_is_an_error(tmp_path):
    target = f"onnxruntime:provider=cuda,python={OLDEST_PYTHON}"
    message = error_of("hunt", chain(tmp_path, 2).model, "--target", target)

    assert "CUDAExecutionProvider could not start" in message


def test_a_session_setting_reaches_the_session(tmp_path):
    target = "onnxruntime:config=session.load_model_format=ORT"

    assert "ORT model verification" in error_of(
        "hunt", chain(tmp_path, 2).model, "--target", target
    )


def test_the_reference_loads_the_targets_custom_ops(tmp_path):
    library, log = tmp_path / "ops.so", tmp_path / "log"
    command = ["c++", "-shared", "-fPIC", f'-DLOG="{log}"', "-o", library, "-xc++", "-"]
    subprocess.run(command, input=LIBRARY, text=True, check=True)

    report = hunt(chain(tmp_path, 2), f"onnxruntime:custom_ops={library}")

    assert report["verdict"] == "pass"
    assert f"custom_ops={library}" in report["reference"]["spec"]
    assert "registered" in log.read_text()
