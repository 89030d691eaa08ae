"""Changes to how a script is compiled, which may cure it.

A switch is a keyword of `torch.compile` as in "dynamic=False", an assignment to one of PyTorch's
settings by its full name, or one of Inductor's switches.
"""

import ast
import contextlib
import importlib
import operator
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import torch

PLAIN = (bool, int, float, str, type(None))
KEYWORDS = ("backend", "dynamic", "fullgraph", "mode", "options")
DYNAMO, FUNCTORCH, INDUCTOR = (
    f"torch._{each}.config" for each in ("dynamo", "functorch", "inductor")
)
# Otherwise Inductor draws other random numbers than eager does.
EAGER_DRAWS = f"{INDUCTOR}.fallback_random=True"
# Past its limit, Dynamo would quietly run the code in eager. Every version has these older names.
NO_RECOMPILE_LIMIT = [f"{DYNAMO}.{each}cache_size_limit=4096" for each in ("", "accumulated_")]
NO_CACHES = f"{INDUCTOR}.force_disable_caches=True"


def keywords_of(switches: Sequence[str]) -> dict[str, Any]:
    pairs = (switch.partition("=") for switch in switches)
    return {key: ast.literal_eval(value) for key, _, value in pairs if key in KEYWORDS}


def is_inductors(switch: str) -> bool:
    return not switch.startswith("torch.") and not keywords_of([switch])


def compile_options(options: dict[str, Any], stage: str, switches: Sequence[str]) -> dict[str, Any]:
    changes = ({"backend": stage} if stage else {}) | keywords_of(switches)
    # Only Inductor takes these.
    return options | ({"mode": None, "options": None} if "backend" in changes else {}) | changes


@contextlib.contextmanager
def applied(switches: Sequence[str], cache_tag: str = "") -> Iterator[None]:
    """With a tag, no graph that another run has cached is used, but its kernels still are."""
    with contextlib.ExitStack() as stack:
        if cache_tag:
            stack.enter_context(torch.compiler.config.patch(cache_key_tag=cache_tag))
        for key, _, value in (
            each.partition("=") for each in switches if each.startswith("torch.")
        ):
            module, _, name = key.partition(".config.")
            config = importlib.import_module(f"{module}.config")
            stack.enter_context(config.patch({name: ast.literal_eval(value)}))
        if inductors := list(filter(is_inductors, switches)):
            from ..backends._inductor_switches import switched

            stack.enter_context(switched(inductors, {}))
        yield


def code_for(switch: str) -> str:
    if keywords_of([switch]):
        return f"torch.compile(..., {switch})"
    if not is_inductors(switch):
        return f"import {switch.partition('.config.')[0]}.config\n{switch.replace('=', ' = ', 1)}"
    from ..backends import _inductor_switches

    return _inductor_switches.code_for([switch], {})


def changed_settings() -> Iterator[tuple[str, Any, Any]]:
    """The full name, the value and the default of each setting that is not at a plain default."""
    for module in (INDUCTOR, FUNCTORCH, DYNAMO):
        config = importlib.import_module(module)
        for name, entry in config._config.items():
            is_own = getattr(entry, "alias", None) is None and not name.startswith("_")
            if is_own and isinstance(entry.default, PLAIN) and name != "fallback_random":
                with warnings.catch_warnings():
                    warnings.simplefilter("ignore")  # Reading a deprecated one warns.
                    value = operator.attrgetter(name)(config)
                if value != entry.default:
                    yield f"{module}.{name}", value, entry.default


def undoing_the_script() -> list[str]:
    return [f"{name}={default!r}" for name, _, default in changed_settings()]


def code_for_settings() -> list[str]:
    """Python that makes the script's settings, as far as they are plain values."""
    changed = [(name, value) for name, value, _ in changed_settings() if isinstance(value, PLAIN)]
    return [line for name, value in changed for line in code_for(f"{name}={value!r}").splitlines()]


def against_stale_graphs() -> list[str]:
    """Those under which an earlier call, or an earlier run, counts for less."""
    dynamo = importlib.import_module(DYNAMO)
    skipped = [name for name in dynamo._config if name.startswith("skip_") and "guards" in name]
    guards = [f"{DYNAMO}.{name}=False" for name in skipped if getattr(dynamo, name) is True]
    return [NO_CACHES, "dynamic=False", *guards]


def undoing_options(options: dict[str, Any]) -> list[str]:
    defaults = {"options": None, "mode": None, "fullgraph": False, "dynamic": False}
    return [f"{key}={default}" for key, default in defaults.items() if options.get(key)]
