"""`--reference-model` on two ONNX files."""

import numpy as np
import onnx
import pytest
from support import models
from support.cases import PAIR_CASES, load_arrays, save
from support.command import culpa, error_of, nodes_of, report_of
from support.graphs import BYTES, OPENVINO, chain, normal, write

STALLS_ON_ITS_THIRD_COMPILE = """
import dataclasses, pathlib, time, onnxruntime

@dataclasses.dataclass
class Backend:
    def describe(self):
        return {"version": "1"}

    def compile(self, path, inputs, outputs):
        with pathlib.Path(__file__).with_suffix(".log").open("a") as log:
            time.sleep(60 * (log.tell() == 2))
            log.write(".")
        session = onnxruntime.InferenceSession(path)
        return lambda arrays: session.run(outputs, dict(zip(inputs, arrays)))
"""


def compare(model, reference, *flags, command="hunt"):
    files = "--reference-model", reference.model, "--inputs", reference.inputs
    return report_of(command, model.model, *files, *flags)


def counterparts_of(report):
    return [culprit["counterpart"] for culprit in report["culprits"]]


def graph(folder, text, weights=(), **inputs):
    saved = write(folder, text, inputs)
    model = onnx.load(saved.model)
    model.graph.initializer.extend(
        onnx.numpy_helper.from_array(a, n) for n, a in dict(weights).items()
    )
    onnx.save(model, saved.model)
    return saved


@pytest.mark.parametrize("command", ["hunt", "check"])
@pytest.mark.parametrize("name", PAIR_CASES)
def test_real_bugs_of_converters(tmp_path, name, command):
    case = PAIR_CASES[name]
    report = compare(*case.write(tmp_path), command=command)

    assert counterparts_of(report) == [case.counterpart] and report["healed"]
    assert report["culprits"][0]["kind"] == case.kind
    assert (report["workaround"], report["keep_in_float32"]) == (None, None)


def steps(folder, ops, prefix):
    names = [f"{prefix}{k}" for k in range(len(ops) + 1)]
    body = " ".join(f"[{op}_{k}] {names[k + 1]} = {op} ({names[k]})" for k, op in enumerate(ops))
    text = f"g (float[4, 8] {names[0]}) => (float[4, 8] {names[-1]}) {{ {body} }}"
    return write(folder / prefix, text, {names[0]: normal(4, 8)})


RIGHT = ["Sin", "Exp", "Tanh", "Cos", "Sinh", "Atan", "Softsign", "Erf"]


def test_every_fault_is_found_and_what_inherits_an_error_is_not(tmp_path):
    wrong = ["Sin", "Sigmoid", "Tanh", "Cos", "Sinh", "Sqrt", "Softsign", "Erf"]
    report = compare(steps(tmp_path, wrong, "a"), steps(tmp_path, RIGHT, "b"))

    assert nodes_of(report) == [["Sigmoid_1"], ["Sqrt_5"]] and report["healed"]
    assert counterparts_of(report) == [["Exp_1"], ["Atan_5"]]
    assert report["culprits"][0]["notes"] == ["It has Sigmoid where the reference has Exp."]
    assert report["matched"]["model"] == {"nodes": 8, "matched": 8}


def test_a_missing_op_is_named(tmp_path):
    report = compare(steps(tmp_path, RIGHT[:3] + RIGHT[4:], "a"), steps(tmp_path, RIGHT, "b"))

    assert counterparts_of(report) in ([["Cos_3", "Sinh_4"]], [["Tanh_2", "Cos_3"]])
    assert report["culprits"][0]["notes"][0] == "It lacks Cos, which the reference has."


def test_a_scale_that_was_only_moved_is_no_fault_beside_a_real_one(tmp_path):
    text = """g (float[4, 8] x) => (float[4, 8] y) <float c = {{3}}> {{
        {} s = Sin (t)  [last] y = {} (s) }}"""
    early = "a = Mul (x, c)  b = Relu (a)  t = Neg (b)"
    late = "a = Relu (x)  b = Neg (a)  t = Mul (b, c)"
    reference = graph(tmp_path / "r", text.format(late, "Exp"), x=normal(4, 8))

    assert compare(graph(tmp_path / "a", text.format(early, "Exp")), reference)["verdict"] == "pass"
    wrong = graph(tmp_path / "b", text.format(early, "Cosh"))
    assert nodes_of(compare(wrong, reference)) == [["last"]]


@pytest.mark.parametrize(("alpha", "culprits"), [(0.1, []), (0.2, [["leak"]])])
def test_channels_last_against_channels_first(tmp_path, alpha, culprits):
    kernel = normal(5, 3, seed=1)
    first = """g (float[1, 3, 6, 7] x) => (float[1, 5, 6, 7] y) {
        c = Conv (x, w)  r = LeakyRelu <alpha = 0.1> (c)  y = Softmax <axis = 1> (r) }"""
    last = f"""g (float[1, 6, 7, 3] image) => (float[1, 6, 7, 5] out) {{
        m = MatMul (image, k)  [leak] l = LeakyRelu <alpha = {alpha}> (m)  out = Softmax (l) }}"""
    reference = graph(tmp_path / "r", first, {"w": kernel[..., None, None]}, x=normal(1, 3, 6, 7))
    report = compare(graph(tmp_path / "t", last, {"k": kernel.T}), reference)

    assert nodes_of(report) == culprits and report["verdict"] == ("fail" if culprits else "pass")
    assert sum("was transposed" in note for note in report["notes"]) == 2


def test_inputs_go_by_name_then_by_position_and_may_fit_either_model(tmp_path):
    def subtraction(name, inputs, operands):
        text = f"g (float[8] {inputs[0]}, float[8] {inputs[1]}) => (float[8] y)"
        values = {inputs[0]: normal(8), inputs[1]: normal(8, seed=1)}
        return graph(tmp_path / name, f"{text} {{ y = Sub ({', '.join(operands)}) }}", **values)

    reference, renamed = subtraction("r", "ab", "ab"), subtraction("p", "pq", "pq")
    assert compare(subtraction("n", "ba", "ab"), reference)["verdict"] == "pass"
    assert compare(renamed, reference)["verdict"] == "pass"
    flags = "--reference-model", reference.model, "--inputs", renamed.inputs
    assert report_of("hunt", renamed.model, *flags)["verdict"] == "pass"

    one = chain(tmp_path / "one", 1)
    message = error_of("hunt", one.model, "--reference-model", reference.model)
    assert "unclear which inputs" in message and "'v0'" in message


def test_an_output_that_was_not_compared_is_no_pass(tmp_path):
    text = "g (float[8] x) => (float[8] y{}) {{ y = Sin (x)  z = Cos (x) }}"
    one = graph(tmp_path / "a", text.format(""), x=normal(8))
    two = graph(tmp_path / "b", text.format(", float[8] z"), x=normal(8))

    assert compare(two, one)["verdict"] == "inconclusive"
    assert [each["name"] for each in compare(one, two)["unchecked"]] == ["z"]


def test_another_shape_is_no_layout(tmp_path):
    text = "g (float[2, 3] x) => (float[?, ?] y) {{ s = Sin (x)  [last] y = {} (s) }}"
    reference = graph(tmp_path / "r", text.format("Identity"), x=normal(2, 3))
    (culprit,) = compare(graph(tmp_path / "t", text.format("Transpose")), reference)["culprits"]

    assert culprit["kind"] == "wrong-shape" and culprit["nodes"][-1] == "last"


def test_a_later_sample_and_a_tolerance_count(tmp_path):
    text = "g (float[8] x) => (float[8] y) {{ y = {} (x) }}"
    reference = graph(tmp_path / "r", text.format("Relu"), x=np.abs(normal(8)))
    leaky = graph(tmp_path / "t", text.format("LeakyRelu <alpha = 0.001>"), x=normal(8))

    assert compare(leaky, reference)["verdict"] == "pass"
    assert compare(leaky, reference, "--inputs", leaky.inputs)["verdict"] == "fail"
    assert (
        compare(leaky, reference, "--inputs", leaky.inputs, "--atol", "0.01")["verdict"] == "pass"
    )


def test_a_fault_of_the_target_is_not_laid_on_the_model(tmp_path):
    text = (
        "g (uint8[4] a, uint8[4] b) => (uint8[4] y) { [sub] d = Sub (a, b)  y = BitwiseXor (d, b) }"
    )
    model = write(tmp_path, text, BYTES)
    (culprit,) = compare(model, model, "--target", OPENVINO)["culprits"]

    assert (culprit["nodes"], culprit["blame"]) == (["sub"], "target")


def test_a_search_that_runs_out_of_time_still_reports_the_failure(tmp_path):
    backend = tmp_path / "stalls.py"
    backend.write_text(STALLS_ON_ITS_THIRD_COMPILE)
    model, reference = steps(tmp_path, ["Sin", "Cos"], "a"), steps(tmp_path, ["Sin", "Exp"], "b")
    report = compare(model, reference, "--target", backend, "--max-seconds", "10")

    assert (report["verdict"], report["culprits"]) == ("fail", []) and report["stopped"]


def test_the_page_shows_both_sides(tmp_path):
    model, reference = steps(tmp_path, ["Sin", "Cos"], "a"), steps(tmp_path, ["Sin", "Exp"], "b")
    run = culpa("hunt", model.model, "--reference-model", reference.model, "--out", tmp_path / "o")
    page = (tmp_path / "o" / "report.html").read_text()

    assert "In the reference model:\n    Exp_1" in run.stdout
    assert page.index("This model<") < page.index("The reference model<") < page.index(">Exp_1<")
    assert '<path class="accumulated"' in page


def renamed(model, prefix):
    outer = {each.name for each in (*model.graph.input, *model.graph.output)} | {""}
    names = {}

    def rename(name):
        return name if name in outer else names.setdefault(name, f"{prefix}{len(names)}")

    del model.graph.value_info[:]
    for k, node in enumerate(model.graph.node):
        node.name = f"{prefix}_node{k}"
        node.input[:], node.output[:] = map(rename, node.input), map(rename, node.output)
    for tensor in model.graph.initializer:
        tensor.name = rename(tensor.name)
    return model


@pytest.mark.parametrize("is_renamed", [pytest.param(False, marks=pytest.mark.full), True])
def test_minilm_against_the_transformer_optimiser(tmp_path, is_renamed):
    from onnxruntime.transformers.optimizer import optimize_model

    source = models.minilm()
    optimised = optimize_model(str(source.model), "bert", 12, 384, opt_level=0)
    optimised.topological_sort()
    fused, inputs = optimised.model, load_arrays(source.inputs)
    if is_renamed:
        source = save(renamed(onnx.load(source.model), "a"), inputs, tmp_path / "source")
        fused = renamed(fused, "b")
    assert compare(save(fused, inputs, tmp_path / "right"), source)["verdict"] == "pass"

    node = [each for each in fused.graph.node if each.op_type == "SkipLayerNormalization"][5]
    next(each for each in node.attribute if each.name == "epsilon").f = 1e-5
    report = compare(save(fused, inputs, tmp_path / "wrong"), source)
    assert nodes_of(report) == [[node.name]] and report["healed"]
    assert "epsilon=1e-05" in report["culprits"][0]["notes"][0]
