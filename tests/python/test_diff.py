"""Saved tensors: `culpa diff`, and a reference that ran on another machine."""

import json

import numpy as np
import pytest
from support.command import error_of, faulty, hunt, nodes_of, report_of
from support.graphs import BYTES, OPENVINO, chain, normal, write

IMAGE = normal(1, 3, 6, 8)


def diff(folder, expected, actual, *flags):
    np.savez(folder / "expected.npz", **expected)
    np.savez(folder / "actual.npz", **actual)
    return report_of("diff", folder / "expected.npz", folder / "actual.npz", *flags)


def test_equal_tensors_pass_and_the_tolerance_is_stated(tmp_path):
    report = diff(tmp_path, {"a": IMAGE, "b": np.arange(3)}, {"b": np.arange(3), "a": IMAGE})

    assert (report["verdict"], report["compared"]) == ("pass", 2)
    assert "torch.testing's rtol=1.3e-06" in report["notes"][0]


def test_tolerances(tmp_path):
    sides = {"a": IMAGE}, {"a": IMAGE * np.float32(1.001)}
    assert diff(tmp_path, *sides)["verdict"] == "fail"
    assert diff(tmp_path, *sides, "--rtol", "0.01")["verdict"] == "pass"
    assert diff(tmp_path, *sides, "--atol", "100")["verdict"] == "inconclusive"


def test_what_is_missing_is_no_pass(tmp_path):
    report = diff(tmp_path, {"a": IMAGE, "b": IMAGE}, {"a": IMAGE, "c": IMAGE})
    assert (report["verdict"], report["missing"], report["extra"]) == ("inconclusive", ["b"], ["c"])
    assert diff(tmp_path, {"a": IMAGE}, {"a": IMAGE, "c": IMAGE})["verdict"] == "pass"


@pytest.mark.parametrize(
    ("actual", "kind", "words"),
    [
        (IMAGE.transpose(0, 2, 3, 1), "wrong-shape", "in NHWC order, not NCHW"),
        (IMAGE.transpose(0, 2, 3, 1).reshape(IMAGE.shape), "wrong-value", "NHWC"),
        (IMAGE[:, ::-1], "wrong-value", "as BGR is to RGB"),
        (IMAGE * 255, "wrong-value", "scaled by 255"),
        (IMAGE + 128, "wrong-value", "offset by 128"),
        (np.roll(IMAGE, 1, 3), "wrong-value", "shifted by one along axis 3"),
        (IMAGE * (np.arange(8) < 6), "wrong-value", "only the last 2 columns"),
        (IMAGE.astype(np.float16), "wrong-shape", "agree, to the tolerance of float16"),
    ],
)
def test_mix_ups_are_recognised(tmp_path, actual, kind, words):
    (culprit,) = diff(tmp_path, {"x": IMAGE}, {"x": actual})["culprits"]
    assert (culprit["nodes"], culprit["kind"]) == (["x"], kind) and words in culprit["notes"][0]


def test_a_side_that_was_saved_wider_is_cast(tmp_path):
    ids = np.arange(3, dtype=np.int32)
    wide = {"x": IMAGE.astype(np.float64), "ids": ids.astype(np.int64)}
    report = diff(tmp_path, {"x": IMAGE, "ids": ids}, wide)

    assert report["verdict"] == "pass" and sum("was cast" in each for each in report["notes"]) == 2
    wide["ids"][0] = 2**40
    assert diff(tmp_path, {"x": IMAGE, "ids": ids}, wide)["verdict"] == "fail"


def test_a_model_names_the_first_node_that_goes_wrong(tmp_path):
    saved = chain(tmp_path, 12)
    right = {f"v{k}": normal(8, seed=k) for k in range(12, 0, -1)}
    phone = tmp_path / "from phone"
    phone.mkdir()
    for k in (2, 3, 6, 10, 12):
        (right[f"v{k}"] + np.float32(k >= 6)).tofile(phone / f"n{k - 1}.raw")
    np.savez(tmp_path / "right.npz", **right)

    def run():
        return report_of("diff", tmp_path / "right.npz", phone, "--model", saved.model)

    report = run()
    assert [row["name"] for row in report["rows"]] == ["v2", "v3", "v6", "v10", "v12"]
    (culprit,) = report["culprits"]
    assert (culprit["nodes"], culprit["unit"]) == (["v6"], "tensor")
    assert "one of the 3 nodes" in culprit["notes"][0]
    right["v5"].tofile(phone / "n4.raw")
    assert nodes_of(run()) == [["n5"]]
    for k in (6, 10, 12):
        right[f"v{k}"].tofile(phone / f"n{k - 1}.raw")
    assert run()["verdict"] == "pass"
    (phone / "n11.raw").unlink()
    assert run()["verdict"] == "inconclusive"


def dump(prefix, fault=None):
    """The activations of six layers, in order."""
    tensors, x = {}, IMAGE
    for k in range(6):
        x = np.tanh(x @ normal(8, 8, seed=k + 1).T if k == fault else x @ normal(8, 8, seed=k + 1))
        tensors[f"{prefix}{k}"] = x
    return tensors


def test_dumps_with_other_names_are_matched_by_value(tmp_path):
    actual = {name: each.transpose(0, 2, 3, 1) for name, each in reversed(dump("op").items())}
    report = diff(tmp_path, dump("layer"), actual | {"extra": IMAGE})

    assert (report["verdict"], report["extra"]) == ("pass", ["extra"])
    assert report["renamed"] == {f"layer{k}": f"op{k}" for k in range(6)}
    strangers = {"a": normal(8), "b": normal(9)}, {"c": normal(8, seed=1), "d": normal(9, seed=1)}
    assert diff(tmp_path, *strangers)["verdict"] == "inconclusive"


@pytest.mark.parametrize("prefix", ["layer", "op"])
def test_the_first_wrong_tensor_is_told_from_those_downstream(tmp_path, prefix):
    report = diff(tmp_path, dump("layer"), dump(prefix, fault=3))

    assert nodes_of(report) == [["layer3"]]
    assert [each["nodes"] for each in report["downstream"]] == [["layer4"], ["layer5"]]


def bytes_model(folder, last="Abs"):
    text = f"""g (uint8[4] a, uint8[4] b) => (uint8[4] y) {{
        [first] c = Identity (a)  [sub] d = Sub (c, b)  [last] y = {last} (d) }}"""
    return write(folder, text, BYTES)


@pytest.mark.parametrize("suffix", ["npz", "json"])
def test_the_two_sides_can_run_apart(tmp_path, suffix):
    saved = bytes_model(tmp_path)
    inputs, outputs = tmp_path / f"in.{suffix}", tmp_path / f"out.{suffix}"
    saving = "--save-inputs", inputs, "--save-outputs", outputs, "--all-values"
    hunt(saved, "onnx", *saving, command="check")

    def check(target):
        loading = "--load-inputs", inputs, "--load-outputs", outputs
        return report_of("check", saved.model, "--target", target, *loading)

    assert check("onnxruntime")["verdict"] == "pass"
    assert nodes_of(check(OPENVINO)) == [["sub"]]
    hunt(saved, "onnx", *saving[:-1], command="check")
    assert [(each["unit"], each["nodes"]) for each in check(OPENVINO)["culprits"]] == [
        ("tensor", ["y"])
    ]


def test_a_target_that_hangs_is_stopped_at_the_timeout(tmp_path):
    saved = bytes_model(tmp_path)
    flags = "--load-outputs", saved.inputs, "--timeout", "1"
    report = hunt(saved, faulty("--do", "hang"), *flags, command="check")

    assert report["verdict"] == "fail" and "1 s" in report["failure"]


def test_saving_loses_nothing(tmp_path):
    saved = bytes_model(tmp_path)
    start = "check", saved.model, "--target", "onnx"
    before = saved.inputs.read_bytes()

    assert "would be lost" in error_of(*start, "--inputs", saved.inputs, "--junit", saved.inputs)
    assert "be lost" in error_of(*start, "--inputs", saved.inputs, "--save-outputs", saved.inputs)
    assert "expected --inputs" in error_of(*start, "--load-outputs", saved.inputs)
    assert saved.inputs.read_bytes() == before
    out = tmp_path / "found"
    for _ in range(2):
        report_of(*start, "--out", out, "--save-inputs", out / "in.npz", "--junit", out / "j.xml")
    assert {"in.npz", "j.xml"} <= {each.name for each in out.iterdir()}


@pytest.mark.parametrize("command", ["hunt", "check"])
def test_a_baseline_fails_only_on_what_is_new(tmp_path, command):
    def run(saved, *flags):
        report = hunt(saved, OPENVINO, *flags, command=command)
        return report, [each["nodes"] for each in report["known"]]

    old = tmp_path / "old.json"
    old.write_text(json.dumps(run(bytes_model(tmp_path))[0]))
    report, known = run(bytes_model(tmp_path), "--baseline", old)
    assert (report["verdict"], report["culprits"], known) == ("pass", [], [["sub"]])

    old.write_text(json.dumps(report))
    two_bugs = """g (uint8[4] a, uint8[4] b) => (uint8[4] y, uint8[4] z) {
        [sub] y = Sub (a, b)  [other] z = Sub (b, a) }"""
    report, known = run(write(tmp_path, two_bugs, BYTES), "--baseline", old)
    assert (nodes_of(report), known) == ([["other"]], [["sub"]])


def test_a_baseline_of_a_diff_and_one_that_is_no_report(tmp_path):
    sides = {"a": IMAGE, "b": IMAGE}, {"a": -IMAGE, "b": IMAGE}
    old = tmp_path / "old.json"
    old.write_text(json.dumps(diff(tmp_path, *sides)))

    assert diff(tmp_path, *sides, "--baseline", old)["verdict"] == "pass"
    assert diff(tmp_path, sides[0], {"a": -IMAGE}, "--baseline", old)["verdict"] == "inconclusive"
    assert nodes_of(diff(tmp_path, sides[0], {"a": IMAGE, "b": -IMAGE}, "--baseline", old)) == [
        ["b"]
    ]
    both = {"a": -IMAGE, "b": -IMAGE}
    assert nodes_of(diff(tmp_path, sides[0], both, "--baseline", old)) == [["b"]]
    old.write_text("[]")
    files = tmp_path / "expected.npz", tmp_path / "actual.npz"
    assert "not a report" in error_of("diff", *files, "--baseline", old)
