"""Loads a plug-in from the copies of its modules that follow."""

import contextlib
import importlib
import importlib.machinery
import importlib.util
import sys
import traceback
import types
import typing
from typing import Any

# By a module's name, its file and its source.
Modules = dict[str, tuple[str, str]]
TRUTH_VALUES = {"true": True, "1": True, "false": False, "0": False}


class CopyImporter:
    def __init__(self, modules: Modules) -> None:
        self.modules = modules

    def find_spec(self, name: str, *_: Any) -> importlib.machinery.ModuleSpec | None:
        if name not in self.modules:
            return None
        loader: Any = self
        return importlib.util.spec_from_file_location(name, self.modules[name][0], loader=loader)

    def is_package(self, name: str) -> bool:
        return self.modules[name][0].endswith("/__init__.py")

    def create_module(self, spec: importlib.machinery.ModuleSpec) -> None:
        return None

    def exec_module(self, module: types.ModuleType) -> None:
        file, source = self.modules[module.__name__]
        exec(compile(source, file, "exec"), vars(module))


def import_plugin(name: str, file: str) -> types.ModuleType:
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError:
        raise
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [f" at line {frame.lineno}" for frame in frames if frame.filename == file] or [""]
        cause = f"{type(error).__name__}: {error}"
        raise ImportError(f"importing {file} failed{lines[-1]} with {cause}") from error


def converted(key: str, text: str, annotation: Any) -> Any:
    kinds = (annotation, *typing.get_args(annotation))
    kind = next((each for each in (str, bool, float, int) if each in kinds), str)
    try:
        return TRUTH_VALUES[text.lower()] if kind is bool else kind(text)
    except (KeyError, ValueError):
        raise ValueError(f"{key}={text} is not valid; expected {kind.__name__}") from None


def load_backend(name: str, attribute: str, folder: str, own: Modules, stand_ins: Modules) -> Any:
    """The copies in `own` are always used; those in `stand_ins` only for what is not installed."""
    sys.meta_path[:] = [CopyImporter(own), *sys.meta_path, CopyImporter(stand_ins)]
    if folder:
        sys.path.append(folder)
    file = own[name][0]
    plugin: Any = getattr(import_plugin(name, file), attribute, None)
    if not isinstance(plugin, type):
        raise ImportError(f"{file} defines no class {attribute}")
    for method in ("describe()", "compile(path, inputs, outputs)"):
        if not callable(getattr(plugin, method.partition("(")[0], None)):
            raise ImportError(f"{attribute} in {file} lacks the method {method}")
    if hasattr(plugin, "passes") and "disable" not in getattr(plugin, "__dataclass_fields__", ()):
        raise ImportError(f"{attribute} in {file} has passes(), but not the option 'disable'")
    annotations = {}
    with contextlib.suppress(NameError):  # One of them names what only a type checker imports.
        annotations = typing.get_type_hints(plugin)

    class TakesText(plugin):
        def __init__(self, **options: str) -> None:
            values = {k: converted(k, text, annotations.get(k)) for k, text in options.items()}
            super().__init__(**values)

    return TakesText
