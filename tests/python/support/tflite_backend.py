"""LiteRT's reference kernels, with a fault in one op. It also logs every program it gets."""

import shutil
import uuid
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType

METADATA = {"format": "tflite"}


@dataclass
class Backend:
    # It computes sines for cosines, and has the scale of a dense layer's result off by this factor.
    cosine: str = "right"
    factor: float = 1.0
    log: str = ""

    def describe(self):
        return {"version": "1"}

    def spoil(self, model):
        ops = schema.BuiltinOperator
        for code in model.operatorCodes:
            if code.builtinCode == ops.COS and self.cosine == "wrong":
                code.builtinCode = code.deprecatedBuiltinCode = ops.SIN
        for op in model.subgraphs[0].operators:
            if (
                self.factor != 1
                and model.operatorCodes[op.opcodeIndex].builtinCode == ops.FULLY_CONNECTED
            ):
                own = model.subgraphs[0].tensors[op.inputs[1]].quantization
                own.scale = own.scale * np.float32(self.factor)

    def compile(self, path, inputs, outputs):
        import flatbuffers

        model, builder = (
            schema.ModelT.InitFromPackedBuf(Path(path).read_bytes()),
            flatbuffers.Builder(),
        )
        self.spoil(model)
        builder.Finish(model.Pack(builder), b"TFL3")
        is_spoilt = self.cosine == "wrong" or self.factor != 1
        content = bytes(builder.Output()) if is_spoilt else Path(path).read_bytes()

        def run(arrays):
            kernels = OpResolverType.BUILTIN_REF
            interpreter = Interpreter(model_content=content, experimental_op_resolver_type=kernels)
            ports = list(zip(interpreter.get_input_details(), arrays, strict=True))
            for port, array in ports:
                interpreter.resize_tensor_input(port["index"], array.shape)
            interpreter.allocate_tensors()
            for port, array in ports:
                interpreter.set_tensor(port["index"], array)
            interpreter.invoke()
            if self.log:
                shutil.copy(path, Path(self.log, f"{uuid.uuid4()}.tflite"))
            return [
                interpreter.get_tensor(each["index"]) for each in interpreter.get_output_details()
            ]

        return run
