"""The journal's encoding, which needs no broker."""

import json
import time

import numpy as np
from polars.testing import assert_frame_equal

from trustream.ingest.json_events import decode_events
from trustream.kafka.cluster import MAX_MESSAGE_BYTES
from trustream.kafka.journal import DECODER, Cursor, Step, events_of, pieces
from trustream.service.learner.send_times import SKEW, SendTimes

CURSOR = Cursor("lineage", 3, {"events": "id"}, {"events": [5, 0]})


def batch_of(*events):
    return decode_events([json.dumps(event) for event in events], range(len(events))).batch


def test_a_step_gives_back_its_batch_from_records_that_a_broker_takes():
    user = {"type": "user", "user": "安", "labels": [], "text": "x" * 100_000, "vector": [0.1]}
    batch = batch_of(*[user] * 24, {"type": "forget", "user": 7, "ts": 1.5, "id": "e"})
    values = [value for _, value in pieces(Step.of(CURSOR, batch, 0))]
    assert len(values) == 3
    assert max(map(len, values)) < MAX_MESSAGE_BYTES
    step = DECODER.decode(b"".join(values))
    assert_frame_equal(events_of([step])[0], batch)
    assert (step.cursor, step.forgotten) == (CURSOR, ["7"])


def test_a_step_may_be_empty():
    assert_frame_equal(events_of([Step.of(CURSOR, batch_of(), 0)])[0], batch_of())


def test_a_step_holds_no_byte_of_a_rejected_record():
    secret = "a name that is too long for a string view"
    kept = {"type": "user", "user": "another long name, kept", "labels": ["and a label, kept"]}
    batch = batch_of(
        kept,
        {"type": "trust", "src": secret, "dst": secret},
        {"type": "user", "user": secret, "labels": [secret, ""], "text": secret},
        kept,
    )
    assert len(batch) == 2
    assert secret.encode() not in Step.of(CURSOR, batch, 0).events


def test_steps_with_different_columns_make_one_batch():
    link, user = (
        {"type": "trust", "src": 1, "dst": 2, "ts": 3},
        {"type": "user", "user": 1, "labels": ["a"]},
    )
    steps = [Step.of(CURSOR, batch_of(*events), 0) for events in ([link], [], [user, user])]
    batch, lengths = events_of(steps)
    assert_frame_equal(batch, batch_of(link, user, user))
    assert lengths == [1, 0, 2]


def test_a_record_from_the_future_is_dated_when_the_input_was_last_read_to_its_end():
    def bounded(type):
        event = {"type": type, "src": 1, "dst": 2, "user": 1, "ts": 4e9}
        return times.bound(batch_of(event), np.array([4e9]))["effective_ts"].item()

    now, times = time.time(), SendTimes()
    assert 0 == bounded("trust") < now < bounded("forget") < now + SKEW
    times.note_ends({"events": [3]}, {"events": [5]}, now - 3)
    times.note_ends({"events": [5]}, {"events": [9]}, now - 2)
    times.note_ends({"events": [8]}, {"events": [12]}, now - 1)
    assert bounded("trust") == now - 3
    times.note_ends({"events": [12]}, {"events": [12]}, now)
    assert bounded("trust") == now
