"""Logs of trust and distrust, generated or a user's own, and how well they were predicted."""

import os
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import polars as pl

from trustream.demo import Community
from trustream.ingest.files.logs import Logs
from trustream.ingest.reading import Reading
from trustream_core.graph.kinds import Kind

LINK = pl.Schema({"type": pl.String, "src": pl.String, "dst": pl.String, "ts": pl.Float64})
ANSWER = pl.Schema({"actual": pl.String, "p_trust": pl.Float64})
LINKS_A_USER = 5
CHUNK = 1_000_000


class Links(NamedTuple):
    """A file of JSON Lines."""

    path: Path
    count: int

    def scan(self) -> pl.LazyFrame:
        return pl.scan_ndjson(self.path, schema=LINK)


def generated(count: int) -> Links:
    """Heavy-tailed links, kept in the cache folder for as long as the generator is the same."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "trustream/benchmarks")
    version = zlib.crc32(Community(100).links(100).write_ndjson().encode())
    path = cache / f"links-{count}-{version:08x}.jsonl"
    if not path.exists():
        cache.mkdir(parents=True, exist_ok=True)
        community, partial = Community(count // LINKS_A_USER), path.with_suffix(f".{os.getpid()}")
        _write((community.links(min(CHUNK, count - at)) for at in range(0, count, CHUNK)), partial)
        partial.rename(path)
    return Links(path, count)


def recorded(log: Path, reading: Reading, path: Path) -> Links:
    """The trust and distrust events of a log, which are all that the peers can learn."""
    types = {int(Kind.TRUST): "trust", int(Kind.DISTRUST): "distrust"}
    kind = pl.col("kind").replace_strict(types, default=None).alias("type")
    chunks = (chunk.batch.with_columns(kind) for chunk in Logs([log], reading))
    return _write((chunk.select(*LINK).drop_nulls("type") for chunk in chunks), path)


def auc(answers: pl.DataFrame) -> float:
    """Of `p_trust` against `actual`. Every link counts, a repeated one too."""
    from sklearn.metrics import roc_auc_score

    return float(roc_auc_score(answers["actual"] == "trust", answers["p_trust"]))


def _write(chunks: Iterable[pl.DataFrame], path: Path) -> Links:
    count = 0
    with path.open("wb") as file:
        for chunk in chunks:
            chunk.write_ndjson(file)
            count += len(chunk)
    return Links(path, count)
