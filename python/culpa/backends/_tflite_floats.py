"""Rewrites a .tflite file so that its quantised products are computed in floats.

LiteRT's reference kernels add them up in 32-bit integers, which a large bias makes overflow.
"""

from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

OPS, TYPES = schema.BuiltinOperator, schema.TensorType
PRODUCTS = (OPS.CONV_2D, OPS.DEPTHWISE_CONV_2D, OPS.FULLY_CONNECTED)
INTEGERS = {
    getattr(TYPES, name.upper()): name for name in ("int8", "uint8", "int16", "int32", "int64")
}


def serialised(model: Any) -> bytes:
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def real_numbers(tensor: Any, data: Any) -> Any:
    integers = np.frombuffer(data, INTEGERS[tensor.type]).reshape(tensor.shape)
    own = tensor.quantization
    along = [-1 if axis == own.quantizedDimension else 1 for axis in range(integers.ndim)]
    scale, zero = (
        np.reshape(each, along if integers.ndim > 1 else -1) for each in (own.scale, own.zeroPoint)
    )
    return ((integers - zero) * scale.astype(float)).astype(np.float32)


def with_float_products(content: bytes) -> bytes:
    model = schema.ModelT.InitFromPackedBuf(content)
    graph, operators = model.subgraphs[0], []

    def is_quantised(index: int) -> bool:
        tensor = graph.tensors[index]
        has_scale = getattr(tensor.quantization, "scale", None) is not None
        return index >= 0 and tensor.type in INTEGERS and has_scale

    def floats_like(index: int) -> int:
        graph.tensors.append(
            schema.TensorT(graph.tensors[index].shape, name=str(len(graph.tensors)))
        )
        return len(graph.tensors) - 1

    def add_op(code: int, operand: int, result: int) -> None:
        model.operatorCodes.append(schema.OperatorCodeT(code, builtinCode=code))
        operators.append(schema.OperatorT(len(model.operatorCodes) - 1, [operand], [result]))

    def dequantised(index: int) -> int:
        tensor, floats = graph.tensors[index], floats_like(index)
        if (data := model.buffers[tensor.buffer].data) is None:
            add_op(OPS.DEQUANTIZE, index, floats)
        else:
            graph.tensors[floats].buffer = len(model.buffers)
            model.buffers.append(
                schema.BufferT(real_numbers(tensor, data).reshape(-1).view(np.uint8))
            )
        return floats

    for op in graph.operators:
        code, result = model.operatorCodes[op.opcodeIndex], op.outputs[0] if len(op.outputs) else -1
        is_product = max(code.builtinCode, code.deprecatedBuiltinCode) in PRODUCTS
        if is_product:
            op.inputs = [dequantised(each) if is_quantised(each) else each for each in op.inputs]
        operators.append(op)
        if is_product and is_quantised(result):
            op.outputs = [floats_like(result)]
            add_op(OPS.QUANTIZE, op.outputs[0], result)
    graph.operators = operators
    return serialised(model)
