"""The rule for one id and the checks on columns of ids agree."""

import json
import uuid

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from trustream.errors import UsageError
from trustream.ingest.ids import MAX_ID_BYTES, id_texts, pair_ids, user_id
from trustream.ingest.json_events import decode_events
from trustream.ingest.sources import RecordDecoder
from trustream.settings.mapping import Source

LONGEST = "é" * (MAX_ID_BYTES // 2)
EDGE_CASES = [7, "7", "", " ", LONGEST, LONGEST + "x", "\ud800", 10**MAX_ID_BYTES, None, True, 7.0]
values = st.sampled_from([*EDGE_CASES, ["7"], {}]) | st.text(max_size=2) | st.integers()
REASONS = {
    "must be text": {"missing_field", "bad_field"},
    "is empty": {"missing_field"},
    "not UTF-8": {"bad_json"},
    "longer than": {"too_large"},
    "same user": {"self_link"},
}
MAPPED = RecordDecoder(Source(src="src", dst="dst", user="user"))


def scalar_result(check, *ids):
    try:
        return check(*ids)
    except UsageError as error:
        return error


@pytest.mark.parametrize("decode", [decode_events, MAPPED.decode], ids=["json", "mapped"])
@given(pairs=st.lists(st.tuples(values, values), min_size=1, max_size=6))
@example(pairs=[(a, b) for a in EDGE_CASES for b in [*EDGE_CASES, "bob"]])
def test_columns_and_single_ids_follow_one_rule(decode, pairs):
    events = [{"type": "trust", "src": src, "dst": dst} for src, dst in pairs]
    events += [{"type": "forget", "user": src} for src, _ in pairs]
    expected = [scalar_result(pair_ids, *pair) for pair in pairs]
    expected += [scalar_result(lambda id: (user_id(id), None), src) for src, _ in pairs]

    batch, faults, _ = decode([json.dumps(event).encode() for event in events], range(len(events)))
    valid = [(at, *ids) for at, ids in enumerate(expected) if isinstance(ids, tuple)]
    assert batch["place", "src", "dst"].rows() == valid
    assert len(valid) + len(faults) == len(events)
    for place, reason, detail in faults:
        ids = [id for field, id in events[place].items() if field != "type"]
        if sum(isinstance(scalar_result(user_id, id), UsageError) for id in ids) > 1:
            continue  # either fault may be the one reported
        message = str(expected[place])
        assert reason in next(REASONS[cause] for cause in REASONS if cause in message)
        if reason in ("too_large", "self_link"):
            assert detail == message


def test_only_text_integers_and_uuids_are_ids():
    ids = ["a", np.str_("a"), 7, np.uint64(7), uuid.UUID(int=7)]
    assert id_texts(ids) == list(map(user_id, ids)) == list(map(str, ids))
    for other in (None, pd.NA, True, np.True_, 7.0, np.float32(7), b"7", ["7"], object()):
        assert id_texts([other]) == [None]
        with pytest.raises(UsageError, match="user must be text or an integer"):
            user_id(other)
