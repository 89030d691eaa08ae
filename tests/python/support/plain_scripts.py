"""What a maintainer asks of the script in a culprit's folder."""

import ast
import subprocess
import sys
import tempfile
from pathlib import Path

from markdown_it import MarkdownIt

RUFF = Path(sys.executable).with_name("ruff")
MOST_LINES = 40
OPS_AND_VALUES = {"MODEL", "Model", "forward", "script", "inputs", "earlier_inputs", "expected"}


def script_in_issue(folder):
    blocks = MarkdownIt().parse((folder / "issue.md").read_text())
    (script,) = (each.content for each in blocks if each.info == "python")
    return script


def run_alone(script, python=sys.executable):
    with tempfile.TemporaryDirectory() as empty:
        Path(empty, "bug.py").write_text(script)
        return subprocess.run([python, "bug.py"], cwd=empty, capture_output=True, text=True)


def holds_ops_or_values(node):
    if isinstance(node, ast.Assign):
        return ast.unparse(node.targets[0]) in OPS_AND_VALUES
    if isinstance(node, ast.Expr):
        return ast.unparse(node).startswith("model.graph.initializer.append")
    return isinstance(node, ast.FunctionDef | ast.ClassDef) and node.name in OPS_AND_VALUES


def lines_besides_the_model(script):
    """Blank lines and comments count too."""
    spans = [
        range(node.lineno, node.end_lineno + 1)
        for node in ast.walk(ast.parse(script))
        if holds_ops_or_values(node)
    ]
    return script.count("\n") - len(set().union(*spans))


def assert_plain(folder, python=sys.executable):
    """It is short and clean, it is the script in the issue, and it fails with no other file."""
    script = (folder / "repro.py").read_text()
    assert lines_besides_the_model(script) <= MOST_LINES, script[-3000:]
    lint = [
        RUFF,
        "check",
        "--isolated",
        "--no-cache",
        folder / "repro.py",
    ]
    assert subprocess.run(lint).returncode == 0
    assert script_in_issue(folder) == script
    run = run_alone(script, python)
    assert run.returncode == 1, run.stderr
    return script


def on_onnxs_evaluator(script):
    """The same script, with a healthy framework's calls in place of the faulty one's."""
    tree = ast.parse(script)
    (set_up,) = (each for each in tree.body if isinstance(each, ast.Try))
    evaluator = "import culpa.backends.onnx\nevaluator = culpa.backends.onnx.Amended(model)"
    last = set_up.body[-1]
    if not ast.unparse(last).startswith("actual = "):
        tree.body[tree.body.index(set_up) + 1 :] = ast.parse(evaluator).body
        return ast.unparse(tree)
    picks = [each.slice.value for each in ast.walk(last) if isinstance(each, ast.Subscript)]
    position = next((each for each in picks if isinstance(each, int)), 0)
    set_up.body[-1:] = ast.parse(
        f"{evaluator}\nactual = evaluator.run(None, inputs)[{position}]"
    ).body
    return ast.unparse(tree)
