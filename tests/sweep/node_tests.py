"""Runs `culpa check` over ONNX's own node tests, and holds each verdict against the test's answer.

Whether a back end is right on a test is found without culpa, in a fork of a plain process.
"""

import argparse
import collections
import json
import multiprocessing
import os
import re
import shutil
import signal
import subprocess
import sys
import warnings
from pathlib import Path

import direct
import ml_dtypes
import numpy as np
import onnx
from onnx import numpy_helper

TARGETS = {
    "onnxruntime": "onnxruntime",
    "openvino": "openvino:precision=f32",
    "tvm": "tvm",
    "iree": "iree",
}
# Their compiles take seconds, so they get a sample of the tests.
COMPILERS = ("tvm", "iree")
MISTAKES = ("false pass", "false alarm", "reference wrongly blamed", "internal error")
RIGHT, ROUNDED, WRONG, REFUSED = range(4)


def write_tests(folder, every, pattern):
    """Those whose inputs and outputs are all tensors of numbers."""
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cases = sorted(collect_testcases(None), key=lambda case: case.name)
    cases = [case for case in cases if re.search(pattern, case.name)][::every]
    shutil.rmtree(folder, ignore_errors=True)
    for case in cases:
        inputs, outputs = ([as_array(each) for each in side] for side in case.data_sets[0])
        if any(each is None for each in inputs + outputs):
            continue
        data = folder / case.name / "test_data_set_0"
        data.mkdir(parents=True)
        onnx.save(case.model, data.parent / "model.onnx")
        (data.parent / "limits.json").write_text(json.dumps([case.rtol, case.atol]))
        for role, arrays in (("input", inputs), ("output", outputs)):
            for k, (info, array) in enumerate(
                zip(getattr(case.model.graph, role), arrays, strict=True)
            ):
                onnx.save_tensor(numpy_helper.from_array(array, info.name), data / f"{role}_{k}.pb")
        if not inputs:
            data.rename(data.with_name("no_inputs"))
    return len(cases)


def as_array(value):
    if isinstance(value, onnx.TensorProto):
        value = numpy_helper.to_array(value)
    is_numbers = isinstance(value, np.ndarray | np.generic) and value.dtype.kind not in "OSU"
    return np.asarray(value) if is_numbers else None


def tensors_of(test, role):
    paths = sorted(test.glob(f"*/{role}_*.pb"), key=lambda path: int(path.stem.split("_")[1]))
    return {each.name: numpy_helper.to_array(each) for each in map(onnx.load_tensor, paths)}


def is_close(result, expected, rtol, atol):
    if result.shape != expected.shape or result.dtype != expected.dtype:
        return False
    if expected.dtype.kind in "biu":
        return np.array_equal(result, expected)
    # As ONNX's own runner does for bfloat16.
    rtol = max(rtol, 2**-6) if expected.dtype.name == "bfloat16" else rtol
    wide = complex if expected.dtype.kind == "c" else float
    return np.allclose(result.astype(wide), expected.astype(wide), rtol, atol, equal_nan=True)


def is_within_rounding(result, expected, scale):
    """Off by a few units in the last place of the largest answer, as after a cancellation."""
    if expected.dtype.kind != "f":
        return False
    units = 16 if expected.itemsize > 2 else 2
    return is_close(result, expected, 0, units * np.finfo(expected.dtype).eps * scale)


def grade(results, answers, limits):
    missed = [pair for pair in zip(results, answers, strict=True) if not is_close(*pair, *limits)]
    if not missed:
        return RIGHT
    floats = [each[np.isfinite(each)] for each in answers if each.dtype.kind == "f"]
    scale = max((float(np.abs(each).max(initial=0)) for each in floats), default=0)
    return ROUNDED if all(is_within_rounding(*pair, scale) for pair in missed) else WRONG


def is_beside_a_tie(x):
    """Where the last bit of DynamicQuantizeLinear's scale decides which way an element rounds."""
    extent = float(x.max(initial=0)) - float(x.min(initial=0))
    steps = np.abs(x.astype(float) / float(np.float32(extent / 255 or 1)))
    gap = np.abs(steps % 1 - 0.5)
    return (gap > 0) & (gap <= steps * np.finfo(np.float32).eps)


def defined_part(test, inputs, outputs):
    """The standard leaves open what a float becomes as an integer that cannot hold it."""
    source = next(iter(inputs.values()), None)
    ops = {node.op_type for node in onnx.load(test / "model.onnx").graph.node}
    if test.name.startswith("test_dynamicquantizelinear"):
        return [outputs[0][~is_beside_a_tie(source)], *outputs[1:]]
    is_cast = ops <= {"Cast", "CastLike"} and outputs[0].shape == source.shape
    if not is_cast or "float" not in source.dtype.name or "int" not in outputs[0].dtype.name:
        return outputs
    limits = ml_dtypes.iinfo(outputs[0].dtype)
    return [outputs[0][(limits.min <= source) & (source <= limits.max)]]


def truth_of(run, test):
    if pid := os.fork():
        code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        return code if code in (RIGHT, ROUNDED, WRONG) else REFUSED
    try:
        signal.alarm(60)
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
        inputs, expected = tensors_of(test, "input"), tensors_of(test, "output")
        results = run(str(test / "model.onnx"), inputs)
        limits = json.loads((test / "limits.json").read_text())
        sides = (defined_part(test, inputs, each) for each in (results, [*expected.values()]))
        os._exit(grade(*sides, limits))
    finally:
        os._exit(REFUSED)


def truths(name, folder):
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    run = getattr(direct, name)()
    return {test.name: truth_of(run, test) for test in sorted(folder.iterdir())}


def classify(model, blames, truth, is_random):
    if model["verdict"] is None and "only copies its input" in model["summary"]:
        return "right refusal of the opset" if truth == REFUSED else "false alarm"
    if model["verdict"] is None:
        return "internal error" if "internal error" in model["summary"] else "could not be done"
    if is_random and model["verdict"] != "fail":
        return "random, and listed as unchecked"
    if model["verdict"] == "inconclusive":
        return "inconclusive"
    if model["verdict"] == "pass":
        passes = {
            RIGHT: "right pass",
            ROUNDED: "pass, where the test asks for more than rounding allows",
        }
        return passes.get(truth, "false pass")
    if blames == {"reference"}:
        return "reference rightly blamed" if truth <= ROUNDED else "reference wrongly blamed"
    if truth > ROUNDED:
        return "right fail"
    return "disagreement, no one blamed" if blames == {"unclear"} else "false alarm"


def sweep(name, tests, jobs):
    culpa = Path(sys.executable).with_name("culpa")
    command = [
        culpa,
        "check",
        tests,
        "--target",
        TARGETS[name],
        "--jobs",
        jobs,
        "--no-cache",
        "--json",
    ]
    text = subprocess.run(command, stdout=subprocess.PIPE, text=True).stdout
    tests.with_name(f"{name}.json").write_text(text)
    with multiprocessing.get_context("fork").Pool(1) as pool:  # One framework to a process.
        report, truth = json.loads(text), pool.apply(truths, (name, tests))
    blames, classes = collections.defaultdict(set), collections.defaultdict(list)
    unchecked = report["unchecked"]
    random = {each["name"].split("/")[0] for each in unchecked if "random" in each["reason"]}
    for culprit in report["culprits"]:
        blames[culprit["model"]].add(culprit["blame"])
    for model in report["models"]:
        test = Path(model["name"]).parent.name
        kind = classify(model, blames[model["name"]], truth[test], test in random)
        classes[kind].append(test)
    tests.with_name(f"{name}-classes.json").write_text(json.dumps(classes, indent=1))
    return classes


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--jobs", default="1")
    parser.add_argument("--every", type=int, default=1, help="take one test in so many")
    parser.add_argument("--sample", type=int, default=40, help="the same again, for the compilers")
    parser.add_argument("--match", default="", help="take the tests whose names match this")
    parser.add_argument("--targets", nargs="+", choices=TARGETS, default=TARGETS)
    arguments = parser.parse_args()
    tests, sample = arguments.folder / "tests", arguments.folder / "sample"
    total = write_tests(tests, arguments.every, arguments.match)
    shutil.rmtree(sample, ignore_errors=True)
    for test in sorted(tests.iterdir())[:: arguments.sample]:
        shutil.copytree(test, sample / test.name)
    results = {
        name: sweep(name, sample if name in COMPILERS else tests, arguments.jobs)
        for name in arguments.targets
    }

    print(f"{len(list(tests.iterdir()))} of {total} tests hold only numbers.")
    print(f"| Verdict | {' | '.join(results)} |\n|---|{'---|' * len(results)}")
    for kind in sorted({kind for classes in results.values() for kind in classes}):
        print(f"| {kind} | {' | '.join(str(len(each[kind])) for each in results.values())} |")
    mistakes = [
        f"{name}, {kind}: {test}"
        for name, classes in results.items()
        for kind in MISTAKES
        for test in classes[kind]
    ]
    sys.exit("\n".join(mistakes) or 0)


if __name__ == "__main__":
    main()
