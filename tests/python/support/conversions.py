"""Models that lose accuracy, and ONNX Runtime's tools that make them."""

import numpy as np
import onnx
from onnx import numpy_helper

from support.cases import save
from support.graphs import normal, parse


def layers(folder, gain=1.0, outlier=1.0):
    """Three layers and an RMS norm, whose squares grow with `gain`. `outlier` scales one weight."""
    model = parse("""g (float[8, 32] x) => (float[8, 32] y)
    <float two = {2}, int64[1] last = {-1}> {
        [first] a = MatMul (x, w0)
        [relu] b = Relu (a)
        [second] c = MatMul (b, w1)
        [square] d = Mul (c, c)
        [mean] e = ReduceMean (d, last)
        [root] f = Sqrt (e)
        [divide] g = Div (c, f)
        [third] h = MatMul (g, w2)
        [halve] y = Div (h, two)
    }""")
    weights = [normal(32, 32, seed=k) / 6 for k in range(3)]
    weights[1] *= gain
    weights[2][0, 0] *= outlier
    for k, weight in enumerate(weights):
        model.graph.initializer.append(numpy_helper.from_array(weight, f"w{k}"))
    return save(model, {"x": normal(8, 32, seed=9)}, folder)


def to_float16(source, path, keep_io_types=True, **options):
    from onnxruntime.transformers.onnx_model import OnnxModel

    model = OnnxModel(onnx.load(source))
    model.convert_float_to_float16(keep_io_types=keep_io_types, **options)
    model.save_model_to_file(str(path))
    return path


def to_int8(saved, path, is_static=False, **options):
    from onnxruntime import quantization

    class Reader(quantization.CalibrationDataReader):
        samples = iter([dict(np.load(saved.inputs))])

        def get_next(self):
            return next(self.samples, None)

    if is_static:
        quantization.quantize_static(saved.model, path, Reader(), **options)
    else:
        quantization.quantize_dynamic(saved.model, path, **options)
    return path
