"""Every form that a PyTorch model takes is traced, cut and searched."""

import copy
import subprocess
import sys
from pathlib import Path
from unittest import mock

import pytest
import torch
from culpa._torch import capture
from support import modules, odd_ops
from support.command import error_of, report_of, reproduce
from support.modules import Lambda, aten, takes_cos_for_sin

import culpa


def ops_of(report):
    return [culprit.ops for culprit in report.culprits]


class Everything(torch.nn.Module):
    """Views, writes through them, state, tuples, subgraphs, randomness and plain arguments."""

    def __init__(self):
        super().__init__()
        self.norm = torch.nn.LayerNorm(4)
        self.register_buffer("calls", torch.zeros(4))
        self.scale = torch.rand(4, 3).t()

    def forward(self, batch, factor, *, name):
        x, (image, index) = batch["x"], batch["rest"]
        self.calls.add_(1)
        y = torch.zeros(3, 4)
        row = y[1]
        y[:, 1:] = x[:, :-1]
        x.mul_(2)
        row += self.calls
        values, order = torch.sort(y * self.scale, dim=1, descending=name == "$i0")
        left, _ = values.chunk(2, dim=1)
        with torch.autocast("cpu", torch.bfloat16):
            small = x @ x.t()
        branch = torch.cond(x.sum() > 0, lambda t: t + 1, lambda t: t - 1, (left.clone(),))
        noisy = self.norm(y + torch.randn(4)).masked_fill(order == 0, float("-inf"))
        return {"a": torch.sin(branch * factor) + row[index], "b": (noisy, small, image.relu())}


def everything():
    image = torch.randn(1, 2, 3, 3).contiguous(memory_format=torch.channels_last)
    batch = {"x": torch.randn(3, 4), "rest": (image, torch.tensor(2))}
    return Everything(), (batch, 0.5), {"name": "$i0"}


def test_a_model_with_everything_is_cut_faithfully_and_left_unchanged(tmp_path):
    model, args, kwargs = everything()
    before = copy.deepcopy((model.state_dict(), args)), torch.get_rng_state()
    report = culpa.hunt(
        model, args, kwargs=kwargs, target=takes_cos_for_sin, out=tmp_path / "found"
    )

    assert ops_of(report) == [["aten.sin.default"]], report
    assert "torch.sin(branch * factor)" in report.culprits[0].details[0].source
    assert (report.healed, report.isolated, report.suspects) == (True, True, [])
    assert [entry.name for entry in report.unchecked] == ["randn"]
    culpa.assert_close(((model.state_dict(), args), torch.get_rng_state()), before, rtol=0, atol=0)
    assert reproduce(tmp_path / "found" / "culprit-1").returncode == 1


def test_a_piece_keeps_strides_and_one_node_stands_for_its_getitems():
    def is_bad(module, inputs):
        maxima = module.graph.find_nodes(op="call_function", target=aten.max.dim)
        return any(not node.args[0].meta["val"].is_contiguous() for node in maxima)

    model = Lambda(lambda x: sum(x.permute(2, 0, 1).exp().max(dim=1)))
    (culprit,) = culpa.find_culprits(model, (torch.randn(2, 3, 4),), predicate=is_bad)

    assert culprit.ops == ["aten.max.dim"]
    assert culprit.inputs[0].stride() == (1, 12, 4)


def test_dynamic_shapes_are_passed_on():
    def is_bad(module, _):
        sizes = [node.meta["val"].shape[0] for node in module.graph.find_nodes(op="placeholder")]
        return aten.cos.default in modules.ops_in(module) and isinstance(sizes[0], torch.SymInt)

    model, args = Lambda(lambda x: x.view(x.shape[0] * 2).exp().cos().neg()), (torch.randn(5, 2),)
    dynamic = ({0: torch.export.Dim("rows")},)

    report = culpa.hunt(model, args, predicate=is_bad, dynamic_shapes=dynamic)
    assert ops_of(report) == [["aten.cos.default"]]


def test_a_saved_program(tmp_path):
    program = torch.export.export(torch.nn.Linear(3, 2), (torch.randn(4, 3),))
    torch.export.save(program, tmp_path / "model.pt2")

    report = report_of("check", tmp_path / "model.pt2", "--target", "eager")
    assert [(row["op"], row["verdict"]) for row in report["rows"]] == [
        ("aten.linear.default", "pass")
    ]


def test_what_cannot_travel_runs_here_and_is_reported():
    @torch.library.custom_op("odd::local_sin", mutates_args=())
    def local_sin(x: torch.Tensor) -> torch.Tensor:
        return x.sin()

    local_sin.register_fake(torch.empty_like)
    model = Lambda(lambda x: odd_ops.halve(local_sin(x)).sin())
    report = culpa.hunt(model, (torch.randn(3),), target=takes_cos_for_sin)

    assert (ops_of(report), report.isolated) == ([["aten.sin.default"]], False)


def data_dependent(x):
    y = x.exp()
    return y.sin() if y.sum() > 0 else y


def test_a_model_that_cannot_be_exported_is_a_value_error_with_its_cause():
    with pytest.raises(ValueError, match="cannot be exported") as raised:
        culpa.hunt(Lambda(data_dependent), (torch.randn(3),), target="tvm")

    assert "data-dependent" in str(raised.value.__cause__)


def test_on_inductor_each_captured_graph_is_hunted():
    report = culpa.hunt(Lambda(data_dependent), (torch.randn(3),), target="inductor")

    assert (report.verdict, report.node_count) == ("pass", 4), report
    assert "Dynamo captured 2 graphs" in report.notes[0]


@pytest.mark.parametrize(
    ("source", "name", "cause"),
    [
        ("", "model.py", "model.py:build"),
        ("def build(): return 7", "model.py:build", "expected (module, args)"),
    ],
)
def test_bad_model_files(source, name, cause, tmp_path):
    (tmp_path / "model.py").write_text(source)

    assert cause in error_of("hunt", tmp_path / name, "--target", "eager")


# An op that is right in eager, and that Inductor lowers to twice its value.
DOUBLED = """
import torch
from torch._inductor import lowering

@torch.library.custom_op("doubled::slope", mutates_args=())
def slope(x: torch.Tensor) -> torch.Tensor:
    return x.cos()

@torch.library.custom_op("doubled::wave", mutates_args=())
def wave(x: torch.Tensor) -> torch.Tensor:
    return x.sin()

slope.register_fake(torch.empty_like)
wave.register_fake(torch.empty_like)
wave.register_autograd(
    lambda context, gradient: gradient * slope(*context.saved_tensors),
    setup_context=lambda ctx, inputs, output: ctx.save_for_backward(*inputs),
)
twice = lambda x: lowering.lowerings[torch.ops.aten.add.Tensor](x, x)
lowering.register_lowering(torch.ops.doubled.slope.default)(twice)

class Model(torch.nn.Linear):
    def forward(self, x):
        return wave(super().forward(x))

def build():
    return Model(3, 3), (torch.randn(2, 3),)
"""


@pytest.mark.full
def test_backward_finds_a_wrong_gradient(tmp_path):
    (tmp_path / "doubled.py").write_text(DOUBLED)
    report = report_of("hunt", f"{tmp_path}/doubled.py:build", "--target", "inductor", "--backward")

    (culprit,) = report["culprits"]
    assert culprit["ops"] == ["doubled.slope.default"]
    assert culprit["passes"] == ["lowering:doubled.slope.default"]
    assert report["healed"]


@pytest.mark.full
def test_the_compile_back_end_hunts_a_wrong_graph_and_goes_on_in_eager(tmp_path):
    (tmp_path / "doubled.py").write_text(DOUBLED)
    program = """
import torch, doubled
x = torch.randn(5)
wrong = torch.compile(lambda x: doubled.slope(x) + 1, backend="culpa", options={"out": "found"})
assert torch.equal(wrong(x), x.cos() + 1) and torch.equal(wrong(x), x.cos() + 1)
right = torch.compile(lambda x: x.add_(1) * 2, backend="culpa")
torch.testing.assert_close(right(x.clone()), 2 * x + 2)
"""
    run = subprocess.run(
        [sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True
    )

    assert run.returncode == 0, run.stderr
    assert run.stderr.count("Culprit 1: wrong values") == 1
    assert "doubled.slope.default node" in run.stderr
    assert [path.name for path in (tmp_path / "found").iterdir()] == ["graph-1"]


def compile_with_culpa(function, inductor, monkeypatch):
    """With `inductor`, a function of a graph, in place of the one in this process."""
    lookup = torch._dynamo.lookup_backend
    monkeypatch.setattr(
        torch._dynamo,
        "lookup_backend",
        lambda name: (
            (lambda graph, *_, **__: inductor(graph)) if name == "inductor" else lookup(name)
        ),
    )
    torch.compiler.reset()
    return torch.compile(function, backend="culpa")


@pytest.mark.parametrize(("units", "hunts"), [(2, 0), (28, 1)])
def test_the_compile_back_end_hunts_what_the_judge_does_not_pass(units, hunts, monkeypatch):
    def off(graph):
        return lambda *inputs: [y + units * torch.finfo().eps for y in graph(*inputs)]

    hunt = mock.Mock(return_value=mock.Mock(verdict="pass"))
    monkeypatch.setattr("culpa._torch.dynamo.hunt", hunt)
    # These are exact, so the noise is half a unit in the last place, and 32 times that is healthy.
    compile_with_culpa(lambda x: x + 1, off, monkeypatch)(torch.arange(1024) / 1024)

    assert hunt.call_count == hunts


def test_the_compile_back_end_leaves_random_numbers_as_they_were(monkeypatch):
    def noisy(x):
        return x + torch.rand_like(x)

    results = []
    for function in (noisy, compile_with_culpa(noisy, lambda graph: graph, monkeypatch)):
        torch.manual_seed(0)
        results.append([function(torch.ones(4)) for _ in range(2)])

    torch.testing.assert_close(*results, rtol=0, atol=0)


def test_the_compile_back_end_drops_a_wrong_graph_that_the_hunt_passes(monkeypatch, capsys):
    def wrong_from_eight_on(graph):
        return lambda *inputs: [y + (len(y) >= 8) for y in graph(*inputs)]

    monkeypatch.setattr("culpa._torch.dynamo.hunt", lambda *_, **__: mock.Mock(verdict="pass"))
    compiled = compile_with_culpa(lambda x: x * 2, wrong_from_eight_on, monkeypatch)
    for length in (3, 5, 5):
        compiled(torch.ones(length))
    with pytest.warns(match="now runs in eager"):
        assert (compiled(torch.ones(8)) == 2).all()

    lines = capsys.readouterr().err.splitlines()
    assert [line.partition("results as eager on ")[2] for line in lines] == [
        "float32[3].",
        "float32[5].",
    ]


def test_the_compile_back_end_checks_gradients(monkeypatch):
    def doubling_gradients(graph):
        return lambda *inputs: [2 * y - y.detach() for y in graph(*inputs)]

    monkeypatch.setattr("culpa._torch.dynamo.hunt", lambda *_, **__: mock.Mock(verdict="pass"))
    x = torch.ones(4, requires_grad=True)
    with pytest.warns(match="gradient of input 0"):
        compile_with_culpa(lambda x: x * 3, doubling_gradients, monkeypatch)(x).sum().backward()

    assert (x.grad == 3).all()


@pytest.mark.full
def test_the_compile_back_end_hunts_a_planted_lowering_once(monkeypatch, capsys):
    from torch._inductor.lowering import lowerings

    monkeypatch.setitem(lowerings, aten.tanh.default, lowerings[aten.sin.default])
    x, compiled = torch.randn(8), torch.compile(lambda x: x.tanh(), backend="culpa")
    with torch.compiler.config.patch(cache_key_tag="sine-for-tanh"), pytest.warns(match="in eager"):
        assert all(compiled(x).equal(x.tanh()) for _ in range(3))

    assert capsys.readouterr().err.count("Culprit 1") == 1


@pytest.mark.full
def test_a_hunt_sees_a_custom_pass_of_this_process():
    def sine_for_tanh(graph):
        for node in graph.find_nodes(op="call_function", target=aten.tanh.default):
            node.target = aten.sin.default

    model = torch.nn.Sequential(torch.nn.BatchNorm1d(4), torch.nn.Tanh())
    before = copy.deepcopy(model.state_dict())
    with torch._inductor.config.patch(post_grad_custom_post_pass=sine_for_tanh):
        report = culpa.hunt(model, (torch.randn(8, 4),), target="inductor")

    (culprit,) = report.culprits
    assert (culprit.ops, culprit.details[0].module) == (["aten.tanh.default"], "1")
    assert culprit.passes[0] == "torch._inductor.config.post_grad_custom_post_pass=None"
    culpa.assert_close(model.state_dict(), before, rtol=0, atol=0)


@pytest.mark.full
def test_inputs_that_share_memory_keep_doing_so(tmp_path):
    model, table = Lambda(lambda table, rest: (table.mul_(2), rest[0])[1]), torch.randn(3, 5)
    report = culpa.hunt(model, (table, table[1:]), target="inductor", out=tmp_path / "found")

    assert ops_of(report) == [["aten.mul_.Tensor", "aten.select.int"]], report
    assert report.culprits[0].stage == "aot_eager"
    assert reproduce(tmp_path / "found" / "culprit-1").returncode == 1


def test_backward_ops_keep_their_lines_in_autocast_and_past_a_graph_break():
    def broken(x):
        with torch.autocast("cpu", torch.bfloat16):
            y = x.sin()
        return y.exp() if y.sum() > -99 else y

    x = torch.randn(3, requires_grad=True)
    captured = capture.capture(capture.ModelAndInputs(broken, x), "inductor", with_gradients=True)
    sources = {call.op: call.source for trace in captured.traces for call in trace.calls}

    assert (len(captured.traces), captured.unchecked) == (2, [])
    assert sources["aten.cos.default"].endswith("y = x.sin()")
    assert sources["aten.mul.Tensor"].endswith("return y.exp() if y.sum() > -99 else y")


@pytest.mark.full
def test_no_saved_statistic_is_accused():
    model = Path(__file__).with_name("scripts") / "autocast_training.py"
    report = report_of("hunt", f"{model}:build", "--target", "inductor", "--backward")

    assert report["verdict"] == "pass"


def with_control_flow(kind):
    from torch._higher_order_ops import scan, while_loop

    def step(h, x):
        h = (h + x).sin()
        return h, h.clone()

    return Lambda(
        {
            "cond": lambda x: torch.cond(x.sum() > -99, lambda t: t.sin() * 2, torch.neg, (x,)),
            "scan": lambda x: scan(step, torch.zeros(3), x)[1],
            "while_loop": lambda x: while_loop(
                lambda i, _: i < 3, lambda i, t: (i + 1, t.sin() * 2), (torch.tensor(0), x)
            )[1],
        }[kind]
    )


@pytest.mark.full
@pytest.mark.parametrize("kind", ["cond", "scan", "while_loop"])
def test_the_body_of_control_flow_is_searched(kind):
    def takes_cos_in_bodies(module, inputs):
        for each in module.modules():
            takes_cos_for_sin(each, inputs)
        return module

    report = culpa.hunt(with_control_flow(kind), (torch.randn(4, 3),), target=takes_cos_in_bodies)

    assert ops_of(report) == [["aten.sin.default"]], report
    assert report.culprits[0].within == [kind]
    assert report.culprits[0].details[0].source.startswith(__file__)


@pytest.mark.full
@pytest.mark.parametrize("kind", ["scan", "while_loop"])
def test_inductor_takes_control_flow_as_it_is_written(kind):
    report = culpa.hunt(with_control_flow(kind), (torch.randn(4, 3),), target="inductor")

    assert report.verdict == "pass", report
