"""Crashes, hangs and their like, planted in a tool that culpa runs through files."""

import json
import os
import resource
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
from support.command import CULPA, culpa, faulty, hunt, nodes_of, report_of, reproduce
from support.graphs import BYTES, OPENVINO, chain, write


@pytest.mark.parametrize(
    ("fault", "kind", "flags"),
    [
        ("crash", "crash", []),
        ("raise", "crash", []),
        ("hang", "timeout", ["--timeout", "3"]),
        ("hog", "memory", ["--max-memory", "400M"]),
    ],
)
def test_each_kind_is_narrowed_down(fault, kind, flags, tmp_path):
    saved = chain(tmp_path, 8, {6: "Cos"})
    report = hunt(saved, faulty("--on", "Cos", "--do", fault), "--out", tmp_path / "found", *flags)

    (culprit,) = report["culprits"]
    assert (culprit["nodes"], culprit["kind"], report["healed"]) == (["n6"], kind, True)
    assert reproduce(tmp_path / "found" / "culprit-1").returncode == 1


@pytest.mark.full
@pytest.mark.parametrize(
    ("special", "most_compiles"), [({700: "Cos"}, 15), ({200: "Cos", 800: "Sin"}, 60)]
)
def test_a_crash_among_a_thousand_nodes(special, most_compiles, tmp_path):
    target = faulty("--on", " ".join(special.values()), "--do", "crash")
    report = hunt(chain(tmp_path, 1000, special), target)

    assert nodes_of(report) == [[f"n{k}" for k in special]]
    assert report["compiles"] <= most_compiles


@pytest.mark.full
def test_a_flaky_crash_has_its_rate_reported(tmp_path):
    target = faulty("--on", "Cos", "--do", "crash", "--rate", "0.34")
    (culprit,) = hunt(chain(tmp_path, 16, {9: "Cos"}), target)["culprits"]

    assert culprit["nodes"] == ["n9"]
    assert 0 < culprit["flaky"]["rate"] < 1


@pytest.mark.full
def test_a_crash_on_the_second_call(tmp_path):
    target = faulty("--on", "Cos", "--do", "crash", "--second-call")
    (culprit,) = hunt(chain(tmp_path, 4, {1: "Cos"}), target)["culprits"]

    assert (culprit["nodes"], culprit["call"], culprit["flaky"]) == (["n1"], 2, None)


def test_repeats_are_culprits_of_one_group(tmp_path):
    saved = chain(tmp_path, 12, {2: "Cos", 5: "Cos", 9: "Cos"})
    report = hunt(
        saved, faulty("--on", "Cos", "--do", "crash"), "--jobs", "2", "--out", tmp_path / "found"
    )

    assert nodes_of(report) == [["n2"], ["n5"], ["n9"]]
    assert {culprit["group"] for culprit in report["culprits"]} == {1}
    assert len(list((tmp_path / "found").glob("culprit-*/repro.py"))) == 3


def test_a_flood_of_output_stalls_nothing(tmp_path):
    assert hunt(chain(tmp_path, 2), faulty("--do", "flood"))["verdict"] == "pass"


def processes_naming(text):
    found = []
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        try:
            found += [path] if text.encode() in path.read_bytes() else []
        except OSError:
            continue
    return found


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def shell_tool(tmp_path, wrapper, script):
    """A tool that notes in `pids` each process that must not outlive its caller."""
    (tmp_path / "tool.sh").write_text(f"cd {tmp_path}\n{script}")
    return f"{wrapper} sh {tmp_path / 'tool.sh'}"


def survivors(tmp_path):
    pids = (tmp_path / "pids").read_text().split()
    assert pids
    return [pid for pid in pids if Path(f"/proc/{pid}/cwd").exists()]


@pytest.mark.parametrize("wrapper", ["timeout 600", "setsid -w"])
def test_a_tool_in_a_group_of_its_own_is_ended(wrapper, tmp_path):
    # Each call notes the earlier ones that still run.
    script = """grep -q Cos $1 || exit 0
        for pid in $(cat pids); do test -e /proc/$pid/cwd && touch overlapped; done
        echo $$ >> pids; exec sleep 60"""
    command = shell_tool(tmp_path, wrapper, script).split()
    flags = ["--timeout", "0.5", "--out", tmp_path / "found", "--check", *command]
    report = report_of("hunt", chain(tmp_path, 1, {0: "Cos"}).model, *flags)

    assert report["culprits"][0]["kind"] == "timeout" and not survivors(tmp_path)
    assert reproduce(tmp_path / "found" / "culprit-1").stdout == "It hangs.\n"
    assert not survivors(tmp_path) and not (tmp_path / "overlapped").exists()


@pytest.mark.parametrize("wrapper", ["", "setsid"])
def test_a_tool_that_leaves_a_process_behind_has_answered(wrapper, tmp_path):
    script = f"{wrapper} sleep 60 & echo $! >> pids; ! grep -q Cos $1"
    flags = ["--timeout", "20", "--out", tmp_path / "found"]
    flags += ["--check", *shell_tool(tmp_path, "", script).split()]
    report = report_of("hunt", chain(tmp_path, 2, {1: "Cos"}).model, *flags)

    assert nodes_of(report) == [["n1"]] and report["culprits"][0]["kind"] != "timeout"
    assert "it exited with 1" in reproduce(tmp_path / "found" / "culprit-1").stdout
    assert not survivors(tmp_path)


@pytest.fixture
def slow_hunt(tmp_path):
    """A command whose processes and temporary files all name `scratch`."""
    saved = chain(tmp_path, 256, {100: "Cos"})
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    target = faulty("--on", "Cos", "--do", "crash", "--delay", "0.1")
    command = [CULPA, "hunt", saved.model, "--inputs", saved.inputs, "--target", target, "--json"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    environment = os.environ | {"TMPDIR": str(scratch)}
    return scratch, lambda *more: subprocess.Popen([*command, *more], env=environment, **pipes)


def cached_probes(tmp_path):
    return sum(path.read_text().count("\n") for path in tmp_path.glob("cache/culpa/*/*"))


def test_ctrl_c_reports_so_far_and_the_same_command_resumes(slow_hunt, tmp_path):
    scratch, start = slow_hunt
    process = start()
    wait_until(lambda: cached_probes(tmp_path) >= 3)
    process.send_signal(signal.SIGINT)
    stopped = json.loads(process.communicate()[0])

    assert (process.returncode, stopped["stopped"]) == (1, "it was interrupted")
    assert "n100" in stopped["suspects"][0]["nodes"]
    assert len(stopped["suspects"][0]["nodes"]) <= 128
    assert list(scratch.iterdir()) == []
    wait_until(lambda: not processes_naming(str(scratch)))

    resumed = json.loads(start().communicate()[0])
    assert nodes_of(resumed) == [["n100"]]
    assert resumed["cached_compiles"] >= 3


def test_a_killed_hunt_leaves_nothing_that_the_next_does_not_clear(slow_hunt, tmp_path):
    scratch, start = slow_hunt
    process = start()
    wait_until(lambda: cached_probes(tmp_path) >= 1)
    process.kill()
    process.communicate()
    wait_until(lambda: not processes_naming(str(scratch)))

    report = json.loads(start("--max-seconds", "0.01").communicate()[0])
    assert (report["verdict"], report["stopped"]) == ("inconclusive", "it ran out of time")
    assert list(scratch.iterdir()) == []


def test_a_tool_that_closes_its_pipes_and_waits_is_a_hang(tmp_path):
    target = faulty("--on", "Cos", "--do", "close")
    (culprit,) = hunt(chain(tmp_path, 2, {1: "Cos"}), target, "--timeout", "2")["culprits"]

    assert (culprit["nodes"], culprit["kind"]) == (["n1"], "timeout")


def test_a_killed_worker_is_a_clear_error(slow_hunt, tmp_path):
    scratch, start = slow_hunt
    process = start("--out", tmp_path / "found")
    wait_until(lambda: cached_probes(tmp_path) >= 1)
    for worker in Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split():
        os.kill(int(worker), signal.SIGKILL)
    _, errors = process.communicate()

    assert process.returncode == 2 and b"ended unexpectedly" in errors
    assert list(scratch.iterdir()) == [] and not (tmp_path / "found").exists()
    wait_until(lambda: not processes_naming(str(scratch)))


@pytest.mark.full
def test_two_hunts_share_a_damaged_cache(slow_hunt, tmp_path):
    _, start = slow_hunt
    first = start()
    wait_until(lambda: cached_probes(tmp_path) >= 3)
    for path in tmp_path.glob("cache/culpa/*/*"):
        path.write_text(path.read_text().replace('"grade":3', '"grade":0') + "\0\0 torn")

    for process in (start(), first):
        assert nodes_of(json.loads(process.communicate()[0])) == [["n100"]]


@pytest.mark.parametrize("kilobytes", [1, 24, 100, 300, 600])
def test_a_full_disk_is_a_clear_error_and_loses_nothing(tmp_path, kilobytes):
    """A limit on the size of a file fails a write as a full disk does."""
    big = {name: np.resize(array, 100_000) for name, array in BYTES.items()}
    saved = write(tmp_path, "g (uint8[N] a, uint8[N] b) => (uint8[N] y) { y = Sub (a, b) }", big)
    scratch, out = tmp_path / "scratch", tmp_path / "found"
    scratch.mkdir()
    report_of("diff", saved.inputs, saved.inputs, "--out", out)
    before = {path: path.read_bytes() for path in out.iterdir()}

    run = culpa(
        *("hunt", saved.model, "--inputs", saved.inputs, "--target", OPENVINO, "--out", out),
        env=os.environ | {"TMPDIR": str(scratch)},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, [kilobytes << 10] * 2),
    )
    assert run.returncode == 2 and "File too large" in run.stderr, run.stderr + run.stdout
    assert {path: path.read_bytes() for path in out.iterdir()} == before
    assert list(scratch.iterdir()) == []
