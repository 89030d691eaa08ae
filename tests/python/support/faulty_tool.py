"""A vendor's tool with planted faults, which no released back end has on demand.

A hunt starts it dozens of times, so it imports only what a run needs.
"""

import argparse
import os
import random
import signal
import sys
import time
from pathlib import Path


def parse():
    parser = argparse.ArgumentParser()
    parser.add_argument("--on", default="", help="fail if all these ops are in the model")
    parser.add_argument("--do", choices=["crash", "raise", "hang", "hog", "flood", "close"])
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
        hoard = b"\x01" * (1 << 30)
        time.sleep(hoard[0] * 60.0)
    if how == "flood":
        sys.stdout.write("x" * (1 << 26))
        return
    if how == "close":
        os.closerange(0, 256)
    time.sleep(600)


def is_first_call(model):
    marker = Path(f"{model}.{os.getppid()}.called")
    first = not marker.exists()
    marker.touch()
    return first


def spoil(array, how):
    wide = array.astype(float)
    if how == "element":
        wide.reshape(-1)[wide.size // 3] += (wide**2).mean() ** 0.5
    else:
        wide *= 0 if how == "zeros" else 1.1
    return wide.astype(array.dtype)


def changed(flags, inputs):
    import faulty_graphs
    import onnx

    model = onnx.load(flags.model)
    if flags.round_to:
        if min(entry.version for entry in model.opset_import if not entry.domain) < 13:
            model = onnx.version_converter.convert_version(model, 13)  # The first with bfloat16.
        faulty_graphs.round_results(model, inputs, flags.round_to)
    else:
        faulty_graphs.add_bias(model)
    return model.SerializeToString()


def run(flags, inputs):
    if any(array.dtype.kind == "V" for array in inputs.values()):
        import ml_dtypes
        from onnx.reference import ReferenceEvaluator

        feeds = {name: array.view(ml_dtypes.bfloat16) for name, array in inputs.items()}
        return ReferenceEvaluator(flags.model).run(None, feeds)
    import onnxruntime as ort

    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    model = changed(flags, inputs) if flags.round_to or flags.spoil == "bias" else flags.model
    return ort.InferenceSession(model, options).run(None, inputs)


def holds_op(model, op):
    """Looks for the op's field in the file's bytes."""
    return bytes([0x22, len(op)]) + op.encode() in Path(model).read_bytes()


def main():
    flags = parse()
    time.sleep(flags.delay)
    is_hit = all(holds_op(flags.model, op) for op in flags.on.split())
    is_due = random.random() < flags.rate and not (flags.second_call and is_first_call(flags.model))
    if flags.do and is_hit and is_due:
        misbehave(flags.do)

    import numpy as np

    results = run(flags, dict(np.load(flags.inputs)))
    if flags.spoil not in (None, "bias") and is_hit:
        results = [spoil(result, flags.spoil) for result in results]
    np.savez(flags.outputs, *results)


if __name__ == "__main__":
    main()
