"""The ONNX standard's own evaluator."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator

METADATA = {"packages": ["onnx"], "order": 3, "trust": "plain"}


@dataclass
class Evaluator:
    def describe(self) -> dict[str, Any]:
        return {"version": onnx.__version__}

    def compile(self, path: str, inputs: Any, outputs: list[str]) -> Callable[..., list[Any]]:
        evaluator = ReferenceEvaluator(onnx.load(path, format="protobuf"))

        def run(arrays: list[Any]) -> list[Any]:
            with np.errstate(all="ignore"):
                return list(evaluator.run(outputs, dict(zip(inputs, arrays, strict=True))))

        return run


Backend = Evaluator
