"""Runs culpa as a user does."""

import json
import shlex
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
CULPA = Path(sys.executable).with_name("culpa")
OLD_PYTHON = ROOT / ".venv-old" / "bin" / "python"
OLDEST_PYTHON = ROOT / ".venv-oldest" / "bin" / "python"
LITERT_PYTHON = ROOT / ".venv-litert" / "bin" / "python"
EXECUTORCH_PYTHON = ROOT / ".venv-executorch" / "bin" / "python"
EXIT_CODES = {"pass": 0, "fail": 1, "inconclusive": 3}


def culpa(*arguments, **options):
    return subprocess.run([CULPA, *map(str, arguments)], capture_output=True, text=True, **options)


def report_of(command, *arguments):
    """The JSON report, whose verdict must agree with the exit code."""
    run = culpa(command, "--json", *arguments)
    assert run.returncode != 2, run.stderr
    report = json.loads(run.stdout)
    assert run.returncode == EXIT_CODES[report["verdict"]]
    return report


def hunt(saved, target, *arguments, command="hunt"):
    return report_of(command, saved.model, "--inputs", saved.inputs, "--target", target, *arguments)


def error_of(*arguments):
    """The message of a job that cannot be done."""
    run = culpa(*arguments)
    assert (run.returncode, run.stdout) == (2, ""), run.stderr
    assert run.stderr.count("culpa: ") == 1
    assert "internal error" not in run.stderr
    return run.stderr.partition("culpa: ")[2]


def nodes_of(report):
    return sorted(culprit["nodes"] for culprit in report["culprits"])


def reproduce(folder, python=sys.executable):
    return subprocess.run([python, folder / "repro.py"], capture_output=True, text=True)


def saturates(python=sys.executable):
    """Whether ONNX Runtime clips pairs of 8-bit products, as it does on AVX2 without VNNI."""
    script = """if True:
        import numpy, onnx.parser, onnxruntime
        model = onnx.parser.parse_model('''<ir_version: 8, opset_import: ["": 17]>
            g (uint8[1, 2] x) => (int32[1, 1] y) <int8[2, 1] w = {120, 110}> {
                y = MatMulInteger (x, w) }''')
        session = onnxruntime.InferenceSession(model.SerializeToString())
        print(session.run(None, {"x": numpy.uint8([[250, 240]])})[0].item())"""
    return int(subprocess.check_output([python, "-c", script])) != 250 * 120 + 240 * 110


def faulty(*flags, precision=""):
    """The spec of ONNX Runtime with planted faults; see faulty_tool.py."""
    command = shlex.join([sys.executable, str(Path(__file__).with_name("faulty_tool.py")), *flags])
    quoted = command.replace('"', '""')
    return f'exec:cmd="{quoted}"' + (f",precision={precision}" if precision else "")
