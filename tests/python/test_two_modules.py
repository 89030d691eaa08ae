"""`reference_model=` on PyTorch modules, with the rewrite of a language model in examples/."""

import copy
import ctypes
import functools

import numpy as np
import pytest
import torch
from support.command import ROOT, report_of
from torch import nn

import culpa

PORT = ROOT / "examples" / "port.py"
LAYERS = 3


def port(*edits):
    """The example's definitions, with pieces of its text replaced."""
    text = PORT.read_text()
    for old, new in edits:
        assert text.count(old) == 1
        text = text.replace(old, new)
    names = {}
    exec(compile(text, str(PORT), "exec"), names)
    return names


@functools.cache
def original(attention="eager"):
    return port()["original"](num_hidden_layers=LAYERS, attn_implementation=attention)


def hunt_rewrite(*edits):
    model, args = port(*edits)["rewrite"](num_hidden_layers=LAYERS)
    return culpa.hunt(model, args, reference_model=original()[0])


def modules_of(report):
    return [{each.module for each in culprit.details} for culprit in report.culprits]


def in_each_block(path):
    return [{f"blocks.{k}.{path}"} for k in range(LAYERS)]


def in_block_1(name, weight):
    old = "    return weights\n"
    return (
        old,
        f"    w = weights['blocks.1.{name}']\n    weights['blocks.1.{name}'] = {weight}\n{old}",
    )


def test_eager_attention_passes_against_sdpa():
    report = culpa.hunt(*original("sdpa"), reference_model=original()[0])
    assert report and report.matched.model.matched > 0.8 * report.matched.model.nodes


def test_the_rewrite_passes():
    assert hunt_rewrite()


@pytest.mark.full
def test_the_whole_rewrite_passes_from_the_command_line():
    report = report_of("hunt", f"{PORT}:rewrite", "--reference-model", f"{PORT}:original")
    assert report["verdict"] == "pass"


@pytest.mark.full
def test_an_onnx_export_passes_and_a_changed_one_does_not(tmp_path):
    import onnx

    model, args = original()
    path = tmp_path / "model.onnx"
    torch.onnx.export(model, args, path, external_data=False, verbose=False)
    assert culpa.hunt(path, args, reference_model=model)

    changed = onnx.load(path)
    node = [each for each in changed.graph.node if each.op_type == "Sigmoid"][1]
    node.op_type = "Softsign"
    (culprit,) = culpa.hunt(changed, args, reference_model=model).culprits
    assert node.name in culprit.nodes and len(culprit.nodes) <= 2
    assert [each.module for each in culprit.counterpart_details] == ["model.layers.1.mlp.act_fn"]


EPSILON = "config.rms_norm_eps", "1e-6"
RELU = "nn.SiLU()", "nn.ReLU()"
TRANSPOSED = in_block_1("attention.out.weight", "w.T")
FAULTS = {
    "relu": (RELU, in_each_block("feed_forward.activation"), "relu"),
    "tanh-gelu": (
        ("nn.SiLU()", "nn.GELU('tanh')"),
        in_each_block("feed_forward.activation"),
        "gelu",
    ),
    "no-scale": ((" / self.depth**0.5", ""), in_each_block("attention"), "0.125"),
    "interleaved-rope": (
        (
            "x.chunk(2, -1)\n        return torch.cat",
            "x[..., ::2], x[..., 1::2]\n        return torch.cat",
        ),
        2 * in_each_block("attention.rotary"),
        "",
    ),
    "mask": (("triu(1)", "triu(2)"), in_each_block("attention"), ""),
    "transposed": (TRANSPOSED, [{"blocks.1.attention.out"}], "is transposed"),
    "transposed-query": (
        in_block_1("attention.qkv.weight", "torch.cat([w[:576].T, w[576:]])"),
        [{"blocks.1.attention.qkv", "blocks.1.attention"}],
        "(rows 0 to 575) is transposed",
    ),
    "norm-not-loaded": (
        in_block_1("norm2.gain", "torch.ones_like(w)"),
        [{"blocks.1.norm2"}],
        "is 1 throughout, so it was probably not loaded",
    ),
    "swapped": (
        in_block_1("norm2.gain", "weights['blocks.1.norm1.gain']"),
        [{"blocks.1.norm2"}],
        "was swapped: it holds the reference's 'w_model_layers_1_input_layernorm_weight'",
    ),
    "heads-not-transposed": (
        ("mixed.transpose(1, 2).flatten(2)", "mixed.reshape(batch, length, -1)"),
        in_each_block("attention"),
        "",
    ),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_in_the_rewrite_is_named_by_its_module(name):
    edit, modules, words = FAULTS[name]
    report = hunt_rewrite(edit)

    assert sorted(map(sorted, modules_of(report))) == sorted(map(sorted, modules)), str(report)
    assert report.healed and words in " ".join(report.culprits[0].notes), str(report)
    assert str(PORT) in report.culprits[0].details[-1].source


def test_a_wrong_epsilon_is_named_where_it_matters():
    report = hunt_rewrite(EPSILON)

    assert report.healed and modules_of(report)[0] == {"blocks.0.norm1"}, str(report)
    assert all("norm" in module for modules in modules_of(report) for module in modules)
    assert "other=1e-06 where the reference has other=1e-05" in report.culprits[0].notes[0]


def test_two_faults_both_come_out():
    report = hunt_rewrite(RELU, TRANSPOSED)
    activations = in_each_block("feed_forward.activation")

    assert modules_of(report) == [activations[0], {"blocks.1.attention.out"}, *activations[1:]]
    assert [each.group for each in report.culprits] == [1, 2, 1, 1] and report.healed


def perceptron(activation):
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(16, 32), activation, nn.Linear(32, 16), nn.LayerNorm(16)).eval()


X = torch.from_numpy(np.random.default_rng(0).standard_normal((4, 16), np.float32))


def test_tanh_gelu_for_gelu_and_a_bias_that_was_not_loaded():
    model = perceptron(nn.GELU("tanh"))
    nn.init.zeros_(model[2].bias)
    report = culpa.hunt(model, (X,), reference_model=perceptron(nn.GELU()))

    assert modules_of(report) == [{"1"}, {"2"}], str(report)
    assert "approximate=tanh" in report.culprits[0].notes[0]
    assert "'w_2_bias' is 0 throughout" in report.culprits[1].notes[0]


class Branching(nn.Module):
    """It cannot be exported, and it counts its calls."""

    def __init__(self, factor):
        super().__init__()
        self.inner, self.factor = perceptron(nn.ReLU()), factor
        self.register_buffer("calls", torch.zeros(1))

    def forward(self, x):
        self.calls += 1
        y = self.inner(x) + self.calls
        return y.sin() if x.sum() > 0 else (y * self.factor).cos()


def test_a_module_that_cannot_be_exported_is_compared_on_each_branch():
    model, reference = Branching(3), Branching(2)
    assert culpa.hunt(model, (X.abs(),), reference_model=reference)

    samples = [{"x": X.abs()}, {"x": -X.abs()}]
    report = culpa.hunt(model, (X.abs(),), reference_model=reference, inputs=samples)
    assert [each.ops for each in report.culprits] == [["aten.mul.Tensor"]]
    assert "scaled by 1.5" in report.culprits[0].notes[-1]
    assert model.calls.item() == reference.calls.item() == 0


def test_a_half_precision_port_is_held_to_its_own_rounding():
    reference = perceptron(nn.GELU())

    def in_half(model):
        half = copy.deepcopy(model).half()
        return culpa.hunt(lambda x: half(x.half()), (X,), reference_model=reference)

    assert in_half(reference)
    assert [each.ops for each in in_half(perceptron(nn.ReLU())).culprits] == [["aten.relu.default"]]


def test_a_recurrent_layer_with_no_dropout_is_not_random():
    reference = nn.LSTM(16, 8, 2)
    model = copy.deepcopy(reference)
    nn.init.zeros_(model.bias_hh_l1)

    assert "'w_bias_hh_l1' is 0 throughout" in str(
        culpa.hunt(model, (X,), reference_model=reference)
    )


@pytest.mark.parametrize(("kernel", "verdict"), [(np.tanh, "pass"), (np.sin, "fail")])
def test_a_kernel_that_writes_behind_pytorchs_back_is_judged_by_what_it_wrote(kernel, verdict):
    def ported(x):
        out = torch.zeros_like(x)
        ctypes.memmove(out.data_ptr(), kernel(X.numpy()).tobytes(), out.nbytes)
        return out.add_(1)

    report = culpa.hunt(ported, (X,), reference_model=lambda x: x.tanh() + 1)
    assert report.verdict == verdict and "outside PyTorch" in report.notes[0]


def test_control_flow_operators_and_a_write_to_an_input():
    def branching(x):
        return torch.cond(x.sum() > 0, lambda x: x.sin(), lambda x: x.cos(), (x,))

    assert culpa.hunt(branching, (X.abs(),), reference_model=lambda x: x.sin())
    before = X.clone()
    assert culpa.hunt(lambda x: x.relu_() * 2, (X,), reference_model=lambda x: x.relu() * 2)
    assert torch.equal(X, before)
