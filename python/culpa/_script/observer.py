"""Stands in for `torch.compile` and for autograd's engine, so that each use of them is an event."""

import base64
import contextlib
import functools
import sys
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import torch

from .._observe.outcome import Outcome, observe_backward, observe_call
from .._observe.reachable import LIBRARIES, named_arguments
from .._observe.tape import Tape
from .._worker.session import Message
from ..backends.torch_base import generators
from . import switches, transfer
from .conversation import Conversation, Plan
from .leaves import Leaves
from .probes import Probes

Function = Callable[..., Any]
# PyTorch compiles for its own ends too, as in `scan`. These only pass a user's wish on.
USERS_WAYS_IN = ("torch.nn.modules.module", "torch.compiler")


def name_of(callee: Any) -> str:
    owner = getattr(callee, "__self__", callee)
    name = getattr(callee, "__name__", "__call__")
    if name in ("__call__", "_call_impl", "_wrapped_call_impl"):
        return type(owner).__name__
    return str(name if owner is callee else f"{type(owner).__name__}.{name}")


def calling_line() -> str:
    """The innermost line on the stack that is in no library."""
    frame: Any = sys._getframe()
    while frame and frame.f_code.co_filename.startswith((*LIBRARIES, "<")):
        frame = frame.f_back
    return f"{frame.f_code.co_filename}:{frame.f_lineno}" if frame else ""


def random_states() -> list[str]:
    return [base64.b64encode(each.get_state().numpy().tobytes()).decode() for each in generators()]


class Observer:
    def __init__(self, plan: Plan, conversation: Conversation, request: Message) -> None:
        self._plan, self._conversation, self._request = plan, conversation, request
        self._compile, self._backward = torch.compile, torch.autograd._engine_run_backward
        self._probes = Probes(conversation, self._compile, plan.capture_from)
        self._leaves = Leaves()
        # Each lives as long as the autograd graph of its call.
        self._tapes: weakref.WeakValueDictionary[int, Tape] = weakref.WeakValueDictionary()
        self._calls = 0
        self._has_gradients = False
        self._is_random = False
        self._is_compiling = plan.compiled_calls is None
        self._is_busy = False
        self._calling_threads: set[int] = set()

    def install(self) -> None:
        @functools.wraps(self._compile)
        def compile_for_user(model: Any = None, **options: Any) -> Any:
            caller = sys._getframe(1).f_globals.get("__name__", "")
            if caller.startswith("torch.") and caller not in USERS_WAYS_IN:
                return self._compile(model, **options)
            if model is None:
                return functools.partial(self._compile_observed, **options)
            return self._compile_observed(model, **options)

        torch.compile = compile_for_user
        torch.autograd._engine_run_backward = self._run_backward

    def _compile_observed(self, model: Any, **options: Any) -> Any:
        self._observe_modules()
        own = switches.compile_options(options, self._plan.stage, self._plan.switches)
        capturing = {"backend": self._probes.capturing_backend(own), "mode": None, "options": None}
        compiled = self._compile(model, **own | (capturing if self._plan.capture_from else {}))
        self._probes.note_options(options)
        if compiled is model or isinstance(compiled, torch.nn.Module | type):
            return compiled
        return self._observed(model, compiled)

    @functools.cache  # noqa: B019 - there is one observer
    def _observe_modules(self) -> None:
        """A compiled module makes its `forward` anew when it is copied or unpickled."""
        from torch._dynamo.eval_frame import OptimizedModule

        initialise = OptimizedModule._initialize

        def initialise_observed(module: Any) -> None:
            initialise(module)
            module.forward = self._observed(module._orig_mod, module.forward)

        OptimizedModule._initialize = initialise_observed

    def _observed(self, eager: Function, compiled: Function) -> Function:
        def observed(*args: Any, **kwargs: Any) -> Any:
            if torch.compiler.is_compiling():
                return eager(*args, **kwargs)
            if self._is_busy:  # Dynamo may be at work, so this calls no Python of ours.
                self._calling_threads.add(threading.get_ident())
                return (compiled if self._is_compiling else eager)(*args, **kwargs)
            return self._run_call(eager, compiled, args, kwargs)

        torch._dynamo.eval_frame.skip_code(observed.__code__)
        return functools.wraps(compiled)(observed)

    def _run_call(self, eager: Function, compiled: Function, args: Any, kwargs: Any) -> Any:
        plan = self._plan
        if not self._conversation.is_ours():
            return eager(*args, **kwargs)
        self._calls += 1
        if 0 < plan.most_calls < self._calls:
            self._conversation.end(is_cut=True)
        self._is_compiling = plan.compiled_calls is None or self._calls in plan.compiled_calls
        function = functools.partial(compiled if self._is_compiling else eager, *args, **kwargs)
        arguments = named_arguments(eager, args, kwargs)
        self._probes.begin_call(self._calls)
        self._calling_threads = {threading.get_ident()}
        with self._event():
            outcome = observe_call(
                function, arguments, eager, Tape() if plan.is_reference else None
            )
        if len(self._calling_threads) > 1:
            outcome.unchecked.append("another thread made compiled calls at the same time")
        self._follow_gradients(outcome)
        return self._report(outcome, {"kind": "call", "name": name_of(eager)})

    def _follow_gradients(self, outcome: Outcome) -> None:
        nodes = [getattr(value, "grad_fn", None) for value in outcome.values.values()]
        for node in filter(None, nodes):
            node.metadata["culpa_tape"] = outcome.tape
        if any(nodes):
            self._has_gradients = True
            self._leaves.name(outcome.everything, self._calls)
            self._tapes.update({self._calls: outcome.tape} if outcome.tape else {})

    def _run_backward(self, roots: Any, *args: Any, **kwargs: Any) -> Any:
        function = functools.partial(self._backward, roots, *args, **kwargs)
        if not self._has_gradients or not self._conversation.is_ours():
            return function()
        tape = Tape(tuple(self._tapes.values())) if self._plan.is_reference else None
        leaves = self._leaves.behind(roots)
        with self._event():
            outcome = observe_backward(function, leaves, tape)
        return self._report(outcome, {"kind": "backward", "name": "backward"})

    @contextlib.contextmanager
    def _event(self) -> Iterator[None]:
        """What is compiled or differentiated within an event is part of that."""
        time.sleep(self._request.get("delay", 0))
        # Only then, since the setting changes some passes, and the keys of the user's caches.
        self._is_random |= bool(self._request.get("is_random")) and self._is_compiling
        changes = self._plan.switches + [switches.EAGER_DRAWS] * self._is_random
        self._is_busy, torch.autograd._engine_run_backward = True, self._backward
        try:
            with switches.applied(changes, self._plan.cache_tag):
                yield
        except Exception as error:  # The call's own exceptions are in its outcome.
            self._give_up(error)
        finally:
            self._is_busy, torch.autograd._engine_run_backward = False, self._run_backward

    def _give_up(self, error: Exception) -> NoReturn:
        """Our own exception must not reach the script, as if the call had raised it."""
        text = f"cannot record call {self._calls}: {type(error).__name__}: {error}"
        while True:
            self._conversation.pause({"error": text, "cause": "setup"})

    def _report(self, outcome: Outcome, message: Message) -> Any:
        try:
            message |= self._probes.describe(outcome, self._request)
        except Exception as error:
            self._give_up(error)
        message |= {
            "call": self._calls,
            "source": calling_line(),
            "random_states": random_states(),
            "graphs": torch._dynamo.utils.counters["stats"]["unique_graphs"],
            "version": str(torch.__version__).partition("+")[0],
            "backend": self._probes.backend_name,
        }
        self._probes.outcome = outcome
        self._is_busy, torch.autograd._engine_run_backward = True, self._backward
        self._request = self._conversation.pause(message, self._probes)
        self._is_busy, torch.autograd._engine_run_backward = False, self._run_backward
        self._probes.outcome = Outcome()
        if adopted := self._request.get("adopt"):
            self._adopt(outcome, **adopted)
        if outcome.exception:
            raise outcome.exception
        return outcome.returned

    @staticmethod
    def _adopt(outcome: Outcome, labels: list[str], values: Any, random_states: list[str]) -> None:
        """Training is chaotic. From the reference's values, each call shows only its own error."""
        with torch.no_grad():
            outcome.adopt(dict(zip(labels, transfer.read(values), strict=True)))
        for generator, text in zip(generators(), random_states, strict=False):
            state = bytearray(base64.b64decode(text))
            generator.set_state(torch.frombuffer(state, dtype=torch.uint8))
