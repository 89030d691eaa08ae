import functools
import os
import signal
import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest
import tvm
import tvm_ffi
from culpa.tvm import Instrument, build_pair
from support import relax_programs as programs
from support.command import culpa, reproduce
from support.relax_programs import random, tensor
from tvm import relax, rpc

pytestmark = pytest.mark.usefixtures("dumps_are_tried")

CPU = tvm.cpu()
KERNELS = ["fused_matmul_add_relu", "layer_norm", "softmax"]
X, ROWS = random(32), random(4, 16)
both_trusts = pytest.mark.parametrize("trust", ["vm", "module"])


@functools.cache
def network(epsilon=1e-5):
    return build_pair(programs.network(epsilon), "llvm", {"kind": "llvm", "opt-level": 0})


def wrong_network():
    return network(epsilon=1e-2)


@functools.cache
def built(kernels="Healthy"):
    """The hand-written program, with the kernels of that set in place of its own."""
    program = programs.with_kernels(programs.Healthy, getattr(programs, kernels))
    return tvm.compile(program, "llvm")


def watched(executable, mod, device=CPU, kind=Instrument, **options):
    machine = relax.VirtualMachine(executable, CPU)
    instrument = kind(mod, device, False, **options)
    machine.set_instrument(instrument)
    return machine, instrument


def instrumented(kernels, trust, **options):
    """A VM and its instrument, with the healthy kernels on the trusted side."""
    sides = [built(), built(kernels)]
    executable, mod = sides if trust == "vm" else sides[::-1]
    return watched(executable, mod, trust=trust, **options)


def run_plainly(executable, *arrays):
    return relax.VirtualMachine(executable, CPU)["main"](*map(tensor, arrays)).numpy()


def call_by_hand(instrument, function, name, *arguments):
    instrument(function, name, True, None, *arguments)
    instrument(function, name, False, function(*arguments), *arguments)


def checked(instrument):
    return {row.name: row.checked for row in instrument.report.rows}


def culprits(instrument):
    return [(each.nodes[0], each.kind) for each in instrument.report.culprits]


def reasons(instrument):
    return " ".join(each.reason for each in instrument.report.unchecked)


def assert_passes(instrument):
    assert (instrument.report.verdict, instrument.report.unchecked) == ("pass", [])


SERVE = """
import sys, tvm.rpc
server = tvm.rpc.Server(host="127.0.0.1", port=19090, port_end=19990, silent=True)
print(server.port, flush=True)
sys.stdin.read()
"""


@pytest.fixture(scope="module")
def server_port(environment_with):
    """The server has a process group to itself, since `Server.terminate` would need psutil."""
    python = environment_with(lambda name: "torch" not in name)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([python, "-c", SERVE], start_new_session=True, **pipes) as server:
        try:
            yield int(server.stdout.readline())
        finally:
            os.killpg(server.pid, signal.SIGKILL)


@pytest.fixture(params=["local", "session", "server"])
def place(request, tmp_path):
    """Puts an executable's kernels somewhere, and gives the module and its device."""
    if request.param == "local":
        yield lambda kernels: (kernels, CPU)
        return
    if request.param == "session":
        session = rpc.LocalSession()
    else:
        session = rpc.connect("127.0.0.1", request.getfixturevalue("server_port"))

    def upload(kernels):
        kernels.export_library(tmp_path / "kernels.so")
        session.upload(str(tmp_path / "kernels.so"))
        return session.load_module("kernels.so"), session.cpu()

    yield upload
    if request.param == "server":
        session._sess.get_function("CloseRPCConnection")()


@pytest.mark.parametrize("tolerances", [{}, {"rtol": 1e-5, "atol": 1e-5}])
def test_a_healthy_pair_passes_and_leaves_the_result_alone(tolerances):
    machine, instrument = watched(*network(), **tolerances)
    result = machine["main"](tensor(ROWS)).numpy()
    assert np.array_equal(result, run_plainly(network()[0], ROWS))
    assert checked(instrument) == dict.fromkeys(KERNELS, 1)
    assert_passes(instrument)


def test_a_wrong_kernel_raises_by_default():
    machine, _ = watched(network()[0], wrong_network()[1])
    with pytest.raises(AssertionError, match="layer_norm"):
        machine["main"](tensor(ROWS))


def test_given_tolerances_replace_the_noise():
    machine, instrument = watched(network()[0], wrong_network()[1], rtol=0.05, atol=0.01)
    machine["main"](tensor(ROWS))
    assert_passes(instrument)


def test_a_wrong_module_is_blamed_on_its_kernel_alone_and_timed(place):
    module = place(wrong_network()[1])
    machine, instrument = watched(network()[0], *module, on_mismatch="warn", time_eval=True)
    with pytest.warns(RuntimeWarning, match="layer_norm") as caught:
        machine["main"](tensor(ROWS))
    assert caught[0].filename == __file__
    assert culprits(instrument) == [("layer_norm", "wrong-value")]
    assert all(row.seconds > 0 for row in instrument.report.rows)
    assert not any("clock" in note for note in instrument.report.notes)


def test_a_wrong_vm_is_blamed_and_healed(place):
    module = place(network()[1])
    options = {"trust": "module", "on_mismatch": "fallback"}
    machine, instrument = watched(wrong_network()[0], *module, **options)
    with pytest.warns(RuntimeWarning, match="layer_norm"):
        result = machine["main"](tensor(ROWS)).numpy()
    right = run_plainly(network()[0], ROWS)
    assert not np.allclose(run_plainly(wrong_network()[0], ROWS), right, atol=1e-5)
    np.testing.assert_allclose(result, right, atol=1e-6)
    assert culprits(instrument) == [("layer_norm", "wrong-value")]


@both_trusts
def test_kernels_that_write_in_unusual_ways_draw_no_alarm(place, trust):
    machine, instrument = watched(built(), *place(built()), trust=trust, time_eval=True)
    total = tensor(X)
    for _ in range(2):
        machine["call_add_into"](total, tensor(X))
        machine["call_add_into"](total, total)
        machine["call_add_into"](total, tensor(0 * X))
        machine["call_relu_twice"](tensor(X))
        machine["call_split"](tensor(X))
        machine["call_prefix"](tensor(X))
        machine["call_gather"](tensor(X), tensor(np.arange(32)))
        machine["call_first"](tensor(X))
        paired = machine["call_pair_up"](tensor(X)).numpy()
    np.testing.assert_allclose(total.numpy(), 10 * X, rtol=1e-6)
    assert np.array_equal(paired, np.tile(X[:16] + X[16:], 2))
    assert checked(instrument)["add_into"] == 6
    assert_passes(instrument)
    assert "NaN" not in str(instrument.report)


def test_overlapping_arguments_overlap_in_the_copies_too():
    memory = np.from_dlpack(tensor(random(48)))
    instrument = Instrument(built(), CPU, False)
    views = [tvm.runtime.from_dlpack(each) for each in (memory[16:], memory[:32])]
    call_by_hand(instrument, built()["add_into"], "add_into", *views)
    assert_passes(instrument)


@both_trusts
def test_a_kernel_that_both_sides_add_to_is_tried_without_poison(trust):
    instrument = Instrument(built("Faulty"), CPU, False, trust=trust)
    output = tensor(X)
    instrument(print, "vm.builtin.alloc_tensor", False, output)
    arguments = tensor(X), tensor(np.arange(32)), output
    call_by_hand(instrument, built("Faulty")["gather"], "gather", *arguments)
    assert np.array_equal(output.numpy(), 2 * X)
    assert_passes(instrument)


@both_trusts
@pytest.mark.parametrize(
    ("kernel", "stale", "kind"), [("relu", np.maximum(X, 0), "unwritten"), ("gather", 0 * X, "nan")]
)
def test_stale_contents_that_give_the_right_result_hide_nothing(trust, kernel, stale, kind):
    _, instrument = instrumented("Faulty", trust)
    output = tensor(stale)
    instrument(print, "vm.builtin.alloc_tensor", False, output)
    inputs = [tensor(X)] if kernel == "relu" else [tensor(X), tensor(np.arange(32))]
    with pytest.raises(AssertionError):
        function = built("Healthy" if trust == "vm" else "Faulty")[kernel]
        call_by_hand(instrument, function, kernel, *inputs, output)
    assert culprits(instrument) == [(kernel, kind)]
    assert np.isfinite(output.numpy()).all()


@both_trusts
@pytest.mark.parametrize(
    ("kernel", "count", "blamed"),
    [
        ("relu", 1, "argument 1"),
        ("add_into", 2, "argument 1"),
        ("split", 1, "argument 1"),
        ("prefix", 1, "argument 1"),
        ("first", 1, "the returned value"),
    ],
)
def test_every_written_argument_is_checked(trust, kernel, count, blamed):
    machine, instrument = instrumented("Faulty", trust)
    with pytest.raises(AssertionError, match=blamed):
        machine[f"call_{kernel}"](*(tensor(X) for _ in range(count)))
    assert [name for name, _ in culprits(instrument)] == [kernel]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_healing_fills_what_was_unwritten_and_restores_what_was_clobbered():
    machine, _ = instrumented("Faulty", "module", on_mismatch="fallback")
    assert np.array_equal(machine["call_relu"](tensor(X)).numpy(), np.maximum(X, 0))
    total, x = tensor(X), tensor(X)
    machine["call_add_into"](total, x)
    assert np.array_equal(total.numpy(), 2 * X)
    assert np.array_equal(x.numpy(), X)


@both_trusts
def test_what_the_reference_leaves_undefined_is_not_compared(trust):
    machine, instrument = instrumented("Different", trust)
    machine["call_pair_up"](tensor(X))
    machine["call_prefix"](tensor(X))
    assert instrument.report.verdict == "pass"
    assert checked(instrument) == {"pair_up": 1, "prefix": 1}
    assert "argument 1, so it is taken for scratch" in reasons(instrument)


def test_a_kernel_that_raises_is_a_culprit_unless_it_is_the_reference():
    mod = tvm.compile(programs.Different, "llvm")
    machine, instrument = watched(built(), mod)
    with pytest.raises(AssertionError):
        machine["call_relu"](tensor(X))
    assert culprits(instrument) == [("relu", "crash")]
    machine, instrument = watched(built(), mod, trust="module")
    machine["call_relu"](tensor(X))
    assert "the module's kernel raised" in reasons(instrument)
    assert instrument.report.verdict == "inconclusive"


def test_missing_kernels_and_odd_arguments_are_listed():
    machine, instrument = watched(network()[0], built())
    machine["main"](tensor(ROWS))
    assert [each.name for each in instrument.report.unchecked] == KERNELS
    call_by_hand(instrument, lambda *_: None, "relu", tvm_ffi.Array([1]))
    assert "argument 0 is of type Array" in reasons(instrument)
    assert instrument.report.verdict == "inconclusive"


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float64", "uint8", "bool"])
def test_dynamic_shapes_and_other_formats(dtype):
    def differs(value):
        return ~value if dtype == "bool" else value + value

    right, wrong = (
        tvm.compile(programs.elementwise(dtype, rule), "llvm") for rule in (lambda x: x, differs)
    )
    for mod, verdict in ((right, "pass"), (wrong, "fail")):
        machine, instrument = watched(right, mod, on_mismatch="warn")
        for n in (3, 200, 200):
            x = (np.arange(2 * n) % 256).astype(getattr(ml_dtypes, dtype, dtype))
            machine["main"](tensor(np.zeros(n, np.int8)), tensor(x))
        assert checked(instrument) == {"apply": 3}
        assert instrument.report.verdict == verdict


class Timer(Instrument):
    """As written for TVM's class. It runs the kernel many times before it is checked."""

    def __init__(self, mod, device, verbose):
        super().__init__(mod, device, verbose, 1e-5, 1e-5)
        self.times = {}

    def skip_instrument(self, func, name, before_run, ret_val, *args):
        assert not before_run
        return name in self.times

    def compare(self, name, ref_args, new_args, ret_indices):
        self.times[name] = self.mod.time_evaluator(name, self.device)(*new_args).mean
        super().compare(name, ref_args, new_args, ret_indices)


class Independent(Instrument):
    def compare(self, name, ref_args, new_args, ret_indices):
        self.mod.get_function(name, query_imports=True)(*new_args)
        for index in ret_indices:
            actual, expected = new_args[index].numpy(), ref_args[index].numpy()
            np.testing.assert_allclose(actual, expected, self.rtol, self.atol)


def test_a_subclass_can_time_and_skip():
    machine, instrument = watched(built(), built().mod.imports[0], kind=Timer)
    for _ in range(2):
        machine["call_add_into"](tensor(X), tensor(X))
        machine["call_pair_up"](tensor(X))
    assert checked(instrument) == {"add_into": 1, "pair_up": 1}
    assert (instrument.counter, instrument.report.verdict) == (2, "pass")
    assert "skip_instrument" in reasons(instrument)

    machine, instrument = watched(built(), built("Faulty").mod.imports[0], kind=Timer)
    with pytest.raises(AssertionError, match="unwritten"):
        machine["call_relu"](tensor(X))


def test_a_subclass_can_compare_by_itself():
    machine, instrument = watched(built(), built(), kind=Independent)
    for kernel in ("pair_up", "prefix", "split"):
        machine[f"call_{kernel}"](tensor(X))
    assert instrument.report.verdict == "inconclusive"
    machine, _ = watched(built(), built("Faulty"), kind=Independent)
    with pytest.raises(AssertionError):
        machine["call_prefix"](tensor(X))


def test_compare_can_be_called_directly(capsys):
    reference = [tensor(X), tensor(np.maximum(X, 0))]
    Instrument(built(), CPU).compare("relu", reference, [tensor(X), tensor(X - 9)], [1])
    assert capsys.readouterr().out == "[0] relu: compared\n"
    with pytest.raises(AssertionError):
        Instrument(built("Faulty"), CPU).compare("relu", reference, [tensor(X), tensor(X - 9)], [1])


def test_filters_apply():
    machine, instrument = watched(network()[0], wrong_network()[1], skip="layer_norm", once="name")
    for _ in range(2):
        machine["main"](tensor(ROWS))
    assert checked(instrument) == dict(zip(KERNELS, [1, 0, 1], strict=True))


def test_bad_arguments_are_refused():
    with pytest.raises(TypeError, match="compiled TVM module"):
        Instrument(programs.Healthy, CPU)
    with pytest.raises(TypeError, match="TVM device"):
        Instrument(built(), "cpu")
    with pytest.raises(ValueError, match="remote"):
        Instrument(built(), rpc.LocalSession().cpu())
    with pytest.raises(ValueError, match="trust"):
        Instrument(built(), CPU, trust="both")


def dump_of(machine, instrument, out, function, *arrays):
    with pytest.raises(AssertionError):
        machine[function](*map(tensor, arrays))
    return out / instrument.report.culprits[0].reproducer


def replay(folder, *arguments):
    return culpa("replay", folder, *arguments).returncode


def test_a_dump_replays_until_the_kernel_is_fixed(tmp_path, python_without_culpa):
    pair = watched(network()[0], wrong_network()[1], out=tmp_path / "out")
    folder = dump_of(*pair, tmp_path / "out", "main", ROWS)
    run = reproduce(folder, python_without_culpa)
    assert (run.returncode, "AssertionError" in run.stderr) == (1, True), run.stderr
    assert replay(folder, "--target", "tvm:target=llvm") == 1
    network()[1].export_library(tmp_path / "fixed.so")
    assert replay(folder, "--target", f"tvm:library={tmp_path / 'fixed.so'}") == 0


@pytest.mark.full
@pytest.mark.parametrize("kernel", ["relu", "prefix", "first"])
def test_a_dump_without_a_library_says_what_it_needs(tmp_path, kernel):
    pair = instrumented("Faulty", "module", out=tmp_path)
    folder = dump_of(*pair, tmp_path, f"call_{kernel}", X)
    run = culpa("replay", folder)
    assert (run.returncode, "library=PATH" in run.stderr) == (2, True), run.stderr
    assert reproduce(folder).returncode == 2
    for kernels, code in (("Faulty", 1), ("Healthy", 0)):
        built(kernels).export_library(folder / "kernel.so")
        assert reproduce(folder).returncode == code


@pytest.mark.full
def test_a_c_build_can_be_the_target(tmp_path):
    kernels = build_pair(programs.network(1e-2), "llvm", "c")[1]
    pair = watched(network()[0], kernels, out=tmp_path)
    assert replay(dump_of(*pair, tmp_path, "main", ROWS)) == 1
    assert culprits(pair[1]) == [("layer_norm", "wrong-value")]


@pytest.mark.full
def test_pytorch_is_neither_needed_nor_shut_out():
    for script in (
        "import sys; sys.modules['torch'] = None; import culpa; culpa.tvm.Instrument",
        "import culpa; culpa.tvm.Instrument; import torch",
    ):
        subprocess.run([sys.executable, "-c", script], check=True)
