"""Changes to a model that make a healthy runtime compute as a sloppy one does."""

import numpy as np
import onnx
from onnx import TensorProto, helper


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
