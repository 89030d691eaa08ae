"""The oldest version of each framework that culpa supports. pyproject.toml has the same bounds."""

import importlib.metadata
import re
import sys
from typing import NamedTuple


class Framework(NamedTuple):
    module: str
    package: str
    oldest: str
    # Whether older versions are known to give wrong verdicts. The others are only untested.
    is_enforced: bool = False


FRAMEWORKS = (
    Framework("torch", "torch", "2.8", is_enforced=True),
    Framework("onnxruntime", "onnxruntime", "1.20", is_enforced=True),
    Framework("onnx", "onnx", "1.20"),
    Framework("openvino", "openvino", "2025.2"),
    Framework("tvm", "apache-tvm", "0.26"),
    Framework("iree.compiler", "iree-base-compiler", "3.4"),
    Framework("litert_torch", "litert-torch", "0.10"),
    Framework("ai_edge_litert", "ai-edge-litert", "2.3"),
    Framework("executorch.runtime", "executorch", "1.6"),
)


def release_of(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)[:2]]


def version_of(framework: Framework) -> str:
    """Empty if it has not been imported, or is a build that gives no version."""
    if not (module := sys.modules.get(framework.module)):
        return ""
    try:
        return str(
            getattr(module, "__version__", "") or importlib.metadata.version(framework.package)
        )
    except importlib.metadata.PackageNotFoundError:
        return ""


def require_supported_versions(only: str = "") -> list[str]:
    """Checks the imported frameworks, or `only` one. Gives a note on each that is untested."""
    notes = []
    for framework in FRAMEWORKS:
        module, package, oldest, is_enforced = framework
        version = version_of(framework) if only in ("", module) else ""
        if not version or release_of(version) >= release_of(oldest):
            continue
        problem = f"{package} {version} is older than {oldest}, the oldest that culpa supports"
        if is_enforced:
            raise ValueError(
                f"{problem}; upgrade it with: {sys.executable} -m pip install -U {package}"
            )
        notes.append(f"{problem}.")
    return notes
