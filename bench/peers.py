"""Times culpa's hunts beside PyTorch's accuracy minifier and litert-torch's `find_culprits`.

Each time is that of whole processes, from their start until the culprits are located and confirmed,
with every cache empty.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
LITERT_PYTHON = str(ROOT / ".venv-litert" / "bin" / "python")

RESIDUAL = """
import torch
from support.modules import residual_with_a_byte_minimum
model, args = residual_with_a_byte_minimum()
"""
THIRTY = """
import torch
from support.odd_ops import TwoAmongThirty
model, args = TwoAmongThirty().eval(), (torch.rand(10),)
"""
WITH_CULPA = """
import culpa
culprits = culpa.find_culprits(model, args, target={target!r}, numerics={numerics})
print([each.ops for each in culprits])
"""
WITH_LITERT = """
from litert_torch.debug import find_culprits
print([[str(node.target) for node in each.graph.nodes] for each in find_culprits(model, args)])
"""
START_MINIFIER = """
with torch.no_grad():
    torch.compile(model)(*args)
"""


def python(folder: Path, *arguments: str, interpreter: str = sys.executable, **more: str) -> str:
    environment = {
        "PYTHONPATH": str(ROOT / "tests" / "python"),
        "TMPDIR": str(folder),
        "XDG_CACHE_HOME": str(folder),
    }
    run = subprocess.run(
        [interpreter, *arguments],
        cwd=folder,
        env=os.environ | environment | more,
        capture_output=True,
        text=True,
    )
    return run.stdout + run.stderr


def culpa_on_inductor(folder: Path) -> None:
    output = python(folder, "-c", RESIDUAL + WITH_CULPA.format(target="inductor", numerics=True))
    assert "[['aten.min.default']]" in output, output


def minifier(folder: Path) -> None:
    """Its documented recipe, in one process, which is its fastest."""
    settings = {"TORCHDYNAMO_REPRO_AFTER": "aot", "TORCHDYNAMO_REPRO_LEVEL": "4"}
    python(folder, "-c", RESIDUAL + START_MINIFIER, **settings)
    (launcher,) = folder.rglob("minifier_launcher.py")
    output = python(folder, str(launcher), "minify", "--no-isolate")
    assert "aten.min" in (folder / "repro.py").read_text(), output


def culpa_on_litert(folder: Path) -> None:
    hunt = WITH_CULPA.format(target=f"litert:python={LITERT_PYTHON}", numerics=False)
    output = python(folder, "-c", THIRTY + hunt)
    assert "[['odd.halve.default'], ['odd.halve.default']]" in output, output


def litert_torch(folder: Path) -> None:
    output = python(folder, "-c", THIRTY + WITH_LITERT, interpreter=LITERT_PYTHON)
    assert output.count("'odd.halve.default'") == 2, output


def seconds(work: Callable[[Path], None]) -> float:
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        work(Path(folder))
        return time.perf_counter() - start


def main() -> None:
    races = [
        ("Two unconvertible ops among 30", culpa_on_litert, "litert-torch", litert_torch),
        ("An Inductor bug among 98 ops", culpa_on_inductor, "PyTorch's minifier", minifier),
    ]
    print("| Work | culpa, s | Peer | Peer, s | Times faster |\n|---|---|---|---|---|")
    for work, ours, peer, theirs in races:
        own, other = seconds(ours), seconds(theirs)
        print(f"| {work} | {own:.0f} | {peer} | {other:.0f} | {other / own:.1f} |", flush=True)


if __name__ == "__main__":
    main()
