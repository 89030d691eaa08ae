"""Every private name of Inductor's that is replaced. Each hook takes the original first."""

import contextlib
import contextvars
import functools
import importlib
import inspect
import itertools
import warnings
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import torch
from torch import fx
from torch._inductor import config
from torch._inductor.scheduler import ExternKernelSchedulerNode
from torch._inductor.virtualized import V

from culpa._hooks.inductor import execution
from culpa._hooks.inductor.checker import Checker, GraphHandle
from culpa._hooks.inductor.planner import Planner
from culpa._torch.settings import changed_inductor_settings

TESTED_VERSIONS = ("2.11", "2.14", "2.16")
# The settings under which the hook compiles. They change no kernel. Cached code would have no
# checks, and a CUDA graph would replay the launches without them.
OWN_SETTINGS = {"fx_graph_cache": False, "fx_graph_remote_cache": False, "triton.cudagraphs": False}
NO_AUTOGRAD_CACHE = {"enable_autograd_cache": False, "enable_remote_autograd_cache": False}
# Within torch._inductor: the module, the name in it, and the method of `Hooks` that replaces it.
POINTS = (
    ("compile_fx", "compile_fx", "compile_graph"),
    ("compile_fx", "_compile_fx_inner", "compile_half"),
    ("graph", "GraphLowering.run_node", "lower_node"),
    ("ir", "ExternKernel.copy_input", "copy_input"),
    ("scheduler", "Scheduler.codegen", "generate_wrapper"),
    ("scheduler", "BaseSchedulerNode.mark_run", "schedule_operation"),
    ("scheduler", "Scheduler.codegen_extern_call", "generate_library_call"),
    ("codegen.wrapper", "PythonWrapperCodegen.generate_kernel_call", "generate_kernel_call"),
)

Original = Callable[..., Any]

_plan_numbers = itertools.count()
# They are read as a graph's compile begins, since Inductor changes some by itself after that.
_users_settings = contextvars.ContextVar("users_settings", default="")


def warn_if_untested() -> None:
    if ".".join(torch.__version__.split(".")[:2]) not in TESTED_VERSIONS:
        warnings.warn(
            f"check_kernels uses private parts of Inductor, and is tested with PyTorch "
            f"{', '.join(TESTED_VERSIONS)}, not with {torch.__version__}",
            RuntimeWarning,
            stacklevel=4,
        )


def replacing(module: str, path: str, hook: Original) -> Any:
    *owners, name = path.split(".")
    try:
        owner = importlib.import_module(f"torch._inductor.{module}")
        owner = functools.reduce(getattr, owners, owner)
        original = getattr(owner, name)
    except (ImportError, AttributeError):
        raise RuntimeError(
            f"PyTorch {torch.__version__} has no torch._inductor.{module}.{path}, which "
            f"check_kernels needs; expected one of {', '.join(TESTED_VERSIONS)}"
        ) from None

    @functools.wraps(original)
    def hooked(*args: Any, **kwargs: Any) -> Any:
        return hook(original, *args, **kwargs)

    is_static = isinstance(inspect.getattr_static(owner, name), staticmethod)
    return mock.patch.object(owner, name, staticmethod(hooked) if is_static else hooked)


def has_python_wrapper(lowering: Any) -> bool:
    return not (lowering.cpp_wrapper or lowering.fx_wrapper or lowering.aot_mode)


def call_graph(handle: GraphHandle, compiled: Callable[[], Any], inputs: Any) -> Any:
    whole = handle()
    return whole.call(compiled, inputs) if whole else compiled()


class Hooks:
    def __init__(self, checker: Checker) -> None:
        self._checker = checker

    @contextlib.contextmanager
    def installed(self) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            for module, path, method in POINTS:
                stack.enter_context(replacing(module, path, getattr(self, method)))
            yield

    def compile_graph(self, original: Original, module: Any, *args: Any, **kwargs: Any) -> Any:
        """Settings belong to a thread, so they are made here and not around the user's block."""
        # With patches to apply it calls itself again.
        is_innermost = not kwargs.get("config_patches") and not V.aot_compilation
        whole = self._checker.add_graph(module, is_backward=False) if is_innermost else None
        with config.patch(OWN_SETTINGS), torch._functorch.config.patch(NO_AUTOGRAD_CACHE):
            compiled = original(module, *args, **kwargs)
        if whole is None:
            return compiled

        @functools.wraps(compiled)
        def compared(*inputs: Any) -> Any:
            return call_graph(whole, lambda: compiled(*inputs), inputs)

        return compared

    def compile_half(self, original: Original, module: Any, *args: Any, **kwargs: Any) -> Any:
        """The forward or the backward graph. The latter is compiled in the first `backward()`."""
        is_backward = kwargs.get("is_backward")
        whole = self._checker.add_graph(module, is_backward=True) if is_backward else None
        _users_settings.set(changed_inductor_settings(ignored=OWN_SETTINGS))
        with config.patch(OWN_SETTINGS):
            compiled = original(module, *args, **kwargs)
        if whole and (run := getattr(compiled, "current_callable", None)):
            compiled.current_callable = lambda inputs: call_graph(
                whole, lambda: run(inputs), inputs
            )
        return compiled

    def lower_node(self, original: Original, lowering: Any, node: fx.Node) -> Any:
        return self._planner(lowering).bindings.lower(node, lambda: original(lowering, node))

    def copy_input(self, original: Original, value: Any) -> Any:
        copy = original(value)
        self._planner(V.graph).bindings.note_copy(value, copy)
        return copy

    def generate_wrapper(self, original: Original, scheduler: Any) -> Any:
        lowering, number = V.graph, next(_plan_numbers)
        if not has_python_wrapper(lowering):
            reason = "they are not launched from Python, as with cpp_wrapper"
            self._checker.recorder.leave_unchecked("kernels", reason)
            return original(scheduler)
        lowering.wrapper_code.writeline(f"from {execution.__name__} import begin as culpa_begin")
        lowering.wrapper_code.writeline(f"culpa_checks = culpa_begin({number}, locals())")
        result = original(scheduler)
        plan = self._planner(lowering).finish(scheduler, _users_settings.get())
        self._checker.add_plan(number, plan)
        return result

    def schedule_operation(self, original: Original, operation: Any) -> Any:
        self._planner(V.graph).note_operation(operation)
        return original(operation)

    def generate_library_call(self, original: Original, scheduler: Any, operation: Any) -> None:
        """The check has to come between the call and the freeing of its inputs."""
        if not isinstance(operation, ExternKernelSchedulerNode):
            original(scheduler, operation)  # It is fused, and is launched as a generated kernel.
            return
        call, generate = operation.node, operation.node.codegen

        def generate_and_follow(wrapper: Any) -> None:
            generate(wrapper)
            self._follow_launch(wrapper, self._planner(V.graph).note_library_call(call))

        with mock.patch.object(call, "codegen", generate_and_follow):
            original(scheduler, operation)

    def generate_kernel_call(
        self, original: Original, wrapper: Any, name: str, call_args: Any, *args: Any, **kwargs: Any
    ) -> None:
        original(wrapper, name, call_args, *args, **kwargs)
        self._follow_launch(wrapper, self._planner(V.graph).note_kernel(name, call_args))

    def _planner(self, lowering: Any) -> Planner:
        """It is kept on the lowering, with which it goes."""
        if "culpa_planner" not in vars(lowering):
            lowering.culpa_planner = Planner(lowering, self._checker.unique_name)
        planner: Planner = lowering.culpa_planner
        return planner

    @staticmethod
    def _follow_launch(wrapper: Any, index: int | None) -> None:
        if index is not None and has_python_wrapper(V.graph):
            wrapper.writeline(f"if culpa_checks: culpa_checks.after({index}, locals())")
