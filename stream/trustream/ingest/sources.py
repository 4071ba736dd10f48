"""Turns a platform's own records or columns into events, as one of the `[[sources]]` maps them."""

import pkgutil
import sys
from collections.abc import Callable, Sequence
from operator import attrgetter
from pathlib import Path
from types import NoneType
from typing import Any

import msgspec
import numpy as np
import polars as pl

from trustream.errors import UsageError
from trustream.ingest import cells
from trustream.ingest.batch import Decoded, Fault
from trustream.ingest.checks import (
    IS_LINK,
    MAX_RECORD_BYTES,
    Check,
    readable_fields,
    with_recovered_forgets,
)
from trustream.ingest.ids import NO_ID
from trustream.ingest.json_events import ENCODER, decode_events, parse
from trustream.ingest.reading import Reading, Scale
from trustream.ingest.tables import NEUTRAL, Fields, TableDecoder, escape_braces
from trustream.settings.mapping import BY_SIGN, Source


class MappedTable(TableDecoder):
    """Decodes a table whose columns are the source's `fields`."""

    def __init__(self, source: Source, earlier_scale: Scale | None = None) -> None:
        scale = source.rating.model_dump(exclude={"field"}) if source.rating else {}
        super().__init__(Reading(time_format=source.time_format, **scale), earlier_scale)
        self._source = source
        self._row_checks: tuple[Check, ...] | None = None

    def _scale_option(self, trust_min: float, distrust_max: float) -> str:
        return f"trust_min = {trust_min:g}, distrust_max = {distrust_max:g}"

    def _option(self, name: str, value: object) -> str:
        return f"{name} = {value!r}"

    def _types(self, columns: Fields, rows: int) -> pl.Series:
        source = self._source
        if isinstance(source.type, str):
            return cells.repeated(source.type, rows)
        if not source.values:
            return self._signed(columns["sign"]) if source.sign else columns["type"]
        types = _mapped_types(columns["type"], source.values)
        if not source.sign:
            return types
        rated = types.eq_missing(BY_SIGN)
        return self._signed(columns["sign"].set(~rated, None)).zip_with(rated, types)

    def _checks(self, written: Fields) -> tuple[Check, ...]:
        if self._row_checks is None:
            fields = self._source.fields.items()
            self._row_checks = _row_checks({f: path for f, path in fields if f in written})
        return self._row_checks


class _RecordTable(MappedTable):
    def _read(self, column: pl.Series) -> pl.Series:
        """Keep an empty name or text: unlike an empty cell, in a record it clears the field."""
        return column if column.name in ("name", "text") else super()._read(column)


class RecordDecoder:
    """Decodes records: JSON objects, or whatever the source's `decoder` reads.

    >>> types = {"field": "did", "values": {"mute": "distrust"}}
    >>> source = Source(src="by.id", dst="of", type=types)
    >>> records = [b'{"by":{"id":7},"of":"bob","did":"mute"}', b'{"did":"view"}']
    >>> decoded = RecordDecoder(source).decode(records, range(2))
    >>> decoded.batch["src", "dst"].rows(), decoded.skipped
    ([('7', 'bob')], 1)
    """

    def __init__(self, source: Source, earlier_scale: Scale | None = None) -> None:
        self._function = _imported(source.decoder) if source.decoder else None
        self._table = _RecordTable(source, earlier_scale) if source.maps_fields else None
        self._fields = source.fields
        self._named = {f: path for f, path in source.named.items() if f in self._fields}
        self._seen: set[str] = set()
        keys = {key for path in self._fields.values() for key in (path, path.partition(".")[0])}
        self._attributes = {key: f"field{number}" for number, key in enumerate(keys)}
        record = msgspec.defstruct(
            "Record",
            [(attribute, Any, None) for attribute in self._attributes.values()],
            rename={attribute: key for key, attribute in self._attributes.items()},
            gc=False,
        )
        self._json = msgspec.json.Decoder(record)

    def decode(self, records: Sequence[bytes], places: Sequence[int]) -> Decoded:
        """Decode records. An empty one is a tombstone, and skipped. A bad one becomes a fault."""
        count, faults = len(records), list[Fault]()
        if self._function:
            records = [self._as_json(*each, faults) for each in zip(records, places, strict=True)]
        if not all(records):
            places = [place for place, record in zip(places, records, strict=True) if record]
            records = [record for record in records if record]
        batch, invalid, _ = self._decode_json(records, places)
        faults = sorted(faults + invalid)
        return Decoded(batch, faults, count - len(batch) - len(faults))

    def warnings(self) -> list[str]:
        return self._table.warnings() + self.unseen_paths() if self._table else []

    def unseen_paths(self) -> list[str]:
        """Warn of mapped paths that no record had: a misspelt optional one rejects nothing."""
        unseen = [field for field in self._named if self._seen and field not in self._seen]
        return [f"no record has {self._named[f]}, which {f} is mapped to" for f in unseen]

    def _as_json(self, record: bytes, place: int, faults: list[Fault]) -> bytes:
        """Run the source's decoder and return JSON, in which dates and UUIDs are plain text."""
        assert self._function
        if len(record) > MAX_RECORD_BYTES:
            faults.append(Fault(place, "too_large", f"the record is over {MAX_RECORD_BYTES} bytes"))
            return b""
        try:
            if not record or (decoded := self._function(record)) is None:
                return b""
            if (encoded := ENCODER.encode(decoded)).startswith(b"{"):
                return encoded
            detail = f"the decoder returned {type(decoded).__name__}, and not a dict or None"
        except (Exception, SystemExit) as error:
            detail = f"the decoder failed with {error!r}"
        faults.append(Fault(place, "bad_record", detail.encode(errors="replace").decode()))
        return b""

    def _decode_json(self, records: Sequence[bytes], places: Sequence[int]) -> Decoded:
        if not self._table:
            return decode_events(records, places)
        decoded, unparsed = self._decode_table(self._table, records, places)
        if not unparsed or "user" not in self._fields:
            return decoded
        readable = [readable_fields(records[at], self._fields) for at in unparsed]
        retried, _ = self._decode_table(self._table, readable, [places[at] for at in unparsed])
        return with_recovered_forgets(decoded, retried.batch)

    def _decode_table(
        self, table: MappedTable, records: Sequence[bytes], places: Sequence[int]
    ) -> tuple[Decoded, list[int]]:
        """Return the decoded records, and the indexes of those that did not parse."""
        parsed, broken = parse(self._json, records)
        faults = [Fault(places[at], *why) for at, why in broken.items()]
        place = np.delete(np.fromiter(places, np.uint64, len(places)), list(broken))
        columns = [
            cells.from_values(field, self._values(parsed, path))
            for field, path in self._fields.items()
        ]
        self._seen |= {column.name for column in columns if column.null_count() < len(column)}
        rows = pl.DataFrame([*columns, pl.Series("place", place)])
        return table.decode(rows, faults), list(broken)

    def _values(self, parsed: list[Any], path: str) -> list[Any]:
        """Return the values at a path. `rater.id` is nested, or a key of a flattened record."""
        first, *inner = path.split(".")
        values = cells.nested_values(list(map(attrgetter(self._attributes[first]), parsed)), inner)
        if inner and NoneType in set(map(type, values)):
            flat = map(attrgetter(self._attributes[path]), parsed)
            values = [b if a is None else a for a, b in zip(values, flat, strict=True)]
        return values


def _mapped_types(written: pl.Series, values: dict[str, str]) -> pl.Series:
    """Map each value to its type. It matches exactly or else in any case, and 7.0 matches 7."""
    folded = {value.casefold(): type for value, type in values.items()}
    found = written.unique().drop_nulls()
    types = [
        values.get(each) or folded.get(each.strip().casefold().removesuffix(".0"), NEUTRAL)
        for each in found
    ]
    return written.replace(found, pl.Series(types, dtype=pl.String))


def _row_checks(paths: dict[str, str]) -> tuple[Check, ...]:
    """Return checks whose messages use the mapping's names for the fields."""
    names = {field: escape_braces(path) for field, path in paths.items()}
    is_untyped = pl.col("type").is_null()
    checks = [
        Check(is_untyped & pl.col(column).is_null(), "missing_field", f"{names[field]} is missing")
        for field, column in (("type", "written_type"), ("sign", "sign"))
        if field in names
    ]
    if "sign" in names:
        why = f"{names['sign']}: {{sign!r:.80}} is not a rating, trust or distrust"
        checks.append(Check(is_untyped, "bad_sign", why))
    ends = {"src": ("src", IS_LINK), "dst": ("dst", IS_LINK), "user": ("src", ~IS_LINK)}
    for field, (column, applies) in ends.items():
        if names.get(field, field) != field:
            why = f"{names[field]} {NO_ID}"
            checks.append(Check(applies & pl.col(column).is_null(), "missing_field", why))
    if "labels" in names:
        why = f"{names['labels']} holds something other than text and integers"
        checks.append(Check(pl.col("labels").list.contains(None), "bad_field", why))
    return tuple(checks)


def _imported(name: str) -> Callable[[bytes], Any]:
    # As `python -m` would, but last, so that a file here cannot stand in for a library.
    if (here := str(Path.cwd())) not in sys.path:
        sys.path.append(here)
    try:
        function = pkgutil.resolve_name(name)
    except Exception as error:
        raise UsageError(
            f"cannot import the decoder {name}: {error!r}."
            " Install its package, or put it in the working folder or on PYTHONPATH."
        ) from None
    if not callable(function):
        raise UsageError(f"the decoder {name} is not a function")
    return function
