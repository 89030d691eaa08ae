"""A user's own function: one that compiles a module, or one that says whether it is bad."""

import base64
import json
import pickle
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from ._errors import RejectedError, SetupError
from ._plain_calls import PlainCalls
from .torch_base import TorchBackend, as_graph_module

METADATA = {"format": "torch", "visibility": "internal"}

# Functions that cannot be pickled, for a back end that runs in the user's own process.
LOCAL_FUNCTIONS: dict[str, Any] = {}


@dataclass
class Backend(TorchBackend):
    role: Literal["compile", "predicate"] = "compile"
    # The module search path and the pickle, or else a key of LOCAL_FUNCTIONS.
    payload: str = ""
    precision: Literal["", "tf32"] = ""
    deterministic: Literal["", "true"] = ""

    def function(self) -> Any:
        if self.payload in LOCAL_FUNCTIONS:
            return LOCAL_FUNCTIONS[self.payload]
        if not self.payload.startswith("["):
            raise SetupError(
                "the function could not be pickled, so only the process that hunted has it"
            )
        folders, pickled = json.loads(self.payload)
        sys.path.extend(folder for folder in folders if folder not in sys.path)
        return pickle.loads(base64.b64decode(pickled))

    def describe(self) -> dict[str, Any]:
        self.function()
        return {
            "version": "unknown",
            "title": "the function",
            "judges": self.role == "predicate",
            "precision": self.precision or None,
        }

    def device_for(self, program: Any) -> str:
        return str(program.DEVICE)

    def _plain_calls(self) -> PlainCalls:
        calls = super()._plain_calls()
        return calls if self.role == "compile" else calls | {"run": ""}

    def build(self, module: Any, examples: list[Any], dynamic: list[list[int]]) -> Any:
        result = self.function()(as_graph_module(module, examples, dynamic), tuple(examples))
        if self.role == "predicate" and result:
            raise RejectedError("the predicate says that it is bad")
        return result

    def compile(self, path: str, inputs: Any, outputs: list[str]) -> Callable[..., list[Any]]:
        run = super().compile(path, inputs, outputs)
        return run if self.role == "compile" else lambda _: []
