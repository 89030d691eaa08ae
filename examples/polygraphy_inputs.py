"""Hands each piece's inputs to Polygraphy, so that a `polygraphy run` line can be the check.

culpa hunt model.onnx \\
    --check polygraphy run {model} --onnxrt --data-loader-script examples/polygraphy_inputs.py
"""

import os
from collections.abc import Iterator
from typing import Any

import numpy as np


def load_data() -> Iterator[dict[str, Any]]:
    yield dict(np.load(os.environ["CULPA_INPUTS"]))
