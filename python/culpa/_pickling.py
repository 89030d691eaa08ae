"""Pickling users' functions, so that they can run in another process."""

import copyreg
import operator
import sys
from typing import Any

import cloudpickle


def dumps(value: Any) -> bytes:
    # cloudpickle takes `torch.ops` along with any function that mentions it, but cannot pickle it.
    if torch := sys.modules.get("torch"):
        copyreg.pickle(type(torch.ops), lambda _: (operator.attrgetter("ops"), (torch,)))
    return bytes(cloudpickle.dumps(value))
