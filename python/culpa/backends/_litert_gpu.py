"""LiteRT's GPU accelerator, which only its CompiledModel API reaches."""

import contextlib
import os
import re
import tempfile
from collections.abc import Iterator
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.compiled_model import CompiledModel, GpuOptions, HardwareAccelerator, Options

from ._errors import SkipError
from ._tflite_floats import serialised

# The accelerator logs this for a shader that does not compile, and goes on to give garbage.
INVALID_SHADER = "Validation error: "


@contextlib.contextmanager
def log_in(lines: list[str]) -> Iterator[None]:
    """Only its log says which ops it takes, and why a compile fails."""
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        standard_error = os.dup(2)
        os.dup2(log.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(standard_error, 2)
            os.close(standard_error)
            log.seek(0)
            lines += log.read().splitlines()


def smallest_model() -> bytes:
    relu = schema.BuiltinOperator.RELU
    tensors = [schema.TensorT(shape=[1, 4], name=name) for name in "xy"]
    graph = schema.SubGraphT(tensors, [0], [1], [schema.OperatorT(inputs=[0], outputs=[1])])
    codes = [schema.OperatorCodeT(relu, builtinCode=relu)]
    return serialised(schema.ModelT(3, codes, [graph], buffers=[schema.BufferT()]))


def ports_of(content: bytes) -> tuple[int, list[int], list[int]]:
    """The signature of the first subgraph, and the position in it of each input and each output."""
    model = schema.Model.GetRootAs(content)
    graph = model.Subgraphs(0)
    inputs = [graph.Inputs(k) for k in range(graph.InputsLength())]
    outputs = [graph.Outputs(k) for k in range(graph.OutputsLength())]
    for index in range(model.SignatureDefsLength()):
        if (own := model.SignatureDefs(index)).SubgraphIndex() == 0:
            taken = [own.Inputs(k).TensorIndex() for k in range(own.InputsLength())]
            given = [own.Outputs(k).TensorIndex() for k in range(own.OutputsLength())]
            return index, list(map(taken.index, inputs)), list(map(given.index, outputs))
    return 0, list(range(len(inputs))), list(range(len(outputs)))


class OnGpu:
    def __init__(self, content: bytes, *, is_float32: bool) -> None:
        # Its users let the CPU run what the GPU cannot.
        accelerators = HardwareAccelerator.GPU | HardwareAccelerator.CPU
        options = Options(accelerators, gpu_options=GpuOptions(enforce_f32=is_float32))
        self.content, self.log = content, list[str]()
        try:
            with log_in(self.log):
                self.model = CompiledModel.from_buffer(content, options=options)
        except RuntimeError as error:
            causes = (
                re.match(r"(?:E\d{4} .*?\]|ERROR:) (?:\[.*?\] )?(.+)", line) for line in self.log
            )
            raise RuntimeError(next((each[1] for each in causes if each), str(error))) from None
        if invalid := re.search(INVALID_SHADER + ".*", "\n".join(self.log)):
            raise RuntimeError(invalid[0])
        self.signature, self.input_places, self.output_places = ports_of(content)

    def adapter(self) -> str:
        found = re.search(r"Selected adapter: ([^,]+)", "\n".join(self.log))
        return f"gpu ({found[1]})" if found else "gpu"

    def left_out(self, ops: list[str]) -> dict[int, str]:
        """By their positions. The log names only kinds of op, so all ops of such a kind count."""
        if self.model.is_fully_accelerated():
            return {}
        log = "\n".join(self.log)
        reasons = dict(re.findall(r"(?m)^(?:CUSTOM )?(\w+): (.+)$", log))
        counts = re.search(r"(\d+) operations will run on the GPU", log)
        if not counts or int(counts[1]) == 0:
            return dict.fromkeys(
                range(len(ops)), "the GPU accelerator took none of the model's ops"
            )
        start = "the GPU accelerator leaves ops of its kind to the CPU"
        return {k: f"{start}: {reasons[op]}" for k, op in enumerate(ops) if op in reasons}

    def __call__(self, arrays: list[Any]) -> list[Any]:
        inputs = self.model.create_input_buffers(self.signature)
        outputs = self.model.create_output_buffers(self.signature)
        for place, array in zip(self.input_places, arrays, strict=True):
            if tuple(inputs[place].get_tensor_details()["shape"]) != array.shape:
                raise SkipError("the GPU accelerator takes only the shapes that it compiled for")
            # A buffer takes only some formats by name, and any as bytes.
            inputs[place].write(np.ascontiguousarray(array).reshape(-1).view(np.uint8))
        self.model.run_by_index(self.signature, inputs, outputs)
        return [self._read(outputs[place]) for place in self.output_places]

    @staticmethod
    def _read(buffer: Any) -> Any:
        details = buffer.get_tensor_details()
        result = np.empty(details["shape"], details["dtype"])
        return buffer.read(result.nbytes, np.uint8).view(result.dtype).reshape(result.shape)
