"""`culpa.find_culprits`, in place of litert-torch's."""

import inspect
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from support import modules
from support.command import LITERT_PYTHON
from support.modules import Lambda, aten, takes_cos_for_sin
from support.odd_ops import TwoAmongThirty, halve

import culpa
from culpa import _core

LITERT = f"litert:python={LITERT_PYTHON}"


def run(code, python=sys.executable):
    return subprocess.run([python, "-"], input=code, capture_output=True, text=True)


def test_one_op_and_its_code(capsys):
    model = Lambda(lambda x: halve(x + 1).exp())
    (culprit,) = culpa.find_culprits(model, (torch.zeros(3),), target=LITERT)

    assert modules.ops_in(culprit.graph_module) == [halve]
    assert culprit.graph is culprit.graph_module.graph
    assert culprit.graph_module(*culprit.inputs)[0].tolist() == [0.5] * 3
    assert "halve(x + 1)" in culprit.stack_traces[0]
    assert "odd.halve" in culprit.error
    assert culprit.print_code() is None
    assert capsys.readouterr().out == culprit.print_code(print_output=False) + "\n"
    assert "torch.tensor([1.0, 1.0, 1.0]" in culprit.print_readable(print_output=False)
    failed = run(culprit.code, LITERT_PYTHON)
    assert failed.returncode == 1
    assert culprit.error.splitlines()[0] in failed.stderr


def returns_inputs_and_repeats(x, y):
    a, b = halve(x), halve(y)
    return x, a, b, y, a, b


@pytest.mark.full
@pytest.mark.parametrize(
    ("forward", "count"),
    [
        (lambda x, y: halve(halve(x) + halve(x)), 3),
        (returns_inputs_and_repeats, 2),
        (lambda x, y: x + y, 0),
    ],
    ids=["thrice", "twice", "healthy"],
)
def test_each_use_is_a_culprit(forward, count):
    culprits = list(
        culpa.find_culprits(Lambda(forward), (torch.rand(10), torch.rand(10)), target=LITERT)
    )

    assert [modules.ops_in(culprit.graph_module) for culprit in culprits] == [[halve]] * count


@pytest.mark.full
def test_two_ops_among_thirty():
    report = culpa.hunt(TwoAmongThirty(), (torch.rand(10),), target=LITERT)

    assert [culprit.ops for culprit in report.culprits] == [["odd.halve.default"]] * 2
    assert report.compiles <= 6
    assert report.total_compiles <= 12


def test_its_signature_is_litert_torchs():
    parameters = list(inspect.signature(culpa.find_culprits).parameters.values())[:5]

    assert [(each.name, each.default) for each in parameters[2:]] == [
        ("max_granularity", None),
        ("runtime_errors", False),
        ("enable_fx_minifier_logging", False),
    ]
    assert [each.name for each in parameters[:2]] == ["torch_model", "args"]


@pytest.mark.full
def test_it_looks_only_as_far_as_it_is_asked_to():
    def compiler(module, inputs):
        ops = modules.ops_in(module)
        assert aten.tan.default not in ops, "no tangents"
        return (lambda *_: 1 / 0) if aten.exp.default in ops else takes_cos_for_sin(module, inputs)

    def found(**depth):
        model = Lambda(lambda x: x.sin().exp().tan().neg())
        return sorted(
            each.nodes[0]
            for each in culpa.find_culprits(model, (torch.rand(3),), target=compiler, **depth)
        )

    assert found() == ["tan"]
    assert found(runtime_errors=True) == ["exp", "tan"]
    assert found(numerics=True) == ["exp", "sin", "tan"]


def test_max_granularity_caps_pieces_and_the_generator_can_be_left(tmp_path):
    log = tmp_path / "sizes"

    def is_bad(module, _):
        with log.open("a") as file:
            print(len(modules.ops_in(module)), file=file)
        return aten.cos.default in modules.ops_in(module)

    culprits = culpa.find_culprits(TwoAmongThirty(), (torch.rand(2),), 4, predicate=is_bad)
    assert next(culprits).nodes == ["cos"]
    culprits.close()

    assert max(map(int, log.read_text().split())) == 4


@pytest.mark.full
def test_the_code_has_the_real_values_of_every_dtype_rank_and_stride():
    tensors = (
        torch.tensor(float("nan")),
        torch.rand(9, 20, dtype=torch.float64)[1::2, 3::3].t(),
        torch.rand(1, 3).expand(70, 3),
        torch.rand(0, 2),
        *(
            (torch.rand(3) * 9).to(dtype)
            for dtype in (torch.bfloat16, torch.float8_e4m3fn, torch.bool)
        ),
        torch.tensor([2**62 + 1, -5]),
        torch.tensor([1 + 2j]),
    )
    weight = torch.rand(100)

    def forward(*inputs):
        return torch.ops.odd.count([*inputs, weight])

    def is_bad(module, _):
        return torch.ops.odd.count.default in modules.ops_in(module)

    (culprit,) = culpa.find_culprits(Lambda(forward), tensors, predicate=is_bad)
    scope = {}
    exec(culprit.print_readable(print_output=False), scope)

    culpa.assert_close([scope["args"], culprit.inputs], [tensors, tensors], rtol=0, atol=0)
    assert [each.stride() for each in scope["args"][:3]] == [each.stride() for each in tensors[:3]]
    assert torch.equal(
        next(each for each in vars(scope["Model"]()).values() if torch.is_tensor(each)), weight
    )


def test_the_code_of_a_wrong_value_fails_in_the_same_way():
    model = Lambda(lambda x: x.exp().sin())
    (culprit,) = culpa.find_culprits(
        model, (torch.rand(99),), target=takes_cos_for_sin, numerics=True
    )

    assert (culprit.error, culprit.mismatch.elements) == (None, 99)
    assert "AssertionError: Tensor-likes are not close" in run(culprit.code).stderr


IN_A_SCRIPT = """
import torch
from culpa import find_culprits

library = torch.library.Library("script", "DEF")
library.define("odd(Tensor x) -> Tensor")
library.impl("odd", lambda x: x + 1 if x.max() > 10 else x.clone(), "CompositeExplicitAutograd")
library.impl("odd", torch.empty_like, "Meta")

class Model(torch.nn.Module):
    def forward(self, x):
        return torch.ops.script.odd(torch.ops.script.odd(x) + torch.ops.script.odd(x))

culprits = list(find_culprits(Model().eval(), (torch.rand(10),)))
assert [culprit.ops for culprit in culprits] == [["script.odd.default"]] * 3
try:
    exec(culprits[0].code, {"__name__": __name__})
except Exception as error:
    assert str(error).splitlines()[0] in culprits[0].error
    print("It failed in the same way.")
"""


@pytest.mark.full
def test_a_script_in_litert_torchs_own_environment(tmp_path, monkeypatch):
    package = tmp_path / "culpa"
    package.mkdir()
    for path in [*Path(culpa.__file__).parent.iterdir(), Path(_core.__file__)]:
        (package / path.name).symlink_to(path)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    finished = run(IN_A_SCRIPT, LITERT_PYTHON)

    assert "It failed in the same way." in finished.stdout, finished.stderr
