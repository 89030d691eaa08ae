"""Models that are large in one way, and the memory that culpa's own process takes on them."""

import json
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper

from support.cases import ONNX_CASES, save
from support.command import CULPA
from support.graft import graft
from support.graphs import normal

BUG = ONNX_CASES["ort-layernorm-keepdims-off"]


def _model(nodes, shape, weights):
    x, y = (
        helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)
        for name in ("v0", nodes[-1].output[0])
    )
    graph = helper.make_graph(nodes, "large", [x], [y], weights)
    return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 17)])


def _steps(ops):
    return [
        helper.make_node(op, [f"v{k}", *more], [f"v{k + 1}"], f"n{k}")
        for k, (op, *more) in enumerate(ops)
    ]


def heavy(folder, layers, side=4096):
    """Layers of 64 MiB each, and the bug. Gives the model and its guilty nodes."""
    weights = [
        TensorProto(name=f"w{k}", data_type=TensorProto.FLOAT, dims=[side, side])
        for k in range(layers)
    ]
    ops = [op for k in range(layers) for op in (("MatMul", f"w{k}"), ("Tanh",))]
    host = save(_model(_steps(ops), [2, side], weights), {"v0": normal(2, side)}, folder / "host")
    saved, guilty = graft(host, [BUG], folder)

    model, matrix = onnx.load(saved.model), normal(side, side) / np.float32(side**0.5)
    with (folder / "weights").open("wb") as file:
        for k, weight in enumerate(model.graph.initializer[:layers]):
            place = {"location": "weights", "offset": file.tell(), "length": matrix.nbytes}
            weight.data_location = TensorProto.EXTERNAL
            for key, value in place.items():
                weight.external_data.add(key=key, value=str(value))
            np.roll(matrix, k, 0).tofile(file)
    saved.model.write_bytes(model.SerializeToString())
    return saved, guilty


def wide(folder, length, rows):
    """Every value has `rows` times 64 elements."""
    weight = onnx.numpy_helper.from_array(normal(64, 64) / 8, "w")
    ops = [[("MatMul", "w"), ("Sin",), ("Neg",), ("Tanh",)][k % 4] for k in range(length)]
    host = save(
        _model(_steps(ops), [rows, 64], [weight]), {"v0": normal(rows, 64)}, folder / "host"
    )
    return graft(host, [BUG], folder)


def run_watched(*arguments):
    """The report; and of culpa's process, its peak memory besides mapped files, and CPU time."""
    with tempfile.TemporaryFile() as output:
        process = subprocess.Popen([CULPA, *map(str, arguments), "--json"], stdout=output)
        folder, most, ticks = Path(f"/proc/{process.pid}"), 0, 0
        while process.poll() is None:
            status = dict(line.split(":") for line in (folder / "status").read_text().splitlines())
            most = max(most, int(status.get("RssAnon", "0").split()[0]) << 10)
            ticks = sum(map(int, (folder / "stat").read_text().split()[13:15]))
            time.sleep(0.005)
        output.seek(0)
        return json.load(output), most, ticks / 100
