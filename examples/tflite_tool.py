"""Runs a .tflite file for `exec`, with files in and files out, as a tool on a phone does.

    culpa hunt model.tflite --target 'exec:cmd=python tflite_tool.py {model} {inputs} {outputs}'

The arrays of the inputs file are in the order of the model's inputs. Results that are saved
without names are taken in the order of its outputs.
"""

import sys

import numpy as np
from ai_edge_litert.interpreter import Interpreter


def main(model: str, inputs: str, outputs: str) -> None:
    interpreter = Interpreter(model)
    interpreter.allocate_tensors()
    for port, array in zip(interpreter.get_input_details(), np.load(inputs).values(), strict=True):
        interpreter.set_tensor(port["index"], array)
    interpreter.invoke()
    np.savez(
        outputs,
        *(interpreter.get_tensor(port["index"]) for port in interpreter.get_output_details()),
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
