"""Strings, sequences, maps and optionals are fed and compared."""

import numpy as np
import onnx
import pytest
from support.cases import load_arrays
from support.command import hunt, nodes_of, report_of, reproduce
from support.graphs import normal, write

import culpa

ML = {"domains": ', "ai.onnx.ml": 3'}
PLAIN = "onnxruntime:opt=none"
CLASSIFIER = """g (string[n, 1] city, float[n, 1] age)
        => (string[n] label, seq(map(string, float)) chances) <int64[2] rows = {-1, 2}> {
    [encode] hot = ai.onnx.ml.OneHotEncoder <cats_strings = ["Köln", "東京"], zeros = 0> (city)
    [flat] flat = Reshape (hot, rows)
    [join] x = Concat <axis = 1> (flat, age)
    [classify] label, p = ai.onnx.ml.LinearClassifier <classlabels_strings = ["no", "yes"],
        coefficients = [1.0, -1.0, 0.5, -1.0, 1.0, -0.5], intercepts = [0.0, 0.0],
        post_transform = "SOFTMAX"> (x)
    [zip] chances = ai.onnx.ml.ZipMap <classlabels_strings = ["no", "yes"]> (p) }"""
PEOPLE = {"city": np.array([["Köln"], ["東京"], ["Köln"]]), "age": normal(3, 1)}
RELABEL = "np.where(y == 'no', 'nö', y) if np.ndim(y) == 1 and type(y) != list else y"
# ONNX Runtime, with `change` made to each result.
PLUG_IN = """
import dataclasses, numpy as np, onnxruntime

@dataclasses.dataclass
class Backend:
    def describe(self):
        return {"version": "1"}

    def compile(self, path, inputs, outputs):
        session = onnxruntime.InferenceSession(path)
        return lambda arrays: [%s for y in session.run(outputs, dict(zip(inputs, arrays)))]
"""


def changed(folder, change):
    (folder / "changed.py").write_text(PLUG_IN % change)
    return folder / "changed.py"


def test_a_healthy_classifier_passes_with_every_output_compared(tmp_path):
    report = hunt(write(tmp_path, CLASSIFIER, PEOPLE, **ML), "onnxruntime")
    assert (report["verdict"], report["unchecked"]) == ("pass", [])


@pytest.mark.parametrize(
    ("change", "node", "kind"),
    [
        (RELABEL, "classify", "wrong-value"),
        ("[{k: 1 - m[k] for k in m} for m in y] if type(y) is list else y", "zip", "wrong-value"),
        ("[{k + '?': m[k] for k in m} for m in y] if type(y) is list else y", "zip", "wrong-shape"),
    ],
    ids=["label", "value", "key"],
)  # fmt: skip
def test_a_wrong_string_or_map_is_found_and_reproduced(tmp_path, change, node, kind):
    saved, out = write(tmp_path, CLASSIFIER, PEOPLE, **ML), tmp_path / "found"
    report = hunt(saved, changed(tmp_path, change), "--out", out)
    assert (nodes_of(report), report["culprits"][0]["kind"]) == ([[node]], kind)
    assert report["mismatch"]["max_absolute_error"] <= 1, "strings are no distance apart"
    assert reproduce(out / "culprit-1").returncode == 1
    assert report_of("replay", out / "culprit-1")["verdict"] == "fail"
    assert report_of("replay", out / "culprit-1", "--target", PLAIN)["verdict"] == "pass"


def test_an_output_that_is_not_handed_over_is_no_pass(tmp_path):
    target = changed(tmp_path, "None if type(y) is list else y")
    assert hunt(write(tmp_path, CLASSIFIER, PEOPLE, **ML), target)["verdict"] == "inconclusive"


def test_each_column_gets_its_own_categories(tmp_path):
    text = """g (string[8, 1] a, string[8, 1] b) => (float[8, 1, 2] y, float[8, 1, 2] z)
            <int64[1] first = {0}, int64[1] second = {1}> {
        both = Concat <axis = 1> (a, b)
        left = Gather <axis = 1> (both, first)  right = Gather <axis = 1> (both, second)
        y = ai.onnx.ml.OneHotEncoder <cats_strings = ["u", "v"], zeros = 0> (left)
        z = ai.onnx.ml.OneHotEncoder <cats_strings = ["1", "01"], zeros = 0> (right) }"""
    model, made = write(tmp_path, text, {}, **ML).model, tmp_path / "made.npz"
    assert culpa.hunt(model, target="onnxruntime", save_inputs=made).verdict == "pass"
    assert [set(each.flat) for each in load_arrays(made).values()] == [{"u", "v"}, {"1", "01"}]


RAGGED = [normal(2), normal(5)]
SEQUENCE = "g (seq(float[?]) x) => (seq(float[?]) y) { y = SequenceInsert (x, c) }"
MAP = """g (map(string, float) x) => (float[1, 2] y) {
    y = ai.onnx.ml.DictVectorizer <string_vocabulary = ["a", "b"]> (x) }"""
OPTIONAL = """g (optional(float[2]) x) => (bool has, optional(float[2]) y) {
    has = OptionalHasElement (x)  y = Identity (x) }"""


@pytest.mark.parametrize(
    ("text", "samples"),
    [
        (SEQUENCE, [{"x": RAGGED}, {"x": normal(2, 3)}]),
        (MAP, [{"x": {"b": 0.5}}]),
        (OPTIONAL, [{"x": normal(2)}, {"x": None}]),
    ],
    ids=["sequence", "map", "optional"],
)
def test_containers_are_made_up_or_given(tmp_path, text, samples):
    text = text.replace("{ y = Seq", "<float[1] c = {1}> { y = Seq")
    model = write(tmp_path, text, {}, **ML).model
    for inputs in (None, samples):
        report = culpa.hunt(model, inputs=inputs, target="onnxruntime")
        assert (report.verdict, list(report.unchecked)) == ("pass", [])


def test_a_ragged_sequence_reaches_the_reproducer(tmp_path):
    model = write(tmp_path, SEQUENCE.replace("{ y", "<float[1] c = {1}> { y"), {}).model
    target, out = changed(tmp_path, "y[::-1]"), tmp_path / "found"
    assert culpa.hunt(model, inputs={"x": RAGGED}, target=str(target), out=out).verdict == "fail"
    run = reproduce(out / "culprit-1")
    assert (run.returncode, "{'items': [[2], [5], [1]]}" in run.stdout) == (1, True)


def test_strings_come_from_a_tensor_proto(tmp_path):
    text = 'g (string[2] x) => (string[2] y) <string[1] s = {"é"}> { y = StringConcat (x, s) }'
    model = write(tmp_path, text, {}, opset=20).model
    onnx.save_tensor(onnx.numpy_helper.from_array(np.array(["a", ""], object)), tmp_path / "x.pb")
    report = report_of("hunt", model, "--inputs", tmp_path / "x.pb", "--target", "onnxruntime")
    assert report["verdict"] == "pass"
