"""Where a replay's results go: to memory, or to a folder that changes only once the run is done."""

import fcntl
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, BinaryIO, Literal

import msgspec
import polars as pl

from trustream.errors import TrustreamError, UsageError
from trustream.ingest.batch import PREDICTIONS
from trustream.ingest.json_events import ENCODER
from trustream.records import DeadLetter
from trustream.threads import require_pools

Format = Literal["jsonl", "parquet"]

SUMMARY = "summary.json"
STATE = "state"
REJECTED = "rejected.jsonl"
REPORT = "report.html"
TABLES = [f"{name}.{end}" for name in ("predictions", "profiles") for end in ("jsonl", "parquet")]
# The summary is the first to go and the last to come, so a folder that has one is complete.
NAMES = (SUMMARY, STATE, REJECTED, REPORT, *TABLES)

DEAD_LETTERS = pl.Schema(dict.fromkeys(DeadLetter.__struct_fields__, pl.String()))
PART_ROWS = 1 << 19


class MemoryOutput:
    def __init__(self) -> None:
        self._predictions = [PREDICTIONS.to_frame()]
        self._rejected: list[DeadLetter] = []

    def add(self, predictions: pl.DataFrame, rejected: Sequence[DeadLetter]) -> None:
        self._predictions.append(predictions)
        self._rejected += rejected

    def predictions(self) -> pl.DataFrame:
        require_pools("polars")
        return pl.concat(self._predictions)

    def rejected(self) -> pl.DataFrame:
        rows = map(msgspec.structs.astuple, self._rejected)
        return pl.DataFrame(list(rows), DEAD_LETTERS, orient="row")


class FolderOutput:
    def __init__(self, path: Path, format: Format) -> None:
        self.path, self.format = path, format
        self._buffered = [PREDICTIONS.to_frame()]
        self._parts: list[Path] = []

    def add(self, predictions: pl.DataFrame, rejected: Sequence[DeadLetter]) -> None:
        self.append(REJECTED, rejected)
        if self.format == "jsonl":
            with (self.path / "predictions.jsonl").open("ab") as file:
                predictions.write_ndjson(file)
                if hasattr(os, "posix_fadvise"):
                    # The same few pages then serve again, and gigabytes do not fill the cache.
                    os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
            return
        # Parquet cannot be appended to, so its rows wait in parts.
        self._buffered.append(predictions)
        if sum(map(len, self._buffered)) >= PART_ROWS:
            self._parts.append(self.path / f"part-{len(self._parts)}")
            pl.concat(self._buffered).write_ipc(self._parts[-1])
            self._buffered = []

    def append(self, name: str, records: Iterable[Any]) -> None:
        remaining = iter(records)
        with (self.path / name).open("ab") as file:
            while some := list(islice(remaining, 4096)):
                file.write(ENCODER.encode_lines(some))

    def finish(self, summary: Any) -> None:
        """Join the parts of a Parquet file, and write the summary."""
        if self.format == "parquet":
            parts = [pl.scan_ipc(part, glob=False) for part in self._parts]
            everything = pl.concat([*parts, *(frame.lazy() for frame in self._buffered)])
            everything.sink_parquet(self.path / "predictions.parquet")
        (self.path / SUMMARY).write_bytes(msgspec.json.format(msgspec.json.encode(summary)) + b"\n")

    def predictions(self) -> pl.DataFrame:
        with self._open_result(f"predictions.{self.format}") as file:
            is_parquet = self.format == "parquet"
            return pl.read_parquet(file) if is_parquet else pl.read_ndjson(file, schema=PREDICTIONS)

    def rejected(self) -> pl.DataFrame:
        with self._open_result(REJECTED) as file:
            return pl.read_ndjson(file.read(), schema=DEAD_LETTERS)

    def moved_to(self, path: Path) -> None:
        """Read the finished files at `path` from now on, until a later run replaces them."""
        self.path = path.resolve()
        self._finished = self._summary_identity()

    def _summary_identity(self) -> tuple[int, int]:
        status = (self.path / SUMMARY).stat()
        return status.st_ino, status.st_mtime_ns

    def _open_result(self, name: str) -> BinaryIO:
        require_pools("polars")
        with _locked(self.path, fcntl.LOCK_SH):
            if self._summary_identity() != self._finished:
                raise TrustreamError(f"a later run has replaced this one's files in {self.path}")
            return (self.path / name).open("rb")


@contextmanager
def staged(out: Path, format: Format, inputs: Iterable[Path]) -> Iterator[FolderOutput]:
    """Write beside an earlier run's files, and replace them all if the block ends well.

    Of several runs into one folder, the last to end stays.
    """
    with _locked(out, fcntl.LOCK_SH):
        _check_replaceable(out, list(inputs))
    try:
        out.mkdir(parents=True, exist_ok=True)
        staging = TemporaryDirectory(prefix=".unfinished-", dir=out)
    except OSError as error:
        raise UsageError(f"cannot write to {out}: {error.strerror}") from None
    with staging:
        new, old = Path(staging.name, "new"), Path(staging.name, "old")
        new.mkdir()
        old.mkdir()
        folder = FolderOutput(new, format)
        yield folder
        written = [name for name in NAMES if (new / name).exists()]
        with _locked(out, fcntl.LOCK_EX):
            try:
                _move(NAMES, out, old)
                _move(reversed(NAMES), new, out)
            except BaseException:
                _move([name for name in written if not (new / name).exists()], out, new)
                _move(reversed(NAMES), old, out)
                raise
            folder.moved_to(out)


def state_in_place(state: str | Path) -> AbstractContextManager[None]:
    """Keep replays from replacing this folder during a `with`, if it is a replay's state."""
    path = Path(state)
    return _locked(path.parent, fcntl.LOCK_SH) if path.name == STATE else nullcontext()


@contextmanager
def _locked(folder: Path, mode: int) -> Iterator[None]:
    """Lock a folder, if it exists, against threads and processes alike."""
    with ExitStack() as stack:
        with suppress(OSError):
            descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
            stack.callback(os.close, descriptor)
            fcntl.flock(descriptor, mode)
            # A process that is forked meanwhile shares the descriptor, so closing is not enough.
            stack.callback(fcntl.flock, descriptor, fcntl.LOCK_UN)
        yield


def _move(names: Iterable[str], source: Path, target: Path) -> None:
    for name in names:
        if (source / name).exists():
            (source / name).rename(target / name)


def _check_replaceable(out: Path, inputs: list[Path]) -> None:
    present = [out / name for name in NAMES if (out / name).exists()]
    for path in present:
        if any(log.resolve().is_relative_to(path.resolve()) for log in inputs):
            raise UsageError(f"the run would replace its own input {path}: choose another --out")
    if present and out / SUMMARY not in present:
        raise UsageError(
            f"{present[0]} is not from a finished replay: move it, or choose another --out"
        )
