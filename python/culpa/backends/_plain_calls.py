"""What a back end tells the writer of reproducers."""

from typing import TypedDict


class PlainCalls(TypedDict, total=False):
    """How a framework's own users compile and run a model, as a back end's `_plain_calls` gives it.

    For an ONNX model or the bytes of a .tflite file, the code may use `model` and the dict
    `inputs`. For a PyTorch model, it may use `module` and the function `inputs()`.
    `, **EXPORT_OPTIONS` and `, **COMPILE_OPTIONS` stand for the
    keywords that `torch.export` and `torch.compile` need for this module.
    """

    imports: list[str]
    # Statements that make settings, that raise if a device is missing, and that compile.
    set_up: str
    device_check: str
    compile: str
    # Words by which the log tells of a failed compile that raises no exception.
    logged_failure: str
    # An expression. With `is_lazy`, compiling happens within it.
    run: str
    is_lazy: bool
    # Formats that pick one output from `{run}`, by `{k}` or `{from_end}`. `{as_unsigned}` restores
    # the sign of an integer type. The second is for a model with one output, if that differs.
    result: str
    only_result: str
    # Where a module and its inputs are put. Empty for where the user had them.
    device: str
    # It uses `Backend`, and so the source of the back end.
    needs_backend: bool
    # What the framework's bug template asks for, besides the versions of packages.
    facts: dict[str, str]
