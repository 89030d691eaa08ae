"""The real bugs in tests/bugs, by name."""

import json
import runpy
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
import onnx.parser
from onnx import numpy_helper

BUGS = Path(__file__).resolve().parents[2] / "bugs"


class Saved(NamedTuple):
    """An ONNX model and its inputs, on disk."""

    model: Path
    inputs: Path

    @classmethod
    def in_folder(cls, folder: Path) -> "Saved":
        return cls(folder / "model.onnx", folder / "inputs.npz")


def save(model: onnx.ModelProto, inputs: dict[str, np.ndarray], folder: Path) -> Saved:
    folder.mkdir(parents=True, exist_ok=True)
    saved = Saved.in_folder(folder)
    onnx.save(model, saved.model)
    np.savez(saved.inputs, **inputs)
    return saved


def load_arrays(path: Path) -> dict[str, np.ndarray]:
    with np.load(path) as arrays:
        return dict(arrays)


@dataclass(frozen=True)
class Case:
    """The fields are described in tests/bugs/README.md."""

    name: str
    source: str
    summary: str
    backend: str
    kind: str
    fails_on: list[str]
    passes_on: list[str]


@dataclass(frozen=True)
class OnnxCase(Case):
    culprit: list[str]
    optimizer: list[str] = field(default_factory=list)
    refused_by: list[str] = field(default_factory=list)
    depends_on_cpu: bool = False

    @property
    def folder(self) -> Path:
        return BUGS / "onnx" / self.name

    def model(self) -> onnx.ModelProto:
        model = onnx.parser.parse_model((self.folder / "model.onnxtxt").read_text())
        # The parser fills typed fields such as float_data, where exporters write raw bytes.
        for tensor in model.graph.initializer:
            tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor), tensor.name))
        return model

    def inputs(self) -> dict[str, np.ndarray]:
        return load_arrays(self.folder / "inputs.npz")

    def expected(self) -> dict[str, np.ndarray]:
        return load_arrays(self.folder / "expected.npz")

    def write(self, folder: Path) -> Saved:
        return save(self.model(), self.inputs(), folder)


@dataclass(frozen=True)
class TorchCase(Case):
    culprit_ops: list[str]

    @property
    def path(self) -> Path:
        """The file whose `build()` returns the module and its arguments."""
        return BUGS / "torch" / self.name / "model.py"


@dataclass(frozen=True)
class ProgramCase(Case):
    culprit_ops: list[str]
    stage: str | None

    @property
    def path(self) -> Path:
        """A script that calls `torch.compile`."""
        return BUGS / "programs" / self.name / "program.py"


@dataclass(frozen=True)
class PairCase(Case):
    counterpart: list[str]

    def write(self, folder: Path) -> tuple[Saved, Saved]:
        """What the tool made, and what it was given."""
        own = BUGS / "pairs" / self.name
        inputs = load_arrays(own / "inputs.npz")
        made, source = (
            save(onnx.parser.parse_model((own / f"{n}.onnxtxt").read_text()), inputs, folder / n)
            for n in ("model", "source")
        )
        return made, source


@dataclass(frozen=True)
class TfliteCase(Case):
    culprit: list[str]

    def build(self):
        return runpy.run_path(str(BUGS / "tflite" / self.name / "model.py"))["build"]()


def _read_cases(framework, case_type):
    return {
        path.parent.name: case_type(name=path.parent.name, **json.loads(path.read_text()))
        for path in sorted((BUGS / framework).glob("*/case.json"))
    }


ONNX_CASES: dict[str, OnnxCase] = _read_cases("onnx", OnnxCase)
TORCH_CASES: dict[str, TorchCase] = _read_cases("torch", TorchCase)
PROGRAM_CASES: dict[str, ProgramCase] = _read_cases("programs", ProgramCase)
PAIR_CASES: dict[str, PairCase] = _read_cases("pairs", PairCase)
TFLITE_CASES: dict[str, TfliteCase] = _read_cases("tflite", TfliteCase)
