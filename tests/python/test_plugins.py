"""Back ends from outside: a file that is named by its path, or an installed package."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
from support.cases import ONNX_CASES
from support.command import ROOT, error_of, hunt, nodes_of, report_of, reproduce
from support.command import culpa as run_culpa
from support.graphs import chain
from test_cluster import cluster  # noqa: F401 - a fixture

import culpa

EXAMPLE = ROOT / "examples" / "backend"
CASE = ONNX_CASES["ort-layernorm-keepdims-off"]

# It computes Cos as Sin, and is written in every way that a built-in back end may not be.
FAULTY = '''\
# No docstring.
from __future__ import annotations

import dataclasses
from typing import Literal

import onnx
from culpa.backends import (
    Compiled,
    SetupError,
)
from onnx.reference import ReferenceEvaluator
from rewrites import REWRITES

main = watch = """Names that a reproducer uses too: '\\\\"""


@dataclasses.dataclass(frozen=True)
class Backend:
    mode: Literal["fast", "exact"] = "fast"
    licensed: bool = True

    def describe(self):
        if not self.licensed:
            raise SetupError("it has no licence")
        fallbacks = [{"mode": "exact"}]
        return {"version": 7, "fallback_options": fallbacks, "code": f"run({self.mode!r})"}

    def compile(self, path, inputs, outputs) -> Compiled:
        model = onnx.load(path)
        for node in model.graph.node if self.mode == "fast" else []:
            node.op_type = REWRITES.get(node.op_type, node.op_type)
        return lambda arrays: ReferenceEvaluator(model).run(outputs, dict(zip(inputs, arrays)))
'''
TORCH = """\
from dataclasses import dataclass

import torch
from culpa.backends.torch_base import TorchBackend, as_graph_module

METADATA = {"format": "torch"}


@dataclass
class Backend(TorchBackend):
    def describe(self):
        return {"version": "1"}

    def build(self, module, examples, dynamic):
        traced = as_graph_module(module, examples, dynamic)
        for node in traced.graph.find_nodes(op="call_function", target=torch.ops.aten.cos.default):
            node.target = torch.ops.aten.sin.default
        traced.recompile()
        return traced
"""


def backend(describe='{"version": "1"}', compiled="lambda arrays: arrays", rest=""):
    return (
        f"class Backend:\n    def describe(self): return {describe}\n"
        f"    def compile(self, path, inputs, outputs): return {compiled}\n{rest}\n"
    )


@pytest.fixture
def saved(tmp_path):
    return chain(tmp_path / "model", 6, {3: "Cos"})


@pytest.fixture
def faulty(tmp_path):
    folder = tmp_path / "build 12:30"
    folder.mkdir()
    (folder / "rewrites.py").write_text('REWRITES = {"Cos": "Sin"}')
    (folder / "npu.py").write_text(FAULTY)
    return folder / "npu.py"


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Lays a package out as pip does, with its back end in the module NAME.backend."""
    site = tmp_path / "site"
    monkeypatch.setenv("PYTHONPATH", str(site))

    def install(name, source):
        info = site / f"{name}-1.0.dist-info"
        info.mkdir(parents=True)
        (info / "METADATA").write_text(f"Name: {name}\nVersion: 1.0\n")
        (info / "entry_points.txt").write_text(f"[culpa.backends]\n{name} = {name}.backend:Backend")
        (site / name).mkdir()
        (site / name / "__init__.py").write_text("")
        (site / name / "backend.py").write_text(source)
        return site / name

    return install


def assert_example_finds_the_bug(target, tmp_path):
    report = hunt(CASE.write(tmp_path / "model"), target, "--out", tmp_path / "found")

    assert nodes_of(report) == [CASE.culprit]
    assert report["culprits"][0]["passes"] == ["SimplifiedLayerNormFusion"]
    assert report["workaround"]["spec"] == f"{target}:disable=SimplifiedLayerNormFusion"
    assert nodes_of(report_of("replay", tmp_path / "found" / "culprit-1")) == [CASE.culprit]
    assert reproduce(tmp_path / "found" / "culprit-1").returncode == 1


def test_the_example_by_its_path(tmp_path):
    assert len((EXAMPLE / "my_runtime.py").read_text().splitlines()) < 40
    assert_example_finds_the_bug(str(EXAMPLE / "my_runtime.py"), tmp_path)


def test_the_example_as_an_installed_package(tmp_path, monkeypatch):
    source = shutil.copytree(EXAMPLE, tmp_path / "source")
    build = "from setuptools.build_meta import build_wheel; build_wheel('dist')"
    subprocess.run([sys.executable, "-c", build], cwd=source, check=True, capture_output=True)
    shutil.unpack_archive(next(source.glob("dist/*.whl")), tmp_path / "site", "zip")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))

    assert_example_finds_the_bug("my-runtime", tmp_path)
    listed = json.loads(run_culpa("backends", "--json").stdout)[-1]
    assert (listed["name"], listed["format"], listed["advice"]) == ("my-runtime", "onnx", None)


def test_a_reproducer_needs_neither_culpa_nor_the_file(
    saved, faulty, tmp_path, python_without_culpa
):
    target = f"{faulty}:python={python_without_culpa}"
    report = hunt(saved, target, "--out", tmp_path / "found")
    folder = tmp_path / "found" / "culprit-1"
    shutil.rmtree(faulty.parent)

    assert (nodes_of(report), report["target"]["version"]) == ([["n3"]], "7")
    assert report["workaround"]["code"] == "run('exact')"
    run = reproduce(folder, python_without_culpa)
    assert (run.returncode, "AssertionError" in run.stderr) == (1, True), run.stderr
    assert f"cannot read the back end {faulty}" in error_of("replay", folder)


def test_replay_runs_the_file_as_it_is_now_from_any_directory(saved, faulty, tmp_path, monkeypatch):
    monkeypatch.chdir(faulty.parent)
    hunt(saved, "npu.py", "--out", tmp_path / "found")
    monkeypatch.chdir(tmp_path)

    assert report_of("replay", "found/culprit-1")["verdict"] == "fail"
    faulty.with_name("rewrites.py").write_text("REWRITES = {}")
    assert report_of("replay", "found/culprit-1")["verdict"] == "pass"


def test_a_file_travels_to_a_cluster(saved, faulty, cluster):  # noqa: F811
    assert nodes_of(hunt(saved, f"{faulty}:resource=npu", "--cluster", cluster.address)) == [["n3"]]


def test_a_file_can_be_the_reference(saved, faulty):
    assert hunt(saved, "onnxruntime", "--reference", f"{faulty}:mode=exact")["verdict"] == "pass"


def test_a_failure_of_set_up_in_a_reproducer_is_not_the_bug(saved, tmp_path, monkeypatch):
    source = "import os, sys\nif 'BROKEN' in os.environ: sys.exit(1)\n"
    (tmp_path / "npu.py").write_text(source + backend())
    hunt(saved, tmp_path / "npu.py", "--out", tmp_path / "found")
    assert reproduce(tmp_path / "found" / "culprit-1").returncode == 1

    monkeypatch.setenv("BROKEN", "1")
    assert reproduce(tmp_path / "found" / "culprit-1").returncode == 2


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (None, "No such file"),
        ("def (", "SyntaxError"),
        ("\n1 / 0", "at line 2 with ZeroDivisionError"),
        ("raise SystemExit('no driver')", "no driver"),
        ("import no_such_sdk", "No module named 'no_such_sdk'"),
        ("METADATA = {'packages': ['sdk']}\nimport no_such_sdk", "-m pip install sdk"),
        ("", "defines no class Backend"),
        ("class Backend:\n    def describe(self): ...", "lacks the method compile("),
        ("class Backend:\n    def compile(self): ...", "lacks the method describe("),
        (backend(rest="    def passes(self): ..."), "not the option 'disable'"),
        (backend(describe="None"), "expected a dict with the key 'version'"),
        (backend(describe="{'version': 1, 'precision': 'f16'}"), "precision 'f16'"),
        (backend(compiled="None"), "expected a function"),
        (backend(compiled="lambda arrays: arrays[0]"), "expected a list of arrays"),
        (backend(rest="METADATA = dict(format='onnx')"), "must be a literal dict"),
        (backend(rest="METADATA = {'formt': 'onnx'}"), "the key 'formt'"),
        (backend(rest="METADATA = {'packages': 'sdk'}"), "expected list[str]"),
        (backend(rest="METADATA = {'format': 'torch'}"), "takes the format 'torch'"),
    ],
)
def test_a_bad_file_is_a_clear_error(saved, tmp_path, source, cause):
    file = tmp_path / "npu.py"
    if source is not None:
        file.write_text(source)

    assert cause in error_of("hunt", saved.model, "--target", file)


@pytest.mark.parametrize(
    ("option", "cause"),
    [
        ("mode=slow", "expected one of fast, exact"),
        ("speed=9", "expected one of mode, licensed, precision, python"),
        ("licensed=maybe", "expected bool"),
        ("licensed=false", "it has no licence"),
    ],
)
def test_a_bad_option_is_a_clear_error(saved, faulty, option, cause):
    assert cause in error_of("hunt", saved.model, "--target", f"{faulty}:{option}")


def test_a_back_end_says_what_it_lacks_in_its_own_words(saved, faulty):
    source = FAULTY.replace("node.op_type = REWRITES", "assert node.op_type != 'Cos', 'E17' #")
    faulty.write_text(source + "    unsupported_phrases = ('E17',)\n")

    assert [each["kind"] for each in hunt(saved, faulty)["culprits"]] == ["unsupported"]


def test_a_broken_package_is_listed_and_harms_no_other(saved, install):
    install("broken", "def (")
    package = install("npu", "from .sdk import VERSION\n" + backend("{'version': VERSION}"))
    (package / "sdk.py").write_text("VERSION = '3.1'")
    listed = {each["name"]: each for each in json.loads(run_culpa("backends", "--json").stdout)}

    assert listed["npu"]["version"] == "3.1"
    assert "SyntaxError" in listed["broken"]["advice"]
    assert hunt(saved, "npu")["verdict"] == "fail"
    assert "broken, npu, or the path" in error_of("hunt", saved.model, "--target", "nup")


@pytest.mark.parametrize(("metadata", "oracle"), [("{}", None), ("{'trust': 'plain'}", "second")])
def test_a_plug_in_is_an_oracle_only_if_it_says_so(
    saved, faulty, install, environment_with, monkeypatch, metadata, oracle
):
    """No built-in back end is installed but the reference."""
    python = environment_with(
        lambda name: not name.startswith(("openvino", "onnxruntime", "tvm", "iree"))
    )
    monkeypatch.setenv("CULPA_PYTHON", str(python))
    healthy = FAULTY.replace(
        "from rewrites import REWRITES", f"REWRITES = {{}}\nMETADATA = {metadata}"
    )
    install("second", healthy)
    (culprit,) = hunt(saved, faulty, "--reference", "onnx")["culprits"]

    assert (culprit["witness"] or "").split()[:1] == ([oracle] if oracle else [])


def conformance(*arguments):
    command = [sys.executable, "-m", "culpa.conformance", *arguments]
    return subprocess.run(command, capture_output=True, text=True)


def test_the_conformance_suite_runs_on_a_file(tmp_path, faulty):
    faulty.with_name("rewrites.py").write_text('REWRITES = {"Relu": "Abs"}')
    good, bad = conformance(EXAMPLE / "my_runtime.py"), conformance(faulty)

    assert (good.returncode, good.stdout.count("passed ")) == (0, 3), good.stdout + good.stderr
    assert (bad.returncode, "FAILED unused_opsets" in bad.stdout) == (1, True)
    assert conformance(tmp_path / "absent.py").returncode == 2


@pytest.fixture
def torch_plugin(tmp_path):
    (tmp_path / "torch_npu.py").write_text(TORCH)
    return tmp_path / "torch_npu.py"


@pytest.mark.full
def test_the_conformance_suite_runs_on_a_pytorch_file(torch_plugin):
    run = conformance(torch_plugin, "--format", "torch")

    assert (run.returncode, run.stdout.count("passed ")) == (0, 2), run.stdout + run.stderr


def test_lockstep(torch_plugin, tmp_path, python_without_culpa):
    import torch

    with culpa.lockstep(str(torch_plugin), out=tmp_path / "found", quiet=True) as run:
        torch.from_numpy(np.linspace(1, 2, 8, dtype=np.float32)).neg().cos()
    folder = tmp_path / "found" / "culprit-1"

    assert [each.ops for each in run.report.culprits] == [["aten.cos.default"]]
    assert report_of("replay", folder)["verdict"] == "fail"
    torch_plugin.unlink()
    assert reproduce(folder, python_without_culpa).returncode == 1


def test_a_culprits_code_stands_alone(torch_plugin, python_without_culpa):
    import torch

    class Model(torch.nn.Module):
        def forward(self, x):
            return x.neg().cos().abs()

    (culprit,) = culpa.find_culprits(
        Model(), (torch.randn(8),), target=str(torch_plugin), numerics=True
    )
    torch_plugin.unlink()
    run = subprocess.run(
        [python_without_culpa, "-"], input=culprit.code, capture_output=True, text=True
    )

    assert "AssertionError" in run.stderr
