"""Finds the tensors that a call can reach, and names each by the way to it.

The names are the same in every run of a script, and so pair one run's tensors with another's.
"""

import collections
import contextlib
import dataclasses
import functools
import inspect
import sysconfig
import types
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch
from torch.utils._python_dispatch import is_traceable_wrapper_subclass

from .frames import FRAMEWORKS

_PATHS = sysconfig.get_paths()
LIBRARIES = (*FRAMEWORKS, _PATHS["purelib"], _PATHS["stdlib"])
PLAIN = (type(None), bool, int, float, complex, str, bytes, np.generic, torch.dtype)
# A longer container that is not a result is taken for a data set, and not looked into.
LONGEST_CONTAINER = 4096
MOST_OBJECTS = 200_000
MODULE_PARTS = ("_parameters", "_buffers", "_modules")
MODULE_MACHINERY = frozenset(vars(torch.nn.Module())) | {"_compiled_call_impl"}

Children = Iterator[tuple[str, Any]]


def named_arguments(callee: Any, args: Any, kwargs: dict[str, Any]) -> dict[str, Any]:
    names = [f"argument {position}" for position in range(len(args))]
    with contextlib.suppress(TypeError, ValueError):  # It has no signature.
        formals = inspect.signature(getattr(callee, "forward", callee)).parameters.values()
        named = [each.name for each in formals if each.kind is each.POSITIONAL_OR_KEYWORD]
        names[: len(named)] = named
    return dict(zip(names, args, strict=False)) | kwargs


def variables_of(function: types.FunctionType) -> Children:
    """The variables of enclosing scopes, and the globals, that its code names."""
    code = function.__code__
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # It has no value yet.
            yield name, cell.cell_contents
    if not code.co_filename.startswith(LIBRARIES):
        names = function.__globals__
        yield from ((name, names[name]) for name in code.co_names if name in names)


def attributes_of(value: Any) -> Mapping[str, Any]:
    """Asks no `__getattr__`, which might import or compute something."""
    if isinstance(value, type | types.ModuleType):
        return {}
    if isinstance(value, torch.nn.Module):
        own = {name: each for name, each in vars(value).items() if name not in MODULE_MACHINERY}
        parts = {name: each for part in MODULE_PARTS for name, each in vars(value)[part].items()}
        return parts if "_orig_mod" in parts else parts | own
    if dataclasses.is_dataclass(value):
        return {each.name: getattr(value, each.name, None) for each in dataclasses.fields(value)}
    try:
        return dict(object.__getattribute__(value, "__dict__"))
    except AttributeError:
        return {}


def children_of(label: str, value: Any) -> Children:
    if isinstance(value, torch.Tensor):
        if is_traceable_wrapper_subclass(value):
            names = value.__tensor_flatten__()[0]
            yield from ((f"{label}.{name}", getattr(value, name)) for name in names)
        if value.requires_grad and value.is_leaf and value.grad is not None:
            yield f"{label}.grad", value.grad
    elif isinstance(value, dict):
        for position, (key, item) in enumerate(list(value.items())):
            yield f"{label}[{key if isinstance(key, str | int) else position!r}]", item
    elif isinstance(value, list | tuple | collections.deque):
        yield from ((f"{label}[{position}]", item) for position, item in enumerate(value))
    elif isinstance(value, types.MethodType):
        yield from ((label, value.__self__), (label, value.__func__))
    elif isinstance(value, functools.partial):
        yield from ((label, value.func), (f"{label}.args", value.args), (label, value.keywords))
    elif isinstance(value, types.FunctionType):
        # A compiled function, or another wrapper, stands for what it wraps.
        yield from [(label, value.__wrapped__)] if hasattr(value, "__wrapped__") else []
        yield from variables_of(value) if "_torchdynamo_orig_callable" not in vars(value) else []
    else:
        yield from ((f"{label}.{name}", each) for name, each in attributes_of(value).items())
        if isinstance(value, torch.nn.Module):
            yield label, type(value).forward


def tensors_within(roots: Mapping[str, Any], longest: float = LONGEST_CONTAINER) -> dict[str, Any]:
    """Nearest first. A tensor has a label for each object that holds it."""
    found: dict[str, Any] = {}
    seen: dict[int, Any] = {}
    queue = collections.deque(roots.items())
    while queue and len(seen) < MOST_OBJECTS:
        label, value = queue.popleft()
        if isinstance(value, torch.Tensor):
            while label in found:  # Two functions may each have a variable of this name.
                label += "'"
            found[label] = value
        is_long = isinstance(value, dict | list | tuple) and len(value) > longest
        if id(value) not in seen and not is_long and not isinstance(value, PLAIN):
            seen[id(value)] = value
            queue.extend(children_of(label, value))
    return found


def plain_values_within(label: str, value: Any) -> Children:
    """What is neither a tensor nor an object, in nested containers."""
    if isinstance(value, (*PLAIN, np.ndarray)):
        yield label, value
    elif isinstance(value, dict | list | tuple) or dataclasses.is_dataclass(value):
        for child in children_of(label, value):
            yield from plain_values_within(*child)
