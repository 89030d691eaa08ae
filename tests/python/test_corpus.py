"""The corpus is what hunts are judged against, so it is checked without culpa."""

import numpy as np
import onnx
import onnxruntime
import pytest
from culpa.backends.onnx import Amended
from onnx.reference import ReferenceEvaluator
from support import models
from support.cases import ONNX_CASES, load_arrays
from support.graft import graft

each_onnx_case = pytest.mark.parametrize("case", ONNX_CASES.values(), ids=list(ONNX_CASES))


def run_unoptimised(saved):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(saved.model, options, ["CPUExecutionProvider"])
    return session.run(None, load_arrays(saved.inputs))


@each_onnx_case
def test_expected_values_agree_with_the_standards_evaluator(case):
    is_standard = not any(node.domain for node in case.model().graph.node)
    evaluator = (ReferenceEvaluator if is_standard else Amended)(case.model())
    outputs = dict(zip(evaluator.output_names, evaluator.run(None, case.inputs()), strict=True))

    assert outputs.keys() == case.expected().keys()
    for name, expected in case.expected().items():
        if expected.dtype.kind == "f":
            np.testing.assert_allclose(outputs[name], expected, rtol=1e-5, atol=1e-6, strict=True)
        else:
            np.testing.assert_array_equal(outputs[name], expected, strict=True)


@each_onnx_case
def test_model_is_valid_and_holds_its_culprits(case):
    model = case.model()

    onnx.checker.check_model(model)
    assert case.culprit
    assert set(case.culprit) <= {node.name for node in model.graph.node}


@pytest.mark.parametrize(
    "names",
    [["ort-layernorm-keepdims-off"], ["ov-int32-div-inexact", "ov-uint8-sub-saturates"]],
    ids="+".join,
)
def test_graft_leaves_the_hosts_result_unchanged(names, tmp_path):
    host = models.minilm()
    cases = [ONNX_CASES[name] for name in names]

    grafted, guilty = graft(host, cases, tmp_path)

    nodes = {node.name for node in onnx.load(grafted.model).graph.node}
    assert [len(nodes.intersection(each)) for each in guilty] == [len(c.culprit) for c in cases]
    for actual, expected in zip(run_unoptimised(grafted), run_unoptimised(host), strict=True):
        np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-4, strict=True)
