"""`culpa.checked`, and through it the recorder that all hooks share."""

import json
import resource
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support.command import error_of, report_of, reproduce

import culpa

pytestmark = pytest.mark.usefixtures("dumps_are_tried")

RANDOM = np.random.default_rng(0)
X = RANDOM.standard_normal((4, 8), np.float32)
Y = RANDOM.standard_normal((4, 8), np.float32)


def scaled_sum(x, y, scale):
    return (x + y) * scale


def wrong_edge():
    # Local, so that it is pickled by value.
    def kernel(out, x, y, scale):
        out[...] = (x + y) * scale
        out[:, -1] += 1

    return kernel


def test_a_warning_says_all_and_comes_once_for_a_site(tmp_path, python_without_culpa):
    kernel = culpa.checked(wrong_edge(), scaled_sum, outputs=0, name="a/../b", out=tmp_path / "o")
    out = np.zeros_like(X)
    with pytest.warns(RuntimeWarning) as caught:
        for _ in range(3):
            kernel(out, X, Y, 0.5)
        kernel(out, X, Y, 0.5)

    first, second = caught
    assert first.lineno + 1 == second.lineno
    text = str(first.message)
    for part in (
        "kernel 'a/../b'",
        "argument 0: about ",
        "% off, where rounding explains 0.0000",
        "4 of 32 elements of float32[4, 8] differ, by up to 1",
        "argument 3=0.5",
        ", 7]: expected",
        f"{__file__}:{first.lineno}",
        str(tmp_path / "o" / "culprit-1"),
    ):
        assert part in text
    dump = tmp_path / "o" / "culprit-1"
    assert not np.load(dump / "inputs.npz")["input 0"].any()
    assert reproduce(dump, python_without_culpa).returncode == 1
    assert report_of("replay", dump)["culprits"][0]["mismatch"]["mismatches"] == 4

    report = kernel.report
    assert dict(report.coverage) == {
        "unit": "kernel",
        "calls": 4,
        "checked": 4,
        "failed": 4,
        "unchecked": 0,
    }
    assert json.loads((tmp_path / "o" / "report.json").read_text())["summary"] == report.summary
    assert (dump / "repro.py").exists() and (tmp_path / "o" / "culprit-2").exists()


def test_a_warning_points_at_a_file_whose_name_has_a_colon():
    kernel = culpa.checked(np.abs, np.negative)
    with pytest.warns(RuntimeWarning) as caught:
        exec(compile("\nkernel(X)", "run: 1.py", "exec"), {"kernel": kernel, "X": X})
    assert (caught[0].filename, caught[0].lineno) == ("run: 1.py", 2)


def test_a_dump_passes_once_its_kernel_is_fixed(tmp_path, monkeypatch):
    module = tmp_path / "my_kernels.py"
    module.write_text("def double(x):\n    return x * 3\n")
    monkeypatch.syspath_prepend(tmp_path)
    kernel = culpa.checked(__import__("my_kernels").double, lambda x: x + x, out=tmp_path / "o")
    with pytest.warns(RuntimeWarning):
        kernel(X[:, ::2])
    assert reproduce(tmp_path / "o" / "culprit-1").returncode == 1
    module.write_text("def double(x):\n    return 2.0 * x\n")
    assert reproduce(tmp_path / "o" / "culprit-1").returncode == 0


def test_a_kernel_that_cannot_be_pickled_says_so_on_replay(tmp_path):
    lock = threading.Lock()
    kernel = culpa.checked(lambda x: x + lock.locked() + 1, lambda x: x, out=tmp_path / "o")
    with pytest.warns(RuntimeWarning):
        kernel(X)
    assert "could not be pickled" in error_of("replay", tmp_path / "o" / "culprit-1")
    assert reproduce(tmp_path / "o" / "culprit-1").returncode == 2


def test_raise_and_fallback():
    out = np.zeros_like(X)
    with pytest.raises(AssertionError, match="gives wrong values"):
        culpa.checked(wrong_edge(), scaled_sum, outputs=0, on_mismatch="raise")(out, X, Y, 2)
    with pytest.warns(RuntimeWarning):
        culpa.checked(wrong_edge(), scaled_sum, outputs=0, on_mismatch="fallback")(out, X, Y, 2)
    assert np.array_equal(out, scaled_sum(X, Y, 2))


def changes_input(x):
    x[0, 0] = 9
    return x * 0 + 1


@pytest.mark.parametrize(
    ("kernel", "kind", "text"),
    [
        (lambda x: np.ones(3, np.float32), "wrong-shape", "expected float32[4, 8], got float32[3]"),
        (lambda x: np.ones(x.shape), "wrong-shape", "got float64[4, 8]"),
        (lambda x: (x, x), "wrong-shape", "expected 1 result, got 2"),
        (lambda x: np.full_like(x, np.nan), "nan", "differ in being NaN"),
        (changes_input, "wrong-value", "argument 0: "),
        (lambda x: 1 / 0, "crash", "ZeroDivisionError"),
    ],
)
def test_every_kind_of_fault_is_named_and_healed(kernel, kind, text):
    kernel, x = culpa.checked(kernel, np.ones_like, on_mismatch="fallback"), X.copy()
    with pytest.warns(RuntimeWarning) as caught:
        result = kernel(x)
    assert text in str(caught[0].message)
    assert kernel.report.culprits[0].kind == kind
    assert np.array_equal(x, X)
    culpa.assert_close(result, np.ones_like(X))


def test_noise_is_measured_so_another_order_of_summing_passes():
    terms = RANDOM.standard_normal((16, 20000), np.float32)
    terms -= terms.mean(axis=1, keepdims=True)  # The sums cancel, so half a ULP explains nothing.
    kernel = culpa.checked(lambda x: x[:, ::-1].sum(1), lambda x: x.sum(1) + 0, on_mismatch="raise")
    kernel(terms + np.float32(1e-3))
    assert kernel.report.verdict == "pass"
    with pytest.raises(AssertionError, match="rtol=1e-08, atol=0"):
        culpa.checked(
            lambda x: x[:, ::-1].sum(1), lambda x: x.sum(1), on_mismatch="raise", rtol=1e-8, atol=0
        )(terms)


def test_tolerances_go_by_dtype():
    kernel = culpa.checked(lambda x: x * 1.004, lambda x: x, rtol={"float16": 1e-2})
    kernel(X.astype(np.float16))
    assert kernel.report.verdict == "pass"
    with pytest.warns(RuntimeWarning):
        kernel(X)


def test_another_order_and_an_argument_that_is_read_and_written():
    def axpy(y, a, x):
        y += a * x

    kernel = culpa.checked(axpy, lambda a, x, y: a * x + y, outputs=0, inputs=[1, -1, 0])
    y = Y.copy()
    kernel(y, 2.0, X)
    kernel(y, 2.0, y)
    assert (kernel.report.verdict, kernel.report.coverage.checked) == ("pass", 2)


@pytest.mark.parametrize("honours_strides", [True, False])
def test_pointer_offset_sizes_and_strides(honours_strides, tmp_path):
    def negate(source, offset, sizes, strides, target, target_offset, _, target_strides):
        import ctypes

        for k in range(sizes[0]):
            step = strides[0] if honours_strides else 1
            value = ctypes.c_float.from_address(source + 4 * (offset + k * step)).value
            place = target + 4 * (target_offset + k * target_strides[0])
            ctypes.c_float.from_address(place).value = -value

    kernel = culpa.checked(
        negate,
        np.negative,
        outputs=1,
        descriptors=True,
        dtypes="float32",
        on_mismatch="fallback",
        out=tmp_path / "o",
    )
    by_tensor, by_address = np.zeros(4, np.float32), np.zeros(5, np.float32)
    with warnings.catch_warnings(record=True):
        kernel(X[:, 2], by_tensor)
        kernel(X.ctypes.data, 2, (4,), (8,), by_address.ctypes.data, 1, (4,), (1,))
    assert by_tensor.tolist() == by_address[1:].tolist() == (-X[:, 2]).tolist()
    assert kernel.report.coverage.failed == (0 if honours_strides else 2)
    if not honours_strides:
        assert reproduce(tmp_path / "o" / "culprit-2").returncode == 1


def test_an_fx_graph_is_a_reference_and_gradients_survive(tmp_path):
    import torch

    graph = torch.fx.symbolic_trace(lambda x: (x.relu() + 1,))
    kernel = culpa.checked(lambda x: x.abs() + 1, graph, on_mismatch="fallback", out=tmp_path / "o")
    x = torch.tensor(X, dtype=torch.bfloat16, requires_grad=True)
    with pytest.warns(RuntimeWarning):
        result = kernel(x)
    assert torch.equal(result, x.relu() + 1) and result.requires_grad
    assert reproduce(tmp_path / "o" / "culprit-1").returncode == 1


@pytest.mark.parametrize(
    ("options", "checked"),
    [
        ({}, [6, 6]),
        ({"only": "ne"}, [6, 0]),
        ({"skip": ["n?g*"]}, [0, 6]),
        ({"skip_first": 3}, [4, 5]),
        ({"once": "name"}, [1, 1]),
        ({"once": "signature"}, [2, 2]),
        ({"every": 4}, [2, 2]),
    ],
)
def test_filters(options, checked):
    first = culpa.checked(np.negative, np.negative, **options)
    second = culpa.checked(np.abs, np.abs, within=first)
    for _ in range(2):
        first.reset()
        for x in (X, X[0]) * 3:
            first(x), second(x)
        rows = first.report.rows
        assert [row.checked for row in rows] == checked
        assert [sum(row.reasons.values()) for row in rows] == [6 - each for each in checked]


def test_nothing_compared_is_no_pass():
    kernel = culpa.checked(np.negative, lambda x: x.missing)
    assert kernel.report.verdict == "inconclusive"
    assert np.array_equal(kernel(X), -X)
    assert kernel.report.verdict == "inconclusive"
    assert "the reference fails: AttributeError" in kernel.report.unchecked[0].reason


def test_the_first_nan_and_infinity_are_named():
    log = culpa.checked(np.log, np.log)
    add = culpa.checked(np.add, np.add, within=log)
    with np.errstate(all="ignore"):
        add(X, Y)
        infinite = log(np.zeros(2))
        add(add(infinite, infinite), np.array([np.inf, 0]))
        log(X)
    assert (log.report.first_infinity.name, log.report.first_infinity.call) == ("log", 2)
    assert (log.report.first_nan.name, log.report.first_nan.call) == ("add", 4)


def test_dumps_stop_at_their_cap(tmp_path):
    kernel = culpa.checked(np.abs, np.negative, out=tmp_path / "o", max_dump_bytes=600)
    with pytest.warns(RuntimeWarning) as caught:
        kernel(X)
        kernel(Y)
    assert "past their cap of 600" in str(caught[1].message)
    assert [each.reproducer for each in kernel.report.culprits] == ["culprit-1", None]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_threads_share_a_recorder_whose_memory_stays_flat():
    kernel = culpa.checked(lambda x: x + (x[0] > 0), lambda x: x)
    good, bad = np.full(64, -1.5), np.full(64, 1.5)

    def work(count):
        for k in range(count):
            kernel(bad if k % 50 == 0 else good)
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss

    with ThreadPoolExecutor(4) as pool:
        warm = max(pool.map(work, [500] * 4))
        size = len(kernel.report.to_json())
        assert max(pool.map(work, [5000] * 4)) - warm < 2048
    report = kernel.report
    assert (report.coverage.checked, report.coverage.failed) == (22000, 440)
    assert len(report.culprits) == 1 and len(report.to_json()) < size + 100


@pytest.mark.parametrize(
    ("options", "text"),
    [
        ({"on_mismatch": "stop"}, "expected one of warn, raise, fallback"),
        ({"every": 0}, "every is 0"),
        ({"once": "op"}, "expected one of name, signature"),
        ({"rtol": -1}, "rtol is '-1'"),
        ({"out": __file__}, "is a file"),
        ({"outputs": 3}, "outputs of negative has 3"),
    ],
)
def test_bad_options_are_named(options, text):
    with pytest.raises(ValueError, match=text):
        culpa.checked(np.negative, np.negative, **options)(X)


@pytest.mark.filterwarnings("ignore")
def test_a_report_is_true_only_for_a_pass():
    kernel = culpa.checked(np.abs, np.positive, max_dump_bytes=1)
    assert kernel.report.verdict == "inconclusive" and not kernel.report
    kernel(np.ones(4))
    assert kernel.report
    kernel(-np.ones(4))
    assert kernel.report.verdict == "fail" and not kernel.report
