"""Not a back end: it tells `culpa backends` what is installed, without importing it."""

import importlib.metadata
from dataclasses import dataclass
from typing import Any


@dataclass
class Backend:
    names: str = ""

    def describe(self) -> dict[str, Any]:
        versions = [importlib.metadata.version(name) for name in self.names.split()]
        return {"version": versions[0]}
