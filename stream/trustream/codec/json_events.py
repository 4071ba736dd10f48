"""Events as JSON records: one in each Kafka record or log line."""

from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

import msgspec
import numpy as np
import polars as pl

from trustream.codec.batch import ATTRIBUTES, Decoded, Fault
from trustream.codec.checks import KIND_NAMES, MAX_RECORD_BYTES, check, to_kinds
from trustream.codec.times import to_seconds
from trustream.records import LinkEvent, UserEvent
from trustream_core.kinds import Kind

Event = TypeVar("Event")

ENCODER = msgspec.json.Encoder()


class _UntypedLink(LinkEvent):
    type: str = "user"


class _UntypedUser(UserEvent):
    type: str = "user"


EVENTS = msgspec.json.Decoder(LinkEvent), msgspec.json.Decoder(UserEvent)
USERS = msgspec.json.Decoder(_UntypedLink), msgspec.json.Decoder(_UntypedUser)
"""For a file of users, whose records need no `type`."""


def decode_events(
    records: Sequence[bytes] | Sequence[str],
    places: Iterable[int],
    decoders: tuple[msgspec.json.Decoder[Any], msgspec.json.Decoder[Any]] = EVENTS,
) -> Decoded:
    """Decode records, each of which has a place. A bad record costs only itself.

    >>> decoded = decode_events([b'{"type":"trust","src":7,"dst":"bob"}', b"{"], range(2))
    >>> decoded.batch["src"].to_list(), [fault.reason for fault in decoded.faults]
    (['7'], ['bad_json'])
    """
    place, (link_decoder, user_decoder) = _places(places), decoders
    # Every event fits the smaller form, which passes over the fields of users.
    links, broken = parse(link_decoder, records)
    faults = [Fault(place[at], *why) for at, why in broken.items()]
    at = np.delete(np.arange(len(records)), list(broken))
    types = pl.Series("type", [link.type for link in links], pl.String)
    written = [link.ts for link in links]
    time = pl.Series(
        "time", written, pl.String if str in set(map(type, written)) else pl.Float64, strict=False
    )
    events = pl.DataFrame(
        [
            place.gather(at),
            types,
            to_kinds(types),
            _ids("src", [link.src for link in links]),
            _ids("dst", [link.dst for link in links]),
            _ids("id", [link.id for link in links]),
            time,
            to_seconds(time).alias("ts"),
        ]
    )
    is_user = (events["kind"] >= Kind.USER).fill_null(False)
    if is_user.any():
        users, broken = parse(user_decoder, [records[i] for i in at[is_user.to_numpy()]])
        heads = events.with_row_index().filter(is_user)
        faults += [Fault(heads["place"][i], *why) for i, why in broken.items()]
        heads = heads[np.delete(np.arange(len(heads)), list(broken))].drop("dst")
        parts = [events.with_row_index().filter(~is_user), heads.with_columns(_user_columns(users))]
        events = pl.concat(parts, how="diagonal").sort("index")
    return check(events, faults)


def parse(
    decoder: msgspec.json.Decoder[Event], records: Iterable[bytes | str]
) -> tuple[list[Event], dict[int, tuple[str, str]]]:
    """The records that decode, and the reason and detail for each index that does not."""
    events: list[Event] = []
    broken: dict[int, tuple[str, str]] = {}
    decode, keep = decoder.decode, events.append
    for record in records:
        try:
            if len(record) <= MAX_RECORD_BYTES:
                keep(decode(record))
                continue
            why = "too_large", f"the record is longer than {MAX_RECORD_BYTES} bytes"
        except UnicodeError:
            why = "bad_encoding", "the record is not UTF-8"
        except msgspec.ValidationError as error:
            why = "bad_field", str(error)
        except msgspec.DecodeError as error:
            why = "bad_json", str(error)
        except RecursionError:
            why = "too_large", "the record is nested too deeply"
        broken[len(events) + len(broken)] = why
    return events, broken


def encode_events(batch: pl.DataFrame) -> list[bytes]:
    """A record for each event, which `decode_events` reads back as the same event."""
    names = KIND_NAMES.categories.to_list()
    columns = batch.select("kind", "src", "dst", "ts", "id", *ATTRIBUTES)
    return [
        ENCODER.encode(
            LinkEvent(names[kind], src, dst, ts, id)
            if kind < Kind.USER
            else UserEvent(names[kind], src, name, labels, text, vector, ts, id)
        )
        for kind, src, dst, ts, id, name, labels, text, vector in columns.iter_rows()
    ]


def _places(places: Iterable[int]) -> pl.Series:
    if isinstance(places, range):
        places = np.arange(places.start, places.stop, places.step)
    return pl.Series("place", places, pl.UInt64)


def _ids(name: str, ids: list[Any]) -> pl.Series:
    return pl.Series(name, [str(id) if type(id) is int else id for id in ids], pl.String)


def _user_columns(users: list[UserEvent]) -> list[pl.Series]:
    labels = [user.labels and [str(label) for label in user.labels] for user in users]
    values: dict[str, list[Any]] = {
        "name": [user.name for user in users],
        "labels": labels,
        "text": [user.text for user in users],
        "vector": [user.vector for user in users],
    }
    attributes = [pl.Series(name, values[name], dtype) for name, dtype in ATTRIBUTES.items()]
    return [_ids("src", [user.user for user in users]), *attributes]
