"""Times `culpa.tvm.Instrument` beside TVM's own `LibCompareVMInstrument`, on the same models."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import tvm
from _timing import best_times
from culpa.tvm import Instrument, build_pair
from tvm import relax
from tvm.relax import op
from tvm.relax.testing.lib_comparator import LibCompareVMInstrument

ROUNDS = 9
random = np.random.default_rng(0)


def normal(*shape: int, scale: float = 1) -> Any:
    return (scale * random.standard_normal(shape)).astype(np.float32)


def convolutions(x: Any) -> Any:
    for inner, outer in ((3, 16), (16, 32), (32, 32)):
        weight = relax.const(normal(outer, inner, 3, 3, scale=(9 * inner) ** -0.5))
        x = op.nn.max_pool2d(op.nn.relu(op.nn.conv2d(x, weight, padding=1)), 2, strides=2)
    return op.nn.softmax(op.mean(x, axis=[2, 3]))


def dense_layers(width: int, x: Any) -> Any:
    for _ in range(4):
        weight = relax.const(normal(width, width, scale=width**-0.5))
        scale, bias = relax.const(normal(width)), relax.const(normal(width))
        x = op.nn.layer_norm(op.nn.relu(op.linear(x, weight, bias)), scale, bias, axes=[-1])
    return x


def program(layers: Callable[[Any], Any], shape: tuple[int, ...]) -> Any:
    builder, x = relax.BlockBuilder(), relax.Var("x", relax.TensorType(shape, "float32"))
    with builder.function("main", [x]):
        with builder.dataflow():
            result = builder.emit_output(layers(x))
        builder.emit_func_output(result)
    return builder.get()


def time_model(case: str, layers: Callable[[Any], Any], shape: tuple[int, ...]) -> None:
    # With fast math the two sides round differently, as two devices would.
    fast = {"kind": "llvm", "fast-math": True}
    executable, kernels = build_pair(program(layers, shape), "llvm", fast)
    sides = (kernels.jit(), tvm.cpu(), False)
    ours = [Instrument(*sides, 1e-4, 1e-4), Instrument(*sides)]
    machines = [relax.VirtualMachine(executable, tvm.cpu()) for _ in range(4)]
    instruments = [LibCompareVMInstrument(*sides, 1e-4, 1e-4), *ours]
    for machine, instrument in zip(machines[1:], instruments, strict=True):
        machine.set_instrument(instrument)

    x = tvm.runtime.tensor(normal(*shape))
    plain, theirs, *times = best_times(
        [partial(machine["main"], x) for machine in machines], ROUNDS
    )
    assert all(each.report.verdict == "pass" and not each.report.unchecked for each in ours)
    cells = [case, f"{plain * 1e3:.2f} ms", f"{theirs * 1e3:.2f} ms"]
    cells += [f"{each * 1e3:.2f} ms, {each / theirs:.2f}x" for each in times]
    print(f"| {' | '.join(cells)} |", flush=True)


def main() -> None:
    print(f"One run of a Relax VM, the best of {ROUNDS}. Ratios are to TVM's class.\n")
    print("| Model | Unchecked | TVM's class | culpa, given tolerances | culpa, measured noise |")
    print("|---|--:|--:|--:|--:|")
    time_model("3 convolutions, 64 x 64", convolutions, (1, 3, 64, 64))
    time_model("4 dense layers, 128 x 256", partial(dense_layers, 256), (128, 256))
    time_model("4 dense layers, 1 x 1024", partial(dense_layers, 1024), (1, 1024))
    time_model("4 dense layers, 1 x 16", partial(dense_layers, 16), (1, 16))


if __name__ == "__main__":
    main()
