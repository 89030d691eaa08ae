"""Tests that a back end does what culpa expects of one: `python -m culpa.conformance SPEC`.

Each case is a small healthy model, on which a hunt must pass and check every output.
"""

import argparse
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

import culpa

__all__ = ["CASES", "problem_with"]

# A case gives the arguments of `culpa.hunt`.
Case = Callable[[], dict[str, Any]]
_DTYPES = ("float32", "float16", "float64", "int8", "uint8", "int32", "int64", "bool")


def _normal(*shape: int) -> Any:
    return np.random.default_rng(0).standard_normal(shape).astype(np.float32)


def _onnx(graph: str, inputs: dict[str, Any], domains: str = "") -> dict[str, Any]:
    import onnx.parser

    header = f'<ir_version: 10, opset_import: ["": 18{domains}]>'
    return {"model": onnx.parser.parse_model(header + graph), "inputs": inputs}


def each_dtype() -> dict[str, Any]:
    names = {each: {"float32": "float", "float64": "double"}.get(each, each) for each in _DTYPES}
    inputs = ", ".join(f"{name}[2,3] x_{dtype}" for dtype, name in names.items())
    outputs = ", ".join(f"{name}[3,2] y_{dtype}" for dtype, name in names.items())
    nodes = " ".join(f"y_{dtype} = Transpose (x_{dtype})" for dtype in names)
    values = np.array([[0, 1, 200], [3, 0, 100]])
    arrays = {f"x_{dtype}": values.astype(dtype) for dtype in names}
    return _onnx(f"g ({inputs}) => ({outputs}) {{ {nodes} }}", arrays)


def scalars_weights_dynamic_shapes_and_unused_inputs() -> dict[str, Any]:
    weights = ", ".join(map(str, _normal(600)))
    graph = f"""g (float unused, float[N,300] x, float s) => (float[N,2] y, float t)
        <float[300,2] w = {{{weights}}}> {{ p = MatMul (x, w)  y = Mul (p, s)  t = Neg (s) }}"""
    x = np.asfortranarray(_normal(3, 300))
    return _onnx(graph, {"unused": np.float32(0), "x": x, "s": np.float32(1.5)})


def unused_opsets() -> dict[str, Any]:
    """A subgraph keeps all the opsets of its model."""
    graph = "g (float[3] x) => (float[3] y) { t = Relu (x)  y = Neg (t) }"
    return _onnx(graph, {"x": _normal(3)}, ', "com.microsoft": 1, "ai.onnx.ml": 3')


def module_with_weights() -> dict[str, Any]:
    import torch

    torch.manual_seed(0)
    return {"model": torch.nn.Linear(4, 3).eval(), "args": (torch.randn(2, 4),)}


def strided_and_integer_inputs_and_two_outputs() -> dict[str, Any]:
    import torch

    class Model(torch.nn.Module):
        def forward(self, x: Any, counts: Any) -> Any:
            return x.relu(), counts + 1

    return {"model": Model(), "args": (torch.from_numpy(_normal(3, 2)).T, torch.arange(4))}


CASES: dict[str, list[Case]] = {
    "onnx": [each_dtype, scalars_weights_dynamic_shapes_and_unused_inputs, unused_opsets],
    "torch": [module_with_weights, strided_and_integer_inputs_and_two_outputs],
}


def problem_with(target: str, case: Case, reference: str | None = None) -> str:
    """The report if the back end fails the case, else nothing. Raises as `culpa.hunt` does."""
    report = culpa.hunt(**case(), target=target, reference=reference, cache=False)
    is_clean = report.verdict == "pass" and not report.unchecked and not report.suspects
    return "" if is_clean else str(report)


def _main() -> int:
    parser = argparse.ArgumentParser("python -m culpa.conformance", description=__doc__)
    parser.add_argument("spec", help="the back end, as for --target")
    parser.add_argument("--format", choices=CASES, default="onnx", help="what it takes")
    arguments = parser.parse_args()
    status = 0
    for case in CASES[arguments.format]:
        try:
            problem = problem_with(arguments.spec, case)
        except (ValueError, ImportError) as error:
            parser.exit(2, f"culpa: {error}\n")
        print(f"FAILED {case.__name__}\n{problem}" if problem else f"passed {case.__name__}")
        status |= bool(problem)
    return status


if __name__ == "__main__":
    sys.exit(_main())
