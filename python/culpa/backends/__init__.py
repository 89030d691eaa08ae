"""The interface of a back end. docs/backends.md shows how to write one.

A back end is a Python file that defines the class `Backend`, and may define `METADATA`. It need not
import anything from here. The names in `__all__` are public, and so is `torch_base.TorchBackend`,
the base class for a back end that takes PyTorch modules.

The other files here are the built-in back ends. A reproducer is one of them with the neighbours
that it imports written out in place. So each starts with a docstring, and shares no name with a
neighbour.
"""

from collections.abc import Callable
from typing import Any, Literal, Protocol, TypedDict

from ._errors import SetupError, SkipError

__all__ = ["Backend", "Compiled", "Description", "HasPasses", "Metadata", "SetupError", "SkipError"]

# From a NumPy array for each input to one for each output, or None for one that is no tensor.
Compiled = Callable[[list[Any]], list[Any]]


class Metadata(TypedDict, total=False):
    """The file's `METADATA`. It must be a literal, since it is read without running the file."""

    # What `compile` is given: "onnx", which is the default, "tflite" or "torch".
    format: str
    # What to give `pip install` if an import fails. `culpa backends` shows the first one's version.
    packages: list[str]
    # Only a back end that declares this is asked for a second opinion, under `oracle_options`. A
    # plain one runs each op as written; one of the specification computes by its formulas; and a
    # definitive one defines what the model means.
    trust: Literal["definitive", "specification", "plain", "optimising"]
    oracle_options: dict[str, str]
    # For built-in back ends: the name, if it is not the file's; the place among those of one
    # format; whether it is left out of `culpa backends`; and the options that the default reference
    # is given too.
    name: str
    order: int
    visibility: Literal["internal"]
    shared_with_reference: list[str]


class _Version(TypedDict):
    version: str


class Description(_Version, total=False):
    """What `describe` returns."""

    # The format that it computes floats in, if that may be narrower than the model's. "tf32"
    # applies to matrix products alone.
    precision: Literal["float16", "bfloat16", "tf32", "float32", "float64"] | None
    # Changes of options under which it optimises less, mildest first, to try as workarounds.
    fallback_options: list[dict[str, str]]
    # Code by which its own users get the present options. A workaround shows it.
    code: str
    # Whether `compile` needs an example of each input.
    wants_examples: bool


class Backend(Protocol):
    """A dataclass, whose fields are the options that a user can set.

    It may also have `unsupported_phrases`, by which its errors say that it lacks an op; a list of
    `notes` for the user and the name of the device that it `ran_on`, both read after `compile`; and
    a static method `warm_up()`, which is called once before the first process is forked, and so
    must start no GPU's driver.
    """

    def describe(self) -> Description:
        """Raises `ValueError` or `SetupError` if it cannot be used with these options."""

    def compile(self, path: str, inputs: dict[str, Any], outputs: list[str]) -> Compiled:
        """Compiles the model in the file at `path`. Each call is made in a new process.

        `inputs` maps the name of each input, in order, to an example or to None. An exception from
        here or from the result is a finding against the model's ops, unless it is `SetupError` or
        `SkipError`. `ChildProcessError` means that a tool crashed.
        """


class HasPasses(Backend, Protocol):
    """A back end whose optimisations culpa can switch off, to name the one that has the bug."""

    # The option: names from `passes`, with commas between.
    disable: str

    def passes(self, path: str, inputs: dict[str, Any]) -> list[str]:
        """The optimisations that may change this model.

        Each is NAME, for one that `disable` leaves out, or KEY=VALUE, for a setting that switches
        one off.
        """
