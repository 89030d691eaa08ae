"""Tells culpa of an outcome, and answers its questions about that."""

import contextlib
import itertools
from typing import Any

from .._observe.latitude import Interceptor, Latitude
from .._observe.outcome import Outcome
from .._worker.session import Message
from . import transfer
from .conversation import Conversation

# Rather than advice on PyTorch's logs, which follows in the message.
END_OF_CAUSE = "Set TORCHDYNAMO_VERBOSE"


def describe_exception(error: Exception | None) -> Message:
    if error is None:
        return {}
    text = str(error).partition(END_OF_CAUSE)[0].strip()
    return {
        "exception": f"{type(error).__name__}: {text}",
        "is_compile_error": type(error).__module__.startswith(("torch._dynamo", "torch._inductor")),
    }


class Events:
    """Its public methods, but for `describe`, are what culpa may ask for."""

    def __init__(self, conversation: Conversation | None) -> None:
        self._conversation = conversation
        self.outcome = Outcome()

    def describe(self, outcome: Outcome, request: Message) -> Message:
        """The reference says which values there are. Other runs are told the `labels` to give."""
        labels = request.get("labels", list(outcome.values))
        values = [outcome.value(label) for label in labels]
        size = transfer.size_of(values)
        is_wanted = request["into"] and size <= request["most_bytes"]
        return describe_exception(outcome.exception) | {
            "labels": labels,
            "bytes": size,
            "values": transfer.write(values, request["into"]) if is_wanted else [],
            "facts": outcome.facts,
            "aliases": outcome.aliases,
            "written": outcome.written,
            "unchecked": outcome.unchecked,
            "is_random": outcome.is_random,
            "precision": outcome.tape.precision() if outcome.tape else "float64",
        }

    def rerun(
        self, labels: list[str], plan: Message | None, is_wide: bool, intercepts: bool, into: str
    ) -> Message:
        numbers = itertools.count()

        def choose(latitude: Latitude, operands: list[Any], results: list[Any]) -> list[Any]:
            assert self._conversation is not None
            file = f"{into}-{next(numbers)}"
            question = {"latitude": latitude, "operands": len(operands), "file": file}
            question["values"] = transfer.write([*operands, *results], file)
            return transfer.read(self._conversation.pause(question)["answer"])

        with Interceptor(choose) if intercepts else contextlib.nullcontext():
            values = self.outcome.rerun(labels, plan, is_wide=is_wide)
        return {"values": transfer.write(values, into)}
