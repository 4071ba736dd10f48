"""A platform's own columns to events, as one of the `[[sources]]` says."""

import polars as pl

from trustream.codec import cells
from trustream.codec.checks import IS_LINK, NO_ID, Check
from trustream.codec.tables import NEUTRAL, Fields, TableDecoder, unformatted
from trustream.reading import Reading, Scale
from trustream.settings.mapping import BY_SIGN, Source


class MappedTable(TableDecoder):
    """Decodes a table whose columns are the source's `fields`."""

    def __init__(self, source: Source, earlier_scale: Scale | None = None) -> None:
        scale = source.rating.model_dump(exclude={"field"}) if source.rating else {}
        super().__init__(Reading(time_format=source.time_format, **scale), earlier_scale)
        self._source = source
        self._row_checks: tuple[Check, ...] | None = None

    def _thresholds(self, trust_min: float, distrust_max: float) -> str:
        return f"trust_min = {trust_min:g}, distrust_max = {distrust_max:g}"

    def _option(self, name: str, value: object) -> str:
        return f"{name} = {value!r}"

    def _types(self, columns: Fields, rows: int) -> pl.Series:
        source = self._source
        if isinstance(source.type, str):
            return cells.repeated(source.type, rows)
        if not source.values:
            return self._signed(columns["sign"]) if source.sign else columns["type"]
        types = _translated(columns["type"], source.values)
        if not source.sign:
            return types
        rated = types.eq_missing(BY_SIGN)
        return self._signed(columns["sign"].set(~rated, None)).zip_with(rated, types)

    def _checks(self, written: Fields) -> tuple[Check, ...]:
        if self._row_checks is None:
            fields = self._source.fields.items()
            self._row_checks = _row_checks({f: path for f, path in fields if f in written})
        return self._row_checks


def _translated(written: pl.Series, values: dict[str, str]) -> pl.Series:
    """The type for each value, which matches exactly or else in any case, and 7.0 as 7."""
    folded = {value.casefold(): type for value, type in values.items()}
    found = written.unique().drop_nulls()
    types = [
        values.get(each) or folded.get(each.strip().casefold().removesuffix(".0"), NEUTRAL)
        for each in found
    ]
    return written.replace(found, pl.Series(types, dtype=pl.String))


def _row_checks(paths: dict[str, str]) -> tuple[Check, ...]:
    """Faults in the words of the mapping, which are not those of the event."""
    names = {field: unformatted(path) for field, path in paths.items()}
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
