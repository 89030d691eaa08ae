"""The ONNX standard's own evaluator, with formulas for the ops that it lacks or gets wrong."""

import contextlib
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun

from ._onnx_formulas import FORMULAS, OpenResult, as_tuple, in_float64
from ._onnx_fused import attention  # noqa: F401
from ._onnx_rules import note_open_results, violation, without_shapes

METADATA = {"packages": ["onnx"], "order": 3, "trust": "specification"}

# The evaluator computes these in several steps, and rounds each to the inputs' format.
WIDENED = (
    "Attention Celu Conv CumSum Det Einsum Elu Gemm GlobalAveragePool GlobalLpPool HardSigmoid "
    "InstanceNormalization LogSoftmax LpNormalization LRN MatMul Mean MeanVarianceNormalization "
    "ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMean ReduceProd ReduceSum "
    "ReduceSumSquare RotaryEmbedding Selu Sigmoid Softmax Softsign Sum Swish"
)


class ByFormula(OpRun):
    op_schema = None  # A formula has its own defaults, which are those of its opset and domain.
    compute: Callable[..., Any]

    def _run(self, *inputs: Any, **attributes: Any) -> tuple[Any, ...]:
        while inputs and inputs[-1] is None:
            inputs = inputs[:-1]
        return as_tuple(self.compute(*inputs, **attributes))

    def _check_and_fix_outputs(self, res: tuple[Any, ...]) -> tuple[Any, ...]:
        """The evaluator's own refuses an empty optional."""
        return tuple(np.array(each) if np.isscalar(each) else each for each in res)


class Amended(ReferenceEvaluator):
    """The evaluator makes those of bodies and functions from the same class."""

    def _load_impl(self, node: Any, input_types: Any = None) -> Any:
        formulas = FORMULAS.get((node.domain, node.op_type), [])
        compute = next((f for when, f in formulas if when(node, self.opsets[node.domain])), None)
        if compute and not isinstance(compute, type):
            return type(node.op_type, (ByFormula,), {"compute": staticmethod(compute)})
        return compute or super()._load_impl(node, input_types)

    def _init(self) -> None:
        super()._init()
        for op in self.rt_nodes_:
            op.run = self.adapted(op)

    def adapted(self, op: Any) -> Any:
        return in_float64(op.run) if not op.domain and op.op_type in WIDENED.split() else op.run


class Reviewing(Amended):
    def adapted(self, op: Any) -> Any:
        run = super().adapted(op)

        def reviewed(*inputs: Any, **options: Any) -> Any:
            note_open_results(op.onnx_node, inputs)
            return run(*inputs, **options)

        return reviewed


@dataclass
class Evaluator:
    amend: Literal["yes", "no"] = "yes"

    def describe(self) -> dict[str, Any]:
        return {"version": onnx.__version__, "wants_examples": True}

    def compile(self, path: str, inputs: Any, outputs: list[str]) -> Callable[..., list[Any]]:
        kind = Amended if self.amend == "yes" else ReferenceEvaluator
        model = onnx.load(path, format="protobuf")
        evaluator = kind(model)
        optional = {each.name for each in model.graph.output if each.type.HasField("optional_type")}

        def run(arrays: list[Any]) -> list[Any]:
            with np.errstate(all="ignore"), warnings.catch_warnings():
                warnings.simplefilter("ignore", OpenResult)
                results = evaluator.run(outputs, dict(zip(inputs, arrays, strict=True)))
            return [
                [result] * (result is not None) if name in optional else result
                for name, result in zip(outputs, results, strict=True)
            ]

        return run

    def _check_model(self, path: str, inputs: Any) -> str:
        return violation(onnx.load(path, "protobuf", load_external_data=False))

    def _check_nodes(self, path: str, inputs: Any) -> str:
        return violation(without_shapes(onnx.load(path, "protobuf", load_external_data=False)))

    def _open_results(self, path: str, inputs: Any) -> str:
        with np.errstate(all="ignore"), warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", OpenResult)
            with contextlib.suppress(Exception):  # What was seen until then still holds.
                Reviewing(onnx.load(path, format="protobuf")).run(None, inputs)
        return next((str(each.message) for each in caught if each.category is OpenResult), "")


Backend = Evaluator
