"""Hunts of small .tflite files: each feature of the format, each accelerator, and bad input."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter
from support import tflite_graphs as graphs
from support.cases import TFLITE_CASES
from support.command import ROOT, culpa, error_of, nodes_of, report_of, reproduce
from support.plain_scripts import assert_plain
from support.tflite_graphs import File, chain, dense, integers, normal, schema

FAULTY = Path(graphs.__file__).with_name("tflite_backend.py")
WRONG_COSINE = f"{FAULTY}:cosine=wrong"
GPU = "litert:accelerator=gpu"


def hunt(path, target, *arguments):
    return report_of("hunt", path, "--target", target, *arguments)


def read(path):
    return schema.ModelT.InitFromPackedBuf(path.read_bytes())


@pytest.mark.parametrize("case", TFLITE_CASES.values(), ids=TFLITE_CASES)
def test_case(case, tmp_path, software_gpu, python_without_culpa, monkeypatch):
    path = case.build().write(tmp_path)
    report = hunt(path, case.backend, "--out", tmp_path / "found")

    (culprit,) = report["culprits"]
    assert report["target"]["version"] in case.fails_on
    assert (culprit["nodes"], culprit["blame"]) == (case.culprit, "target")
    # The garbage from sparse weights may or may not hold NaN.
    assert culprit["kind"] in ((case.kind, "nan") if "sparse" in case.name else (case.kind,))
    assert report["healed"] and report["compiles"] <= 8
    assert report["workaround"]["spec"] == "litert:accelerator=xnnpack"
    script = assert_plain(tmp_path / "found" / "culprit-1", python_without_culpa)
    (tmp_path / "repro.py").write_text(script.replace("litert.HardwareAccelerator.GPU | ", ""))
    assert reproduce(tmp_path).returncode == 0
    assert report_of("replay", tmp_path / "found" / "culprit-1")["verdict"] == "fail"
    monkeypatch.setenv("VK_ICD_FILENAMES", "/no such file")
    assert reproduce(tmp_path / "found" / "culprit-1").returncode == 2


HEALTHY = {
    "float32": lambda: dense(normal(8, 32)),
    "float16": lambda: dense(normal(8, 32).astype(np.float16)),
    "int8 weights": lambda: dense(integers(8, 32)),
    "int8": lambda: dense(integers(8, 32), np.arange(8, dtype=np.int32), is_quantised=True),
}


@pytest.mark.parametrize("accelerator", ["cpu", "xnnpack", "gpu"])
@pytest.mark.parametrize("form", HEALTHY)
def test_each_form_passes_on_each_accelerator(form, accelerator, tmp_path, software_gpu):
    report = hunt(HEALTHY[form]().write(tmp_path), f"litert:accelerator={accelerator}")

    assert (report["verdict"], report["suspects"]) == ("pass", [])
    assert report["target"]["precision"] == ("float16" if accelerator == "gpu" else None)


@pytest.mark.parametrize(("is_quantised", "factor"), [(True, 1.03), (False, 1.1)])
def test_a_wrong_scale_is_more_than_flipped_steps(is_quantised, factor, tmp_path):
    path = dense(integers(32, 32), is_quantised=is_quantised).write(tmp_path)

    assert nodes_of(hunt(path, f"{FAULTY}:factor={factor}")) == [["dense"]]


@pytest.mark.parametrize("op", ["TANH", "LOGISTIC"])
def test_a_16_bit_function_may_come_from_a_table(op, tmp_path):
    graph = File().subgraph()
    x = graph.input("x", (4, 64), "int16", 1 / 4096)
    y = graph.op(op, [x], graph.tensor("y", (4, 64), "int16", 1 / 32768))
    report = hunt(graph.returns(y).write(tmp_path), "litert:accelerator=cpu")

    assert (report["verdict"], report["suspects"]) == ("pass", [])


def test_packed_weights_belong_to_their_readers(tmp_path):
    graph = File().subgraph()
    x = graphs.sparse_convolutions(graph, "first", "second")
    y = graph.op("MATRIX_DIAG", [x], graph.tensor("y", (1, 4, 4, 8, 8)))
    report = hunt(graph.returns(y).write(tmp_path), "litert")

    assert (report["verdict"], report["suspects"], report["node_count"]) == ("pass", [], 3)
    assert [each["name"] for each in report["unchecked"]] == ["y"]


def test_a_reproducer_keeps_its_weights_packed(tmp_path):
    graph = File().subgraph()
    w = graph.constant("w", normal(64).astype(np.float16))
    wide = graph.op("DEQUANTIZE", [w], graph.tensor("wide", (64,)))
    y = graph.op("COS", [wide], graph.tensor("y", (64,)))
    graph.input("x", (1,))
    report = hunt(graph.returns(y).write(tmp_path), WRONG_COSINE, "--out", tmp_path / "found")

    assert (nodes_of(report), report["culprits"][0]["reproduces"]) == ([["y"]], True)
    (saved,) = read(tmp_path / "found" / "culprit-1" / "model.tflite").subgraphs
    assert len(saved.operators) == 2
    assert {int(np.prod(each.shape)) for each in saved.tensors} == {1}


def test_an_overflow_of_the_reference_is_not_the_gpus_fault(tmp_path, software_gpu):
    bias = np.full(8, np.iinfo(np.int32).min, np.int32)
    report = hunt(dense(integers(8, 32), bias, is_quantised=True).write(tmp_path), GPU)

    assert report["culprits"] == []
    assert "the reference rounds or overflows" in report["suspects"][0]["notes"][0]


@pytest.mark.parametrize("make", [graphs.loop, graphs.accumulator])
def test_subgraphs_and_variables(make, tmp_path):
    path = make().write(tmp_path)
    healthy = hunt(path, "litert:accelerator=cpu")

    assert (healthy["verdict"], healthy["suspects"]) == ("pass", [])
    report = hunt(path, WRONG_COSINE)
    assert (nodes_of(report), report["healed"]) == ([["y"]], True)


def test_each_signature_is_hunted(tmp_path, software_gpu):
    path = graphs.two_signatures().write(tmp_path)
    np.savez(tmp_path / "in.npz", in_0=normal(4), in_1=normal(1))
    inputs = "--inputs", tmp_path / "in.npz"

    assert hunt(path, GPU)["node_count"] == 4
    assert hunt(f"{path}:decode", GPU, *inputs)["verdict"] == "pass"
    assert nodes_of(hunt(path, WRONG_COSINE)) == [["y"]]
    assert hunt(f"{path}:encode", WRONG_COSINE)["verdict"] == "pass"
    assert f"as in {path}:KEY" in error_of("hunt", path, "--target", "litert", *inputs)
    assert "expected encode and decode" in error_of("hunt", f"{path}:other", "--target", "litert")


def test_a_copy_of_the_whole_model_keeps_its_signatures(tmp_path):
    path = graphs.two_signatures().write(tmp_path)
    (tmp_path / "log").mkdir()
    hunt(f"{path}:decode", f"{FAULTY}:log={tmp_path / 'log'}")
    copy = next(each for each in (tmp_path / "log").iterdir() if read(each).signatureDefs)

    for key, inputs in [
        ("encode", {"in_0": normal(2, 8)}),
        ("decode", {"in_0": normal(4), "in_1": normal(1)}),
    ]:
        ours, theirs = (
            Interpreter(str(each)).get_signature_runner(key)(**inputs) for each in (copy, path)
        )
        np.testing.assert_equal(ours, theirs)


def test_buffers_past_the_flatbuffer(tmp_path):
    path = tmp_path / "large.tflite"
    path.write_bytes(dense(normal(8, 32)).content_with_buffers_past_it())
    report = hunt(path, "litert")

    assert (report["verdict"], report["suspects"], report["unchecked"]) == ("pass", [], [])
    path.write_bytes(path.read_bytes()[:-1])
    assert "it is truncated" in error_of("hunt", path, "--target", "litert")


def test_a_dynamic_size(tmp_path, software_gpu):
    file = chain("SIN", "COS", shape=(1, 8))
    for tensor in file.table.subgraphs[0].tensors:
        tensor.shapeSignature = [-1, 8]
    path, shape = file.write(tmp_path), ("--input-shapes", "x:[5,8]")

    assert [hunt(path, each, *shape)["verdict"] for each in ("litert", GPU)] == ["pass"] * 2
    assert nodes_of(hunt(path, WRONG_COSINE, *shape)) == [["n1"]]


IGNORES_CUSTOM_OPS = """
from pathlib import Path
METADATA = {"format": "tflite"}

class Backend:
    def describe(self):
        return {"version": "1"}

    def compile(self, path, inputs, outputs):
        if "target" in __file__ and b"vendor_op" in Path(path).read_bytes():
            raise RuntimeError("it is broken")
        return lambda arrays: [arrays[0]] * len(outputs)
"""


def test_a_custom_op_stays_byte_for_byte(tmp_path):
    file, options = chain("ABS", "vendor_op", "ABS"), np.arange(251, dtype=np.uint8)
    file.table.subgraphs[0].operators[1].customOptions = options
    for name in ("target.py", "reference.py"):
        (tmp_path / name).write_text(
            IGNORES_CUSTOM_OPS.replace('"target" in __file__', str(name == "target.py"))
        )
    flags = "--reference", tmp_path / "reference.py", "--out", tmp_path / "found"
    report = hunt(file.write(tmp_path), tmp_path / "target.py", *flags)

    assert report["culprits"][0]["ops"] == ["vendor_op"]
    saved = read(tmp_path / "found" / "culprit-1" / "model.tflite")
    (op,) = saved.subgraphs[0].operators
    assert saved.operatorCodes[op.opcodeIndex].customCode == b"vendor_op"
    assert op.customOptions.tobytes() == options.tobytes()


@pytest.mark.parametrize("target", ["litert", GPU])
def test_what_the_accelerator_does_not_take_is_unchecked(target, tmp_path, software_gpu):
    def ending_in_a_diagonal(graph, x):
        y = graph.op("MATRIX_DIAG", [x], graph.tensor("y", (2, 8, 8)))
        return hunt(graph.returns(y).write(tmp_path), target)

    graph = File().subgraph()
    chain("ABS", "TANH", graph=graph)
    partly = ending_in_a_diagonal(graph, graph.table.outputs[0])
    assert partly["verdict"] == "pass"
    assert [each["name"] for each in partly["unchecked"]] == ["y"]
    graph = File().subgraph()
    assert ending_in_a_diagonal(graph, graph.input("x", (2, 8)))["verdict"] == "inconclusive"


def test_an_op_with_no_reference_kernel(tmp_path):
    path = chain("TANH", "ELU").write(tmp_path)
    report = hunt(path, "litert")

    assert report["verdict"] == "pass"
    assert any("no reference kernel for ELU" in note for note in report["notes"])
    assert hunt(path, "litert:accelerator=cpu")["verdict"] == "inconclusive"


TAKES_NOTHING = """
#include <string.h>
static int prepare(void* context, void* delegate) { return 0; }
static struct { void* data; int (*prepare)(void*, void*); void* rest[8]; } delegate = {0, prepare};
void* tflite_plugin_create_delegate(char** keys, char** values, size_t count, void* report) {
  return count == 1 && !strcmp(keys[0], "core") && !strcmp(values[0], "2") ? &delegate : 0;
}
void tflite_plugin_destroy_delegate(void* each) {}
"""


def test_a_vendors_delegate_that_takes_nothing_is_no_pass(tmp_path):
    library, path = tmp_path / "vendor.so", chain("SIN").write(tmp_path)
    subprocess.run(
        ["gcc", "-shared", "-fPIC", "-xc", "-", "-o", library],
        input=TAKES_NOTHING,
        text=True,
        check=True,
    )
    report = hunt(path, f"litert:delegate={library},delegate_options=core=2")

    assert report["verdict"] == "inconclusive"
    assert "the delegate did not take it" in report["unchecked"][0]["reason"]
    assert "does not start" in error_of("hunt", path, "--target", f"litert:delegate={library}")


def test_a_missing_gpu_is_a_fault_of_the_set_up(tmp_path, monkeypatch):
    monkeypatch.setenv("VK_ICD_FILENAMES", "/no such file")

    assert "accelerator=gpu does not start" in error_of(
        "hunt", chain("SIN").write(tmp_path), "--target", GPU
    )


def test_the_example_tool(tmp_path):
    target = f"exec:cmd={sys.executable} {ROOT / 'examples' / 'tflite_tool.py'}"

    assert (
        hunt(dense(normal(8, 32)).write(tmp_path), target, "--attempts", "1")["verdict"] == "pass"
    )


def test_a_folder_and_an_anonymous_reproducer(tmp_path):
    (tmp_path / "models").mkdir()
    chain("SIN").write(tmp_path / "models", "a")
    file = chain("SIN", "COS")
    file.table.subgraphs[0].tensors[-1].name = "secret"
    file.write(tmp_path / "models", "b")
    report = hunt(tmp_path / "models", WRONG_COSINE, "--anonymize", "--out", tmp_path / "found")

    assert [each["verdict"] for each in report["models"]] == ["pass", "fail"]
    folder = tmp_path / "found" / report["culprits"][0]["reproducer"]
    assert report["culprits"][0]["anonymous"] and reproduce(folder).returncode == 1
    assert not [each for each in folder.glob("*.*") if b"secret" in each.read_bytes()]


def damaged(change):
    file = dense(normal(8, 32))
    change(file.table, file.table.subgraphs[0])
    return file.content()


BAD_FILES = {
    "it is empty": b"",
    "Git LFS pointer": b"version https://git-lfs.github.com/spec/v1",
    "truncated or damaged": dense(normal(8, 32)).content()[:-40],
    "names tensor 99": damaged(lambda _, graph: graph.operators[0].inputs.append(99)),
    "names buffer 7": damaged(lambda _, graph: setattr(graph.tensors[1], "buffer", 7)),
    "too few for float32[80000, 32000]": damaged(
        lambda _, graph: setattr(graph.tensors[1], "shape", [80000, 32000])
    ),
    "no input, constant or earlier result": damaged(lambda _, graph: graph.operators.reverse()),
    "version 2 of the format": damaged(lambda model, _: setattr(model, "version", 2)),
}


@pytest.mark.parametrize("cause", BAD_FILES)
def test_a_bad_file_is_refused(cause, tmp_path):
    (tmp_path / "bad.tflite").write_bytes(BAD_FILES[cause])

    assert cause in error_of("hunt", tmp_path / "bad.tflite", "--target", "litert")


def test_a_file_under_another_name_is_called_what_it_is(tmp_path):
    path = chain("SIN").write(tmp_path).rename(tmp_path / "model.bin")

    assert "must end in .tflite" in culpa("hunt", path, "--target", "onnx").stderr
