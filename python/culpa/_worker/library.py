"""Many small programs in one process, whose builds are kept on disk.

A build is a JSON file that describes one program and names a binary, which a batch shares. Builds
are kept only for a back end that has these:

- `translate(jobs)` gives one binary for a list of modules with their examples, and a JSON value for
  each. It is given one job at a time, unless `describe()` says `batches`.
- `open_binary(path)` loads the binary from a file whose name ends in the attribute `suffix`.
- `restore(opened, entry)` gives one job's callable from the loaded binary and that job's value.
"""

import functools
import hashlib
import json
import os
from pathlib import Path
from typing import Any

from ..backends import Compiled
from . import wire

MOST_LOADED = 512


def write_whole(path: Path, content: bytes) -> None:
    """Another process may be reading it."""
    partial = path.with_suffix(f".{os.getpid()}")
    try:
        partial.write_bytes(content)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def digest(binary: bytes) -> str:
    return hashlib.sha256(binary).hexdigest()


class Library:
    def __init__(self, backend: Any) -> None:
        self.backend = backend
        self.keeps_builds = hasattr(backend, "translate")
        self.loaded: dict[str, Compiled] = {}
        self.open_binary = functools.lru_cache(MOST_LOADED)(self._open_binary)

    def build(self, members: list[dict[str, Any]]) -> None:
        programs = [(each["path"], wire.read(each["examples"])) for each in members]
        if self.keeps_builds:
            self._keep(programs, [Path(each["build"]) for each in members])
        else:
            for member, (path, examples) in zip(members, programs, strict=True):
                self._remember(member["build"], self._compile(path, examples))

    def call(self, path: str, build: str, inputs: list[Any]) -> list[Any]:
        function = self.loaded.pop(build, None) or self._load(path, Path(build), inputs)
        self._remember(build, function)
        return function(inputs)

    def _compile(self, path: str, examples: list[Any]) -> Compiled:
        return self.backend.compile(path, dict(enumerate(examples)), [])  # type: ignore[no-any-return]

    def _keep(self, programs: list[tuple[str, list[Any]]], builds: list[Path]) -> None:
        binary, entries = self.backend.translate_programs(programs)
        name = digest(binary) + self.backend.suffix
        write_whole(builds[0].with_name(name), binary)
        for build, entry in zip(builds, entries, strict=True):
            write_whole(build, json.dumps({"binary": name, "entry": entry}).encode())

    def _load(self, path: str, build: Path, inputs: list[Any]) -> Compiled:
        if not self.keeps_builds:
            return self._compile(path, inputs)
        try:
            return self._restore(build)
        except (OSError, ValueError, KeyError):  # The cache is damaged, or has been cleared.
            build.parent.mkdir(parents=True, exist_ok=True)
            self._keep([(path, inputs)], [build])
            return self._restore(build)

    def _restore(self, build: Path) -> Compiled:
        kept = json.loads(build.read_bytes())
        opened = self.open_binary(build.with_name(kept["binary"]))
        return self.backend.on_arrays(self.backend.restore(opened, kept["entry"]))  # type: ignore[no-any-return]

    def _open_binary(self, path: Path) -> Any:
        if digest(path.read_bytes()) != path.stem:
            raise ValueError(f"{path} is damaged")
        return self.backend.open_binary(path)

    def _remember(self, build: str, function: Compiled) -> None:
        self.loaded[build] = function
        if len(self.loaded) > MOST_LOADED:
            del self.loaded[next(iter(self.loaded))]
