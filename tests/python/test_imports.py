"""The package's modules do not import one another in a circle, even lazily."""

import ast
import graphlib
from pathlib import Path

import pytest

import culpa


def imports_in(package):
    """For each module, those of the package that it imports anywhere in its source."""
    paths = {
        ".".join(path.relative_to(package.parent).with_suffix("").parts): path
        for path in [*package.rglob("*.py"), *package.rglob("*.pyi")]
    }
    modules = {name.removesuffix(".__init__") for name in paths}

    def imported_by(node, name):
        if isinstance(node, ast.Import):
            return [each.name for each in node.names]
        if not isinstance(node, ast.ImportFrom):
            return []
        parents = name.split(".")[: -node.level] if node.level else []
        base = ".".join(filter(None, [*parents, node.module]))
        return [
            f"{base}.{it.name}" if f"{base}.{it.name}" in modules else base for it in node.names
        ]

    return {
        name.removesuffix(".__init__"): modules
        & {
            each
            for node in ast.walk(ast.parse(path.read_text()))
            for each in imported_by(node, name)
        }
        for name, path in paths.items()
    }


def test_the_package_has_no_import_circle():
    imports = imports_in(Path(culpa.__file__).parent)

    assert "culpa._hooks.lockstep.run" in imports["culpa._hooks.api"]
    graphlib.TopologicalSorter(imports).prepare()


def test_a_lazy_or_relative_import_counts(tmp_path):
    (tmp_path / "package").mkdir()
    (tmp_path / "package" / "a.py").write_text("from . import b")
    (tmp_path / "package" / "b.py").write_text("def f():\n    from package.a import g")

    with pytest.raises(graphlib.CycleError):
        graphlib.TopologicalSorter(imports_in(tmp_path / "package")).prepare()
