"""Hunts on a real Ray cluster of two nodes, on loopback."""

import json
import secrets
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from support import models
from support.cases import ONNX_CASES, TORCH_CASES
from support.command import CULPA, error_of, faulty, hunt, nodes_of, report_of, reproduce
from support.graft import graft
from support.graphs import chain
from test_faults import cached_probes, wait_until


class Cluster:
    """Each node has a temporary folder of its own, which shows what has run there."""

    def __init__(self, root):
        from ray.cluster_utils import Cluster

        self.root, self.ray = root, Cluster()
        self.head = self.add("head", include_dashboard=False)
        self.address = self.ray.address

    def add(self, name, **options):
        (self.root / name).mkdir()
        return self.ray.add_node(
            num_cpus=1,
            node_ip_address="127.0.0.1",
            object_store_memory=100 << 20,
            env_vars={"TMPDIR": str(self.root / name)},
            **options,
        )

    def files_on(self, name):
        return list((self.root / name).glob("culpa-scratch-*"))


@pytest.fixture(scope="module")
def cluster():
    # Ray's sockets need short paths.
    with pytest.MonkeyPatch.context() as patch, tempfile.TemporaryDirectory(dir="/tmp") as root:
        patch.setenv("RAY_TMPDIR", root)
        # Or Ray would make a token, and leave it in the user's home.
        patch.setenv("RAY_AUTH_MODE", "token")
        patch.setenv("RAY_AUTH_TOKEN", secrets.token_hex())
        patch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        patch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # It then binds to loopback.
        patch.setenv("RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO", "1")  # The default of older versions.
        patch.setenv("CUDA_VISIBLE_DEVICES", "3")
        started = Cluster(Path(root))
        try:
            started.add("device", resources={"npu": 1})
            yield started
        finally:
            started.ray.shutdown()


def test_the_target_runs_where_its_resource_is(cluster, tmp_path):
    saved = chain(tmp_path, 8, {5: "Cos"})
    log = tmp_path / "models.log"
    tool = tmp_path / "tool.sh"
    crashing = faulty("--on", "Cos", "--do", "crash").split('"')[1]
    tool.write_text(f'echo "$1" >> {log}\nexec {crashing} "$@"\n')
    flags = "--cluster", cluster.address, "--out", tmp_path / "found"
    report = hunt(saved, f"exec:cmd=sh {tool},resource=npu", *flags)

    assert nodes_of(report) == [["n5"]] and report["culprits"][0]["kind"] == "crash"
    assert all(line.startswith(str(cluster.root / "device")) for line in log.read_text().split())
    assert report["culprits"][0]["reproduces"] is None
    assert "run it on one of the nodes" in report["culprits"][0]["notes"][-1]
    assert reproduce(tmp_path / "found" / "culprit-1").returncode == 1
    assert not cluster.files_on("device") and not cluster.files_on("head")
    start = "hunt", saved.model, "--cluster", cluster.address, "--target"
    assert "expected --cluster" in error_of(*start[:2], "--target", "onnx:resource=npu")
    assert "has the resource tpu" in error_of(*start, "onnxruntime:resource=tpu")


def test_a_node_shows_its_gpus_to_the_target(cluster, tmp_path):
    log, tool = tmp_path / "devices.log", tmp_path / "tool.sh"
    healthy = faulty().split('"')[1]
    tool.write_text(f'echo "gpu$CUDA_VISIBLE_DEVICES" >> {log}\nexec {healthy} "$@"\n')
    report = hunt(chain(tmp_path, 2), f"exec:cmd=sh {tool}", "--cluster", cluster.address)

    assert (report["verdict"], set(log.read_text().split())) == ("pass", {"gpu3"})


@pytest.mark.full
def test_a_lost_node_costs_only_its_probes(cluster, tmp_path):
    nodes = {name: cluster.add(name, resources={"spare": 1}) for name in ("one", "two")}
    saved = chain(tmp_path, 256, {100: "Cos"})
    target = faulty("--on", "Cos", "--do", "crash", "--delay", "0.2") + ",resource=spare"
    command = [CULPA, "hunt", saved.model, "--target", target, "--cluster", cluster.address]
    process = subprocess.Popen([*command, "--json"], stdout=subprocess.PIPE)
    wait_until(lambda: cached_probes(tmp_path) >= 2)
    busy = next(name for name in nodes if cluster.files_on(name))
    cluster.ray.remove_node(nodes.pop(busy), allow_graceful=False)

    assert nodes_of(json.loads(process.communicate()[0])) == [["n100"]]
    for node in nodes.values():
        cluster.ray.remove_node(node)


def test_each_byte_of_the_weights_travels_once(cluster, tmp_path):
    script = f"""
import ray
from pathlib import Path
from culpa._worker.cluster import Cluster
node, weights = Cluster({cluster.address!r}).choose("npu"), Path("weights").resolve()
for content in (b"first", b"FIRST, then more"):
    weights.write_bytes(content)
    node.send([str(weights)])
print(ray.get(node.agent.read.remote(str(weights), 0, 100)))
Cluster.leave_all()
"""
    output = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path)
    assert b"first, then more" in output


@pytest.mark.full
def test_real_bugs(cluster, tmp_path):
    saved, guilty = graft(models.minilm(), [ONNX_CASES["ort-layernorm-keepdims-off"]], tmp_path)
    flags = "--cluster", cluster.address, "--jobs", "2"
    assert nodes_of(hunt(saved, "onnxruntime:resource=npu", *flags)) == guilty

    model = f"{TORCH_CASES['tvm-int-true-division'].path}:build"
    report = report_of("hunt", model, "--target", "tvm:resource=npu", *flags)
    assert [each["ops"] for each in report["culprits"]] == [["aten.div.Tensor"]]
