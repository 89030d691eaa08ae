"""Builds small .tflite files with LiteRT's own schema, which shares nothing with culpa's reader."""

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema


def type_code(dtype):
    return getattr(schema.TensorType, str(dtype).upper())


class Subgraph:
    def __init__(self, file):
        self.file, self.table = file, schema.SubGraphT([], [], [], [])
        self.index = len(file.table.subgraphs)
        file.table.subgraphs.append(self.table)

    def tensor(self, name, shape, dtype="float32", scale=None, **fields):
        """A list of scales is for the first axis."""
        if scale is not None:
            scales = np.ravel(scale).tolist()
            fields["quantization"] = schema.QuantizationParametersT(
                scale=scales, zeroPoint=[0] * len(scales)
            )
        self.table.tensors.append(
            schema.TensorT(list(shape), type_code(dtype), name=name, **fields)
        )
        return len(self.table.tensors) - 1

    def input(self, *words, **fields):
        self.table.inputs.append(self.tensor(*words, **fields))
        return self.table.inputs[-1]

    def constant(self, name, array, **fields):
        buffers = self.file.table.buffers
        buffers.append(schema.BufferT(np.ravel(array).view(np.uint8)))
        return self.tensor(name, array.shape, array.dtype, buffer=len(buffers) - 1, **fields)

    def op(self, name, inputs, *results, options=None, **fields):
        """A name in lower case is a custom op's. Gives its first result."""
        code = getattr(schema.BuiltinOperator, name, schema.BuiltinOperator.CUSTOM)
        codes = self.file.table.operatorCodes
        codes.append(
            schema.OperatorCodeT(min(code, 127), name if name.islower() else None, builtinCode=code)
        )
        if options:
            kind = getattr(schema.BuiltinOptions, type(options).__name__.removesuffix("T"))
            fields |= {"builtinOptionsType": kind, "builtinOptions": options}
        self.table.operators.append(
            schema.OperatorT(len(codes) - 1, inputs, list(results), **fields)
        )
        return next(iter(results), None)

    def returns(self, *outputs, signature=""):
        self.table.outputs = list(outputs)
        if signature:
            ports = [
                [schema.TensorMapT(f"{side}_{k}", index) for k, index in enumerate(indices)][::-1]
                for side, indices in (("in", self.table.inputs), ("out", outputs))
            ]
            self.file.table.signatureDefs.append(
                schema.SignatureDefT(*ports, signature, subgraphIndex=self.index)
            )
        return self.file


class File:
    def __init__(self):
        self.table = schema.ModelT(3, [], [], buffers=[schema.BufferT()], signatureDefs=[])

    def subgraph(self):
        return Subgraph(self)

    def content(self):
        builder = flatbuffers.Builder()
        builder.Finish(self.table.Pack(builder), b"TFL3")
        return bytes(builder.Output())

    def content_with_buffers_past_it(self):
        held = [(each, each.data.tobytes()) for each in self.table.buffers[1:]]
        for each, data in held:
            each.data, each.offset, each.size = None, 1, len(data)
        end, tail = len(self.content()), b""
        for each, data in held:
            tail += bytes(-(end + len(tail)) % 64)
            each.offset = end + len(tail)
            tail += data
        return self.content() + tail

    def write(self, folder, name="model"):
        (folder / f"{name}.tflite").write_bytes(self.content())
        return folder / f"{name}.tflite"


def normal(*shape):
    return np.random.default_rng(0).standard_normal(shape).astype(np.float32)


def integers(*shape):
    return np.random.default_rng(0).integers(-127, 128, shape).astype(np.int8)


def chain(*ops, shape=(2, 8), graph=None, signature=""):
    """Elementwise ops, of which the k-th gives "nk"."""
    graph = graph or File().subgraph()
    x = graph.input("x", shape)
    for k, op in enumerate(ops):
        x = graph.op(op, [x], graph.tensor(f"n{k}", shape))
    return graph.returns(x, signature=signature)


def dense(weights, bias=None, *, is_quantised=False):
    """A fully connected layer and a tanh. Integer weights get a scale for each row."""
    graph, (rows, columns) = File().subgraph(), weights.shape
    form = {"dtype": "int8", "scale": 1 / 64} if is_quantised else {}
    scales = np.linspace(1, 2, rows) / 2000
    x = graph.input("x", (4, columns), **form)
    w = graph.constant("w", weights, scale=scales if weights.dtype == np.int8 else None)
    if weights.dtype == np.float16:
        w = graph.op("DEQUANTIZE", [w], graph.tensor("wide", weights.shape))
    b = -1 if bias is None else graph.constant("b", bias, scale=scales / 64)
    y = graph.op("FULLY_CONNECTED", [x, w, b], graph.tensor("dense", (4, rows), **form))
    form |= {"scale": 1 / 128} if is_quantised else {}
    return graph.returns(graph.op("TANH", [y], graph.tensor("y", (4, rows), **form)))


def sparse_convolutions(graph, *names):
    """One after another. They share their weights, which are sparse and in float16."""
    shape, size = (8, 1, 1, 8), (1, 4, 4, 8)
    kinds, vector = schema.SparseIndexVector.Int32Vector, schema.Int32VectorT
    columns = schema.DimensionMetadataT(
        schema.DimensionType.SPARSE_CSR, 0, kinds, vector([*range(9)]), kinds, vector([*range(8)])
    )
    layout = schema.SparsityParametersT(
        [0, 1, 2, 3], None, [*(schema.DimensionMetadataT(denseSize=n) for n in shape[:3]), columns]
    )
    w = graph.constant("w", normal(8).astype(np.float16), sparsity=layout)
    graph.table.tensors[w].shape = list(shape)
    w = graph.op("DENSIFY", [w], graph.tensor("dense", shape, "float16"))
    w = graph.op("DEQUANTIZE", [w], graph.tensor("wide", shape))
    x, bias = graph.input("x", size), graph.constant("b", normal(8))
    options = schema.Conv2DOptionsT(strideW=1, strideH=1)
    for name in names:
        x = graph.op("CONV_2D", [x, w, bias], graph.tensor(name, size), options=options)
    return x


def loop():
    """It halves its input three times in a loop, and takes the cosine."""
    file = File()
    main, unused, condition, body = (file.subgraph() for _ in range(4))
    chain("SIN", graph=unused)
    count, _ = condition.input("i", (1,), "int32"), condition.input("x", (8,))
    limit = condition.constant("limit", np.int32([3]))
    condition.returns(condition.op("LESS", [count, limit], condition.tensor("more", (1,), "bool")))
    count, x = body.input("i", (1,), "int32"), body.input("x", (8,))
    body.returns(
        body.op(
            "ADD", [count, body.constant("one", np.int32([1]))], body.tensor("j", (1,), "int32")
        ),
        body.op("MUL", [x, body.constant("half", np.float32([0.5]))], body.tensor("y", (8,))),
    )
    start = [main.constant("zero", np.int32([0])), main.input("x", (8,))]
    results = main.tensor("count", (1,), "int32"), main.tensor("looped", (8,))
    main.op("WHILE", start, *results, options=schema.WhileOptionsT(condition.index, body.index))
    return main.returns(main.op("COS", [results[1]], main.tensor("y", (8,))))


def accumulator():
    """Each call adds its input to a variable, and gives the cosine of that."""
    file = File()
    main, start = file.subgraph(), file.subgraph()

    def handle(graph):
        options = schema.VarHandleOptionsT("", "total")
        return graph.op("VAR_HANDLE", [], graph.tensor("handle", (), "resource"), options=options)

    start.op("ASSIGN_VARIABLE", [handle(start), start.constant("first", normal(8))])
    main.op("CALL_ONCE", [], options=schema.CallOnceOptionsT(start.index))
    variable = handle(main)
    before = main.op("READ_VARIABLE", [variable], main.tensor("before", (8,)))
    total = main.op("ADD", [before, main.input("x", (8,))], main.tensor("sum", (8,)))
    main.op("ASSIGN_VARIABLE", [variable, total])
    after = main.op("READ_VARIABLE", [variable], main.tensor("after", (8,)))
    return main.returns(main.op("COS", [after], main.tensor("y", (8,))))


def two_signatures():
    file = File()
    chain("NEG", "SIN", graph=file.subgraph(), signature="encode")
    graph = file.subgraph()
    a, b = graph.input("a", (4,)), graph.input("b", (1,))
    difference = graph.op("SUB", [a, b], graph.tensor("difference", (4,)))
    return graph.returns(
        graph.op("COS", [difference], graph.tensor("y", (4,))), difference, signature="decode"
    )
