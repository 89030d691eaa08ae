"""Times culpa's hunts beside PyTorch's accuracy minifier and litert-torch's `find_culprits`.

Each time is that of whole processes, from their start until the culprits are located and confirmed,
with every cache empty. One plain compile of the model is timed too, since no tool can take less.
"""

import os
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from _timing import Timeline, follow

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
culprits = culpa.find_culprits(model, args, target={target!r}, numerics={numerics},
                               enable_fx_minifier_logging=True)
print([each.ops for each in culprits])
"""
WITH_LITERT = """
from litert_torch.debug import find_culprits
print([[str(node.target) for node in each.graph.nodes] for each in find_culprits(model, args)])
"""
COMPILE = """
with torch.no_grad():
    torch.compile(model)(*args)
print("compiled")
"""
CONVERT = """
import litert_torch
try:
    litert_torch.convert(model, args)
except RuntimeError as error:
    print(error)
"""


def python(
    folder: Path, *arguments: str, interpreter: str = sys.executable, **more: str
) -> Timeline:
    environment = {
        "PYTHONPATH": str(ROOT / "tests" / "python"),
        "TMPDIR": str(folder),
        "XDG_CACHE_HOME": str(folder),
    }
    return follow([interpreter, *arguments], cwd=folder, env=os.environ | environment | more)


def culpa_on_inductor(folder: Path) -> None:
    run = python(folder, "-c", RESIDUAL + WITH_CULPA.format(target="inductor", numerics=True))
    assert "[['aten.min.default']]" in run.output, run.output
    print(f"With Inductor:\n{run.profile()}\n")


def minifier(folder: Path) -> None:
    """Its documented recipe, in one process, which is its fastest."""
    settings = {"TORCHDYNAMO_REPRO_AFTER": "aot", "TORCHDYNAMO_REPRO_LEVEL": "4"}
    python(folder, "-c", RESIDUAL + COMPILE, **settings)
    (launcher,) = folder.rglob("minifier_launcher.py")
    run = python(folder, str(launcher), "minify", "--no-isolate")
    assert "aten.min" in (folder / "repro.py").read_text(), run.output


def plain_compile(folder: Path) -> None:
    assert "compiled" in python(folder, "-c", RESIDUAL + COMPILE).output


def culpa_on_litert(folder: Path) -> None:
    hunt = WITH_CULPA.format(target=f"litert:python={LITERT_PYTHON}", numerics=False)
    run = python(folder, "-c", THIRTY + hunt)
    assert "[['odd.halve.default'], ['odd.halve.default']]" in run.output, run.output
    print(f"With LiteRT:\n{run.profile()}\n")


def litert_torch(folder: Path) -> None:
    output = python(folder, "-c", THIRTY + WITH_LITERT, interpreter=LITERT_PYTHON).output
    assert output.count("'odd.halve.default'") == 2, output


def plain_conversion(folder: Path) -> None:
    assert "odd.halve" in python(folder, "-c", THIRTY + CONVERT, interpreter=LITERT_PYTHON).output


def seconds(work: Callable[[Path], None]) -> float:
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        work(Path(folder))
        return time.perf_counter() - start


def main() -> None:
    races = {
        "Two unconvertible ops among 30": (plain_conversion, culpa_on_litert, litert_torch),
        "An Inductor bug among 98 ops": (plain_compile, culpa_on_inductor, minifier),
    }
    # The first process would otherwise pay for reading the frameworks from disk.
    for interpreter, module in (
        (sys.executable, "torch._inductor"),
        (LITERT_PYTHON, "litert_torch"),
    ):
        follow([interpreter, "-c", f"import {module}"])
    times = {work: [seconds(each) for each in runners] for work, runners in races.items()}
    print(
        "| Work | culpa, s | Peer, s | Times faster | One plain compile, s |\n|---|---|---|---|---|"
    )
    for work, (plain, ours, theirs) in times.items():
        print(f"| {work} | {ours:.0f} | {theirs:.0f} | {theirs / ours:.1f} | {plain:.0f} |")


if __name__ == "__main__":
    main()
