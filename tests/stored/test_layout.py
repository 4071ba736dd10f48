"""A stored sign model is read by the names of its fields and arrays, or refused."""

from dataclasses import replace

import numpy as np
import pytest

from tests.support import PRESETS, batch, contents, engine
from trustream.demo import Community
from trustream.errors import UsageError
from trustream.snapshots.store import SnapshotStore

LINKS = batch(Community(30).links(300))


def learned(preset="default"):
    ours = engine(preset)
    ours.apply(LINKS)
    return ours.export()


def through_disk(folder, state, arrays):
    SnapshotStore(folder).save(1, replace(state, arrays=arrays))
    return SnapshotStore(folder).newest()


def records_of(fields):
    records = np.zeros(len(fields["seen"]), [(n, f.dtype, f.shape[1:]) for n, f in fields.items()])
    for name, field in fields.items():
        records[name] = field
    return records


def fields_of(state):
    records = state.arrays["records"]
    return {name: records[name] for name in records.dtype.names}


@pytest.mark.parametrize("preset", PRESETS)
def test_fields_and_arrays_in_another_order_are_read_by_name(preset, tmp_path):
    state = learned(preset)
    records = records_of(dict(reversed(fields_of(state).items())))
    assert records.tobytes() != state.arrays["records"].tobytes()
    stored = through_disk(
        tmp_path, state, dict(reversed(state.arrays.items())) | {"records": records}
    )
    assert contents(engine(preset, stored).export()) == contents(state)


def test_numpy_alone_reads_the_records_by_name(tmp_path):
    state = learned()
    through_disk(tmp_path, state, state.arrays)
    records = np.load(next(tmp_path.glob("*/records.npy")))
    assert records["history.peers"].shape == (len(records), 2, 3)
    assert records["seen"].tolist() == state.arrays["records"]["seen"].tolist()


CHANGES = {
    "missing": lambda parts, name: {n: part for n, part in parts.items() if n != name},
    "unknown": lambda parts, name: parts | {f"{name}2": parts[name]},
    "reshaped": lambda parts, name: parts | {name: parts[name].swapaxes(-1, -2)},
    "retyped": lambda parts, name: parts | {name: parts[name].view(np.uint32)},
}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("missing", " is missing and should be float32[2, 3]"),
        ("unknown", "2 is float32[2, 3] and should be absent"),
        ("reshaped", " is float32[3, 2] and should be float32[2, 3]"),
        ("retyped", " is uint32[2, 3] and should be float32[2, 3]"),
    ],
)
def test_a_field_that_does_not_fit_is_named(change, message, tmp_path):
    state = learned()
    records = records_of(CHANGES[change](fields_of(state), "history.peers"))
    with pytest.raises(UsageError) as refusal:
        engine(state=through_disk(tmp_path, state, state.arrays | {"records": records}))
    assert f": records.history.peers{message}. Use the release" in str(refusal.value)


@pytest.mark.parametrize("change", CHANGES)
def test_a_shared_array_that_does_not_fit_is_named(change, tmp_path):
    state, name = learned(), "shared.head.adam.mu.hidden"
    with pytest.raises(UsageError, match=rf": {name}2? is [^;]+ and should be [^;]+$"):
        engine(state=through_disk(tmp_path, state, CHANGES[change](state.arrays, name)))


def test_unnamed_words_are_refused():
    state = learned()
    state.arrays["records"] = state.arrays["records"][:, None].view(np.uint32)
    with pytest.raises(UsageError, match=r"records\.row is missing"):
        engine(state=state)
