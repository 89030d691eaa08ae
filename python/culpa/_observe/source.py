"""Where in the user's program something happens."""

from typing import NamedTuple


class Source(NamedTuple):
    """A line of the user's program. With no file, it is unknown."""

    file: str = ""
    line: int = 0
    code: str = ""
    # If that line is in a library: the user's own, as in "model.py:12".
    caller: str = ""
    # The path of the PyTorch module that it is in, as in "model.layers.3.mlp".
    module: str = ""

    def __str__(self) -> str:
        line = f"{self.file}:{self.line}: {self.code}".removesuffix(": ") if self.file else ""
        return f"{line} (called from {self.caller})" if self.caller else line
