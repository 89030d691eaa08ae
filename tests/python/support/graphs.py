"""Small models, written in ONNX's text format."""

import numpy as np
import onnx.parser

from support.cases import save

# OpenVINO saturates where uint8 subtraction should wrap round, on every version in the tests.
OPENVINO = "openvino:precision=f32"
BYTES = {"a": np.array([5, 200, 250, 0], np.uint8), "b": np.array([10, 100, 10, 50], np.uint8)}


def parse(text, opset=18, domains=""):
    return onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["": {opset}{domains}]>\n{text}'
    )


def write(folder, text, inputs, **options):
    return save(parse(text, **options), inputs, folder)


def normal(*shape, dtype=np.float32, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(dtype)


def chain(folder, length, special=None, op="Neg"):
    """Nodes n0, n1, ... in a row, with other ops at the positions in `special`."""
    ops = [(special or {}).get(k, op) for k in range(length)]
    body = "\n".join(f"[n{k}] v{k + 1} = {each} (v{k})" for k, each in enumerate(ops))
    return write(folder, f"g (float[8] v0) => (float[8] v{length}) {{ {body} }}", {"v0": normal(8)})
