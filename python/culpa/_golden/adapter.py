"""A test, in the form that C++ reads."""

import os
import pickle
from collections.abc import Sequence
from typing import Any

from culpa._golden import devices, kernels, nests
from culpa._golden.definition import Definition, Source
from culpa._golden.functions import UserFunctions
from culpa._golden.records import Point


def _listed(value: Any) -> list[Any]:
    if value is None:
        return []
    return list(value) if isinstance(value, Sequence) and not isinstance(value, str) else [value]


class Adapter:
    def __init__(self, test: Definition, device: str | None) -> None:
        self.name = test.name
        self.sizes = [
            (name, size.value, _listed(test.tiles.get(name)), size.step, size.least)
            for name, size in test.sizes.items()
        ]
        self.rtol, self.atol = _listed(test.rtol), _listed(test.atol)
        self.precision = test.precision or "float64"
        self.dynamic_inputs = [_listed(axes) for axes in _listed(test.dynamic_inputs)]
        self.dynamic_outputs = [_listed(axes) for axes in _listed(test.dynamic_outputs)]
        self.layouts, self.values = _listed(test.layouts), _listed(test.values)
        self.zeroed_outputs = test.zeroed_outputs
        self.functions = UserFunctions(test)

        nominal = [(name, value, next(iter(tiles), 0)) for name, value, tiles, *_ in self.sizes]
        tensors, skeleton = self.functions.make_inputs(Point(nominal, 0, b""))
        slots = nests.slots_of(pickle.loads(skeleton))
        self.backward = any(slot.requires_grad for slot in slots)
        if self.backward:
            self.functions.find_roots(tensors, Point(nominal, 0, skeleton))
        used = [slot.device for slot in slots if slot.device]
        accelerator = next((each for each in used if each != "cpu"), "")
        chosen = os.environ.get("CULPA_DEVICE", "")
        self.device = device or ("" if chosen else accelerator)
        platform = devices.platform_for(self.device or chosen, uses_torch=bool(used))
        self.kernel = (
            kernels.SourceKernel(test.kernel, self.functions)
            if isinstance(test.kernel, Source)
            else kernels.CallableKernel(test.kernel, self.functions, platform, bool(used))
        )
