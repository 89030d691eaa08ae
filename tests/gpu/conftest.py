"""Checks culpa on the device that the variable DEVICE names, by default cuda.

It needs only an installed culpa, PyTorch, Triton and pytest, and downloads nothing.
"""

import pytest
from gpu_support import IS_CUDA


def pytest_configure(config):
    config.addinivalue_line("markers", "cuda: makes sense only on an NVIDIA GPU")


def pytest_collection_modifyitems(config, items):
    deselected = [item for item in items if not IS_CUDA and item.get_closest_marker("cuda")]
    config.hook.pytest_deselected(items=deselected)
    items[:] = [item for item in items if item not in deselected]


@pytest.fixture(autouse=True)
def private_folders(tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    # Built kernels are keyed on their source, so tests can share them.
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path_factory.getbasetemp() / "inductor"))
