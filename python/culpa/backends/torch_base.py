"""What every PyTorch back end shares: loading a program, and passing tensors."""

import contextlib
import sys
import types
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.utils._pytree import tree_leaves

BITS = {1: torch.uint8, 2: torch.int16}


def to_tensor(array: Any, device: str = "cpu") -> Any:
    """A copy with the same strides, gaps and overlaps included."""
    dtype = getattr(torch, array.dtype.name)
    if array.size == 0:
        return torch.empty(array.shape, dtype=dtype, device=device)
    strides = [stride // array.itemsize for stride in array.strides]
    length = 1 + sum((size - 1) * step for size, step in zip(array.shape, strides, strict=True))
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


@contextlib.contextmanager
def own_random_state() -> Iterator[None]:
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        yield


def shapes_of(dynamic: list[list[int]]) -> Any:
    """The `dynamic_shapes` of `torch.export`."""
    if not any(dynamic):
        return None
    return tuple(dict.fromkeys(axes, torch.export.Dim.AUTO) or None for axes in dynamic)


def export(module: Any, examples: list[Any], dynamic: list[list[int]]) -> Any:
    return torch.export.export(module, tuple(examples), dynamic_shapes=shapes_of(dynamic))


def as_graph_module(module: Any, examples: list[Any], dynamic: list[list[int]]) -> Any:
    graph_module = export(module, examples, dynamic).module(check_guards=False)
    # An exported module refuses these, though compilers call them out of habit.
    graph_module.eval = graph_module.train = lambda *_: graph_module
    graph_module.training = False
    return graph_module


class TorchBackend:
    """A subclass gives `build`, from a module, example inputs and dynamic axes to a callable."""

    def build(self, module: Any, examples: list[Any], dynamic: list[list[int]]) -> Any:
        raise NotImplementedError

    def call(self, compiled: Any, *tensors: Any) -> Any:
        return compiled(*tensors)

    @staticmethod
    def warm_up() -> None:
        """The first export in a process spends seconds on imports. It starts no thread."""
        export(torch.nn.ReLU(), [torch.empty(1)], []).run_decompositions()

    def device_for(self, program: Any) -> str:
        return "cpu"

    def prepare(self, module: Any, examples: list[Any], dynamic: list[list[int]]) -> Any:
        return self.build(module, examples, dynamic)

    def compile(self, path: str, inputs: Any, outputs: list[str]) -> Callable[..., list[Any]]:
        program = load_program(path)
        device = program.DEVICE = self.device_for(program)
        module = program.Model().eval()
        # A program that takes gradients says how to call it.
        self.call = getattr(program, "call", self.call)  # type: ignore[method-assign]
        examples = [to_tensor(array, device) for array in inputs.values() if array is not None]
        with torch.no_grad(), own_random_state():
            compiled = self.prepare(module, examples, program.DYNAMIC)
        return self.on_arrays(compiled, device, len(outputs))

    def on_arrays(
        self, compiled: Any, device: str = "cpu", count: int = 0
    ) -> Callable[..., list[Any]]:
        def run(arrays: list[Any]) -> list[Any]:
            with torch.no_grad(), own_random_state():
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
