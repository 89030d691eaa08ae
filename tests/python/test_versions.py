"""The oldest versions that culpa supports, and what it says to older ones."""

import re

import pytest
import tomllib
import torch
from culpa._worker.versions import FRAMEWORKS
from support.cases import ONNX_CASES
from support.command import OLDEST_PYTHON, ROOT, error_of, hunt, nodes_of, reproduce
from support.graphs import chain

import culpa

CLAIM_A_VERSION = """import importlib
importlib.import_module({module!r}).__version__ = {version!r}
"""


def test_pyproject_has_the_same_bounds():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    required = {each for extra in project["optional-dependencies"].values() for each in extra}

    for framework in FRAMEWORKS:
        own = {each for each in required if re.fullmatch(rf"{framework.package}(>=.*)?", each)}
        assert own == {f"{framework.package}>={framework.oldest}"}


@pytest.fixture
def claim_version(tmp_path, monkeypatch):
    def claim(module, version):
        (tmp_path / "sitecustomize.py").write_text(
            CLAIM_A_VERSION.format(module=module, version=version)
        )
        monkeypatch.setenv("PYTHONPATH", str(tmp_path))

    return claim


def test_an_older_onnxruntime_is_refused(claim_version, tmp_path):
    claim_version("onnxruntime", "1.17.3")
    message = error_of("hunt", chain(tmp_path, 2).model, "--target", "onnxruntime")

    assert "onnxruntime 1.17.3 is older than 1.20, the oldest that culpa supports" in message


def test_an_older_version_that_is_only_untested_is_noted(claim_version, tmp_path):
    claim_version("onnx", "1.9.0")
    report = hunt(chain(tmp_path, 2), "onnx")

    assert report["verdict"] == "pass"
    assert "onnx 1.9.0 is older than 1.20" in " ".join(report["notes"])


@pytest.mark.parametrize(
    "use",
    [
        lambda: culpa.hunt(torch.nn.ReLU(), (torch.ones(2),), target="eager"),
        lambda: culpa.lockstep("eager"),
        culpa.check_kernels,
    ],
    ids=["hunt", "lockstep", "check_kernels"],
)
def test_an_older_pytorch_is_refused(use, monkeypatch):
    monkeypatch.setattr(torch, "__version__", "2.6.0+cu124")

    with pytest.raises(ValueError, match=r"torch 2\.6\.0\+cu124 is older than 2\.8"):
        use()


@pytest.mark.full
def test_a_hunt_on_the_oldest_onnxruntime(tmp_path):
    case = ONNX_CASES["ort-relu-clip-float64"]
    target = f"onnxruntime:python={OLDEST_PYTHON}"
    report = hunt(case.write(tmp_path), target, "--out", tmp_path / "found")

    assert report["target"]["version"].startswith("1.20.")
    assert nodes_of(report) == [case.culprit]
    assert reproduce(tmp_path / "found" / "culprit-1", OLDEST_PYTHON).returncode == 1


@pytest.mark.full
def test_a_hunt_on_the_oldest_pytorch(tmp_path):
    model = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.ReLU(), torch.nn.Linear(8, 2))
    fault = "cpp.inject_relu_bug_TESTING_ONLY='accuracy'"
    target = f"inductor:python={OLDEST_PYTHON},config={fault}"
    report = culpa.hunt(model, (torch.randn(4, 8),), target=target, out=tmp_path / "found")

    assert report.target.version.startswith("2.8.")
    assert [each.ops for each in report.culprits] == [["aten.relu.default"]]
    assert reproduce(tmp_path / "found" / "culprit-1", OLDEST_PYTHON).returncode == 1
