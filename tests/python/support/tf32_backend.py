"""A back end that stands for an Ampere GPU: products round their operands to TF32."""

from dataclasses import dataclass

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun
from onnx.reference.ops.op_conv import Conv as PlainConv


def tf32(array, rounding="nearest"):
    bits = np.ascontiguousarray(array).view(np.uint32) + (0x1000 if rounding == "nearest" else 0)
    return (bits & 0xFFFFE000).view(np.float32)


@dataclass
class Backend:
    rounding: str = "nearest"
    # Planted faults: what the results of these ops are multiplied by.
    matmul_factor: str = "1"
    tanh_factor: str = "1"

    def describe(self):
        return {"version": "1"}

    def compile(self, path, inputs, outputs):
        def rounded(array):
            return array if self.rounding == "none" else tf32(array, self.rounding)

        matmul_factor, tanh_factor = np.float32(self.matmul_factor), np.float32(self.tanh_factor)

        class MatMul(OpRun):
            def _run(self, a, b):
                return (rounded(a) @ rounded(b) * matmul_factor,)

        class Conv(PlainConv):
            def _run(self, x, w, *bias, **attributes):
                return super()._run(rounded(x), rounded(w), *bias, **attributes)

        class Tanh(OpRun):
            def _run(self, x):
                return (np.tanh(x) * tanh_factor,)

        evaluator = ReferenceEvaluator(onnx.load(path), new_ops=[MatMul, Conv, Tanh])
        return lambda arrays: evaluator.run(outputs, dict(zip(inputs, arrays, strict=True)))
