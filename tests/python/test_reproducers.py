"""A culprit's folder: small, private on request, and able to stand alone."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from support.cases import ONNX_CASES, load_arrays, save
from support.command import ROOT, culpa, error_of, hunt, nodes_of, report_of, reproduce
from support.graphs import BYTES, OPENVINO, parse, write
from support.plain_scripts import assert_plain, run_alone

sys.path.append(str(ROOT / "examples"))
import transformer

PASSES = ["SimplifiedLayerNormFusion"]


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    transformer.write(folder)
    arguments = [folder / "model.onnx", "--inputs", folder / "inputs.npz", "--no-cache"]
    run = culpa("hunt", *arguments, "--target", "onnxruntime", "--out", folder / "found")
    return folder, run, json.loads((folder / "found" / "report.json").read_text())


def run_plainly(path, inputs):
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    return ort.InferenceSession(path, options).run(None, inputs)[0]


def test_the_demo_names_its_bug(demo):
    folder, run, report = demo

    assert run.returncode == 1
    assert nodes_of(report) == [transformer.GUILTY_NODES]
    assert run.stdout.splitlines()[0] == report["summary"]
    for part in ("keepdims=0", "expected", f"Reproduce: python {folder}/found/culprit-1/repro.py"):
        assert part in run.stdout
    assert "\x1b" not in run.stdout + run.stderr
    assert len(run.stdout.splitlines()) <= 40
    assert "culprit-1/issue.md is a bug report" in run.stdout.splitlines()[-1]


def test_the_demo_ends_with_a_workaround_that_plain_onnxruntime_can_run(demo):
    folder, _, report = demo
    path, inputs = str(folder / "model.onnx"), load_arrays(folder / "inputs.npz")
    right = run_plainly(path, inputs)
    scope = {"onnxruntime": ort, "path": path}
    exec(report["workaround"]["code"], scope)

    np.testing.assert_allclose(scope["session"].run(None, inputs)[0], right, atol=1e-4)
    assert np.abs(ort.InferenceSession(path).run(None, inputs)[0] - right).max() > 0.1


def test_the_reproducer_is_shrunk_and_the_real_inputs_are_kept(demo):
    culprit = demo[0] / "found" / "culprit-1"
    (small,) = load_arrays(culprit / "inputs.npz").values()
    (real,) = load_arrays(culprit / "original" / "inputs.npz").values()

    assert small.size <= 4 < 1000 < real.size
    assert reproduce(culprit).returncode == reproduce(culprit / "original").returncode == 1
    onnx.checker.check_model(culprit / "model.onnx", full_check=True)


def test_the_issue_has_all_that_a_maintainer_asks_for(demo):
    culprit = demo[0] / "found" / "culprit-1"
    issue = (culprit / "issue.md").read_text()

    for part in (
        ort.__version__,
        "- CPU: ",
        "## Expected",
        "## Actual",
        "SimplifiedLayerNormFusion",
    ):
        assert part in issue
    assert (culprit / "repro.py").read_text().strip() in issue


def test_replay_on_any_back_end(demo):
    culprit = demo[0] / "found" / "culprit-1"

    assert nodes_of(report_of("replay", culprit)) == [transformer.GUILTY_NODES]
    assert report_of("replay", culprit, "--target", "onnxruntime:opt=none")["verdict"] == "pass"
    assert report_of("replay", culprit / "original", "--target", "onnx")["verdict"] == "pass"
    assert "holds no culprit.json" in error_of("replay", culprit.parent)


def test_a_reproducer_exits_0_once_fixed_and_2_without_its_framework(
    demo, tmp_path, environment_with
):
    culprit = demo[0] / "found" / "culprit-1"
    for path in culprit.glob("*.*"):
        (tmp_path / path.name).write_bytes(path.read_bytes())
    assert (
        reproduce(tmp_path, environment_with(lambda name: name.startswith("numpy"))).returncode == 2
    )

    script = tmp_path / "repro.py"
    script.write_text(
        script.read_text().replace("providers=", f"disabled_optimizers={PASSES}, providers=")
    )
    assert reproduce(tmp_path).returncode == 0


@pytest.mark.parametrize("name", ["model.onnx", "inputs.npz", "expected.npz"])
@pytest.mark.parametrize("harm", [Path.unlink, lambda path: path.write_bytes(b"damaged")])
def test_a_missing_or_damaged_file_is_not_the_bug(demo, tmp_path, name, harm):
    folder = shutil.copytree(demo[0] / "found" / "culprit-1" / "original", tmp_path / "copy")
    harm(folder / name)

    assert reproduce(folder).returncode == 2


def test_a_damaged_model_does_not_pass_for_a_compile_error(tmp_path):
    saved = ONNX_CASES["ort-relu-clip-float64"].write(tmp_path)
    hunt(saved, "onnxruntime", "--out", tmp_path / "found")
    script = (tmp_path / "found" / "culprit-1" / "repro.py").read_text()

    assert run_alone(script).returncode == 1
    assert run_alone(script.replace("ir_version", "damaged")).returncode == 2


def test_a_missing_device_is_not_the_bug(tmp_path):
    saved = write(tmp_path, "g (uint8[4] a, uint8[4] b) => (uint8[4] y) { y = Sub (a, b) }", BYTES)
    hunt(saved, OPENVINO, "--out", tmp_path / "found")
    script = (tmp_path / "found" / "culprit-1" / "repro.py").read_text()
    run = run_alone(script.replace('"CPU"', '"ABACUS"'))

    assert (run.returncode, "ABACUS" in run.stderr) == (2, True)


def test_the_readme_shows_the_demos_script(demo):
    script = assert_plain(demo[0] / "found" / "culprit-1")

    assert script in (ROOT / "README.md").read_text()


WRONG_COSINE = """\
import sys
import onnxruntime

class Backend:
    def describe(self):
        return {{"version": "1"}}

    def compile(self, path, inputs, outputs):
        session = onnxruntime.InferenceSession(path)

        def run(arrays):
            results = session.run(None, dict(zip(inputs, arrays)))
            return [y + 1 if {condition} else y for y in results]

        return run
"""


def hunt_cosine(folder, condition):
    """The target's cosine is wrong where the condition on its result `y` holds."""
    x = np.random.default_rng(0).standard_normal(1000, np.float32)
    saved = write(folder, "g (float[1000] x) => (float[1000] y) { y = Cos (x) }", {"x": x})
    condition = "b'Cos' in open(path, 'rb').read() and " + condition
    (folder / "npu.py").write_text(WRONG_COSINE.format(condition=condition))
    run = culpa(
        "hunt",
        saved.model,
        "--inputs",
        saved.inputs,
        "--target",
        folder / "npu.py",
        "--out",
        folder / "found",
    )
    (culprit,) = json.loads((folder / "found" / "report.json").read_text())["culprits"]
    return culprit, folder / "found" / "culprit-1", run.stdout


def test_large_values_become_a_seeded_generator(tmp_path):
    _, folder, _ = hunt_cosine(tmp_path, "len(set(y.tolist())) > 500")
    (folder / "inputs.npz").unlink()

    assert "np.random.RandomState(" in (folder / "repro.py").read_text()
    assert reproduce(folder).returncode == 1


IN_A_WORKER = "not sys.argv[0].endswith('repro.py')"


def test_a_shrunk_case_that_fails_only_in_a_worker_gives_way_to_the_unshrunk(tmp_path):
    culprit, folder, _ = hunt_cosine(tmp_path, f"(y.size == 1000 or {IN_A_WORKER})")

    assert (culprit["reproduces"], culprit["blame"]) == (True, "target")
    assert "The reproducer is not shrunk, since the shrunk one did not fail" in culprit["notes"][-1]
    assert load_arrays(folder / "inputs.npz")["x"].size == 1000


def test_a_reproducer_that_passes_is_not_offered(tmp_path):
    culprit, folder, printed = hunt_cosine(tmp_path, IN_A_WORKER)

    assert (culprit["reproduces"], culprit["blame"]) == (False, "unclear")
    assert "Reproduce:" not in printed and "Do not send culprit-1" in printed
    assert "did **not** show the bug" in (folder / "issue.md").read_text()


def test_a_bug_that_no_plain_script_shows_gets_the_harness(tmp_path):
    culprit, folder, _ = hunt_cosine(tmp_path, "'backend' not in sys.modules")

    assert culprit["reproduces"] and reproduce(folder).returncode == 1
    (folder / "noise.npz").write_bytes(b"damaged")
    assert reproduce(folder).returncode == 2


def test_anonymize_keeps_no_name_and_no_weight(tmp_path):
    transformer.write(tmp_path)
    model = onnx.load(tmp_path / "model.onnx")
    arguments = ["--inputs", tmp_path / "inputs.npz", "--target", "onnxruntime", "--anonymize"]
    report = report_of("hunt", tmp_path / "model.onnx", *arguments, "--out", tmp_path / "found")

    assert report["culprits"][0]["anonymous"]
    culprit = tmp_path / "found" / "culprit-1"
    shared = b"".join(path.read_bytes() for path in culprit.iterdir())
    assert b"layer." not in shared
    assert str(tmp_path).encode() not in shared
    weights = [
        each.raw_data for each in model.graph.initializer if "norm" in each.name and each.dims
    ]
    assert weights
    assert not [data for data in weights if data[:8] in shared]
    assert reproduce(culprit).returncode == 1


def test_anonymize_says_when_it_cannot(tmp_path):
    saved = write(tmp_path, "g (uint8[4] a, uint8[4] b) => (uint8[4] y) { y = Sub (a, b) }", BYTES)
    needs_my_data = (
        "import sys, numpy; sys.exit(200 in dict(numpy.load(sys.argv[2])).popitem()[1] * 2)"
    )
    flags = ["--inputs", saved.inputs, "--anonymize", "--out", tmp_path / "found"]
    report = report_of("hunt", saved.model, *flags, "--check", sys.executable, "-c", needs_my_data)

    (culprit,) = report["culprits"]
    assert culprit["anonymous"] is False
    assert "NOT anonymous: it keeps the values of 'b'" in culprit["notes"][0]


@pytest.mark.full
def test_a_dynamic_dimension_is_kept_where_the_bug_needs_it(tmp_path):
    text = "g (float[N,3] x) => (float[N,3] y) { a = Neg (x)  [n1] b = Cos (a)  y = Neg (b) }"
    saved = write(tmp_path, text, {"x": np.ones((5, 3), np.float32)})
    code = (
        "import sys, onnx; g = onnx.load(sys.argv[1]).graph; "
        "sys.exit(any(n.op_type == 'Cos' for n in g.node) and 'dim_param' in str(g.input))"
    )
    flags = ["--inputs", saved.inputs, "--out", tmp_path / "found"]
    report = report_of("hunt", saved.model, *flags, "--check", sys.executable, "-c", code)

    assert nodes_of(report) == [["n1"]]
    (declared,) = onnx.load(tmp_path / "found" / "culprit-1" / "model.onnx").graph.input
    assert declared.type.tensor_type.shape.dim[0].dim_param == "N"


def test_a_patched_model_works_in_plain_onnxruntime(tmp_path):
    saved = ONNX_CASES["ort-relu-clip-float64"].write(tmp_path)
    tool = f"exec:cmd={sys.executable} {ROOT / 'examples' / 'vendor_tool.py'}"
    report = hunt(saved, tool, "--out", tmp_path / "found")

    patched = ort.InferenceSession(tmp_path / "found" / report["workaround"]["model"])
    assert patched.run(["y"], load_arrays(saved.inputs))[0].tolist() == [0, 0.5, 1]


def test_names_stay_text(tmp_path):
    name = '</script>"\'\n../../é漢 ```""" \\ {0} $(x)'
    model = parse("g (uint8[4] a, uint8[4] b) => (uint8[4] y) { y = Sub (a, b) }")
    node = model.graph.node[0]
    node.name = name + "\x1b[2J"
    node.input[0] = model.graph.input[0].name = name
    node.output[0] = model.graph.output[0].name = name + "y"
    saved = save(model, {name: BYTES["a"], "b": BYTES["b"]}, tmp_path / "deep" / "model")
    out = tmp_path / "deep" / "er" / "found"
    run = culpa(
        "hunt",
        saved.model,
        "--inputs",
        saved.inputs,
        "--target",
        OPENVINO,
        "--out",
        out,
        "--no-cache",
    )

    assert nodes_of(json.loads((out / "report.json").read_text())) == [[node.name]]
    assert "\x1b" not in run.stdout + run.stderr
    assert reproduce(out / "culprit-1").returncode == 1
    assert "\\</script\\>" in (out / "culprit-1" / "issue.md").read_text().splitlines()[0]
    outside = {path for path in tmp_path.rglob("*") if path.is_file() and out not in path.parents}
    assert outside == set(saved)
