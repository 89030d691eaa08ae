"""How another process comes by a custom op: it imports the module that defines it."""

import functools
import re
import site
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

import torch


@functools.cache
def imports(op: Any) -> list[str]:
    """Statements that may define `op`. A worker checks that they do."""
    statements = [f"torch.ops.load_library({path!r})" for path in libraries(op)]
    for module in defining_modules(op):
        depth = module.__name__.count(".") + hasattr(module, "__path__")
        root = Path(str(module.__file__)).resolve().parents[depth]
        if str(root) not in site.getsitepackages():
            statements.append(f"import sys\nsys.path.append({str(root)!r})")
        statements.append(f"__import__({module.__name__!r})")
    return statements


def libraries(op: Any) -> list[str]:
    return [] if op._defined_in_python else sorted(torch.ops.loaded_libraries)


def defining_modules(op: Any) -> list[ModuleType]:
    name = op._schema.name
    definition = torch._library.custom_ops.OPDEFS.get(name)
    names = {op.namespace, definition._init_fn.__module__} if definition else {op.namespace}
    files = set(re.findall(r"registered at (.+?\.py):\d+", torch._C._dispatch_dump(op.name())))

    def defines(module: ModuleType) -> bool:
        if module.__name__ in names or module.__file__ in files:
            return True
        held = [each for each in vars(module).values() if type(each) is torch.library.Library]
        return any(library.ns == op.namespace for library in held)

    return [
        module
        for key, module in list(sys.modules.items())
        if isinstance(module, ModuleType)
        and isinstance(vars(module).get("__file__"), str)
        # A script cannot be imported: it would run again.
        and key == module.__name__ != "__main__"
        and not (key.startswith("torch.") and definition and key not in names)
        and defines(module)
    ]
