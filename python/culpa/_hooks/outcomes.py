"""Turns the eager outcome of a whole graph, and another's values, into a call for the judge."""

import json
from collections.abc import Mapping
from typing import Any

import torch

from culpa import _core
from culpa._hooks.call import UNKNOWN_SOURCE, Call
from culpa._observe.outcome import Outcome
from culpa._observe.source import Source


def call_for(
    name: str, actual: Mapping[str, Any], expected: Outcome, source: Source = UNKNOWN_SOURCE
) -> Call:
    """Of the tensors that both have."""
    labels = [k for k, each in expected.values.items() if k in actual and torch.is_tensor(each)]
    assert expected.tape is not None

    def rerun(_: list[Any], plan: _core.RerunPlan) -> list[Any]:
        return expected.rerun(labels, json.loads(plan.describe()), is_wide=False)

    return Call(
        0,
        name,
        actual=[actual[label].detach() for label in labels],
        expected=[expected.values[label].detach() for label in labels],
        labels=labels,
        source=source,
        rerun_with_plan=rerun,
        precision=expected.tape.precision(),
    )
