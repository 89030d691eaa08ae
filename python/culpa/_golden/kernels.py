"""The kinds of kernel, in the form that C++ calls."""

import contextlib
import ctypes
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from culpa._golden import devices, fork, gradients, nests, signatures
from culpa._golden.definition import Compiled, Extents, Source
from culpa._golden.functions import UserFunctions
from culpa._golden.records import Launch, UnavailableError
from culpa._golden.signatures import Function

_FILLS = "the kernel fills its outputs, where autograd does not see it"


class CallableKernel:
    def __init__(
        self, kernel: Function | Compiled, functions: UserFunctions, platform: Any, uses_torch: bool
    ) -> None:
        self._kernel, self._functions, self._uses_torch = kernel, functions, uses_torch
        self.is_compiled, self.platform = isinstance(kernel, Compiled), platform

    def survives_fork(self) -> bool:
        can_differentiate = not self._functions.roots or gradients.survive_fork()
        return can_differentiate and bool(self.platform.survives_fork())

    def compile(self, example: Launch) -> Callable[[Launch], Any]:
        if not isinstance(self._kernel, Compiled):
            return partial(self._launch, self._kernel)
        inputs, outputs = self._arguments(example)
        offered = self._functions.parameters(example.point) | {
            "dynamic_sizes": example.dynamic_sizes
        }
        build = self._kernel.build
        if signatures.takes_outputs(build, len(inputs), offered) is False:
            outputs = []
        return partial(self._launch, signatures.call(build, [*inputs, *outputs], offered))

    def _arguments(self, launch: Launch) -> tuple[list[Any], list[Any]]:
        skeleton = self._functions.skeleton(launch.point)
        pairs = zip(launch.inputs, nests.slots_of(skeleton), strict=True)
        inputs = [devices.view(buffer, slot.device is not None) for buffer, slot in pairs]
        grads = launch.point.backward * sum(each.requires_grad for each in nests.slots_of(skeleton))
        own = launch.outputs[: len(launch.outputs) - grads]
        outputs = [devices.view(buffer, self._uses_torch) for buffer in own]
        return nests.put_together(skeleton, inputs), outputs

    def _launch(self, function: Function, launch: Launch) -> list[Any] | None:
        """Gives the results, unless the kernel has filled the outputs."""
        inputs, outputs = self._arguments(launch)
        functions, point = self._functions, launch.point
        recording = gradients.recording(functions.skeleton(point), inputs, point.backward)
        try:
            with self.platform.launching(), recording as leaves:
                fills, results = self._call(function, inputs, outputs, launch)
                tensors = outputs if fills else functions.returned(results, launch.outputs)
                if leaves:
                    return tensors + gradients.of(tensors, functions.roots, leaves, point.seed)
        finally:
            fork.flush()
        return None if fills else tensors

    def _call(
        self, function: Function, inputs: list[Any], outputs: list[Any], launch: Launch
    ) -> tuple[bool, Any]:
        offered = self._functions.parameters(launch.point)
        returns = self._functions.test.returns
        fills = (
            signatures.takes_outputs(function, len(inputs), offered)
            if returns is None
            else not returns
        )
        if fills and launch.point.backward:
            raise gradients.unchecked(_FILLS)
        if fills is not None:
            arguments = [*inputs, *outputs] if fills else inputs
            _require_fit(function, arguments, len(inputs), offered)
            return fills, signatures.call(function, arguments, offered)
        # A custom op or a compiled module shows what it takes only by refusing the rest.
        try:
            return True, signatures.call(function, [*inputs, *outputs], offered)
        except Exception:
            with contextlib.suppress(Exception):
                return False, signatures.call(function, inputs, offered)
            raise


def _require_fit(
    function: Function, arguments: list[Any], inputs: int, offered: dict[str, Any]
) -> None:
    try:
        if signature := signatures.signature_of(function):
            signature.bind(*arguments, **signatures.wanted(function, len(arguments), offered))
    except TypeError as error:
        raise UnavailableError(
            f"the kernel cannot take the inputs ({inputs}) and outputs "
            f"({len(arguments) - inputs}) of the test: {error}"
        ) from None


class SourceKernel:
    def __init__(self, source: Source, functions: UserFunctions) -> None:
        self._source, self._functions = source, functions
        self.language, self.text, self.entry = source.language, source.text, source.entry
        self.options = list(source.options)
        if source.language == "cuda":
            _load_packaged_nvrtc()

    def grid(self, launch: Launch) -> tuple[list[int], list[int], int]:
        """The items to cover, the threads of a group, and its bytes of dynamic shared memory."""
        if launch.point.backward:
            raise gradients.unchecked(_FILLS)
        items = self._source.items
        if items is None:
            items = int(np.prod(launch.outputs[0].shape))
        (shared_bytes,) = self._extents(self._source.shared_bytes, launch)
        return (
            self._extents(items, launch),
            self._extents(self._source.threads, launch),
            shared_bytes,
        )

    def scalars(self, launch: Launch) -> list[Any]:
        if self._source.scalars:
            values = self._ask(self._source.scalars, launch)
        else:
            leaves = nests.leaves_of(self._functions.skeleton(launch.point))
            values = [leaf for leaf in leaves if not isinstance(leaf, nests.Slot)]
            values += [value for _, value, _ in launch.point.sizes]
        usual = {bool: np.int32, int: np.int32, float: np.float32}
        return [np.asarray(value, usual.get(type(value))) for value in values]

    def _ask(self, function: Function, launch: Launch) -> Any:
        offered = self._functions.parameters(launch.point)
        return signatures.call(
            function, [], offered | {"inputs": launch.inputs, "outputs": launch.outputs}
        )

    def _extents(self, given: Extents | Function, launch: Launch) -> list[int]:
        extents = self._ask(given, launch) if callable(given) else given
        return [int(each) for each in np.atleast_1d(extents)]


def _load_packaged_nvrtc() -> None:
    """PyTorch brings one, in a folder that the system's loader does not search."""
    for folder in sys.path:
        for library in sorted(Path(folder).glob("nvidia/*/lib/libnvrtc*.so.*")):
            if ".alt." not in library.name:
                with contextlib.suppress(OSError):
                    ctypes.CDLL(str(library))
