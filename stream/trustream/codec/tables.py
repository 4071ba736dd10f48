"""Rows of a table to events."""

import numpy as np
import polars as pl

from trustream.codec import cells, times
from trustream.codec.batch import ATTRIBUTES, NULLS, Decoded, Fault
from trustream.codec.checks import Check, check, to_kinds
from trustream.codec.forgets import OPTIONAL, rescued
from trustream.codec.ratings import Ratings
from trustream.codec.span import Span
from trustream.errors import UsageError
from trustream.reading import Reading, Scale
from trustream_core.kinds import Kind

READERS = {
    "src": cells.to_ids,
    "dst": cells.to_ids,
    "id": cells.to_ids,
    "user": cells.to_ids,
    "type": cells.to_text,
    "name": cells.to_text,
    "text": cells.to_text,
    "labels": cells.to_labels,
    "vector": cells.to_vectors,
}

DAY_AND_MONTH = pl.col("time").str.contains(r"^\s*\d\d?[./-]\d\d?[./-]\d")
BAD_SIGN = Check(
    pl.col("type").is_null(),
    "bad_sign",
    "{sign!r:.80} is not a rating, trust or distrust. Are the --columns in another order?",
)
NEUTRAL = "\0"
"""The type of a row that is skipped."""
SIGN_TYPES = pl.DataFrame({"type": ["distrust", NEUTRAL, "trust", None]})

Fields = dict[str, pl.Series]


class TableDecoder:
    """Decodes a table piece by piece, and keeps track of what its columns have held."""

    def __init__(self, reading: Reading, earlier_scale: Scale | None = None) -> None:
        """`earlier_scale` is that of a resumed state. It holds unless `reading` has its own."""
        self._reading = reading
        earlier = None if reading.edge_type else earlier_scale
        self._ratings, self._times = Ratings(reading.scale, earlier, self._thresholds), Span()
        self._has_our_types = self._has_text_times = False

    def decode(self, table: pl.DataFrame, faults: list[Fault]) -> Decoded:
        """`table` has `place`, and columns named for their fields. `faults` are the reader's.

        It may hold what could be read of the rows at fault, which counts only for a forget.
        """
        if faults and (is_at_fault := table["place"].is_in([f.place for f in faults])).any():
            decoded = self._decode(table.filter(~is_at_fault), faults)
            return rescued(decoded, self._decode(table.filter(is_at_fault), []).batch)
        return self._decode(table, faults)

    def _decode(self, table: pl.DataFrame, faults: list[Fault]) -> Decoded:
        rows, written = len(table), table.to_dict()
        columns = {f: self._read(column) for f, column in written.items() if f not in OPTIONAL}
        if "type" in columns:
            columns["written_type"] = columns["type"]
        columns["type"] = types = self._types(columns, rows)
        columns |= {f: self._read_optional(written[f], types) for f in OPTIONAL if f in written}
        wanted = ["src", "dst", "ts", "id", *(ATTRIBUTES if "user" in columns else ())]
        columns |= {n: NULLS[n].new_from_index(0, rows) for n in wanted if n not in columns}
        columns["time"] = written.get("ts", columns["ts"])
        events = pl.DataFrame([column.alias(name) for name, column in columns.items()])
        if not (is_kept := types.ne_missing(NEUTRAL)).all():
            events = events.filter(is_kept)
        events = events.hstack([to_kinds(events.get_column("type"))])
        if "user" in columns:
            events = _about_users(events)

        checks = self._checks(written)
        if columns["time"].dtype == pl.String and columns["ts"].is_nan().any():
            checks += self._time_checks()
        return check(events, faults, checks)._replace(skipped=rows - len(events))

    def doubts(self) -> list[str]:
        """Once the table has ended: refuse what was probably misread, and report what may be."""
        if not self._reading.time_format and (
            pattern := times.lookalike(
                self._times.lowest, self._times.highest, is_text=self._has_text_times
            )
        ):
            raise UsageError(
                f"its times look like dates, and not like epoch times. Give"
                f" {self._option('time_format', pattern)}, or"
                f" {self._option('time_format', times.EPOCH)} to take them as they are."
            )
        return self._ratings.doubts()

    def _option(self, name: str, value: object) -> str:
        """How the user would give it."""
        return f"--{name.replace('_', '-')} {value}"

    def _thresholds(self, trust_min: float, distrust_max: float) -> str:
        return f"--trust-min {trust_min:g} --distrust-max {distrust_max:g}"

    def _checks(self, written: Fields) -> tuple[Check, ...]:
        return (BAD_SIGN,) if "sign" in written else ()

    def _time_checks(self) -> tuple[Check, ...]:
        """They name the option that would make a date readable."""
        is_unread = pl.col("ts").is_nan() & pl.col("kind").is_not_null()
        if pattern := self._reading.time_format:
            given = unformatted(self._option("time_format", pattern))
            return (Check(is_unread, "bad_time", f"{{time!r:.80}} does not fit {given}"),)
        advice = f"Give its form, as in {self._option('time_format', '%d/%m/%Y')}"
        doubts = {
            "does not say which is the day and which the month": is_unread & DAY_AND_MONTH,
            "is neither an epoch time nor ISO 8601": is_unread,
        }
        return tuple(
            Check(fails, "bad_time", f"{{time!r:.80}} {doubt}. {advice}")
            for doubt, fails in doubts.items()
        )

    def _read_optional(self, column: pl.Series, types: pl.Series) -> pl.Series:
        """A column is not refused for what only forgets have in it."""
        try:
            return self._read(column)
        except UsageError:
            is_other = to_kinds(types).ne_missing(Kind.FORGET)
            empty = NULLS[column.name].new_from_index(0, len(column))
            if not column.filter(is_other).count():
                return empty
            return empty.scatter(is_other.arg_true(), self._read(column.filter(is_other)))

    def _read(self, column: pl.Series) -> pl.Series:
        try:
            if column.name != "ts":
                return READERS[column.name](column) if column.name in READERS else column
            seconds = times.to_seconds(column, self._reading.time_format)
        except pl.exceptions.PolarsError:
            raise UsageError(f"cannot read {column.name} from a column of {column.dtype}") from None
        self._times.add(seconds.to_numpy())
        self._has_text_times |= column.dtype == pl.String
        return seconds

    def _types(self, columns: Fields, rows: int) -> pl.Series:
        """Each row's type: from its own column, or else its sign, or else the options."""
        edge_type = self._reading.edge_type
        if edge_type == "query":
            return cells.repeated(edge_type, rows)
        if "type" in columns:
            # Beside a rating, the column may hold only the platform's own words, such as "review".
            self._has_our_types |= to_kinds(columns["type"]).count() > 0
        if edge_type and "sign" in columns and self._ratings.has_distrust(columns["sign"]):
            raise UsageError(
                f"it has distrust, which --edge-type would read as {edge_type}. Replay it without"
                " that option, or leave the sign out of --columns."
            )
        if edge_type or ("user" in columns and "type" not in columns):
            implied = cells.repeated(edge_type or "user", rows)
        elif "sign" in columns:
            implied = self._signed(columns["sign"])
        elif "type" in columns:
            return columns["type"]
        else:
            raise UsageError(
                "no column holds a sign or a type. Say what the rows are, as in --edge-type follow,"
                " or name the column with --columns."
            )
        return columns["type"].fill_null(implied) if self._has_our_types else implied

    def _signed(self, column: pl.Series) -> pl.Series:
        """The type that each sign or rating stands for, or null."""
        signs = self._ratings.read(column)
        at = np.where(np.isnan(signs), 3, signs + 1).astype(np.uint32)
        return SIGN_TYPES[pl.Series(at)].to_series()


def unformatted(text: str) -> str:
    """A user's text for the detail of a `Check`, where braces would name columns."""
    return text.replace("{", "{{").replace("}", "}}")


def _about_users(events: pl.DataFrame) -> pl.DataFrame:
    """Keep of each row the fields that its type has."""
    kind = pl.col("kind")
    return events.with_columns(
        *(pl.when(kind == Kind.USER).then(name) for name in ATTRIBUTES),
        src=pl.when(kind >= Kind.USER).then("user").otherwise("src"),
        dst=pl.when(kind < Kind.USER).then("dst"),
    )
