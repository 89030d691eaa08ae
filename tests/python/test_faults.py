"""Crashes, hangs and their like, planted in a tool that culpa runs through files."""

import json
import os
import signal
import subprocess
import time
from pathlib import Path

import pytest
from support.command import CULPA, faulty, hunt, nodes_of, reproduce
from support.graphs import chain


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
