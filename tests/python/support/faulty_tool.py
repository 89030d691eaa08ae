"""A vendor's tool with planted faults, which no released back end has on demand."""

import argparse
import os
import random
import signal
import sys
import time
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper


def parse():
    parser = argparse.ArgumentParser()
    parser.add_argument("--on", default="", help="fail if all these ops are in the model")
    parser.add_argument("--do", choices=["crash", "raise", "hang", "hog", "flood"])
    parser.add_argument("--rate", type=float, default=1)
    parser.add_argument("--second-call", action="store_true")
    parser.add_argument("--spoil", choices=["zeros", "scale", "element", "bias"])
    parser.add_argument("--round-to", choices=["FLOAT16", "BFLOAT16"])
    parser.add_argument("--delay", type=float, default=0)
    for name in ("model", "inputs", "outputs"):
        parser.add_argument(name)
    return parser.parse_args()


def misbehave(how):
    if how == "crash":
        os.kill(os.getpid(), signal.SIGSEGV)
    if how == "raise":
        sys.exit("the planted kernel gave up")
    if how == "hog":
        hoard = np.ones(1 << 30, np.uint8)
        time.sleep(hoard[0] * 60.0)
    if how == "flood":
        sys.stdout.write("x" * (1 << 26))
        return
    time.sleep(600)


def is_first_call(model):
    marker = Path(f"{model}.{os.getppid()}.called")
    first = not marker.exists()
    marker.touch()
    return first


def after_each_node(model, follow):
    """Passes every float32 result through the nodes that `follow(source, target)` gives."""
    inferred = onnx.shape_inference.infer_shapes(model).graph
    types = {v.name: v.type.tensor_type.elem_type for v in [*inferred.value_info, *inferred.output]}
    nodes = []
    for node in model.graph.node:
        nodes.append(node)
        for k, name in enumerate(node.output):
            if types.get(name) == TensorProto.FLOAT and node.op_type != "Constant":
                node.output[k] = f"{name}/exact"
                nodes += follow(node.output[k], name)
    copies = [onnx.NodeProto.FromString(node.SerializeToString()) for node in nodes]
    del model.graph.node[:]
    model.graph.node.extend(copies)


def round_results(model, inputs, name):
    """Computes as a 16-bit device does: every input, weight and result is rounded."""
    code = getattr(TensorProto, name)
    dtype = helper.tensor_dtype_to_np_dtype(code)

    def rounded(array):
        small = np.clip(array, -3e38, 3e38).astype(dtype).astype(np.float32)
        return np.asarray(np.where(np.isfinite(array), small, array))

    def follow(source, target):
        return [
            helper.make_node("Cast", [source], [f"{source}/narrow"], to=code),
            helper.make_node("Cast", [f"{source}/narrow"], [target], to=TensorProto.FLOAT),
        ]

    for tensor in model.graph.initializer:
        if tensor.data_type == TensorProto.FLOAT:
            array = rounded(onnx.numpy_helper.to_array(tensor))
            tensor.CopyFrom(onnx.numpy_helper.from_array(array, tensor.name))
    inputs.update({k: rounded(v) for k, v in inputs.items() if v.dtype == np.float32})
    after_each_node(model, follow)


def add_bias(model):
    """Each result is a little too large: too little to blame any node for."""
    factor = np.float32(1 + 16 * np.finfo(np.float32).eps)
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.array(factor), "bias"))
    after_each_node(model, lambda a, b: [helper.make_node("Mul", [a, "bias"], [b])])


def spoil(array, how):
    wide = array.astype(np.float64)
    if how == "element":
        wide.reshape(-1)[wide.size // 3] += np.sqrt(np.mean(wide**2))
    else:
        wide *= 0 if how == "zeros" else 1.1
    return wide.astype(array.dtype)


def run(model, inputs):
    if any(array.dtype.kind == "V" for array in inputs.values()):
        import ml_dtypes
        from onnx.reference import ReferenceEvaluator

        feeds = {name: array.view(ml_dtypes.bfloat16) for name, array in inputs.items()}
        return ReferenceEvaluator(model).run(None, feeds)
    import onnxruntime as ort

    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    return ort.InferenceSession(model.SerializeToString(), options).run(None, inputs)


def main():
    flags = parse()
    model, inputs = onnx.load(flags.model), dict(np.load(flags.inputs))
    time.sleep(flags.delay)
    is_hit = set(flags.on.split()) <= {node.op_type for node in model.graph.node}
    is_due = random.random() < flags.rate and not (flags.second_call and is_first_call(flags.model))
    if flags.do and is_hit and is_due:
        misbehave(flags.do)
    if flags.round_to:
        round_results(model, inputs, flags.round_to)
    if flags.spoil == "bias":
        add_bias(model)
    results = run(model, inputs)
    if flags.spoil not in (None, "bias") and is_hit:
        results = [spoil(result, flags.spoil) for result in results]
    names = [output.name for output in model.graph.output]
    np.savez(flags.outputs, **dict(zip(names, results, strict=True)))


if __name__ == "__main__":
    main()
