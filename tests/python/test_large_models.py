"""Models with more weights, values or nodes than is convenient."""

import shutil

import pytest
from support import large, models
from support.command import faulty, nodes_of, report_of
from support.graphs import chain, write

full = pytest.mark.full


@pytest.fixture
def folder(tmp_path):
    yield tmp_path / "large"
    shutil.rmtree(tmp_path / "large")


def hunt_within(saved, guilty, memory, out):
    flags = "--inputs", saved.inputs, "--max-memory", memory, "--out", out
    report, own_memory, _ = large.run_watched(
        "hunt", saved.model, "--target", "onnxruntime", *flags
    )

    assert nodes_of(report) == guilty and report["healed"]
    assert own_memory < 500e6
    assert sum(path.stat().st_size for path in (out / "culprit-1").rglob("*")) < 1e6


@full
def test_more_than_two_gigabytes_of_weights(folder):
    hunt_within(*large.heavy(folder, layers=33), "4G", folder / "found")


@full
def test_weights_that_a_tool_gets_in_one_file_are_not_held_in_memory(folder):
    saved, _ = large.heavy(folder, layers=3)
    flags = "--inputs", saved.inputs, "--target", faulty(), "--reference", "onnx"
    report, own_memory, _ = large.run_watched("check", saved.model, *flags)

    assert {row["local"]["verdict"] for row in report["rows"]} == {"pass"}
    assert own_memory < 60e6


@full
@pytest.mark.parametrize(("rows", "memory"), [(8192, "160M"), (32768, "384M")])
def test_values_that_exceed_the_memory(folder, rows, memory):
    hunt_within(*large.wide(folder, 96, rows), memory, folder / "found")


@full
def test_a_hundred_thousand_nodes_in_a_row(tmp_path):
    report = report_of(
        "hunt",
        chain(tmp_path, 100_000).model,
        "--target",
        "onnxruntime:opt=basic",
        "--reference",
        "onnx",
    )
    assert (report["verdict"], report["node_count"]) == ("pass", 100_000)


@pytest.mark.parametrize("total", ["total_sequence_length", "past_sequence_length + 1"])
def test_a_mask_covers_the_cache_and_the_new_tokens(tmp_path, total):
    saved = write(
        tmp_path,
        f"""g (float[batch, sequence_length] x, float[batch, past_sequence_length] past,
               float[batch, "{total}"] mask) => (float[batch, N] y) {{
            all = Concat <axis = 1> (past, x)
            y = Mul (all, mask)
        }}""",
        {},
    )
    report = report_of("hunt", saved.model, "--target", "onnxruntime")

    assert report["verdict"] == "pass"
    assert (
        "'x' float32[1, 16], 'past' float32[1, 16] and 'mask' float32[1, 32]" in report["notes"][0]
    )


@full
def test_a_language_model_with_a_cache():
    report = report_of("hunt", models.smollm2().model, "--target", "onnxruntime")

    assert (report["verdict"], report["culprits"]) == ("pass", [])
    assert "'attention_mask' int64[1, 32]" in report["notes"][0]
