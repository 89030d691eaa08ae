"""Writes each fuzz target's first inputs, from the files that the tests make."""

import json
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import safetensors.numpy
from polygraphy.json import to_json
from support import tflite_graphs
from support.cases import ONNX_CASES, TFLITE_CASES
from support.graphs import parse

SETTINGS = ['sexec:cmd="a, ""b""",precision=f16', "t1e-3,float16:0.5", "ix:[1,3]", "hx:1x-1"]
SETTINGS += ["rids:[0,9]", "b1.5GiB"]
NESTED = """g (bool c, float[N] x) => (float[N] y) {
    y = If (c) <then_branch = a () => (float[N] t) { t = own.f <k = 2.0> (x) },
                else_branch = b () => (float[N] e) <float[1] w = {1}> { e = Add (x, w) }>
}
<domain: "own", opset_import: ["": 18]>
f <k> (p) => (q) { q = LeakyRelu <alpha: float = @k> (p) }"""


def main(root):
    def place(target, name):
        (root / target).mkdir(parents=True, exist_ok=True)
        return root / target / name

    samples = {name: case.inputs() for name, case in ONNX_CASES.items()}
    samples["narrow"] = {"x": np.ones((2, 3), ml_dtypes.bfloat16), "i": np.arange(3, dtype=">i2")}
    for name, arrays in samples.items():
        np.savez(place("npz", f"{name}.npz"), **arrays)
        np.savez_compressed(place("npz", f"{name}-small.npz"), **arrays)
        for key, array in arrays.items():
            np.save(place("npy", f"{name}-{key}.npy"), array.T)
        if name == "narrow":
            continue
        onnx.save(ONNX_CASES[name].model(), place("onnx", f"{name}.onnx"))
        safetensors.numpy.save_file(arrays, place("safetensors", name))
        place("json", f"{name}-polygraphy").write_text(to_json([arrays]))
        place("json", name).write_text(json.dumps({k: v.tolist() for k, v in arrays.items()}))
        for key, array in arrays.items():
            proto = onnx.numpy_helper.from_array(array, key)
            place("tensor_proto", f"{name}-{key}").write_bytes(proto.SerializeToString())
    onnx.save(parse(NESTED, domains=', "own": 1'), place("onnx", "nested.onnx"))
    files = [tflite_graphs.loop(), tflite_graphs.accumulator(), tflite_graphs.two_signatures()]
    for number, file in enumerate([*files, *(case.build() for case in TFLITE_CASES.values())]):
        place("tflite", str(number)).write_bytes(file.content())
    place("tflite", "past").write_bytes(tflite_graphs.loop().content_with_buffers_past_it())
    for number, text in enumerate(SETTINGS):
        place("settings", str(number)).write_text(text)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
