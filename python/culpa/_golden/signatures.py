"""Calls the user's functions with what each of them asks for."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

Function = Callable[..., Any]
Parameter = inspect.Parameter


def signature_of(function: Function) -> inspect.Signature | None:
    try:
        return inspect.signature(function)
    except (TypeError, ValueError):
        return None


def _positional(signature: inspect.Signature) -> list[Parameter]:
    kinds = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
    return [each for each in signature.parameters.values() if each.kind in kinds]


def wanted(function: Function, arguments: int, offered: Mapping[str, Any]) -> dict[str, Any]:
    """Those of `offered` that the function names, after so many positional arguments."""
    signature = signature_of(function)
    if signature is None:
        return {}
    names = signature.parameters.keys() - {each.name for each in _positional(signature)[:arguments]}
    return {name: value for name, value in offered.items() if name in names}


def call(function: Function, arguments: Sequence[Any], offered: Mapping[str, Any]) -> Any:
    return function(*arguments, **wanted(function, len(arguments), offered))


def takes_outputs(function: Function, inputs: int, offered: Mapping[str, Any]) -> bool | None:
    """Whether outputs follow the inputs. None if the signature does not tell."""
    signature = signature_of(function)
    if signature is None:
        return None
    rest = [each for each in _positional(signature)[inputs:] if each.name not in offered]
    if rest and (rest[0].default is Parameter.empty or rest[0].name.startswith("out")):
        return True
    is_variadic = any(each.kind is each.VAR_POSITIONAL for each in signature.parameters.values())
    return None if is_variadic else False
