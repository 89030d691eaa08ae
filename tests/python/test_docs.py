"""Runs the manual's commands and snippets, each page in a folder with the files that it names."""

import os
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support import tflite_graphs
from support.cases import TORCH_CASES
from support.command import CULPA, LITERT_PYTHON, OLD_PYTHON, ROOT, culpa
from support.conversions import layers, to_float16
from support.graphs import chain

# test_install.py and CI run these.
SET_UP = ("make ", "pip ", "cmake ", "python -m venv", "old/bin/pip ", "litert-env/bin/pip ")
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
TORCH = """
import torch, culpa
model, x = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.ReLU()), torch.randn(2, 4)
args, kwargs = (x,), {}
my_compiler, is_slow = lambda module, inputs: module, lambda piece, inputs: False
"""


def blocks(page, *languages):
    pattern = rf"^```(?:{'|'.join(languages)})\n(.*?)^```"
    return re.findall(pattern, page.read_text(), re.MULTILINE | re.DOTALL)


def commands(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", "").splitlines()
    lines += re.findall(r"^\$ (.*)", "".join(blocks(page, "console")), re.MULTILINE)
    return [line for line in lines if line and not line.startswith((*SET_UP, "#"))]


def wrap(path, *command):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f'#!/bin/sh\nexec {subprocess.list2cmdline(map(str, command))} "$@"\n')
    path.chmod(0o755)


def demo(folder):
    runpy.run_path(str(ROOT / "examples" / "transformer.py"))["write"](folder)
    wrap(folder / "old/bin/python", OLD_PYTHON)
    shutil.copytree(ROOT / "examples", folder / "examples")
    return "import numpy; inputs = dict(numpy.load('inputs.npz'))"


def healthy(folder):
    chain(folder, 3)
    wrap(folder / "npu-run", sys.executable, ROOT / "examples" / "vendor_tool.py")
    shutil.copytree(ROOT / "examples", folder / "examples")
    return "import numpy; inputs = dict(numpy.load('inputs.npz')); actual = expected = inputs"


def overflowing(folder):
    to_float16(layers(folder, gain=300).model, folder / "half.onnx")


def two_models(folder):
    chain(folder, 3).model.rename(folder / "old.onnx")
    chain(folder, 3, {1: "Abs"}).model.rename(folder / "new.onnx")
    shutil.copy(folder / "old.onnx", folder / "exported.onnx")
    build = "import torch\ndef build(): return lambda x: -x, (torch.randn(8),)"
    (folder / "model.py").write_text(build)
    return TORCH + "ported = original = model"


def dumps(folder):
    healthy(folder)
    x = np.load(folder / "inputs.npz")["v0"]
    np.savez(folder / "expected.npz", v1=-x, v2=x, v3=-x)
    (folder / "from-phone").mkdir()
    for name, values in {"v1": -x, "v2": 255 * x, "v3": -255 * x}.items():
        values.tofile(folder / "from-phone" / f"{name}.raw")


def pytorch(folder):
    import torch

    shutil.copy(TORCH_CASES["inductor-uint8-min"].path, folder / "model.py")
    program = torch.export.export(torch.nn.ReLU(), (torch.randn(4),))
    torch.export.save(program, folder / "model.pt2")
    (folder / "train.py").write_text(TORCH + "torch.compile(model)(x).sum().backward()")
    return TORCH


def litert(folder):
    tflite_graphs.chain("TANH", "ABS").write(folder).rename(folder / "model.tflite")
    shutil.copy(TORCH_CASES["litert-grouped-conv-transpose"].path, folder / "model.py")
    wrap(folder / "litert-env/bin/python", LITERT_PYTHON)
    return "from model import build; model, args = build()"


def tvm(folder):
    return """
import numpy, tvm, tvm.rpc
from tvm import relax
builder, var = relax.BlockBuilder(), relax.Var("x", relax.TensorType((4,), "float32"))
with builder.function("main", [var]):
    builder.emit_func_output(builder.emit(relax.op.nn.relu(var)))
module, x = builder.get(), tvm.runtime.tensor(numpy.ones(4, "float32"))
server = tvm.rpc.Server("127.0.0.1")
host, port = "127.0.0.1", server.port
"""


def nothing(folder):
    return ""


# For each page: what makes its files and gives its snippets' names, and its commands' exit codes.
QUICK = {
    "README.md": (demo, [0, 1, 1]),
    "onnx.md": (demo, [1, 1, 0, 0, 1]),
    "commands.md": (healthy, []),
    "compare.md": (healthy, []),
    "conversion.md": (overflowing, [1]),
    "diff.md": (dumps, [0, 0, 1]),
    "golden.md": (nothing, []),
}
SLOW = {
    "backends.md": (healthy, [0, 0, 0, 0]),
    "two-models.md": (two_models, [1, 0]),
    "upgrade.md": (demo, [1, 1]),
    "pytorch.md": (pytorch, [0, 1, 0]),
    "litert.md": (litert, [0, 1]),
    "watch.md": (pytorch, [0, 0]),
    "kernels.md": (pytorch, [0]),
    "tvm.md": (tvm, []),
}


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, id=page.name, marks=[pytest.mark.full] * (page.name in SLOW))
        for page in PAGES
        if commands(page) or blocks(page, "python")
    ],
)
def test_a_page_runs(page, tmp_path, monkeypatch):
    prepare, exit_codes = (QUICK | SLOW)[page.name]
    folder = tmp_path / "work"
    folder.mkdir()
    prelude = prepare(folder) or ""
    monkeypatch.setenv(
        "PATH", os.pathsep.join([str(folder), str(CULPA.parent), os.environ["PATH"]])
    )
    monkeypatch.chdir(folder)

    runs = [
        subprocess.run(["sh", "-c", each], capture_output=True, text=True)
        for each in commands(page)
    ]
    assert [run.returncode for run in runs] == exit_codes, [run.stderr + run.stdout for run in runs]
    for run in runs:
        is_reproducer = run.args[-1].endswith("repro.py")
        assert "AssertionError" in run.stderr if is_reproducer else "Traceback" not in run.stderr
    for first_line in re.findall(r"^\$ .*\n(.*)", "".join(blocks(page, "console")), re.MULTILINE):
        assert any(run.stdout.startswith(first_line) for run in runs), [run.stdout for run in runs]
    if snippets := blocks(page, "python"):
        Path("snippets.py").write_text("\n".join([prelude, *snippets]))
        subprocess.run([sys.executable, "snippets.py"], check=True)


def test_links_lead_somewhere():
    for page in PAGES:
        prose = re.sub(r"(?ms)^```.*?^```", "", page.read_text())
        for target, _, anchor in re.findall(r"\]\((?!http)([^)#]*)(#([^)]*))?\)", prose):
            path = page.parent / target if target else page
            assert path.exists(), (page.name, target)
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE) if anchor else []
            slugs = [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]
            assert not anchor or anchor in slugs, (page.name, target, anchor)


@pytest.mark.parametrize("command", ["hunt", "check", "diff", "replay"])
def test_every_flag_is_in_the_reference(command):
    text = culpa(command, "--help").stdout
    reference = (ROOT / "docs" / "commands.md").read_text()
    flags = set(re.findall(r"^  (?:-\w,)?(--[\w-]+)", text, re.MULTILINE)) - {"--help"}

    assert f"Examples:\n  culpa {command} " in text
    assert flags and {flag for flag in flags if flag not in reference} == set()
