"""Small Relax programs, and sets of kernels with planted faults."""

import numpy as np
import tvm
from tvm import relax, te
from tvm.script import ir as I
from tvm.script import relax as R
from tvm.script import tirx as T


def vector(dtype="float32"):
    return T.Buffer((32,), dtype)


def tensor(array):
    return tvm.runtime.tensor(np.asarray(array))


def random(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


def network(epsilon=1e-5, rows=4):
    """A linear layer, a layer norm and a softmax. `rows` may be a variable."""
    builder, op = relax.BlockBuilder(), relax.op
    x = relax.Var("x", relax.TensorType((rows, 16), "float32"))
    weight, bias, scale = (relax.const(each) for each in (random(16, 8), random(8), random(8)))
    with builder.function("main", [x]):
        with builder.dataflow():
            hidden = op.nn.relu(op.matmul(x, weight) + bias)
            normal = op.nn.layer_norm(hidden, scale, bias, axes=[-1], epsilon=epsilon)
            result = builder.emit_output(op.nn.softmax(normal))
        builder.emit_func_output(result)
    return builder.get()


def elementwise(dtype, rule):
    """A program of one kernel, which applies `rule` to 2 n elements, and so is told n."""
    builder, n = relax.BlockBuilder(), tvm.tirx.Var("n", "int64")
    half = relax.Var("half", relax.TensorType((n,), "int8"))
    x = relax.Var("x", relax.TensorType((2 * n,), dtype))

    def apply(source):
        return te.compute(source.shape, lambda i: rule(source[i]))

    with builder.function("main", [half, x]):
        builder.emit_func_output(builder.emit_te(apply, x))
    return builder.get()


@I.ir_module
class Healthy:
    @T.prim_func(s_tir=True)
    def relu(x: vector(), y: vector()):
        for i in range(32):
            y[i] = T.max(x[i], T.float32(0))

    @T.prim_func(s_tir=True)
    def add_into(total: vector(), x: vector()):
        for i in range(32):
            total[i] = total[i] + x[i]

    @T.prim_func(s_tir=True)
    def split(x: vector(), low: vector(), high: vector()):
        for i in range(32):
            low[i] = T.min(x[i], T.float32(0))
            high[i] = T.max(x[i], T.float32(0))

    @T.prim_func(s_tir=True)
    def pair_up(x: vector(), scratch: vector(), y: vector()):
        for i in range(16):
            scratch[i] = x[i] + x[i + 16]
        for i in range(32):
            y[i] = scratch[i % 16]

    @T.prim_func(s_tir=True)
    def prefix(x: vector(), y: vector()):
        for i in range(8):
            y[i] = x[i]

    @T.prim_func(s_tir=True)
    def gather(x: vector(), indices: vector("int64"), y: vector()):
        for i in range(32):
            y[i] = x[indices[i]]

    @T.prim_func(s_tir=True)
    def first(x: vector()) -> T.float32:
        return x[0]

    @R.function(pure=False)
    def call_relu(x: R.Tensor((32,), "float32")):
        return R.call_tir(Healthy.relu, (x,), R.Tensor((32,), "float32"))

    @R.function(pure=False)
    def call_relu_twice(x: R.Tensor((32,), "float32")):
        y = Healthy.call_relu(x)
        return R.call_tir(Healthy.relu, (y,), R.Tensor((32,), "float32"))

    @R.function(pure=False)
    def call_add_into(total: R.Tensor((32,), "float32"), x: R.Tensor((32,), "float32")):
        return R.call_tir_inplace(Healthy.add_into, (total, x), [0], R.Tensor((32,), "float32"))

    @R.function(pure=False)
    def call_split(x: R.Tensor((32,), "float32")):
        return R.call_tir(Healthy.split, (x,), [R.Tensor((32,), "float32")] * 2)

    @R.function(pure=False)
    def call_pair_up(x: R.Tensor((32,), "float32")):
        return R.call_tir(Healthy.pair_up, (x,), [R.Tensor((32,), "float32")] * 2)[1]

    @R.function(pure=False)
    def call_prefix(x: R.Tensor((32,), "float32")):
        return R.call_tir(Healthy.prefix, (x,), R.Tensor((32,), "float32"))

    @R.function(pure=False)
    def call_gather(x: R.Tensor((32,), "float32"), indices: R.Tensor((32,), "int64")):
        return R.call_tir(Healthy.gather, (x, indices), R.Tensor((32,), "float32"))

    @R.function(pure=False)
    def call_first(x: R.Tensor((32,), "float32")):
        return R.call_packed("first", x, ty_args=R.Any)


@I.ir_module
class Faulty:
    @T.prim_func(s_tir=True)
    def relu(x: vector(), y: vector()):
        for i in range(31):
            y[i] = T.max(x[i], T.float32(0))

    @T.prim_func(s_tir=True)
    def add_into(total: vector(), x: vector()):
        for i in range(32):
            total[i] = total[i] + x[i]
        x[3] = T.float32(0)

    @T.prim_func(s_tir=True)
    def split(x: vector(), low: vector(), high: vector()):
        for i in range(32):
            low[i] = T.min(x[i], T.float32(1))
            high[i] = T.max(x[i], T.float32(0))

    @T.prim_func(s_tir=True)
    def prefix(x: vector(), y: vector()):
        for i in range(8):
            y[i] = -x[i]

    @T.prim_func(s_tir=True)
    def gather(x: vector(), indices: vector("int64"), y: vector()):
        for i in range(32):
            y[i] = y[i] + x[indices[i]]

    @T.prim_func(s_tir=True)
    def first(x: vector()) -> T.float32:
        return x[1]


@I.ir_module
class Different:
    @T.prim_func(s_tir=True)
    def pair_up(x: vector(), scratch: vector(), y: vector()):
        for i in range(32):
            scratch[0] = x[i % 16] + x[i % 16 + 16]
            y[i] = scratch[0]

    @T.prim_func(s_tir=True)
    def prefix(x: vector(), y: vector()):
        for i in range(16):
            y[i] = x[i]

    @T.prim_func(s_tir=True)
    def relu(x: T.Buffer((5,), "float32"), y: T.Buffer((5,), "float32")):
        for i in range(5):
            y[i] = x[i]


def with_kernels(program, kernels):
    program = program.clone()
    for name, function in kernels.functions_items():
        program[name.name_hint] = function
    return program
