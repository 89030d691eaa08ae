"""Compares a compiled graph with the graph as it was before Inductor's passes.

A kernel is checked against the FX nodes that the passes left, so only this shows their faults.
"""

import contextlib
import copy
import itertools
import operator
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import fx
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only

from culpa import _core
from culpa._hooks.arrays import snapshot
from culpa._hooks.call import Call, Source
from culpa._hooks.inductor import reference
from culpa._hooks.inductor.execution import first_line
from culpa._hooks.inductor.plan import UncheckableError
from culpa._observe.tensors import is_plain, tensors_in
from culpa._observe.ops import Arithmetic, arithmetic_of
from culpa._observe.frames import user_frame
from culpa._observe.ops import uses_tf32
from culpa.backends.torch_base import to_tensor

# A graph with dynamic shapes is compared at this many of them.
MOST_SHAPES = 8


def is_rounded(op: Any, result: Any) -> bool:
    """Whether the op computed each element of the result, rather than viewing or copying it."""
    if op.is_view or arithmetic_of(op) == Arithmetic.COPY:
        return False
    return is_plain(result) and result.is_floating_point() and 0 not in result.stride()


class EagerRun(TorchDispatchMode):
    """Raises on an op that cannot be repeated. With a plan, perturbs every computed float."""

    supports_higher_order_operators = True

    def __init__(self, plan: _core.RerunPlan | None = None, input_count: int = 0) -> None:
        super().__init__()
        self.dtypes: set[Any] = set()
        self.has_uninitialised = False
        self._plan = plan
        self._value_ids = itertools.count(input_count)  # The inputs have the lower ones.

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if not isinstance(op, torch._ops.OpOverload):
            # The ops within control flow are not seen, so its results stand for them.
            result = reference.call_custom(op, args, kwargs)
            self.dtypes.update(tensor.dtype for tensor in tensors_in(result))
            return result
        reference.require_repeatable(op, args, kwargs)
        is_custom = reference.is_custom(op)
        result = reference.call_custom(op, args, kwargs) if is_custom else op(*args, **kwargs)
        for tensor in tensors_in(result):
            self._touch(op, tensor)
        return result

    def _touch(self, op: Any, tensor: Any) -> None:
        self.dtypes.add(torch.float16 if uses_tf32(op, [tensor]) else tensor.dtype)
        if "empty" in op._opname.split("_"):
            # A NaN shows whether uninitialised memory reaches a result.
            self.has_uninitialised |= tensor.numel() > 0
            tensor.fill_(torch.nan if tensor.is_floating_point() else 0)
        elif self._plan and is_rounded(op, tensor):
            steps = self._plan.perturbation_for(tensor, next(self._value_ids))
            if steps is not None:
                tensor.add_(to_tensor(steps, tensor.device))


def require_plain(tensors: list[Any]) -> None:
    if not all(map(is_plain, tensors)):
        raise UncheckableError("it takes or gives something other than plain tensors")


def require_unshared(inputs: list[Any], mutated: list[int]) -> None:
    """Copies of the inputs would not see one another's writes."""
    for k in mutated:
        if sum(torch._C._is_alias_of(inputs[k], each) for each in inputs) > 1:
            raise UncheckableError("it writes to an input that shares memory with another")


def with_state_as_inputs(module: fx.GraphModule) -> tuple[Any, list[Any]]:
    """A copy that takes the module's own tensors first. An optimiser's graph writes to them."""
    graph = copy.deepcopy(module.graph)
    inputs: dict[str, fx.Node] = {}
    state: list[Any] = []
    for node in graph.find_nodes(op="get_attr"):
        if isinstance(held := operator.attrgetter(node.target)(module), torch.Tensor):
            if node.target not in inputs:
                with graph.inserting_before(None):
                    inputs[node.target] = graph.placeholder(f"culpa_state_{len(state)}")
                state.insert(0, held)
            node.replace_all_uses_with(inputs[node.target])
            graph.erase_node(node)
    return fx.GraphModule(module, graph), state


class WholeGraph:
    """It is made before the compilation, which changes the module."""

    def __init__(
        self,
        name: str,
        module: fx.GraphModule,
        recorder: _core.CallRecorder,
        judge: Callable[[Call], bool],
        *,
        reuses_inputs: bool,
    ) -> None:
        self._name, self._recorder, self._judge = name, recorder, judge
        self._module, self._state = with_state_as_inputs(module)
        self._reuses_inputs = reuses_inputs
        traces = (node.meta.get("stack_trace") or "" for node in reversed(module.graph.nodes))
        self._source = Source(*next(filter(None, map(user_frame, traces)), ()))
        self._seen: set[str] = set()
        self._falls_back = False
        self._lock = threading.Lock()

    def forget_shapes(self) -> None:
        with self._lock:
            self._seen.clear()

    def call(self, compiled: Callable[[], Any], args: Sequence[Any]) -> Any:
        if not self._is_due(args):
            return compiled()
        args = [*self._state, *args]
        inputs, before = tensors_in(args), None
        with self._unchecked_on_error():
            require_plain(inputs)
            if next(self._module.buffers(), None) is not None:
                raise UncheckableError("it calls a module whose buffers a second run would update")
            before = tree_map_only(torch.Tensor, snapshot, args)
        results, call = compiled(), None
        if before is not None:
            with self._unchecked_on_error():
                call = self._compare(before, inputs, tensors_in(results))
        if call and self._judge(call):
            self._falls_back = True
            for actual, expected in zip(call.actual, call.expected, strict=True):
                reference.overwrite(actual, expected)
        return results

    def _is_due(self, args: Sequence[Any]) -> bool:
        shapes = str([each.shape for each in tensors_in(args)])
        with self._lock:
            is_new = shapes not in self._seen and len(self._seen) < MOST_SHAPES
            if is_new:
                self._seen.add(shapes)
        return is_new or self._falls_back

    @contextlib.contextmanager
    def _unchecked_on_error(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._recorder.leave_unchecked(self._name, first_line(error))

    def _compare(self, before: list[Any], inputs: list[Any], results: list[Any]) -> Call:
        require_plain(results)
        originals, mode = tensors_in(before), EagerRun()
        copies = [snapshot(each) for each in originals]
        expected = self._run(before, copies, mode)
        if mode.has_uninitialised and any(each.isnan().any() for each in expected):
            raise UncheckableError("its results may hold uninitialised memory")
        mutated = [
            k
            for k, each in enumerate(originals)
            if not each.equal(copies[k]) or not (self._reuses_inputs or each.equal(inputs[k]))
        ]
        require_unshared(inputs, mutated)

        def rerun(arrays: list[Any], plan: _core.RerunPlan) -> list[Any]:
            if [each.itemsize for each in arrays] != [each.itemsize for each in originals]:
                raise TypeError("a graph takes only its own formats")
            perturbed = reference.tensors_like(arrays, originals)
            outputs = self._run(before, perturbed, EagerRun(plan, len(arrays)))
            return [*outputs, *(perturbed[k] for k in mutated)]

        labels = [f"output {k}" for k in range(len(results))]
        return Call(
            0,
            self._name,
            inputs=originals,
            actual=[each.detach() for each in (*results, *(inputs[k] for k in mutated))],
            expected=[*expected, *(copies[k] for k in mutated)],
            labels=[*labels, *(f"input {k}" for k in mutated)],
            source=self._source,
            rerun_with_plan=rerun,
            precision=reference.coarsest(mode.dtypes),
        )

    def _run(self, args: list[Any], tensors: list[Any], mode: EagerRun) -> list[Any]:
        """Runs the graph with `tensors` in place of those among `args`."""
        remaining = iter(tensors)
        args = tree_map_only(torch.Tensor, lambda _: next(remaining), args)
        with torch.no_grad(), mode:
            return [each.detach() for each in tensors_in(self._module(*args))]
