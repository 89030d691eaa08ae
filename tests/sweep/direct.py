"""Runs a model through each back end's own API, so that no fault of culpa's adapters can hide.

Each function imports a framework, and gives a function from a model's path and a dict of its
inputs to its outputs. Tensors cross in ONNX's own encoding, which runtimes share.
"""

import ctypes
import sys

import numpy as np
import onnx
from onnx import numpy_helper


def encoded(array):
    return numpy_helper.from_array(array)


def decoded(data_type, shape, raw):
    return numpy_helper.to_array(onnx.TensorProto(data_type=data_type, dims=shape, raw_data=raw))


def onnxruntime():
    import onnxruntime as ort

    def to_value(tensor):
        value = ort.OrtValue.ortvalue_from_shape_and_type(list(tensor.dims), tensor.data_type)
        ctypes.memmove(value.data_ptr(), tensor.raw_data, len(tensor.raw_data))
        return value

    def from_value(value):
        raw = ctypes.string_at(value.data_ptr(), value.tensor_size_in_bytes())
        return decoded(value.element_type(), value.shape(), raw)

    def run(path, inputs):
        feeds = {name: to_value(encoded(array)) for name, array in inputs.items()}
        session = ort.InferenceSession(path, providers=["CPUExecutionProvider"])
        return [from_value(value) for value in session.run_with_ort_values(None, feeds)]

    return run


def openvino():
    sys.modules["openvino.tools.ovc"] = None  # It would report its use.
    import openvino as ov

    # In ONNX's names, those that differ by more than the spelling of their first letter.
    renamed = {"boolean": "BOOL", "f32": "FLOAT", "f64": "DOUBLE", "f8e4m3": "FLOAT8E4M3FN"}
    prefixes = {"b": "B", "f": "FLOAT", "i": "INT", "u": "UINT"}

    def from_tensor(tensor):
        name = tensor.element_type.get_type_name()
        name = renamed.get(name, prefixes[name[0]] + name[1:].upper().replace("F16", "FLOAT16"))
        data_type = onnx.TensorProto.DataType.Value(name)
        return decoded(data_type, list(tensor.shape), tensor.data.tobytes())

    def run(path, inputs):
        compiled = ov.Core().compile_model(path, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
        request = compiled.create_infer_request()
        for k, port in enumerate(compiled.inputs):
            # An input that is also an output loses its name.
            name = next(iter(port.get_names() & inputs.keys()), list(inputs)[k])
            tensor = ov.Tensor(port.get_element_type(), ov.Shape(inputs[name].shape))
            raw = encoded(inputs[name]).raw_data
            ctypes.memmove(tensor.data.ctypes.data, raw, len(raw))
            request.set_tensor(port, tensor)
        request.infer(share_outputs=True)
        return [from_tensor(tensor) for tensor in request.output_tensors]

    return run


def tvm():
    sys.modules["torch"] = None  # It would take seconds to import.
    import tvm
    from tvm import relax
    from tvm.relax.frontend.onnx import from_onnx

    def run(path, inputs):
        model, target = onnx.load(path), tvm.target.Target("llvm")
        module = relax.transform.DecomposeOpsForInference()(from_onnx(model))
        built = tvm.compile(module, target, relax_pipeline=relax.get_default_pipeline(target))
        main = relax.VirtualMachine(built, tvm.cpu())["main"]
        result = main(*(tvm.runtime.tensor(array.copy()) for array in inputs.values()))
        results = result if len(model.graph.output) > 1 else [result]
        return [each.numpy() if hasattr(each, "numpy") else np.int64(each) for each in results]

    return run


def iree():
    from iree import compiler, runtime
    from iree.compiler.extras import onnx_importer

    def run(path, inputs):
        model = onnx.load(path)
        if any(not each.domain and each.version < 17 for each in model.opset_import):
            model = onnx.version_converter.convert_version(model, 17)
        info = onnx_importer.ModelInfo(onnx.shape_inference.infer_shapes(model, data_prop=True))
        module = info.create_module(context=compiler.ir.Context()).operation
        onnx_importer.NodeImporter.define_function(info.main_graph, module).import_all()
        flags = ["--iree-llvmcpu-target-cpu=host", "--iree-input-demote-f64-to-f32=false"]
        binary = compiler.compile_str(
            module.get_asm(), input_type="onnx", target_backends=["llvm-cpu"], extra_args=flags
        )
        main = runtime.load_vm_flatbuffer(binary, driver="local-sync")[model.graph.name]
        result = main(*inputs.values())
        arrays = [each.to_host() for each in (result if model.graph.output[1:] else [result])]
        # Its integers carry no sign.
        types = (output.type.tensor_type.elem_type for output in model.graph.output)
        dtypes = map(onnx.helper.tensor_dtype_to_np_dtype, types)
        return [
            array.view(dtype) if "u" + array.dtype.name == dtype.name else array
            for array, dtype in zip(arrays, dtypes, strict=True)
        ]

    return run
