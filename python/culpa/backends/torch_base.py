"""What every PyTorch back end shares: loading a program, and passing tensors."""

import contextlib
import importlib
import inspect
import sys
import types
import uuid
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.utils._pytree import tree_leaves

from ._errors import SetupError
from ._plain_calls import PlainCalls

BITS = {1: torch.uint8, 2: torch.int16}
# What the drivers of NVIDIA, AMD and WSL provide. Asking PyTorch instead would start the driver.
GPU_FILES = ("/dev/nvidiactl", "/dev/kfd", "/dev/dxg")
TF32_NOTE = "TF32 was switched off on the GPU, so that float32 is computed in full."


def has_gpu() -> bool:
    return any(Path(each).exists() for each in GPU_FILES)


@contextlib.contextmanager
def gpus_hidden() -> Iterator[None]:
    """For importing a library that looks for a GPU, which starts a driver that no fork can use."""
    is_available, torch.cuda.is_available = torch.cuda.is_available, lambda: False
    try:
        yield
    finally:
        torch.cuda.is_available = is_available


def open_device(name: str) -> None:
    try:
        if torch.device(name).type == "cuda" and not torch.cuda.is_available():
            raise RuntimeError("it finds no GPU")
        torch.empty(1, device=name)
    except Exception as error:
        raise SetupError(f"PyTorch has no device {name}: {error}") from error


def span_length(shape: Sequence[int], strides: Sequence[int]) -> int:
    """The number of elements in memory from a tensor's first to its last, gaps included."""
    reaches = ((size - 1) * step for size, step in zip(shape, strides, strict=True))
    return 0 if 0 in shape else 1 + sum(reaches)


def memory_of(tensor: Any) -> Any:
    """A flat view of the memory that a tensor spans."""
    return tensor.as_strided([span_length(tensor.shape, tensor.stride())], [1])


def to_tensor(array: Any, device: str = "cpu") -> Any:
    """A copy with the same strides, gaps and overlaps included."""
    dtype = getattr(torch, array.dtype.name)
    if array.size == 0:
        return torch.empty(array.shape, dtype=dtype, device=device)
    strides = [stride // array.itemsize for stride in array.strides]
    length = span_length(array.shape, strides)
    items = array.view(f"V{array.itemsize}")
    memory = torch.empty(length * array.itemsize, dtype=torch.uint8)
    span = np.lib.stride_tricks.as_strided(items, [length], [array.itemsize])
    memory.numpy()[:] = span.view(np.uint8)
    return memory.to(device).view(dtype).as_strided(array.shape, strides).detach()


def to_array(value: Any) -> Any:
    if not isinstance(value, torch.Tensor):
        return value if isinstance(value, np.ndarray) else None
    tensor = value.detach().cpu().resolve_conj().resolve_neg()
    name = str(tensor.dtype).removeprefix("torch.")
    if hasattr(np, name):
        return tensor.numpy()
    import ml_dtypes

    return tensor.view(BITS[tensor.itemsize]).numpy().view(getattr(ml_dtypes, name))


def dense_array(tensor: Any) -> Any:
    return to_array(tensor.contiguous())


def load_program(path: str) -> Any:
    program = types.ModuleType(f"program_{uuid.uuid4().hex}")
    program.__file__ = path
    sys.modules[program.__name__] = program
    exec(compile(Path(path).read_bytes(), path, "exec"), vars(program))
    return program


def generators() -> list[Any]:
    """The global ones. Those of GPUs exist only once a GPU has been used."""
    return [torch.default_generator, *torch.cuda.default_generators]


@contextlib.contextmanager
def own_random_state(seed: int | None = None) -> Iterator[None]:
    """Seeds the global generators, if asked to, and afterwards puts them back as they were."""
    with contextlib.ExitStack() as stack:
        for generator in generators():
            stack.callback(generator.set_state, generator.get_state())
            if seed is not None:
                generator.manual_seed(seed)
        yield


@contextlib.contextmanager
def tf32_allowed(device: str, is_allowed: bool) -> Iterator[None]:
    """By default a GPU rounds float32 to 11 bits in convolutions, and not in matrix products."""
    libraries = (torch.backends.cudnn, torch.backends.cuda.matmul)
    with contextlib.ExitStack() as stack:
        for library in libraries:
            if device.startswith("cuda") and library.allow_tf32 != is_allowed:
                stack.callback(setattr, library, "allow_tf32", not is_allowed)
                library.allow_tf32 = is_allowed
        yield


@contextlib.contextmanager
def deterministic_algorithms() -> Iterator[None]:
    before = torch.get_deterministic_debug_mode()
    torch.set_deterministic_debug_mode("warn")
    try:
        yield
    finally:
        torch.set_deterministic_debug_mode(before)


def device_name(device: str) -> str:
    opened = torch.empty(0, device=device).device
    return (
        f"{opened} ({torch.cuda.get_device_name(opened)})" if opened.type == "cuda" else str(opened)
    )


def shapes_of(dynamic: list[list[int]]) -> Any:
    """The `dynamic_shapes` of `torch.export`."""
    if not any(dynamic):
        return None
    return tuple(dict.fromkeys(axes, torch.export.Dim.AUTO) or None for axes in dynamic)


def export(module: Any, examples: list[Any], dynamic: list[list[int]]) -> Any:
    return torch.export.export(module, tuple(examples), dynamic_shapes=shapes_of(dynamic))


def as_graph_module(module: Any, examples: list[Any], dynamic: list[list[int]]) -> Any:
    program = export(module, examples, dynamic)
    has_guards = "check_guards" in inspect.signature(program.module).parameters
    graph_module = program.module(**({"check_guards": False} if has_guards else {}))
    # An exported module refuses these, though compilers call them out of habit.
    graph_module.eval = graph_module.train = lambda *_: graph_module
    graph_module.training = False
    return graph_module


class TorchBackend:
    """The base of a back end for PyTorch models. A subclass defines `describe` and `build`."""

    wants_examples = True

    @contextlib.contextmanager
    def _settings(self, device: str) -> Iterator[None]:
        """PyTorch's global state, while it compiles or runs a program."""
        is_deterministic = getattr(self, "deterministic", "") == "true"
        with (
            torch.no_grad(),
            own_random_state(seed=0),
            tf32_allowed(device, getattr(self, "precision", "") == "tf32"),
            deterministic_algorithms() if is_deterministic else contextlib.nullcontext(),
        ):
            yield

    def build(self, module: Any, examples: list[Any], dynamic: list[list[int]]) -> Any:
        """Compiles the module to a callable. `dynamic` has the dynamic axes of each example."""
        raise NotImplementedError

    def call(self, compiled: Any, *tensors: Any) -> Any:
        return compiled(*tensors)

    @staticmethod
    def warm_up() -> None:
        """The first export in a process spends seconds on imports. It starts no thread."""
        importlib.import_module("torch._dynamo")
        # Exporting would start a GPU's driver, which a fork could then not use.
        if not has_gpu():
            export(torch.nn.ReLU(), [torch.empty(1)], []).run_decompositions()

    def device_for(self, program: Any) -> str:
        """Where the module and its inputs are put. The user had them on `program.DEVICE`."""
        return "cpu"

    def _plain_calls(self) -> PlainCalls:
        return {
            "compile": "compiled = backend.prepare(module, list(inputs()), DYNAMIC)",
            "run": "backend.call(compiled, *inputs())",
            "is_lazy": True,
            "result": "torch.as_tensor(torch.utils._pytree.tree_leaves({run})[{k}])",
            "device": self.device_for(types.SimpleNamespace(DEVICE="")),
            "needs_backend": True,
        }

    def _device_name(self, device: str) -> str:
        """A compiler that is handed tensors on the CPU may run them anywhere, so it must say."""
        return "" if device == "cpu" else device_name(device)

    def prepare(self, module: Any, examples: list[Any], dynamic: list[list[int]]) -> Any:
        return self.build(module, examples, dynamic)

    def compile(self, path: str, inputs: Any, outputs: list[str]) -> Callable[..., list[Any]]:
        program = load_program(path)
        device = program.DEVICE = self.device_for(program)
        open_device(device)
        self.ran_on = self._device_name(device)
        if device.startswith("cuda") and getattr(self, "precision", "") != "tf32":
            self.notes = [TF32_NOTE]
        module = program.Model().eval()
        # A program that takes gradients says how to call it.
        self.call = getattr(program, "call", self.call)  # type: ignore[method-assign]
        examples = [to_tensor(array, device) for array in inputs.values() if array is not None]
        with self._settings(device):
            compiled = self.prepare(module, examples, program.DYNAMIC)
        return self.on_arrays(compiled, device, len(outputs))

    def on_arrays(
        self, compiled: Any, device: str = "cpu", count: int = 0
    ) -> Callable[..., list[Any]]:
        def run(arrays: list[Any]) -> list[Any]:
            with self._settings(device):
                results = self.call(compiled, *(to_tensor(array, device) for array in arrays))
            is_flat = isinstance(results, tuple | list) and len(results) == count
            return [to_array(each) for each in (results if is_flat else tree_leaves(results))]

        return run

    def translate_programs(self, programs: list[tuple[str, list[Any]]]) -> Any:
        jobs = []
        for path, arrays in programs:
            program = load_program(path)
            program.DEVICE = "cpu"
            jobs.append((program.Model().eval(), [to_tensor(array) for array in arrays]))
        with torch.no_grad():
            return self.translate(jobs)  # type: ignore[attr-defined]
