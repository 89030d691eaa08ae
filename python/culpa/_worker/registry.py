"""Answers requests about plug-ins and installed packages, without importing any of them."""

import ast
import hashlib
import importlib.metadata
import importlib.util
import pprint
import typing
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..backends import Metadata, SetupError
from .loader import Modules

# The package, and the group of entry points that is named after it.
INTERFACE = "culpa.backends"
BUILT_IN = Path(__file__).parents[1] / "backends"


def installed() -> dict[str, Any]:
    return {"names": sorted(importlib.metadata.entry_points(group=INTERFACE).names)}


def version(packages: list[str]) -> dict[str, Any]:
    try:
        versions = [importlib.metadata.version(name) for name in packages]
    except importlib.metadata.PackageNotFoundError:
        versions = []
    return {"version": versions[0] if versions else ""}


def read(name: str) -> dict[str, Any]:
    """A plug-in's metadata, and the code that loads it. Nothing if no entry point has that name."""
    try:
        if name.endswith(".py"):
            return read_file(Path(name).expanduser().absolute())
        entry = next(iter(importlib.metadata.entry_points(group=INTERFACE, name=name)), None)
        return (
            read_module(entry.module, entry.attr or "Backend", locate(entry.module))
            if entry
            else {}
        )
    except OSError as error:
        raise SetupError(f"cannot read the back end {error.filename}: {error.strerror}") from None
    except (SyntaxError, ValueError) as error:
        raise SetupError(
            f"back end '{name}' cannot be used: {type(error).__name__}: {error}"
        ) from None


def read_file(file: Path) -> dict[str, Any]:
    # Its folder stands for a package, so that it can import its neighbours either way.
    package = "culpa_plugin_" + hashlib.sha256(bytes(file) + file.read_bytes()).hexdigest()[:12]
    reply = read_module(f"{package}.__backend__", "Backend", file, str(file.parent))
    return reply | {"file": str(file)}


def locate(module: str) -> Path:
    """Unlike `find_spec`, this imports no parent package, which may import the framework."""
    top, *rest = module.split(".")
    spec = importlib.util.find_spec(top)
    files = [Path(spec.origin)] if spec and spec.origin and not rest else []
    for folder in (spec and spec.submodule_search_locations) or ():
        files += [Path(folder, *rest, "__init__.py"), Path(folder, *rest).with_suffix(".py")]
    for file in files:
        if file.suffix == ".py" and file.is_file():
            return file
    raise ValueError(f"its entry point names the module {module}, which has no Python file")


def read_module(name: str, attribute: str, file: Path, folder: str = "") -> dict[str, Any]:
    """With a `folder`, the files there that the module imports are copied with it."""
    own = {name: (str(file), source_of(file))}
    metadata = metadata_in(ast.parse(own[name][1], file))
    package = name.rpartition(".")[0]
    imported = list(imports_in(name, *own[name]))
    for module in imported if folder else ():  # The list grows with each copy.
        path = Path(folder, module.removeprefix(f"{package}.") + ".py")
        if module not in own and path != file and path.is_file():
            own[module] = str(path), source_of(path)
            imported += imports_in(module, *own[module])

    # A PyTorch culprit's code calls these helpers. The rest of a package may import the interface.
    helpers = [f"{INTERFACE}.torch_base"] if metadata.get("format") == "torch" else []
    stand_ins = copies_of_interface([*imported, *helpers, *([] if folder else [INTERFACE])])
    parents = file.parents[1:] if file.stem == "__init__" else file.parents
    for parent in parents[: name.count(".")]:
        stand_ins[package] = str(parent / "__init__.py"), ""
        package = package.rpartition(".")[0]
    arguments = pprint.pformat((name, attribute, folder, own, stand_ins), width=120)
    lines = [f"Backend = load_backend{arguments}", *(f"from {each} import *" for each in helpers)]
    return {"metadata": metadata, "loader": "\n".join(lines) + "\n"}


def copies_of_interface(imported: list[str]) -> Modules:
    """The modules of `culpa.backends` that are imported, for an interpreter without culpa."""
    files = {f"{INTERFACE}.{path.stem}": path for path in BUILT_IN.glob("*.py")}
    files[INTERFACE] = BUILT_IN / "__init__.py"
    copies: Modules = {}
    for module in imported:  # The list grows with each copy.
        if module in files and module not in copies:
            copies["culpa"] = "culpa/__init__.py", ""
            copies[module] = f"culpa/backends/{files[module].name}", source_of(files[module])
            imported += [INTERFACE, *imports_in(module, *copies[module])]
    return copies


def source_of(file: Path) -> str:
    return importlib.util.decode_source(file.read_bytes())


def imports_in(name: str, file: str, source: str) -> Iterator[str]:
    """The full names of what a module imports. Some are attributes rather than modules."""
    package = name if file.endswith("/__init__.py") else name.rpartition(".")[0]
    for node in ast.walk(ast.parse(source, file)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.level <= bool(package):
            base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            yield from (base, *(f"{base}.{alias.name}" for alias in node.names))


def metadata_in(tree: ast.Module) -> dict[str, Any]:
    metadata: Any = {}
    for node in tree.body:
        match node:
            case ast.Assign([ast.Name("METADATA")]) | ast.AnnAssign(ast.Name("METADATA")) if (
                node.value
            ):
                try:
                    metadata = ast.literal_eval(node.value)
                except ValueError:
                    metadata = None
    if not isinstance(metadata, dict):
        raise ValueError(
            "METADATA must be a literal dict, since it is read without running the file"
        )
    kinds = typing.get_type_hints(Metadata)
    for key, value in metadata.items():
        if key not in kinds:
            raise ValueError(f"METADATA has the key {key!r}; expected one of {', '.join(kinds)}")
        if not fits(value, kinds[key]):
            raise ValueError(f"METADATA has {key}={value!r}; expected {kinds[key]}")
    return metadata


def fits(value: Any, kind: Any) -> bool:
    container = typing.get_origin(kind)
    if container is typing.Literal:
        return value in typing.get_args(kind)
    if container is None or not isinstance(value, container):
        return isinstance(value, container or kind)
    parts = [*value, *value.values()] if container is dict else value
    return all(isinstance(part, str) for part in parts)
