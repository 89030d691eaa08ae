"""Sessions on the nodes of a Ray cluster, with the files that they need."""

import contextlib
import logging
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, ClassVar

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from . import node_agent, processes
from .session import Message

CHUNK = 16 << 20
# The folder with __main__.py that culpa has unpacked the worker into.
PROGRAM = Path(__file__).parents[2]
LOST = (ray.exceptions.RayActorError, ray.exceptions.ActorUnschedulableError)


class Node:
    """A node's agent, and what it has been sent. Files only grow, so each byte is sent once."""

    def __init__(self, identifier: str) -> None:
        placement = NodeAffinitySchedulingStrategy(identifier, soft=False)
        actor = ray.remote(num_cpus=0, max_concurrency=1024)(node_agent.NodeAgent)
        # Or older versions of Ray would hide a node's GPUs from an actor that reserves none.
        environment = {"env_vars": {"RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0"}}
        self.agent = actor.options(scheduling_strategy=placement, runtime_env=environment).remote()
        self.sessions = 0
        self.is_lost = False
        self._sent: dict[str, int] = {}
        self._sending = threading.Lock()

    def send(self, paths: list[str]) -> None:
        with self._sending:
            gone = [path for path in self._sent if not Path(path).exists()]
            writes = [self.agent.remove.remote(gone)] if gone else []
            for path in gone:
                del self._sent[path]
            for path in paths:
                with contextlib.suppress(FileNotFoundError), Path(path).open("rb") as file:
                    file.seek(self._sent.get(path, 0))
                    while data := file.read(CHUNK):
                        if file.tell() > len(data):  # The first write makes the file.
                            ray.get(writes)
                            writes = []
                        writes.append(self.agent.write.remote(path, file.tell() - len(data), data))
                    self._sent[path] = file.tell()
            ray.get(writes)

    def fetch(self, path: str) -> None:
        with Path(path).open("wb") as file:
            while file.write(ray.get(self.agent.read.remote(path, file.tell(), CHUNK))) == CHUNK:
                pass
        # The copy stays, since results are the inputs of later subgraphs.
        with self._sending:
            self._sent[path] = Path(path).stat().st_size


class Session:
    """One session of a back end. If its node is lost, it starts again on another."""

    def __init__(self, cluster: "Cluster", is_abandoned: Callable[[], bool], **wanted: str) -> None:
        self._cluster, self._is_abandoned, self._wanted = cluster, is_abandoned, wanted
        self._node: Node | None = None
        self._number: int | None = None
        self._compile: Message | None = None

    def ask(self, request: Message | None) -> Message:
        """With no request, it only starts the session."""
        while True:
            try:
                node = self._node or self._start()
                reply = self._exchange(node, request) if request else {}
            except LOST:
                assert self._node is not None
                self._node.is_lost = True
                self._node = None
                continue
            if request and request["do"] == "compile":
                self._compile = request
            return reply

    def close(self) -> None:
        if self._node:
            self._node.sessions -= 1
            if self._number is not None:
                self._node.agent.close.remote(self._number)

    def _wait(self, future: Any) -> Any:
        while not ray.wait([future], timeout=0.1)[0]:
            if self._is_abandoned():
                raise ConnectionAbortedError
        try:
            return ray.get(future)
        except ray.exceptions.RayTaskError as error:
            raise RuntimeError(f"on a node of the cluster: {error.cause}") from None

    def _start(self) -> Node:
        self._number = None
        node = self._node = self._cluster.choose(self._wanted["resource"])
        node.send([str(path) for path in PROGRAM.rglob("*.py")])
        self._root = self._wait(node.agent.root.remote())
        self._number = self._wait(
            node.agent.open.remote(str(PROGRAM), self._wanted["module"], self._wanted["python"])
        )
        if self._compile:
            self._exchange(node, self._compile)
        return node

    def _exchange(self, node: Node, request: Message) -> Message:
        paths = list(request.get("attachments", ()))

        def there(path: str) -> str:
            paths.append(path)
            return str(self._root) + path

        moved = request | {key: there(request[key]) for key in ("path", "into") if key in request}
        key = "inputs" if request["do"] == "run" else "examples"
        if key in request:
            moved[key] = [
                each | {"file": each["file"] and there(each["file"])} for each in request[key]
            ]
        node.send(list(dict.fromkeys(paths)))
        reply: Message = self._wait(node.agent.ask.remote(self._number, moved))
        if "outputs" in reply:
            node.fetch(request["into"])
        if "error" in reply:
            reply["error"] = reply["error"].replace(self._root, "")
        return reply


class Cluster:
    _all: ClassVar[list["Cluster"]] = []

    def __init__(self, address: str) -> None:
        try:
            ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
        except Exception as error:
            raise RuntimeError(f"cannot reach a Ray cluster at {address}: {error}") from None
        for module in (node_agent, processes):
            ray.cloudpickle.register_pickle_by_value(module)
        self._nodes: dict[str, Node] = {}
        self._choosing = threading.Lock()
        Cluster._all.append(self)

    @staticmethod
    def leave_all() -> None:
        nodes = [node for each in Cluster._all for node in each._nodes.values() if not node.is_lost]
        ray.wait([node.agent.leave.remote() for node in nodes], num_returns=len(nodes), timeout=10)

    def choose(self, resource: str) -> Node:
        """The least busy. Among equals the first, which has the most files already."""
        with self._choosing:
            able = [
                each["NodeID"]
                for each in ray.nodes()
                if each["Alive"] and each["Resources"].get(resource or "CPU", 0) > 0
            ]
            known = [self._nodes[each] for each in self._nodes if each in able]
            best = min(
                (node for node in known if not node.is_lost),
                key=lambda node: node.sessions,
                default=None,
            )
            unused = [each for each in able if each not in self._nodes]
            if unused and (best is None or best.sessions > 0):
                best = self._nodes[unused[0]] = Node(unused[0])
            if best is None:
                raise RuntimeError(
                    f"no live node of the cluster has the resource {resource or 'CPU'}"
                )
            best.sessions += 1
            return best

    @contextlib.contextmanager
    def session(self, is_abandoned: Callable[[], bool], **wanted: str) -> Iterator[Session]:
        with contextlib.closing(Session(self, is_abandoned, **wanted)) as session:
            session.ask(None)
            yield session
