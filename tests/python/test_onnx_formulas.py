"""Each formula that the `onnx` back end adds to ONNX's evaluator agrees with ONNX Runtime."""

import numpy as np
import onnx
import onnxruntime
import pytest
from culpa.backends._onnx_formulas import FORMULAS
from culpa.backends.onnx import Amended, Backend
from onnx import helper
from support.graphs import parse

RANDOM = np.random.default_rng(0)
MS, ML = "com.microsoft.", "ai.onnx.ml."
f32, i32, i64, u8, i8 = np.float32, np.int32, np.int64, np.uint8, np.int8


def f(*shape):
    return RANDOM.standard_normal(shape).astype(f32)


def q(*shape, dtype=u8):
    """Signed weights have 7 bits, since some CPUs saturate on 8."""
    return RANDOM.integers(*((0, 256) if dtype == u8 else (-63, 64)), shape).astype(dtype)


def s(*shape):
    return RANDOM.uniform(0.01, 0.03, shape).astype(f32)


def quantised(*shape, dtype=u8):
    return q(*shape, dtype=dtype), s(), dtype(120 if dtype == u8 else -3)


def case(op, *inputs, outputs=1, opset=21, **attributes):
    domain, _, op = op.rpartition(".")
    attributes |= {"opset": opset} if op == "QLinearSoftmax" else {}
    arrays = {f"x{k}": np.asarray(x) for k, x in enumerate(inputs) if x is not None}
    names = [f"x{k}" * (x is not None) for k, x in enumerate(inputs)]
    results = [f"y{k}" for k in range(outputs)]
    graph = helper.make_graph(
        [helper.make_node(op, names, results, domain=domain, **attributes)],
        "g",
        [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in arrays.items()
        ],
        [helper.make_empty_tensor_value_info(name) for name in results],
    )
    opsets = [helper.make_opsetid(*each) for each in ({domain: 1} | {"": opset}).items()]
    return pytest.param(
        helper.make_model(graph, opset_imports=opsets, ir_version=10), arrays, id=op
    )


def loop(condition):
    text = f"""g (int64 n, bool go, float[2, 3] x) => (float[2, 3] y, float[?, 2, 3] all) {{
        y, all = Loop (n, {condition}, x) <body = b (int64 i, bool c, float[2, 3] v)
            => (bool d, float[2, 3] w, float[2, 3] u) {{
                d = Identity (c)  w = Mul (v, x)  u = Neg (w) }}> }}"""
    return pytest.param(
        parse(text), {"n": np.array(3), "go": np.array(True), "x": f(2, 3)}, id="Loop"
    )


IMAGE, Y = f(2, 4, 7, 9), (f32(0.11), u8(100))
WINDOW = {"kernel_shape": [3, 2], "strides": [2, 3]}
CEIL = {**WINDOW, "pads": [1, 1, 0, 0], "ceil_mode": 1}
TABLES = np.cos(angles := f(16, 8)), np.sin(angles)
MASK = i32([[1, 1, 1, 0, 0], [0, 1, 1, 1, 1]])
HEADS = {"num_heads": 4, "kv_num_heads": 2, "outputs": 3}
BLOCKS = {"K": 40, "N": 3, "block_size": 16}
TREE = {
    **{"nodes_treeids": [0] * 3, "nodes_nodeids": [0, 1, 2], "nodes_featureids": [1, 0, 0]},
    **{"nodes_modes": ["BRANCH_LEQ", "LEAF", "LEAF"], "nodes_values": [0.1, 0.0, 0.0]},
    **{"nodes_truenodeids": [1, 0, 0], "nodes_falsenodeids": [2, 0, 0], "n_targets": 1},
    **{"target_treeids": [0, 0], "target_nodeids": [1, 2], "target_ids": [0, 0]},
}
TRANSFORMS = ("half_pixel", "asymmetric", "align_corners", "pytorch_half_pixel")

CASES = [
    case("Erf", IMAGE),
    case("Gelu", IMAGE),
    case("Gelu", IMAGE, approximate="tanh"),
    *(case(op, IMAGE, opset=11) for op in ("Softmax", "LogSoftmax", "Hardmax")),
    case("Squeeze", f(1, 3, 1, 1), axes=[2, 0], opset=11),
    case("Unsqueeze", f(2, 3), axes=[2, 0], opset=11),
    case("Scatter", f(3, 2), i64([[2, 0]]), f(1, 2), opset=9),
    case("PRelu", f(2, 3, 3), f(3)),
    case("BatchNormalization", IMAGE, f(4), f(4), f(4), s(4), momentum=0.9, opset=9),
    case("LayerNormalization", IMAGE, f(7, 9), f(7, 9), axis=2, outputs=3),
    case("LayerNormalization", *(x.astype(float) for x in (IMAGE, f(9)))),
    case("RMSNormalization", IMAGE, f(9), opset=23),
    case("SimplifiedLayerNormalization", IMAGE, f(9), epsilon=0.1),
    case("MaxPool", IMAGE, dilations=[2, 1], **CEIL),
    case("MaxPool", q(1, 2, 7, 9), auto_pad="SAME_LOWER", **WINDOW),
    case("AveragePool", IMAGE, auto_pad="SAME_UPPER", **WINDOW),
    case("AveragePool", IMAGE, **CEIL),
    case("AveragePool", IMAGE, count_include_pad=1, pads=[1, 1, 2, 1], **WINDOW),
    case("LpPool", IMAGE, p=3, **WINDOW),
    case(
        "ConvTranspose",
        IMAGE,
        f(4, 3, 3, 2),
        f(6),
        group=2,
        strides=[2, 3],
        dilations=[1, 2],
        pads=[1, 0, 2, 1],
        output_padding=[1, 0],
    ),
    case("ConvTranspose", IMAGE, f(4, 3, 3, 3), strides=[2, 2], auto_pad="SAME_UPPER"),
    case("ConvTranspose", IMAGE, f(4, 3, 3, 3), strides=[2, 2], output_shape=[14, 18]),
    *(
        case(
            "Resize",
            IMAGE,
            None,
            None,
            i64([2, 4, 12, 5]),
            mode=mode,
            coordinate_transformation_mode=transform,
        )
        for mode in ("nearest", "linear", "cubic")
        for transform in TRANSFORMS
    ),
    case("Resize", IMAGE, f32([]), f32([1, 1, 1.7, 0.6]), mode="linear", opset=11),
    case("Resize", IMAGE, None, f32([1, 1, 0.6, 0.6]), mode="linear", antialias=1),
    case("Resize", IMAGE, f32([1, 1, 2, 1.5]), mode="linear", opset=10),
    case("Upsample", IMAGE, f32([1, 1, 2, 1.5]), opset=9),
    case("Upsample", IMAGE, scales=[1.0, 1.0, 2.0, 3.0], mode="linear", opset=7),
    case("GridSample", IMAGE, f(2, 3, 5, 2), mode="bilinear", opset=16),
    case("GridSample", IMAGE, f(2, 3, 5, 2), padding_mode="border", align_corners=1),
    case("GridSample", IMAGE, f(2, 3, 5, 2), mode="nearest"),
    *(
        case("RoiAlign", IMAGE, f32([[1, 1, 6, 5]]), i64([1]), output_width=2, opset=k)
        for k in (10, 16)
    ),
    case("RNN", f(5, 2, 3), f(1, 4, 3), f(1, 4, 4), hidden_size=4, outputs=2),
    case(
        "GRU", f(5, 2, 3), f(1, 12, 3), f(1, 12, 4), f(1, 24), i32([3, 5]), hidden_size=4, outputs=2
    ),
    case(
        "LSTM",
        f(5, 2, 3),
        f(2, 16, 3),
        f(2, 16, 4),
        None,
        i32([3, 5]),
        f(2, 2, 4),
        f(2, 2, 4),
        hidden_size=4,
        direction="bidirectional",
        outputs=3,
    ),
    loop("go"),
    loop('""'),
    *(case(ML + "Normalizer", s(3, 4), norm=norm) for norm in ("MAX", "L1", "L2")),
    case(ML + "Scaler", i64([[1, 2]]), offset=[0.5, 1.0], scale=[2.0, 0.3]),
    case(
        ML + "LinearClassifier",
        f(3, 2),
        coefficients=f(6),
        intercepts=f(3),
        outputs=2,
        classlabels_ints=[4, 5, 6],
        post_transform="SOFTMAX",
    ),
    case(ML + "LinearRegressor", f(3, 2), coefficients=f(2)),
    case(
        ML + "SVMRegressor",
        f(3, 2),
        coefficients=f(2),
        support_vectors=f(4),
        n_supports=2,
        kernel_type="RBF",
        kernel_params=[0.5, 0.0, 3.0],
        rho=[0.1],
    ),
    case(ML + "TreeEnsembleRegressor", np.eye(2), target_weights=[0.3, 0.9], **TREE),
    case(ML + "ZipMap", f(2, 3), classlabels_strings=["a", "b", "c"]),
    *(
        case(domain + "QuantizeLinear", IMAGE * f32([1e10] + [1] * 8), s(4), q(4), axis=1, opset=13)
        for domain in ("", MS)
    ),
    *(
        case(domain + "DequantizeLinear", q(3, 4), s(3), q(3), axis=0, opset=13)
        for domain in ("", MS)
    ),
    case("MatMulInteger", q(2, 4, 4), q(4, 4, dtype=i8), u8(7), q(4, dtype=i8)),
    case("QLinearMatMul", *quantised(3, 8), q(8, 5, dtype=i8), s(5), np.zeros(5, i8), *Y),
    case("ConvInteger", q(1, 4, 9), q(6, 2, 3), u8(9), u8(130), group=2, pads=[1, 2]),
    case(
        "QLinearConv",
        *quantised(1, 4, 9),
        q(6, 4, 3, dtype=i8),
        s(6),
        np.zeros(6, i8),
        *Y,
        q(6).astype(i32),
        pads=[1, 1],
    ),
    case(MS + "QLinearConv", *quantised(1, 5, 5, 4), *quantised(6, 4, 3, 3), *Y, channels_last=1),
    case(MS + "QGemm", *quantised(3, 8), *quantised(8, 5, dtype=i8), alpha=0.5),
    case(
        MS + "QGemm",
        *quantised(8, 3),
        q(5, 8, dtype=i8),
        s(5),
        np.zeros(5, i8),
        q(5).astype(i32),
        *Y,
        transA=1,
        transB=1,
    ),
    case(
        MS + "MatMulIntegerToFloat", q(2, 3, 8), q(8, 5, dtype=i8), s(1), s(5), u8([9]), None, f(5)
    ),
    case(MS + "DynamicQuantizeMatMul", f(2, 3, 8), q(8, 5), s(5), q(5), f(5)),
    case(MS + "QLinearAdd", *quantised(3, 8), *quantised(8), *Y),
    case(MS + "QLinearMul", *quantised(3, 8, dtype=i8), *quantised(3, 1, dtype=i8), s(), i8(5)),
    case(MS + "QLinearSigmoid", *quantised(3, 8), f32(1 / 256), u8(0)),
    case(MS + "QLinearLeakyRelu", *quantised(3, 8), *Y, alpha=0.2),
    *(
        case(MS + "QLinearSoftmax", *quantised(2, 3, 4), f32(1 / 256), u8(0), axis=1, opset=k)
        for k in (11, 13)
    ),
    case(MS + "QLinearAveragePool", *quantised(1, 7, 9, 2), *Y, channels_last=1, **WINDOW),
    case(
        MS + "QLinearGlobalAveragePool", *quantised(2, 3, 4, 5), f32(0.003), u8(99), channels_last=0
    ),
    case(MS + "QLinearWhere", f(3, 8) > 0, *quantised(3, 8), *quantised(8), *Y),
    case(MS + "QLinearConcat", *Y, *quantised(3, 8), *quantised(3, 2), axis=1),
    case(MS + "MatMulNBits", f(2, 40), q(3, 3, 8), s(9), bits=4, **BLOCKS),
    case(MS + "MatMulNBits", f(2, 40), q(3, 3, 8), s(9), q(6), None, f(3), bits=4, **BLOCKS),
    case(MS + "MatMulNBits", f(2, 40), q(3, 3, 8), s(9), f(9), bits=4, **BLOCKS),
    case(MS + "MatMulNBits", f(2, 40), q(3, 3, 16), s(9), q(9), bits=8, **BLOCKS),
    case(
        MS + "MatMulNBits",
        f(2, 32),
        q(3, 2, 8),
        s(6),
        None,
        i32([1, 0] * 16),
        K=32,
        N=3,
        block_size=16,
    ),
    *(case(MS + "MatMulBnb4", f(2, 40), q(60), s(8), quant_type=k, **BLOCKS) for k in (0, 1)),
    case(MS + "GatherBlockQuantized", q(5, 16), i64([[4, 0]]), s(5, 2), block_size=16),
    case(MS + "GatherBlockQuantized", q(5, 24), i64([-1, 2]), s(5, 3), q(5, 2), block_size=16),
    *(case(MS + op, IMAGE) for op in ("Gelu", "FastGelu", "QuickGelu")),
    *(case(MS + op, IMAGE, f(9)) for op in ("BiasGelu", "FastGelu")),
    case(MS + "FusedMatMul", f(3, 2, 4), f(2, 5, 4), transBatchA=1, transB=1, alpha=0.3),
    case(MS + "TransposeMatMul", f(4, 3), f(4, 5), transA=1),
    case(
        MS + "FusedConv",
        IMAGE,
        f(4, 4, 1, 1),
        f(4),
        IMAGE,
        activation="HardSigmoid",
        activation_params=[0.3, 0.4],
    ),
    case(MS + "FusedConv", IMAGE, f(3, 4, 3, 2), activation="Clip", activation_params=[0.0, 6.0]),
    case(
        MS + "FusedGemm",
        f(3, 4),
        f(5, 4),
        f(5),
        transB=1,
        activation="LeakyRelu",
        activation_alpha=0.2,
    ),
    case(
        MS + "SkipLayerNormalization",
        f(2, 3, 8),
        f(2, 3, 8),
        f(8),
        f(8),
        f(8),
        epsilon=0.1,
        outputs=4,
    ),
    case(MS + "SkipSimplifiedLayerNormalization", f(2, 3, 8), f(3, 8), f(8), f(8), outputs=4),
    case(
        MS + "EmbedLayerNormalization",
        MASK * 3,
        MASK,
        f(4, 8),
        f(6, 8),
        f(2, 8),
        f(8),
        f(8),
        i32([[1, 1, 1, 0, 0], [1] * 5]),
        outputs=3,
    ),
    case(MS + "RotaryEmbedding", f(2, 3, 32), i64([4]), *TABLES),
    case(
        MS + "RotaryEmbedding",
        f(2, 2, 3, 24),
        i64([[1, 2, 3], [7, 5, 0]]),
        *TABLES,
        interleaved=1,
        rotary_embedding_dim=16,
        num_heads=2,
    ),
    case(MS + "Attention", f(2, 5, 8), f(8, 24), f(24), i32([3, 5]), num_heads=2),
    case(
        MS + "Attention",
        f(2, 5, 8),
        f(8, 20),
        f(20),
        MASK,
        None,
        f(1, 2, 5, 5),
        num_heads=2,
        qkv_hidden_sizes=[8, 8, 4],
        scale=0.2,
    ),
    case(
        MS + "Attention",
        f(2, 2, 8),
        f(8, 24),
        f(24),
        MASK,
        f(2, 2, 2, 3, 4),
        num_heads=2,
        unidirectional=1,
        outputs=2,
    ),
    case(
        MS + "QAttention",
        q(2, 5, 8),
        q(8, 24, dtype=i8),
        f(24),
        s(),
        s(),
        MASK,
        u8(128),
        i8(0),
        num_heads=2,
    ),
    case(
        MS + "MultiHeadAttention",
        f(2, 3, 8),
        f(2, 5, 8),
        f(2, 5, 4),
        f(20),
        MASK,
        f(1, 2, 3, 5),
        num_heads=2,
    ),
    case(MS + "MultiHeadAttention", f(2, 3, 8), f(2, 2, 5, 4), f(2, 2, 5, 4), f(24), num_heads=2),
    case(
        MS + "MultiHeadAttention",
        f(2, 2, 8),
        f(2, 2, 8),
        f(2, 2, 8),
        None,
        None,
        None,
        f(2, 2, 3, 4),
        f(2, 2, 3, 4),
        num_heads=2,
        unidirectional=1,
        outputs=3,
    ),
    case(
        MS + "GroupQueryAttention",
        f(2, 5, 128),
        None,
        None,
        None,
        None,
        i32([4, 4]),
        i32(5),
        *TABLES,
        do_rotary=1,
        local_window_size=2,
        **HEADS,
    ),
    case(
        MS + "GroupQueryAttention",
        f(1, 2, 64),
        f(1, 2, 32),
        f(1, 2, 32),
        f(1, 2, 3, 16),
        f(1, 2, 3, 16),
        i32([4]),
        i32(5),
        *TABLES,
        do_rotary=1,
        rotary_interleaved=1,
        softcap=2.0,
        smooth_softmax=1,
        **HEADS,
    ),
    case(
        MS + "GroupQueryAttention",
        f(2, 1, 64),
        f(2, 1, 32),
        f(2, 1, 32),
        f(2, 2, 4, 16),
        f(2, 2, 4, 16),
        i32([4, 4]),
        i32(5),
        None,
        None,
        None,
        f(2, 1, 1, 5),
        f(4),
        scale=0.3,
        **HEADS,
    ),
    case("Identity", IMAGE),
    case("Optional", IMAGE),
]


@pytest.mark.parametrize(("model", "inputs"), CASES)
def test_formula(model, inputs):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    expected = onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, inputs)

    for actual, wanted in zip(Amended(model).run(None, inputs), expected, strict=True):
        if isinstance(wanted, list):
            assert actual == wanted
        else:
            limit = 1e-13 if wanted.dtype == float else 5e-6
            np.testing.assert_allclose(actual, wanted, 0, limit * np.abs(wanted).max(), strict=True)


def test_every_formula_is_tested():
    nodes = [each.values[0].graph.node[0] for each in CASES]
    only_refused = {("", op) for op in ("Add", "Sub", "Mul", "Div", "Scan")}
    only_refused.add(("ai.onnx.ml", "SVMClassifier"))

    assert FORMULAS.keys() - {(node.domain, node.op_type) for node in nodes} == only_refused


@pytest.mark.parametrize(
    ("model", "inputs"),
    [
        case(MS + "QuickGelu", IMAGE, beta=2.0),
        case(MS + "Gelu", IMAGE, IMAGE, IMAGE),
        case("GRU", f(5, 2, 3), f(1, 12, 3), f(1, 12, 4), hidden_size=4, clip=0.5),
        case("Add", IMAGE, f(4), broadcast=1, axis=1, opset=6),
    ],
)
def test_what_a_formula_does_not_know_is_refused(model, inputs):
    with pytest.raises((TypeError, NotImplementedError)):
        Amended(model).run(None, inputs)


def test_the_evaluator_can_be_run_as_it_is(tmp_path):
    model, inputs = case("Softmax", IMAGE, axis=1, opset=11).values
    onnx.save(model, path := tmp_path / "model.onnx")
    amended, plain = (Backend(each).compile(str(path), inputs, ["y0"]) for each in ("yes", "no"))

    assert (round(amended([IMAGE])[0].sum()), round(plain([IMAGE])[0].sum())) == (2, 2 * 7 * 9)
