import json
import site
import subprocess
import sys
from pathlib import Path

import pytest
from support.command import ROOT


@pytest.fixture(autouse=True)
def private_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    # Built kernels are keyed on their source, so tests can share them.
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(ROOT / "build" / "inductor"))
    monkeypatch.delenv("CULPA_PYTHON", raising=False)


@pytest.fixture
def dumps_are_tried(tmp_path):
    """Each dump that a hook offers has failed when culpa ran it, or the report says otherwise."""
    yield
    for file in tmp_path.rglob("report.json"):
        for culprit in json.loads(file.read_text())["culprits"]:
            if culprit["reproducer"] and not culprit["reproduces"]:
                notes = " ".join(culprit["notes"])
                assert "did not fail" in notes or "could not be tried" in notes, culprit


@pytest.fixture
def software_gpu(monkeypatch):
    """LiteRT's GPU accelerator runs on the SwiftShader that comes with Debian's chromium."""
    monkeypatch.setenv("VK_ICD_FILENAMES", "/usr/lib/chromium/vk_swiftshader_icd.json")
    monkeypatch.setenv("LD_LIBRARY_PATH", "/usr/lib/chromium")


@pytest.fixture(scope="session")
def environment_with(tmp_path_factory):
    """Makes an interpreter that has those of our packages whose names `keep` accepts."""

    def make(keep):
        root = tmp_path_factory.mktemp("environment")
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", root], check=True)
        packages = next(root.glob("lib/*/site-packages"))
        for entry in Path(site.getsitepackages()[0]).iterdir():
            if keep(entry.name) and "culpa" not in entry.name:
                (packages / entry.name).symlink_to(entry)
        return root / "bin" / "python"

    return make


@pytest.fixture(scope="session")
def python_without_culpa(environment_with):
    python = environment_with(lambda name: True)
    assert subprocess.run([python, "-c", "import culpa"], capture_output=True).returncode == 1
    return python
