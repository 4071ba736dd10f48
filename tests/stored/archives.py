"""What the release that wrote format 1 left behind. format-1/make.py says what is in it."""

import hashlib
import json
import tarfile
from pathlib import Path

import msgspec
import numpy as np
import polars as pl

HERE = Path(__file__).parent


def unpacked(name, folder):
    with tarfile.open(HERE / f"format-1/{name}.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder


def records(folder, topic):
    """The partition, key and value of each."""
    return msgspec.msgpack.decode((folder / f"{topic}.records").read_bytes())


def manifest_of(state):
    [path] = state.glob("snapshot-*/manifest.json")
    return path, json.loads(path.read_text())


def rewrite(path, manifest):
    content = json.dumps({part: manifest[part] for part in ("facts", "files")}, indent=1)
    checksum = hashlib.sha256(content.encode()).hexdigest()
    path.write_text(json.dumps(manifest | {"checksum": checksum}))


def as_written(state):
    """What a snapshot must keep through any change of the models, read without trustream."""
    path, manifest = manifest_of(state)
    return (
        pl.read_parquet(path.with_name("users.parquet")).rows(),
        np.load(path.with_name("pairs.npy")).tolist(),
        np.load(path.with_name("relations.npy")).tolist(),
        pl.read_parquet(path.with_name("erasures.parquet"))["digest", "forgets"].rows(),
        manifest["facts"]["counts"],
    )


def as_held(state):
    """The same, of a `State`."""
    return (
        state.frames["users"].rows(),
        state.arrays["pairs"].tolist(),
        state.arrays["relations"].tolist(),
        state.frames["erasures"]["digest", "forgets"].rows(),
        state.facts["counts"],
    )
