"""Numbered states in a folder or an object store.

Each is a folder of NumPy and Parquet files. Its manifest is written last and holds the format
version and every checksum, so a state is either whole or not there. A NumPy file's header gives
its type and shape, and for records each field's name too.
"""

import errno
import hashlib
import io
import json
import logging
import os
import re
import time
from collections.abc import Iterator
from concurrent.futures import wait
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import fsspec
import numpy as np
import polars as pl
from fsspec.implementations.local import LocalFileSystem
from numpy.lib import format as npy
from numpy.typing import NDArray

from trustream.engine.migrations import OLD_FORMATS, in_present_format
from trustream.engine.state import State
from trustream.errors import TrustreamError, UsageError
from trustream.threads import beside

FORMAT = 2
MANIFEST = "manifest.json"

logger = logging.getLogger(__name__)


class DamagedStateError(TrustreamError):
    """A file is missing, or is not what was written."""


class UnknownFormatError(TrustreamError):
    """A later release wrote this state."""


class StoreError(TrustreamError):
    """The disk or the object store failed."""


class Manifest(NamedTuple):
    """What can be known of a state without loading it."""

    time: float
    facts: dict[str, Any]


class SnapshotStore:
    """The states called `name` under `location`, which is a path or an fsspec URL."""

    def __init__(self, location: str | Path, name: str = "snapshot") -> None:
        try:
            self._files, self._root = fsspec.url_to_fs(str(location), use_listings_cache=False)
        except (ImportError, ValueError) as error:
            raise UsageError(f"cannot open {location}: {error}") from None
        self._name = name

    def numbers(self) -> list[int]:
        """Return the numbers of the complete states, newest first."""
        while True:
            begun = self.begun()
            # Oldest first: an older one is deleted only after a newer one is complete.
            complete = [n for n in reversed(begun) if MANIFEST in self._contents(n)][::-1]
            # A running service may have replaced all that were listed.
            if complete or self.begun() == begun:
                return complete

    def begun(self) -> list[int]:
        """Return the numbers of all states, the half-written included, newest first."""
        paths = []
        with self._failures("list"), suppress(FileNotFoundError):
            paths = self._files.ls(self._root, detail=False)
        matches = (re.search(rf"(?:^|/){self._name}-([0-9]{{12,}})$", path) for path in paths)
        return sorted((int(match[1]) for match in matches if match), reverse=True)

    def save(self, number: int, state: State, made: float | None = None) -> None:
        """Write a state under this number. `made` is its manifest's time, if not the present."""
        try:
            with self._failures("write to"):
                self._save(number, state, made or time.time())
        except StoreError:
            # On a full disk, the part that was written would keep it full.
            with suppress(StoreError):
                self.delete(number)
            raise

    def load(self, number: int) -> State:
        manifest = self._read_manifest(number)
        state = State(manifest["facts"], {}, {})
        for file, checksum in manifest["files"].items():
            data = self._read(path := self._path(number, file))
            _compare(path, _checksum(data), checksum)
            name, kind = file.rsplit(".", 1)
            if kind == "parquet":
                state.frames[name] = pl.read_parquet(data)
            else:
                state.arrays[name] = _from_npy(data)
        if manifest["format"] == FORMAT:
            return state
        return in_present_format(state, manifest.get("time", 0.0))

    def manifest(self, number: int) -> Manifest:
        manifest = self._read_manifest(number)
        return Manifest(manifest.get("time", 0.0), manifest["facts"])

    def newest_manifest(self) -> Manifest | None:
        for number in self.numbers():
            with suppress(DamagedStateError):
                return self.manifest(number)
        return None

    def verify(self, number: int) -> None:
        """Read a state back, and raise if it is not what was written."""
        for file, checksum in self._read_manifest(number)["files"].items():
            with self._reading(path := self._path(number, file)), self._files.open(path) as stream:
                _compare(path, hashlib.file_digest(stream, "sha256").hexdigest(), checksum)

    def newest(self) -> State | None:
        found = self.newest_numbered()
        return found[1] if found else None

    def newest_numbered(self, after: int = -1) -> tuple[int, State] | None:
        """Return the newest intact state above `after`. Raise if all of those are damaged."""
        damaged: dict[int, DamagedStateError] = {}
        # A running service may replace a state while we read it, so look again after each failure.
        while untried := [n for n in self.numbers() if n > after and n not in damaged]:
            try:
                state = self.load(untried[0])
            except DamagedStateError as error:
                damaged[untried[0]] = error
                continue
            for number in filter(untried[0].__lt__, damaged):
                logger.warning("Using an older state, because %s.", damaged[number])
            return untried[0], state
        if damaged:
            raise DamagedStateError(f"{damaged[max(damaged)]}. Restore the state from a backup.")
        return None

    def delete(self, *numbers: int) -> None:
        """Delete these states. Raise if one is still there, after trying them all."""
        failures = []
        for number in numbers:
            try:
                self._delete(number)
            except StoreError as error:
                failures.append(error)
        if failures:
            raise failures[0]

    def _delete(self, number: int) -> None:
        with self._failures("delete from"):
            # The manifest goes first, so that nobody takes what is left for a whole state.
            # One by one, because s3fs's `rm` drops the errors of a bulk delete.
            for file in sorted(self._contents(number), key=MANIFEST.__ne__):
                with _unless_gone():
                    self._files.rm_file(self._path(number, file))
            if number in self.begun():
                with _unless_gone():
                    self._files.rm(self._path(number), recursive=True)
                if number in self.begun():
                    raise OSError(f"{self._path(number)} is still there")

    def _save(self, number: int, state: State, made: float) -> None:
        self.delete(number)
        # S3 has no folders, and s3fs would try to create the bucket.
        if "s3" not in self._files.protocol:
            self._files.makedirs(self._path(number), exist_ok=True)

        def write(name: str, value: Any) -> tuple[str, str]:
            is_frame = isinstance(value, pl.DataFrame)
            file = f"{name}.parquet" if is_frame else f"{name}.npy"
            pieces = _as_parquet(value) if is_frame else _as_npy(value)
            checksum = beside(lambda: _checksum(*pieces))  # one file is most of a state
            self._write(self._path(number, file), *pieces)
            return file, checksum.result()

        def write_all(named: dict[str, Any]) -> dict[str, str]:
            return dict(map(write, named, named.values()))

        frames = beside(lambda: write_all(state.frames))
        try:
            checksums = write_all(state.arrays)
        finally:
            wait([frames])  # or a failed state would be deleted while it is still written
        content = {"facts": state.facts, "files": checksums | frames.result()}
        header = {"format": FORMAT, "time": made, "checksum": _checksum(_json(content))}
        partial = self._path(number, f"{MANIFEST}.partial")
        self._write(partial, _json(header | content))
        self._files.mv(partial, self._path(number, MANIFEST))
        self._sync(self._path(number))
        self._sync(self._root)

    def _read_manifest(self, number: int) -> dict[str, Any]:
        path = self._path(number, MANIFEST)
        with suppress(ValueError, KeyError, TypeError):
            manifest = json.loads(self._read(path))
            if manifest["format"] not in (FORMAT, *OLD_FORMATS):
                raise UnknownFormatError(
                    f"{path} has format {manifest['format']}, and this release of trustream reads"
                    f" format {FORMAT}. Use the release that wrote it, or a later one."
                )
            content = {"facts": manifest["facts"], "files": manifest["files"]}
            if _checksum(_json(content)) == manifest["checksum"]:
                return manifest
        raise DamagedStateError(f"{path} does not match its checksum")

    def _path(self, number: int, *file: str) -> str:
        return "/".join([self._root, f"{self._name}-{number:012}", *file])

    def _read(self, path: str) -> bytes:
        with self._reading(path):
            return self._files.cat_file(path)

    @contextmanager
    def _reading(self, path: str) -> Iterator[None]:
        with self._failures("read"):
            with _unless_gone():
                yield
                return
            raise DamagedStateError(f"{path} is missing")

    def _contents(self, number: int) -> list[str]:
        """List a state's files. Asked for a missing one, S3 may answer that access is denied."""
        with self._failures("read"), _unless_gone():
            listed = self._files.ls(self._path(number), detail=True)
            return [each["name"].rsplit("/", 1)[-1] for each in listed if each["type"] == "file"]
        return []

    @contextmanager
    def _failures(self, doing: str) -> Iterator[None]:
        try:
            yield
        except TrustreamError:
            raise
        except Exception as error:  # each object store has errors of its own
            raise StoreError(f"cannot {doing} {self._root}: {error}") from error

    def _write(self, path: str, *pieces: bytes | memoryview) -> None:
        with self._files.open(path, "wb") as file:
            for piece in pieces:
                file.write(piece)
        self._sync(path)

    def _sync(self, path: str) -> None:
        """Flush a local file or folder to disk. An object store has the data once it is written."""
        if isinstance(self._files, LocalFileSystem):
            descriptor = os.open(path, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)


@contextmanager
def _unless_gone() -> Iterator[None]:
    """Ignore a missing file. On NFS, one that another machine has deleted is stale instead."""
    try:
        yield
    except (FileNotFoundError, NotADirectoryError):
        pass
    except OSError as error:
        if error.errno != errno.ESTALE:
            raise


def _json(content: dict[str, Any]) -> bytes:
    return json.dumps(content, indent=1).encode()


def _checksum(*pieces: bytes | memoryview) -> str:
    digest = hashlib.sha256()
    for piece in pieces:
        digest.update(piece)
    return digest.hexdigest()


def _compare(path: str, found: str, written: str) -> None:
    if found != written:
        raise DamagedStateError(f"{path} does not match its checksum")


def _as_parquet(frame: pl.DataFrame) -> list[memoryview]:
    buffer = io.BytesIO()
    frame.write_parquet(buffer, compression="lz4", statistics=False)
    return [buffer.getbuffer()]


def _as_npy(array: NDArray[Any]) -> list[memoryview]:
    """Return what `np.save` writes, without a copy of the array."""
    array, header = np.asarray(array, order="C"), io.BytesIO()
    npy.write_array_header_1_0(header, npy.header_data_from_array_1_0(array))
    return [header.getbuffer(), array.reshape(-1).view(np.uint8).data]


def _from_npy(data: bytes) -> NDArray[Any]:
    """Return what `np.load` reads, as a read-only view. An array of objects is refused."""
    file = io.BytesIO(data)
    npy.read_magic(file)
    shape, by_column, dtype = npy.read_array_header_1_0(file)
    flat = np.frombuffer(data, dtype, offset=file.tell())
    return flat.reshape(shape, order="F" if by_column else "C")
