"""Stands in for a vendor's tool: it runs a model on an inputs file and writes an outputs file.

    culpa hunt model.onnx --target "exec:cmd=python examples/vendor_tool.py"

To hunt on a real device, replace the two lines that use ONNX Runtime.
"""

import sys

import numpy as np
import onnxruntime


def main(model: str, inputs: str, outputs: str) -> None:
    session = onnxruntime.InferenceSession(model)
    results = session.run(None, dict(np.load(inputs)))
    names = [output.name for output in session.get_outputs()]
    np.savez(outputs, **dict(zip(names, results, strict=True)))


if __name__ == "__main__":
    main(*sys.argv[1:])
