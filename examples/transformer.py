"""Builds a transformer encoder that ONNX Runtime 1.32.0 miscompiles.

One of its hand-written RMS norms takes a mean without keeping the axis. The activation is square,
so that is still a valid graph: the mean broadcasts along columns. ONNX Runtime's
SimplifiedLayerNormFusion overlooks `keepdims` and replaces it with a norm along rows.
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt
import onnx
from onnx import TensorProto, helper, numpy_helper

LAYERS = 8
HEADS = 4
WIDTH = 96
TOKENS = WIDTH
VOCABULARY = 1000

MISCOMPILED_NORM = "layer.3/feed_forward/norm"
GUILTY_NODES = [
    f"{MISCOMPILED_NORM}/{step}"
    for step in ("square", "mean", "add_epsilon", "root", "divide", "scale")
]


class Encoder:
    """A pre-norm encoder with seeded weights. Its methods add nodes and return a value's name."""

    def __init__(self, healthy: bool) -> None:
        self.healthy = healthy
        self.random = np.random.default_rng(0)
        self.nodes: list[onnx.NodeProto] = []
        self.constants: dict[str, onnx.TensorProto] = {}

    def build(self) -> onnx.ModelProto:
        x = self.embed("embedding", "input_ids")
        bias = self.padding_bias("padding", "attention_mask")
        for layer in range(LAYERS):
            x = self.attention(f"layer.{layer}/attention", x, bias)
            x = self.feed_forward(f"layer.{layer}/feed_forward", x)
        self.rms_norm("final_norm", x)
        self.nodes[-1].output[0] = "hidden_states"

        describe = helper.make_tensor_value_info
        graph = helper.make_graph(
            self.nodes,
            "encoder",
            [
                describe("input_ids", TensorProto.INT64, [1, TOKENS]),
                describe("attention_mask", TensorProto.INT64, [1, TOKENS]),
            ],
            [describe("hidden_states", TensorProto.FLOAT, [1, TOKENS, WIDTH])],
            list(self.constants.values()),
        )
        return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 17)])

    def embed(self, name: str, ids: str) -> str:
        # As in a trained model, some tokens have much longer vectors than others.
        lengths = self.random.lognormal(sigma=0.5, size=(VOCABULARY, 1))
        words = lengths * self.random.normal(size=(VOCABULARY, WIDTH))
        positions = self.random.normal(scale=0.2, size=(TOKENS, WIDTH))
        x = self.op("Gather", f"{name}/look_up", self.constant(f"{name}/words", words), ids)
        return self.op("Add", f"{name}/place", x, self.constant(f"{name}/positions", positions))

    def padding_bias(self, name: str, mask: str) -> str:
        x = self.op("Cast", f"{name}/to_float", mask, to=TensorProto.FLOAT)
        x = self.op("Sub", f"{name}/invert", self.constant("one", 1), x)
        return self.op("Mul", f"{name}/bias", x, self.constant("masked_score", -1e4))

    def attention(self, name: str, residual: str, bias: str) -> str:
        x = self.rms_norm(f"{name}/norm", residual)
        query = self.project_heads(f"{name}/query", x, order=[0, 2, 1, 3])
        key = self.project_heads(f"{name}/key", x, order=[0, 2, 3, 1])
        value = self.project_heads(f"{name}/value", x, order=[0, 2, 1, 3])
        x = self.op("MatMul", f"{name}/scores", query, key)
        x = self.op("Mul", f"{name}/scale", x, self.constant("score_scale", (HEADS / WIDTH) ** 0.5))
        x = self.op("Add", f"{name}/mask", x, bias)
        x = self.op("Softmax", f"{name}/softmax", x, axis=-1)
        x = self.op("MatMul", f"{name}/context", x, value)
        x = self.op("Transpose", f"{name}/tokens_first", x, perm=[0, 2, 1, 3])
        shape = self.constant("merged_shape", [1, TOKENS, WIDTH], np.int64)
        x = self.op("Reshape", f"{name}/merge_heads", x, shape)
        x = self.linear(f"{name}/output", x, WIDTH, WIDTH, gain=0.5)
        return self.op("Add", f"{name}/residual", residual, x)

    def project_heads(self, name: str, x: str, order: list[int]) -> str:
        x = self.linear(name, x, WIDTH, WIDTH)
        shape = self.constant("split_shape", [1, TOKENS, HEADS, WIDTH // HEADS], np.int64)
        x = self.op("Reshape", f"{name}/split_heads", x, shape)
        return self.op("Transpose", f"{name}/heads_first", x, perm=order)

    def feed_forward(self, name: str, residual: str) -> str:
        x = self.rms_norm(f"{name}/norm", residual)
        x = self.linear(f"{name}/up", x, WIDTH, 4 * WIDTH)
        x = self.op("Mul", f"{name}/silu", x, self.op("Sigmoid", f"{name}/sigmoid", x))
        x = self.linear(f"{name}/down", x, 4 * WIDTH, WIDTH)
        return self.op("Add", f"{name}/residual", residual, x)

    def rms_norm(self, name: str, x: str) -> str:
        keepdims = self.healthy or name != MISCOMPILED_NORM
        weight = self.constant(f"{name}/weight", self.random.normal(1, 0.1, WIDTH))
        y = self.op("Pow", f"{name}/square", x, self.constant("two", 2))
        y = self.op("ReduceMean", f"{name}/mean", y, axes=[-1], keepdims=int(keepdims))
        y = self.op("Add", f"{name}/add_epsilon", y, self.constant("epsilon", 1e-5))
        y = self.op("Sqrt", f"{name}/root", y)
        y = self.op("Div", f"{name}/divide", x, y)
        return self.op("Mul", f"{name}/scale", y, weight)

    def linear(self, name: str, x: str, inputs: int, outputs: int, gain: float = 1) -> str:
        weight = self.random.normal(scale=gain / inputs**0.5, size=(inputs, outputs))
        bias = self.random.normal(scale=0.02, size=outputs)
        x = self.op("MatMul", f"{name}/matmul", x, self.constant(f"{name}/weight", weight))
        return self.op("Add", f"{name}/add_bias", x, self.constant(f"{name}/bias", bias))

    def constant(self, name: str, values: npt.ArrayLike, dtype: npt.DTypeLike = np.float32) -> str:
        self.constants[name] = numpy_helper.from_array(np.asarray(values, dtype), name)
        return name

    def op(self, op_type: str, name: str, *inputs: str, **attributes: Any) -> str:
        output = f"{name}:0"
        self.nodes.append(helper.make_node(op_type, inputs, [output], name, **attributes))
        return output


def write(folder: Path, healthy: bool = False) -> None:
    """Writes model.onnx and inputs.npz. The healthy twin differs only in that one `keepdims`."""
    ids = np.random.default_rng(1).integers(VOCABULARY, size=(1, TOKENS), dtype=np.int64)
    folder.mkdir(parents=True, exist_ok=True)
    onnx.save(Encoder(healthy).build(), folder / "model.onnx")
    np.savez(folder / "inputs.npz", input_ids=ids, attention_mask=np.ones_like(ids))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where to write model.onnx and inputs.npz")
    parser.add_argument("--healthy", action="store_true", help="leave the miscompiled pattern out")
    arguments = parser.parse_args()
    write(arguments.folder, arguments.healthy)


if __name__ == "__main__":
    main()
