"""culpa works where it is installed, away from the checkout."""

import json
import re
import runpy
import subprocess
import sys
import zipfile

import pytest
from support.command import ROOT

PINS = ("--constraint", ROOT / "requirements" / "demo.txt")
FRAMEWORKS = {"torch", "onnx", "onnxruntime", "openvino", "tvm", "iree", "triton", "numpy"}


def output_of(*command, **options):
    run = subprocess.run(command, capture_output=True, text=True, **options)
    assert run.returncode == 0, run.stdout + run.stderr
    return run.stdout


def test_importing_culpa_imports_no_framework():
    script = "from culpa import *; import sys; print(*sys.modules)"
    loaded = output_of(sys.executable, "-c", script).split()
    assert "culpa._core" in loaded and not {"ml_dtypes", *FRAMEWORKS} & set(loaded)


def test_the_command_does_not_wait_for_the_api():
    script = "import culpa.__main__, sys; print(*sys.modules); print(*dir(culpa))"
    loaded, names = map(str.split, output_of(sys.executable, "-c", script).splitlines())
    assert "culpa._hunt" not in loaded and "hunt" in names


def install_and_hunt(folder, *requirements):
    """Gives the new environment's site-packages."""
    output_of(sys.executable, "-m", "venv", folder / "env")
    output_of(folder / "env/bin/pip", "install", "--quiet", *requirements, cwd=folder)
    runpy.run_path(str(ROOT / "examples" / "transformer.py"))["write"](folder)
    hunt = [
        "hunt",
        "model.onnx",
        "--target",
        "onnxruntime",
        "--inputs",
        "inputs.npz",
        "--out",
        "found",
    ]
    assert subprocess.run([folder / "env/bin/culpa", *hunt], cwd=folder).returncode == 1
    report = json.loads((folder / "found" / "report.json").read_text())
    assert [each["passes"] for each in report["culprits"]] == [["SimplifiedLayerNormFusion"]]
    assert "pip install openvino" in output_of(folder / "env/bin/culpa", "backends")
    return next(folder.glob("env/lib/*/site-packages"))


@pytest.mark.full
def test_the_wheel_is_self_contained(tmp_path):
    (wheel,) = (ROOT / "dist").glob("*-manylinux_2_28_x86_64.whl")
    packages = install_and_hunt(tmp_path, *PINS, f"{wheel}[onnxruntime]")

    assert {"culpa/py.typed", "culpa/_core.pyi"} <= set(zipfile.ZipFile(wheel).namelist())
    libraries = output_of("ldd", *packages.glob("culpa/_core*.so"))
    outside = re.findall(rf"lib([\w+]+)\S* => (?!{re.escape(str(packages))})", libraries)
    assert "libzip" in libraries and set(outside) <= {
        "c",
        "m",
        "dl",
        "pthread",
        "stdc++",
        "gcc_s",
        "z",
    }


@pytest.mark.full
def test_pip_installs_from_a_git_url(tmp_path):
    install_and_hunt(tmp_path, *PINS, f"git+{ROOT.as_uri()}", "onnxruntime", "onnx")


def test_a_fetched_library_builds_none_of_its_extras(tmp_path):
    """The stand-in declares its switches in the two ways that Highway does."""
    highway, project = tmp_path / "highway", tmp_path / "project"
    highway.mkdir()
    project.mkdir()
    (highway / "CMakeLists.txt").write_text(
        """cmake_minimum_required(VERSION 3.10)
        set(HWY_ENABLE_TESTS ON CACHE BOOL "")
        option(HWY_ENABLE_CONTRIB "" ON)
        message(STATUS "extras: ${HWY_ENABLE_TESTS} ${HWY_ENABLE_CONTRIB}")
        add_library(hwy INTERFACE)"""
    )
    (project / "CMakeLists.txt").write_text(
        f"""cmake_minimum_required(VERSION 3.25)
        project(fetching C CXX)
        include("{ROOT}/cmake/Dependencies.cmake")"""
    )
    fetch = f"-DFETCHCONTENT_SOURCE_DIR_HWY={highway}"

    assert "extras: OFF OFF" in output_of("cmake", "-S", project, "-B", tmp_path / "build", fetch)
