"""The hunts of PyTorch programs, PyTorch's accuracy minifier and litert-torch's `find_culprits`."""

import json
import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from _timing import Row, Timeline, follow
from support.command import CULPA, LITERT_PYTHON, ROOT

COMPILE = """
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
WITH_CULPA = f"""
import culpa
target = {f"litert:python={LITERT_PYTHON}"!r}
found = culpa.find_culprits(model, args, target=target, enable_fx_minifier_logging=True)
print([each.ops for each in found])
"""
WITH_LITERT = """
from litert_torch.debug import find_culprits
print([[str(node.target) for node in each.graph.nodes] for each in find_culprits(model, args)])
"""
LOCKSTEP = """
import culpa
with culpa.lockstep("iree", quiet=True) as run:
    model(*args)
print(run.report.verdict)
"""
ON_IREE = """
from iree import compiler, runtime
from iree.compiler.extras.fx_importer import FxImporter
importer = FxImporter()
importer.import_frozen_program(torch.export.export(model, args).run_decompositions())
binary = compiler.compile_str(
    importer.module.operation.get_asm(binary=True), input_type="torch",
    target_backends=["llvm-cpu"], extra_args=["--iree-llvmcpu-target-cpu=host"])
runtime.load_vm_flatbuffer(binary, driver="local-sync").main(args[0].numpy())
print("compiled")
"""


def run(folder: Path, *command: str | Path, **variables: str) -> Timeline:
    """With its temporary files and all its caches in `folder`."""
    folder.mkdir(exist_ok=True)
    environment = {
        "PYTHONPATH": f"{ROOT / 'bench'}:{ROOT / 'tests' / 'python'}",
        "TMPDIR": str(folder),
        "XDG_CACHE_HOME": str(folder),
        "HF_HOME": os.environ.get("HF_HOME", str(Path.home() / ".cache" / "huggingface")),
    }
    return follow(command, cwd=folder, env=os.environ | environment | variables)


def on_model(build: str, code: str, python: str | Path = sys.executable) -> list[str | Path]:
    start = (
        f"import torch, _modules\ntorch.set_grad_enabled(False)\nmodel, args = _modules.{build}()"
    )
    return [python, "-c", start + code]


def read_from_disk(command: list[str | Path]) -> None:
    """Or the first process that is timed would pay for that."""
    with tempfile.TemporaryDirectory() as folder:
        run(Path(folder), *command)


def hunt(folder: Path, ops: list[str], *arguments: str | Path) -> Timeline:
    timeline = run(folder, CULPA, "hunt", *arguments, "--json")
    assert [each["ops"] for each in json.loads(timeline.output)["culprits"]] == [ops]
    return timeline


def two_op_bug(folder: Path) -> Iterator[Row]:
    case = ROOT / "tests" / "bugs" / "programs" / "aliased-input-view"
    ops = json.loads((case / "case.json").read_text())["culprit_ops"]
    read_from_disk([sys.executable, "-c", "import torch._inductor.compile_fx"])
    plain = run(folder / "plain", sys.executable, case / "program.py")
    assert "tensor(" in plain.output
    ours = hunt(folder / "culpa", ops, case / "program.py")
    work = "A two-op bug of `torch.compile`, in a script"
    yield Row(work, ours.seconds, "A plain compile", plain.seconds, goal=2, profile=ours.profile())


def minify(folder: Path, build: str) -> float:
    """The minifier's documented recipe, in one process, which is its fastest."""
    settings = {"TORCHDYNAMO_REPRO_AFTER": "aot", "TORCHDYNAMO_REPRO_LEVEL": "4"}
    dump = run(folder, *on_model(build, COMPILE), **settings)
    (launcher,) = folder.rglob("minifier_launcher.py")
    search = run(folder, sys.executable, launcher, "minify", "--no-isolate")
    assert "aten.min" in (folder / "repro.py").read_text(), search.output
    return dump.seconds + search.seconds


def transformer_bug(folder: Path) -> Iterator[Row]:
    read_from_disk([sys.executable, "-c", "import torch._inductor.compile_fx"])
    plain = run(folder / "plain", *on_model("transformer", COMPILE))
    assert "compiled" in plain.output
    model = f"{ROOT / 'bench' / '_modules.py'}:transformer"
    ours = hunt(folder / "culpa", ["aten.min.default"], model, "--target", "inductor")
    work = "An Inductor bug in a 12-layer transformer"
    yield Row(work, ours.seconds, "A plain compile", plain.seconds, goal=2, profile=ours.profile())
    theirs = minify(folder / "peer", "transformer")
    yield Row(work, ours.seconds, "PyTorch's minifier", theirs, goal=5, is_peer=True)


def unconvertible_ops(folder: Path) -> Iterator[Row]:
    read_from_disk([LITERT_PYTHON, "-c", "import litert_torch"])
    plain = run(folder / "plain", *on_model("two_among_300", CONVERT, LITERT_PYTHON))
    assert "odd.halve" in plain.output
    ours = run(folder / "culpa", *on_model("two_among_300", WITH_CULPA))
    assert "[['odd.halve.default'], ['odd.halve.default']]" in ours.output, ours.output
    work = "Two ops among 300 that LiteRT cannot convert"
    yield Row(work, ours.seconds, "A plain conversion", plain.seconds, profile=ours.profile())
    theirs = run(folder / "peer", *on_model("two_among_300", WITH_LITERT, LITERT_PYTHON))
    assert theirs.output.count("'odd.halve.default'") == 2, theirs.output
    yield Row(work, ours.seconds, "litert-torch", theirs.seconds, goal=5, is_peer=True)


def lockstep(folder: Path) -> Iterator[Row]:
    read_from_disk(on_model("language_model", "\nimport iree.compiler"))
    plain = run(folder / "plain", *on_model("language_model", ON_IREE))
    assert "compiled" in plain.output
    ours = run(folder / "culpa", *on_model("language_model", LOCKSTEP))
    assert ours.output == "pass\n", ours.output
    work = "Lockstep on IREE, two layers of SmolLM2"
    yield Row(work, ours.seconds, "A plain compile", plain.seconds, goal=3)


WORK = [two_op_bug, transformer_bug, unconvertible_ops, lockstep]
