"""What one run keeps of the graphs that are compiled during it."""

import fnmatch
import threading
import weakref
from collections import Counter
from collections.abc import Callable

from torch import fx

from culpa import _core
from culpa._hooks.call import Call
from culpa._hooks.inductor import execution
from culpa._hooks.inductor.plan import Plan
from culpa._hooks.inductor.whole import WholeGraph

ADVICE = (
    "No kernel that was checked is wrong, so the fault is likely in a pass or a decomposition. "
    "`culpa hunt SCRIPT.py` finds the ops and names the pass."
)

# Compiled code outlives the run. This gives None once the run is over.
GraphHandle = Callable[[], WholeGraph | None]
# Takes a call and the recorder's complaint. Gives whether to go on with the reference's results.
Respond = Callable[[Call, tuple[str, bool]], bool]


class Checker:
    def __init__(
        self,
        recorder: _core.CallRecorder,
        respond: Respond,
        *,
        forced: list[str],
        dump_all: bool,
        end_to_end: bool,
    ) -> None:
        self.recorder, self._respond = recorder, respond
        self._forced, self._dump_all, self._end_to_end = forced, dump_all, end_to_end
        self._lock = threading.Lock()
        self._names: Counter[str] = Counter()
        self._dumped: set[str] = set()
        self._matched: set[str] = set()
        self._graphs: list[WholeGraph] = []

    def unique_name(self, name: str) -> str:
        """Each graph numbers its kernels from 0, and a library's kernel has no number."""
        with self._lock:
            self._names[name] += 1
            return name if self._names[name] == 1 else f"{name}#{self._names[name]}"

    def add_plan(self, number: int, plan: Plan) -> None:
        forced = [each.is_kernel and self._is_forced(each.kernel) for each in plan.launches]
        execution.GRAPHS[number] = execution.CheckedGraph(plan, forced, self.recorder, self._judge)
        self.recorder.count_compiles(1)

    def add_graph(self, module: fx.GraphModule, *, is_backward: bool) -> GraphHandle | None:
        if not self._end_to_end:
            return None
        name = self.unique_name("backward graph" if is_backward else "graph")
        graph = WholeGraph(name, module, self.recorder, self._judge_whole, is_backward=is_backward)
        with self._lock:
            self._graphs.append(graph)
        return weakref.ref(graph)

    def reset(self) -> None:
        with self._lock:
            self._dumped.clear()
            for graph in self._graphs:
                graph.forget_shapes()

    def close(self) -> None:
        """The compiled code goes on working, with no checks."""
        execution.GRAPHS.clear()
        self._graphs = []
        for pattern in sorted(set(self._forced) - self._matched):
            self.recorder.note(f"No kernel matches {pattern!r} of fall_back.")

    def _is_forced(self, name: str) -> bool:
        """A pattern matches as those of `only` and `skip` do."""
        found = {each for each in self._forced if each in name or fnmatch.fnmatchcase(name, each)}
        self._matched |= found
        return bool(found)

    def _judge(self, call: Call) -> bool:
        if self._dump_all:
            with self._lock:
                is_new = call.name not in self._dumped
                self._dumped.add(call.name)
            if is_new:
                self.recorder.dump(call)
        return self._respond(call, self.recorder.judge(call))

    def _judge_whole(self, call: Call) -> bool:
        return self._respond(call, self.recorder.judge_whole(call, ADVICE))
