"""All that one call, or one backward pass, does that its caller can see."""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch

from ..backends.torch_base import generators, memory_of, own_random_state
from .draws import drawing_by_index
from .reachable import plain_values_within, tensors_within
from .replay import Replay
from .tape import Tape
from .tensors import Copier, is_plain, memory_key, overlap, overwrite, type_of

INTEGERS = {1: torch.uint8, 2: torch.int16, 4: torch.int32}


@dataclass
class Outcome:
    """Each mapping is by label."""

    returned: Any = None
    exception: Exception | None = None
    # What it returned, made or changed: tensors, arrays and numbers.
    values: dict[str, Any] = field(default_factory=dict)
    # Those, and the tensors that it could reach and left alone.
    everything: dict[str, Any] = field(default_factory=dict)
    # What must be the same in both runs, in words: the kind of each result, and whose memory it is.
    facts: dict[str, str] = field(default_factory=dict)
    aliases: dict[str, str] = field(default_factory=dict)
    # The tensors from before it that it wrote to.
    written: list[str] = field(default_factory=list)
    # The leaves that it could reach, by the labels of their gradients.
    leaves: dict[str, Any] = field(default_factory=dict)
    unchecked: list[str] = field(default_factory=list)
    is_random: bool = False
    tape: Tape | None = None

    def value(self, label: str) -> Any:
        """A gradient that was never computed counts as zeros."""
        value = self.everything.get(label)
        if value is None and label in self.leaves:
            return torch.zeros_like(self.leaves[label])
        return value

    def rerun(
        self, labels: Sequence[str], plan: Mapping[str, Any] | None, *, is_wide: bool
    ) -> list[Any]:
        assert self.tape is not None
        values = [self.values[label] for label in labels]
        if any(isinstance(each, np.ndarray | np.generic) for each in values):
            raise TypeError("NumPy's arithmetic cannot be replayed")
        return Replay(plan, is_wide=is_wide).run(self.tape, values)

    def adopt(self, values: Mapping[str, Any]) -> None:
        """Goes on with another run's values, and with no gradient that the other run lacks."""
        for label, value in values.items():
            own = self.everything.get(label)
            if own is None and label in self.leaves:
                self.leaves[label].grad = value.to(self.leaves[label].device, copy=True)
            elif isinstance(own, np.ndarray) and own.shape == value.shape and own.flags.writeable:
                own[...] = value.numpy()
            elif torch.is_tensor(own) and type_of(own) == type_of(value):
                overwrite(own, value)
        for label in self.leaves.keys() & self.values.keys() - values.keys():
            self.leaves[label].grad = None


def checksum(tensor: Any) -> int:
    memory = memory_of(tensor.detach().resolve_conj().resolve_neg())
    return int(memory.view(INTEGERS[min(memory.itemsize, 4)]).sum())


class Before:
    """Tells afterwards which tensors were written to.

    A faulty kernel does not count its writes, so those among `suspects` get a checksum too.
    """

    def __init__(self, tensors: Mapping[str, Any], suspects: Sequence[Any]) -> None:
        self.tensors = {label: each for label, each in tensors.items() if is_plain(each)}
        self._suspects = set(map(id, suspects))
        self._marks = {id(each): self._mark(each) for each in self.tensors.values()}

    def _mark(self, tensor: Any) -> tuple[Any, ...]:
        if id(tensor) in self._suspects:
            return (checksum(tensor),)
        return memory_key(tensor), None if tensor.is_inference() else tensor._version

    def has(self, tensor: Any) -> bool:
        return id(tensor) in self._marks

    def is_changed(self, tensor: Any, tape: Tape | None) -> bool:
        return self._marks[id(tensor)] != self._mark(tensor) or bool(
            tape and tape.has_written(tensor)
        )


def attempt(function: Callable[[], Any], tape: Tape | None) -> Outcome:
    outcome = Outcome(tape=tape)
    states = [generator.get_state() for generator in generators()]
    try:
        with drawing_by_index(), tape or contextlib.nullcontext():
            outcome.returned = function()
    except Exception as error:
        outcome.exception = error
    outcome.is_random = not all(map(torch.equal, states, (g.get_state() for g in generators())))
    return outcome


def take_stock(
    outcome: Outcome, before: Before, results: dict[str, Any], state: dict[str, Any]
) -> None:
    """Fills in the values and the writes. A tensor with several labels counts under the first."""
    counted = set()
    for label, tensor in (results | state).items():
        if not is_plain(tensor):
            if label in results and not hasattr(tensor, "__tensor_flatten__"):
                outcome.unchecked.append(f"{label} is not a dense tensor")
            continue
        outcome.everything[label] = tensor
        is_written = before.has(tensor) and before.is_changed(tensor, outcome.tape)
        is_due = is_written or not before.has(tensor)
        if label in results or (is_due and id(tensor) not in counted):
            outcome.values[label] = tensor
            outcome.written += [label] if is_written else []
            counted.add(id(tensor))


def describe_results(outcome: Outcome, before: Before, results: dict[str, Any]) -> None:
    for label, value in plain_values_within("result", outcome.returned):
        is_array = isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biufc"
        is_number = type(value) in (float, complex) or (type(value) is int and abs(value) < 2**63)
        outcome.facts[label] = "an array" if is_array else "a number" if is_number else repr(value)
        if is_array or is_number:
            outcome.values[label] = outcome.everything[label] = value

    holders: dict[Any, list[tuple[str, Any]]] = {}
    for label, tensor in before.tensors.items():
        holders.setdefault(memory_key(tensor), []).append((label, tensor))
    for label, tensor in results.items():
        outcome.facts[label] = "a tensor" + " that requires a gradient" * tensor.requires_grad
        if is_plain(tensor):
            others = holders.setdefault(memory_key(tensor), [])
            outcome.aliases[label] = next((name for name, t in others if overlap(t, tensor)), "")
            others.append((label, tensor))


def observe_call(
    function: Callable[[], Any], arguments: Mapping[str, Any], owner: Any, tape: Tape | None
) -> Outcome:
    """Calls `function`, which uses the `arguments` and whatever the callable `owner` holds."""
    roots = {**arguments, "self": owner}
    passed = tensors_within(arguments).values()
    before = Before(tensors_within(roots), [t for t in passed if type(t) is torch.Tensor])
    outcome = attempt(function, tape)
    results = tensors_within({"result": outcome.returned}, longest=float("inf"))
    take_stock(outcome, before, results, tensors_within(roots))
    if outcome.exception is None:
        describe_results(outcome, before, results)
    if tape and tape.writes_outside(
        [*before.tensors.values(), *filter(torch.is_tensor, outcome.everything.values())]
    ):
        outcome.unchecked.append(
            "it writes to a tensor that its arguments and state do not lead to"
        )
    return outcome


def observe_backward(
    function: Callable[[], Any], leaves: Mapping[str, Any], tape: Tape | None
) -> Outcome:
    """Calls `function`, which returns gradients or adds them to those of the `leaves`."""
    owners = {f"gradient of {label}": leaf for label, leaf in leaves.items()}

    def gradients() -> dict[str, Any]:
        return {label: leaf.grad for label, leaf in owners.items() if leaf.grad is not None}

    earlier = gradients()
    before = Before(earlier, list(earlier.values()))
    outcome = attempt(function, tape)
    outcome.leaves = owners
    take_stock(outcome, before, tensors_within({"gradient": outcome.returned}), gradients())
    fresh = owners.keys() & outcome.values.keys() - earlier.keys()
    outcome.written += sorted(label for label in fresh if outcome.values[label].any())
    return outcome


def observe_copy(
    function: Callable[..., Any],
    args: Sequence[Any],
    *,
    with_gradients: bool,
    tape: Tape | None,
    seeds: Mapping[str, Any] | None = None,
) -> Outcome:
    """Calls a function that has no state, on copies of its arguments.

    With gradients, those of the arguments are values too. Those of the results are `seeds`, by
    label, or else random. The program's own random numbers stay as they would be without this call.
    """
    copier = Copier()
    copies = copier(list(args))
    arguments = {f"input {position}": each for position, each in enumerate(copies)}
    with own_random_state():
        outcome = observe_call(lambda: function(*copies), arguments, None, tape)
        inputs = tensors_within(arguments).items()
        leaves = {label: copier.leaves[id(t)] for label, t in inputs if id(t) in copier.leaves}
        if with_gradients and outcome.exception is None:
            add_gradients(outcome, leaves, seeds)
    return outcome


def random_seeds(outcome: Outcome) -> dict[str, Any]:
    generator = torch.Generator().manual_seed(0)
    return {
        label: torch.randn(each.shape, generator=generator, device="cpu").to(each)
        for label, each in outcome.values.items()
        if getattr(each, "grad_fn", None)
    }


def add_gradients(
    outcome: Outcome, leaves: Mapping[str, Any], seeds: Mapping[str, Any] | None = None
) -> None:
    """The leaves' own gradients stay as they are."""
    given = random_seeds(outcome) if seeds is None else seeds
    roots = {label: outcome.values[label] for label in given if outcome.values[label].requires_grad}
    if not roots or not leaves:
        return

    def differentiate() -> Any:
        return torch.autograd.grad(
            [*roots.values()], [*leaves.values()], [*map(given.get, roots)], materialize_grads=True
        )

    with torch._C._DisableAutocast():
        backward = attempt(differentiate, outcome.tape)
    outcome.exception = backward.exception
    for label, gradient in zip(leaves, backward.returned or (), strict=False):
        if is_plain(gradient):
            outcome.values[f"gradient of {label}"] = gradient
    outcome.everything |= outcome.values
