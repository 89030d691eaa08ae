"""Any tool, reached through files: one that computes the outputs, or one that only judges."""

import os
import re
import select
import shlex
import shutil
import signal
import subprocess
import tempfile
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

from ._errors import RejectedError, SetupError, SkipError

METADATA = {"name": "exec"}

PRECISIONS = {"f32": "float32", "f16": "float16", "bf16": "bfloat16", "tf32": "tf32"}
PLACEHOLDER = re.compile(r"\{(model|inputs|outputs|expected)\}")
# Exit codes with a meaning of their own to `git bisect run`.
SKIP, ABORT = 125, 128
OUTPUT_KEPT = 16 << 20
PIPE_SIZE, POLL_SECONDS = 1 << 20, 0.05


def save(path: Path, names: list[str], arrays: list[Any]) -> None:
    """Unlike `np.savez`, this takes any name."""
    with zipfile.ZipFile(path, "w") as archive:
        for name, array in dict(zip(names, arrays, strict=True)).items():
            items = array if isinstance(array, list) else [array]
            shapes = {getattr(item, "shape", None) for item in items}
            if None in shapes or len(shapes) > 1:
                raise SkipError(f"{name!r} is no array or list of like arrays, so no file holds it")
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array)


def load(path: Path, names: list[str]) -> list[Any]:
    if not path.is_file():
        raise RuntimeError("the command succeeded but wrote no outputs file")
    with np.load(path) as archive:
        keys = [name if name in archive else f"arr_{k}" for k, name in enumerate(names)]
        if missing := [name for name, key in zip(names, keys, strict=True) if key not in archive]:
            raise RuntimeError(f"the command wrote no output named {missing[0]!r}")
        return [restore_bfloat16(archive[key]) for key in keys]


def restore_bfloat16(array: Any) -> Any:
    """NumPy saves it as two anonymous bytes."""
    if array.dtype != "V2":
        return array
    import ml_dtypes

    return array.view(ml_dtypes.bfloat16)


def output_of(process: "subprocess.Popen[bytes]") -> bytearray:
    """Reads until the process exits, since one that it left in the background may hold the pipe."""
    assert process.stdout is not None
    output, has_exited = bytearray(), False
    while not has_exited:
        has_exited = process.poll() is not None
        if select.select([process.stdout], [], [], POLL_SECONDS)[0]:
            if not (block := os.read(process.stdout.fileno(), PIPE_SIZE)):
                break
            output += block
            del output[:-OUTPUT_KEPT]
    return output


def last_line(output: str) -> str:
    return output.strip().rpartition("\n")[2][-1000:]


@dataclass
class Backend:
    cmd: str = ""
    precision: Literal["", "f32", "f16", "bf16", "tf32"] = ""
    role: Literal["run", "check"] = "run"
    fail_regex: str = ""

    def words(self) -> list[str]:
        words = shlex.split(self.cmd)
        if not words:
            raise ValueError('it needs a command, as in exec:cmd="tool {model} {inputs} {outputs}"')
        if any(map(PLACEHOLDER.search, words)):
            return words
        return [*words, "{model}", "{inputs}", "{outputs}" if self.role == "run" else "{expected}"]

    def describe(self) -> dict[str, Any]:
        program = shutil.which(self.words()[0])
        if program is None:
            raise ValueError(f"the command {self.words()[0]} was not found, or is not executable")
        re.compile(self.fail_regex)
        files = [Path(word) for word in (program, *self.words()) if os.path.isfile(word)]  # noqa: PTH113
        return {
            "version": "unknown",
            "build": " ".join(f"{file.resolve()}:{file.stat().st_mtime_ns}" for file in files),
            "precision": PRECISIONS.get(self.precision),
            "judges": self.role == "check",
            "is_command": True,
            "title": "the command",
        }

    def call(self, paths: dict[str, Path]) -> tuple[int, str]:
        words = [PLACEHOLDER.sub(lambda match: str(paths[match[1]]), each) for each in self.words()]
        variables = {f"CULPA_{role.upper()}": str(path) for role, path in paths.items()}
        pipes: dict[str, Any] = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        with subprocess.Popen(words, env=os.environ | variables, **pipes) as process:
            output = output_of(process)
        return process.returncode, output.decode(errors="replace")

    def judge(self, code: int, output: str) -> None:
        if self.fail_regex and (match := re.search(self.fail_regex, output, re.MULTILINE)):
            raise RejectedError(f"its output matches the pattern: {match[0][:1000]}")
        if code >= ABORT:
            raise SetupError(f"the check exited with {code}, which means to abort")
        if code == SKIP or (code != 0 and self.fail_regex):
            raise SkipError(f"the check exited with {code}: {last_line(output)}")
        if code > 0:
            raise RejectedError(f"it exited with {code}: {last_line(output)}")

    def compile(self, path: str, inputs: Any, outputs: list[str]) -> Callable[..., list[Any]]:
        def run(arrays: list[Any]) -> list[Any]:
            """A check is given the expected outputs after the inputs."""
            with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
                roles = ("inputs", "outputs", "expected")
                paths = {"model": Path(path)} | {
                    each: Path(folder, f"{each}.npz") for each in roles
                }
                save(paths["inputs"], list(inputs), arrays[: len(inputs)])
                if self.role == "check":
                    save(paths["expected"], outputs, arrays[len(inputs) :])
                code, output = self.call(paths)
                if self.role == "check":
                    self.judge(code, output)
                if code < 0:
                    raise ChildProcessError(f"the command died of {signal.Signals(-code).name}")
                if code > 0:
                    raise RuntimeError(f"the command exited with {code}: {last_line(output)}")
                return [] if self.role == "check" else load(paths["outputs"], outputs)

        return run
