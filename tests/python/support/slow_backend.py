"""A plug-in: ONNX Runtime, made slow, and with a Cos that is wrong in some of its compiles."""

import random
import time
from dataclasses import dataclass
from pathlib import Path

import onnx
import onnxruntime


@dataclass
class Backend:
    # For each compile.
    seconds: str = "0"
    # With `log`, a file that counts the compiles, the first is faulty and then one in three.
    log: str = ""

    def describe(self):
        return {"version": "1"}

    def is_faulty(self):
        if not self.log:
            return True
        with Path(self.log).open("a") as log:
            number = log.tell()
            log.write(".")
        return number == 0 or random.Random(number).random() < 1 / 3

    def compile(self, path, inputs, outputs):
        time.sleep(float(self.seconds))
        model = onnx.load(path)
        if self.is_faulty():
            for node in model.graph.node:
                node.op_type = node.op_type.replace("Cos", "Sin")
        session = onnxruntime.InferenceSession(model.SerializeToString())
        return lambda arrays: session.run(outputs, dict(zip(inputs, arrays, strict=True)))
