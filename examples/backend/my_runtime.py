"""A back end from outside culpa. ONNX Runtime stands in for your own compiler or runtime.

culpa hunt model.onnx --target examples/backend/my_runtime.py
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import onnxruntime

METADATA = {"format": "onnx", "packages": ["onnxruntime"]}


@dataclass
class Backend:
    # The fields are the options, as in my_runtime.py:threads=2. culpa sets `disable` itself.
    threads: int = 1
    disable: str = ""

    def describe(self) -> dict[str, Any]:
        return {"version": onnxruntime.__version__}

    def compile(self, path: str, inputs: dict[str, Any], outputs: list[str]) -> Callable:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = self.threads
        disabled = self.disable.split(",")
        session = onnxruntime.InferenceSession(path, options, disabled_optimizers=disabled)
        return lambda arrays: session.run(outputs, dict(zip(inputs, arrays, strict=True)))

    def passes(self, path: str, inputs: dict[str, Any]) -> list[str]:
        """This is optional. With it, culpa names the guilty pass and gives a workaround."""
        return ["ConstantFolding", "FuseReluClip", "LayerNormFusion", "SimplifiedLayerNormFusion"]
