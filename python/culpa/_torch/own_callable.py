"""Runs a user's own module or function in this process, with and without `torch.compile`.

It answers the requests of script/callable.cpp. The model, its tensors and the random state stay as
they were.
"""

import contextlib
import contextvars
import copy
import dataclasses
import json
import sys
from collections.abc import Iterator
from typing import Any

import torch

from culpa._observe.context import Context
from culpa._observe.outcome import Outcome, add_gradients, observe_call
from culpa._observe.reachable import named_arguments, tensors_within
from culpa._observe.tape import Tape
from culpa._observe.tensors import Copier, is_plain, overwrite
from culpa._script import switches
from culpa._script.probes import Probes
from culpa._worker.session import Message, answer
from culpa.backends.torch_base import own_random_state


@contextlib.contextmanager
def restoring(tensors: list[Any]) -> Iterator[None]:
    backups = [(each, each.detach().clone()) for each in tensors if is_plain(each)]
    try:
        yield
    finally:
        for tensor, backup in backups:
            overwrite(tensor, backup)


class OwnCallable(Probes):
    """It keeps the modes and settings of the thread that makes it, for the hunt's thread."""

    def __init__(self, model: Any, args: Any, kwargs: dict[str, Any], *, fullgraph: bool) -> None:
        super().__init__(None, torch.compile, first_call=1)
        self._model, self._arguments = getattr(model, "_orig_mod", model), (args, kwargs)
        self._context, self._variables = Context.current(), contextvars.copy_context()
        self._fullgraph = fullgraph
        self._settings: dict[str, str] = {}

    def answer(self, request: str) -> str:
        # Standard output may be for the report.
        with contextlib.redirect_stdout(sys.stderr):
            return json.dumps(self._variables.run(self._answer_with_settings, request))

    def _answer_with_settings(self, request: str) -> Message:
        from culpa.backends._inductor_switches import parse_settings, switched

        self._settings = json.loads(request).get("settings", self._settings)
        disabled, config = (self._settings.get(key, "") for key in ("disable", "config"))
        with switched(disabled.split(","), parse_settings(config)):
            return answer(self, request)

    def run_callable(
        self, backend: str, with_gradients: bool, is_reference: bool, **request: Any
    ) -> Message:
        """With no back end it runs in eager, and with "capture" its graphs are kept for probes."""
        state = list(tensors_within({"self": self._model}).values())
        context = dataclasses.replace(self._context, has_gradients=with_gradients)
        changes = switches.NO_RECOMPILE_LIMIT + [switches.EAGER_DRAWS] * request.get("is_random", 0)
        with (
            restoring(state),
            switches.applied(changes),
            context.entered(),
            own_random_state(seed=0),
        ):
            outcome = self._observe(backend, with_gradients, Tape() if is_reference else None)
            self.outcome = outcome if is_reference else self.outcome
            return self.describe(outcome, request)

    def _observe(self, backend: str, with_gradients: bool, tape: Tape | None) -> Outcome:
        model, (args, kwargs) = self._fresh_copies()
        arguments = named_arguments(model, args, kwargs)
        reached = tensors_within({**arguments, "self": model}).items()
        leaves = {label: each for label, each in reached if each.requires_grad and each.is_leaf}
        function = self._compiled(model, backend) if backend else model
        outcome = observe_call(lambda: function(*args, **kwargs), arguments, model, tape)
        if with_gradients and outcome.exception is None:
            add_gradients(outcome, leaves)
        return outcome

    def _fresh_copies(self) -> tuple[Any, Any]:
        """The module's own tensors are not copied, since `restoring` sees to those."""
        own = {id(each): each for each in tensors_within({"self": self._model}).values()}
        copier = Copier()
        given = {id(t): copier(t) for t in tensors_within({"": self._arguments}).values()}
        is_module = isinstance(self._model, torch.nn.Module)
        model = copy.deepcopy(self._model, dict(own)) if is_module else self._model
        return model, copy.deepcopy(self._arguments, given | own)

    def _compiled(self, model: Any, backend: str) -> Any:
        mode = self._settings.get("mode") or None

        # Dynamo keeps graphs by back end. With a new one, ours and the user's are not mixed up.
        def compile_graph(graph: Any, examples: Any) -> Any:
            patches = {"config_patches": torch._inductor.list_mode_options(mode or "default")}
            compiler = torch._dynamo.lookup_backend(backend)
            return compiler(graph, examples, **(patches if backend == "inductor" else {}))

        if backend != "capture":
            return torch.compile(model, backend=compile_graph, fullgraph=self._fullgraph)
        self.begin_call(1)
        capturing = self.capturing_backend({"mode": mode, "fullgraph": self._fullgraph})
        return torch.compile(model, backend=capturing, fullgraph=self._fullgraph)
