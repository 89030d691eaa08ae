"""Any valid answer of an op passes, and an invalid one beside it still fails."""

import numpy as np
import pytest
import torch
from support.command import hunt, nodes_of
from support.graphs import OPENVINO, normal, write
from support.modules import Lambda

import culpa

pytestmark = pytest.mark.filterwarnings("ignore")

RANDOM = torch.Generator().manual_seed(0)
TIED = torch.randint(0, 4, (5, 12), generator=RANDOM).float()
X = torch.randn(5, 12, generator=RANDOM)
REPEATS = torch.tensor([3, 1, 3, 0, 3])


def last_first(x, dim=-1):
    """The indices that sort downwards, with ties the other way round than in a stable sort."""
    return x.shape[dim] - 1 - x.flip(dim).argsort(dim=dim, descending=True, stable=True)


def with_values(x, indices):
    return x.gather(-1, indices), indices


def edited(tensor, place, value):
    tensor = tensor.clone()
    tensor[place] = value
    return tensor


def flipped_svd(x, left, right):
    u, s, vh = torch.linalg.svd(x, full_matrices=False)
    return u * torch.tensor(left), s, vh * torch.tensor(right)[:, None]


def assigned(x, index, updates):
    x = x.clone()
    x[:, index] = updates
    return x


SIGNS = [1, -1, 1, -1, -1]
# The inputs, the reference, a kernel with another valid answer, and one with an invalid answer.
CASES = {
    "argmax": (
        [TIED],
        lambda x: x.argmax(0, keepdim=True).int(),
        lambda x: last_first(x, 0)[:1].int(),
        lambda x: edited(last_first(x, 0)[:1], (0, 0), x[:, 0].argmin()).int(),
    ),
    "index twice": (
        [TIED],
        lambda x: x.argsort(descending=True)[:, :6],
        lambda x: last_first(x)[:, :6],
        lambda x: edited(last_first(x)[:, :6], (0, 1), last_first(x)[0, 0]),
    ),
    "unsorted": (
        [X],
        lambda x: tuple(x.topk(4, sorted=False)),
        lambda x: with_values(x, last_first(x)[:, :4].flip(-1)),
        lambda x: (x.topk(4).values, last_first(x)[:, :4].flip(-1)),
    ),
    "gathered": (
        [TIED, X],
        lambda x, y: with_values(y, x.topk(3).indices),
        lambda x, y: with_values(y, last_first(x)[:, :3]),
        lambda x, y: (y.gather(-1, x.topk(3).indices), last_first(x)[:, :3]),
    ),
    "signs": (
        [X],
        lambda x: tuple(torch.linalg.svd(x, full_matrices=False)),
        lambda x: flipped_svd(x, SIGNS, SIGNS),
        lambda x: flipped_svd(x, SIGNS, [1] * 5),
    ),
    "scatter": (
        [X[0], REPEATS, X[1, :5]],
        lambda x, i, s: x.scatter(0, i, s),
        lambda x, i, s: edited(x.scatter(0, i, s), 3, s[2]),
        lambda x, i, s: edited(x.scatter(0, i, s), 3, s[1]),
    ),
    "assignment": (
        [X, REPEATS, X[:, :5] + 1],
        assigned,
        lambda x, i, s: assigned(x, i.flip(0), s.flip(1)),
        lambda x, i, s: edited(assigned(x, i, s), (0, 3), x[0, 3]),
    ),
}


def by_hook(kernel, reference, inputs):
    tap = culpa.checked(kernel, reference, max_dump_bytes=1)
    tap(*inputs)
    return tap.report


def by_golden(kernel, reference, inputs):
    return culpa.golden.check(kernel, reference, inputs, values=(), returns=True, isolate=False)


def by_hunt(kernel, reference, inputs):
    """The kernel stands for the whole graph, as a fusion does. Other subgraphs run as they are."""
    whole = []

    def run(*tensors):
        results = kernel(*tensors)
        return results if isinstance(results, tuple) else (results,)

    def target(module, examples):
        form = [each.shape for each in examples], [node.name for node in module.graph.nodes]
        whole.append(form)
        return run if form == whole[0] else module

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CULPA_PYTHON", "false")  # No worker starts, so the hunt stays here.
        return culpa.hunt(Lambda(reference), tuple(inputs), target=target, cache=False)


@pytest.mark.parametrize("route", [by_hook, by_golden, by_hunt])
@pytest.mark.parametrize("name", CASES)
def test_only_valid_answers_pass(name, route):
    inputs, reference, valid, invalid = CASES[name]
    report = route(valid, reference, inputs)

    assert report and not report.unchecked and not report.suspects, report
    assert route(invalid, reference, inputs).verdict == "fail"


def test_ties_that_are_defined_must_be_broken_so():
    def stable(x):
        return x.argsort(descending=True, stable=True)

    assert by_hook(last_first, stable, [TIED]).verdict == "fail"
    report = by_hook(lambda x: last_first(x)[:, 0], lambda x: x.argmax(-1), [TIED.int()])
    assert report.verdict == "fail"


@pytest.mark.parametrize("route", [by_hook, by_hunt])
def test_what_follows_from_a_hidden_tie_is_unchecked_and_the_rest_is_not(route):
    def reference(x, y):
        return y.gather(-1, x.topk(2).indices).sum(-1)

    def kernel(x, y):
        return y.gather(-1, last_first(x)[:, :2]).sum(-1)

    inputs = [edited(X, 0, 0), X]
    report = route(kernel, reference, inputs)
    assert report.verdict != "fail" and "leaves open" in str(report)
    assert route(lambda x, y: edited(kernel(x, y), 1, 0), reference, inputs).verdict == "fail"


def test_an_unsorted_top_k_on_real_back_ends(tmp_path):
    text = """g (float[16,64] x) => (float[16,8] values, int64[16,8] indices) <int64[1] k = {8}> {
      values, indices = TopK <sorted = 0> (x, k)
    }"""
    report = hunt(write(tmp_path, text, {"x": normal(16, 64)}), OPENVINO)
    assert (report["verdict"], report["unchecked"]) == ("pass", [])


BACK_END = """
from dataclasses import dataclass
from onnx.reference import ReferenceEvaluator

@dataclass
class Backend:
    def describe(self):
        return {"version": "1"}

    def compile(self, path, inputs, outputs):
        class Evaluator(ReferenceEvaluator):
            def _load_impl(self, node, input_types=None):
                usual = super()._load_impl(node, input_types)
                if node.op_type != "ScatterND":
                    return usual

                def _run(self, data, indices, updates, **attributes):
                    return usual._run(self, data, indices[::-1], updates[ORDER], **attributes)

                return type(usual.__name__, (usual,), {"_run": _run})

        evaluator = Evaluator(path)
        return lambda arrays: evaluator.run(outputs, dict(zip(inputs, arrays)))
"""


@pytest.mark.parametrize(("order", "guilty"), [("::-1", []), (":", [["put"]])])
def test_repeated_indices_in_onnx(order, guilty, tmp_path):
    """The back end writes backwards, and the faulty one pairs the updates wrongly."""
    text = """g (float[5,12] x, int64[5,1] i, float[5,12] u) => (float[5,12] y) {
      [put] s = ScatterND (x, i, u)
      y = Tanh (s)
    }"""
    (tmp_path / "backwards.py").write_text(BACK_END.replace("ORDER", order))
    inputs = {"x": normal(5, 12), "i": np.array([[3], [1], [3], [0], [3]]), "u": X.numpy()}
    report = hunt(write(tmp_path, text, inputs), tmp_path / "backwards.py")

    assert (nodes_of(report), report["verdict"]) == (guilty, "fail" if guilty else "pass")


SKIPS_ROUNDING = """
import onnx
from onnx.reference import ReferenceEvaluator

class Backend:
    def describe(self):
        return {"version": "1"}

    def compile(self, path, inputs, outputs):
        model = onnx.load(path)
        makers = {node.output[0]: node for node in model.graph.node}
        for node in model.graph.node:
            dequantise = makers.get(node.input[0]) if node.op_type == "Add" else None
            if quantise := dequantise and makers.get(dequantise.input[0]):
                node.input[0] = quantise.input[0]
        evaluator = ReferenceEvaluator(model)
        return lambda arrays: evaluator.run(outputs, dict(zip(inputs, arrays)))
"""


@pytest.mark.parametrize(("step", "verdict"), [(0.05, "pass"), (0.005, "fail")])
def test_a_rounding_may_be_left_out_but_not_a_clipping(step, verdict, tmp_path):
    text = f"""g (float[64] x) => (float[64] y) <float step = {{{step}}}, int8 zero = {{0}}> {{
      [round] q = QuantizeLinear (x, step, zero)
      d = DequantizeLinear (q, step, zero)
      y = Add (d, x)
    }}"""
    (tmp_path / "fusing.py").write_text(SKIPS_ROUNDING)
    report = hunt(write(tmp_path, text, {"x": normal(64)}, opset=21), tmp_path / "fusing.py")

    assert (report["verdict"], report["healed"]) == (verdict, verdict == "fail")
    notes = [note for each in report["suspects"] for note in each["notes"]]
    assert any("the rounding of 'round'" in note for note in notes) == (verdict == "pass")
