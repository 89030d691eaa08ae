"""What is seen of an eager call, and how its tape is replayed."""

import pytest
import torch
from culpa._observe.outcome import observe_call, observe_copy
from culpa._observe.tape import Tape
from culpa._observe.tensors import copied, overlap

AMPLITUDES = {"bfloat16": 2, "float16": 2, "float32": 64, "float64": 64}
SMALL = {"seed": 0, "direction": 0, "amplitudes": AMPLITUDES}


def observed(function, *args):
    arguments = {f"input {k}": each for k, each in enumerate(args)}
    return observe_call(lambda: function(*args), arguments, function, Tape())


def replayed(outcome, plan=None, is_wide=False):
    labels = list(outcome.values)
    return dict(zip(labels, outcome.rerun(labels, plan, is_wide=is_wide), strict=True))


def test_a_replay_gives_the_same_values_and_changes_nothing():
    model = torch.nn.Sequential(torch.nn.BatchNorm1d(4), torch.nn.Dropout(), torch.nn.ReLU(True))
    outcome = observed(model, torch.randn(8, 4))
    before = copied(model.state_dict()), torch.get_rng_state()

    assert outcome.is_random
    assert outcome.written == [
        f"self.0.{name}" for name in ("running_mean", "running_var", "num_batches_tracked")
    ]
    torch.testing.assert_close(replayed(outcome), outcome.values, rtol=0, atol=0)
    replayed(outcome, SMALL)
    torch.testing.assert_close((model.state_dict(), torch.get_rng_state()), before, rtol=0, atol=0)


def test_writes_through_views_are_followed():
    def shuffle(x):
        x[1:].mul_(3)
        y = x.t().contiguous()
        y[0] += x[:, 1]
        return y[:, 1:]

    outcome = observed(shuffle, torch.randn(3, 3))

    assert list(outcome.values) == ["result", "input 0"]
    torch.testing.assert_close(replayed(outcome), outcome.values, rtol=0, atol=0)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32, torch.float64])
def test_only_rounded_results_move_and_by_one_unit_in_the_last_place(dtype):
    x = torch.rand(1000, dtype=torch.float64).add(3).to(dtype)
    outcome = observed(lambda x: (x / 3, x.flip(0), x * 0 + 1.5), x)
    moved = replayed(outcome, SMALL)

    steps = (moved["result[0]"] - x / 3) / torch.finfo(dtype).eps
    assert set(steps.tolist()) == {-1, 0, 1}
    assert moved["result[1]"].equal(x.flip(0))
    assert (moved["result[2]"] == 1.5).all()


def test_a_wide_replay_gives_the_float64_result():
    x = torch.randn(100).bfloat16()
    outcome = observed(lambda x: (x.exp() + 1).log().sum(), x)

    assert outcome.tape.precision() == "bfloat16"
    assert replayed(outcome, is_wide=True)["result"] == (x.double().exp() + 1).log().sum()


def test_gradients_have_the_noise_of_the_forward_pass():
    x = torch.randn(50, requires_grad=True)
    outcome = observe_copy(lambda x: x.exp(), [x], with_gradients=True, tape=Tape())
    gradient = outcome.values["gradient of input 0"]

    assert x.grad is None
    assert replayed(outcome)["gradient of input 0"].equal(gradient)
    assert 0 < (replayed(outcome, SMALL)["gradient of input 0"] / gradient - 1).abs().max() < 4e-7


def test_shared_memory_is_named():
    outcome = observed(lambda x: (x[1:], (y := x + 1), y.t(), x + 1), torch.randn(3, 3))

    assert list(outcome.aliases.values()) == ["input 0", "", "result[1]", ""]


def test_interleaved_slices_do_not_overlap():
    x = torch.zeros(4, 4)

    assert not overlap(x[:, :2], x[:, 2:])
    assert overlap(x[:, :3], x[:, 2:])


def test_copies_share_memory_as_their_originals_do():
    table = torch.zeros(3, 2)
    whole, rest = copied([table, table[1:]])
    whole += 1

    assert (rest.sum(), table.sum()) == (4, 0)


@pytest.mark.parametrize("draw", [torch.nn.functional.dropout, torch.rand_like, torch.randn_like])
def test_draws_do_not_depend_on_the_layout(draw):
    x, results = torch.rand(2, 3, 4, 5), []
    for layout in (torch.contiguous_format, torch.channels_last):
        torch.manual_seed(0)
        results.append(observed(draw, x.contiguous(memory_format=layout)).returned)

    assert results[0].equal(results[1])
