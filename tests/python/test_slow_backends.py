"""Counts decide a hunt, not clocks, so the speed of a back end changes only the times."""

import json
import re
from pathlib import Path

import pytest
from support.command import hunt, nodes_of, reproduce
from support.graphs import chain

BACKEND = Path(__file__).parent / "support" / "slow_backend.py"


def hunt_at(seconds, folder, special, *options):
    """The report's text without what must differ: its times, its folder and the option."""
    target = ",".join([f"{BACKEND}:seconds={seconds}", *options])
    report = hunt(chain(folder, 6, special), target, "--out", folder / "found", "--no-cache")
    del report["seconds"]
    text = json.dumps(report).replace(str(folder), "FOLDER")
    return json.loads(re.sub(r"seconds=[\d.]+", "seconds", text))


@pytest.mark.full
@pytest.mark.parametrize("special", [{}, {3: "Cos"}], ids=["healthy", "faulty"])
def test_a_back_end_ten_times_slower_gets_the_same_report(special, tmp_path):
    fast = hunt_at(0.05, tmp_path / "fast", special)
    slow = hunt_at(0.5, tmp_path / "slow", special)

    assert nodes_of(slow) == [[f"n{k}"] for k in special]
    assert slow == fast


@pytest.mark.full
def test_a_failure_that_shows_one_time_in_three_is_narrowed_at_any_speed(tmp_path):
    fast, slow = (
        hunt_at(seconds, folder, {3: "Cos"}, f"log={folder / 'log'}")
        for seconds, folder in [(0.03, tmp_path / "fast"), (0.3, tmp_path / "slow")]
    )

    (culprit,) = slow["culprits"]
    assert culprit["nodes"] == ["n3"]
    assert 0 < culprit["flaky"]["rate"] < 1
    assert slow == fast
    assert reproduce(tmp_path / "slow" / "found" / "culprit-1").returncode == 1


@pytest.mark.parametrize(("flags", "attempts"), [([], 2), (["--attempts", "5"], 5)])
def test_a_passing_model_is_compiled_a_stated_number_of_times(flags, attempts, tmp_path):
    report = hunt(chain(tmp_path, 4), f"{BACKEND}:seconds=0.3", *flags)

    # One more compile runs each node alone.
    assert (report["verdict"], report["total_compiles"]) == ("pass", attempts + 1)
