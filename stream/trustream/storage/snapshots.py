"""Numbered states in a folder or an object store.

Each is a folder of NumPy and Parquet files. Its manifest is written last and holds the format
version and every checksum, so a state is either whole or not there.
"""

import hashlib
import io
import json
import os
from pathlib import Path
from typing import Any

import fsspec
import numpy as np
import polars as pl
from fsspec.implementations.local import LocalFileSystem

from trustream.engine.state import State
from trustream.errors import TrustreamError

FORMAT = 1
MANIFEST = "manifest.json"


class DamagedStateError(TrustreamError):
    """A file is missing, or is not what was written."""


class UnknownFormatError(TrustreamError):
    """A later release wrote this state."""


class Shelf:
    """The states called `name` under `location`, which is a path or an fsspec URL."""

    def __init__(self, location: str | Path, name: str = "snapshot") -> None:
        self._files, self._root = fsspec.url_to_fs(str(location))
        self._name = name

    def numbers(self) -> list[int]:
        """Those of the complete states, newest first."""
        self._files.invalidate_cache()
        paths = self._files.ls(self._root, detail=False) if self._files.exists(self._root) else []
        endings = [path.rsplit("/", 1)[-1].removeprefix(f"{self._name}-") for path in paths]
        found = [int(ending) for ending in endings if ending.isdecimal()]
        return sorted(n for n in found if self._files.exists(self._path(n, MANIFEST)))[::-1]

    def save(self, number: int, state: State) -> None:
        self.delete(number)
        self._files.makedirs(self._path(number), exist_ok=True)
        checksums = {}
        for name, value in [*state.arrays.items(), *state.frames.items()]:
            buffer = io.BytesIO()
            if isinstance(value, pl.DataFrame):
                file = f"{name}.parquet"
                value.write_parquet(buffer, compression="lz4", statistics=False)
            else:
                file = f"{name}.npy"
                np.save(buffer, value, allow_pickle=False)
            checksums[file] = _checksum(buffer.getbuffer())
            self._write(self._path(number, file), buffer.getbuffer())
        content = {"facts": state.facts, "files": checksums}
        manifest = {"format": FORMAT, "checksum": _checksum(_json(content)), **content}
        partial = self._path(number, f"{MANIFEST}.partial")
        self._write(partial, _json(manifest))
        self._files.mv(partial, self._path(number, MANIFEST))
        self._sync(self._path(number))
        self._sync(self._root)

    def load(self, number: int) -> State:
        manifest = self._manifest(number)
        state = State(manifest["facts"], {}, {})
        for file, checksum in manifest["files"].items():
            data = self._read(self._path(number, file))
            if _checksum(data) != checksum:
                raise DamagedStateError(f"{self._path(number, file)} does not match its checksum")
            name, kind = file.rsplit(".", 1)
            if kind == "parquet":
                state.frames[name] = pl.read_parquet(data)
            else:
                state.arrays[name] = np.load(io.BytesIO(data), allow_pickle=False)
        return state

    def newest(self) -> State | None:
        numbers = self.numbers()
        return self.load(numbers[0]) if numbers else None

    def delete(self, number: int) -> None:
        # The manifest goes first, so that nobody takes what is left for a whole state.
        for path in (self._path(number, MANIFEST), self._path(number)):
            if self._files.exists(path):
                self._files.rm(path, recursive=True)

    def _manifest(self, number: int) -> dict[str, Any]:
        path = self._path(number, MANIFEST)
        try:
            manifest = json.loads(self._read(path))
            if manifest["format"] != FORMAT:
                raise UnknownFormatError(
                    f"{path} has format {manifest['format']}, and this release of trustream reads"
                    f" format {FORMAT}. Use the release that wrote it, or a later one."
                )
            content = {"facts": manifest["facts"], "files": manifest["files"]}
            if _checksum(_json(content)) == manifest["checksum"]:
                return manifest
        except (ValueError, KeyError, TypeError):
            pass
        raise DamagedStateError(f"{path} does not match its checksum")

    def _path(self, number: int, *file: str) -> str:
        return "/".join([self._root, f"{self._name}-{number:012}", *file])

    def _read(self, path: str) -> bytes:
        try:
            return self._files.cat_file(path)
        except FileNotFoundError:
            raise DamagedStateError(f"{path} is missing") from None

    def _write(self, path: str, data: bytes | memoryview) -> None:
        with self._files.open(path, "wb") as file:
            file.write(data)
        self._sync(path)

    def _sync(self, path: str) -> None:
        """An object store has the data once a write returns, but a disk may not."""
        if isinstance(self._files, LocalFileSystem):
            descriptor = os.open(path, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)


def _json(content: dict[str, Any]) -> bytes:
    return json.dumps(content, indent=1).encode()


def _checksum(data: bytes | memoryview) -> str:
    return hashlib.sha256(data).hexdigest()
