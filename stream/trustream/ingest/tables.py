"""Turns the rows of a table into events, and notices ratings or times that were misread."""

import math
from collections.abc import Callable

import numpy as np
import polars as pl

from trustream.errors import UsageError
from trustream.ingest import cells, times
from trustream.ingest.batch import ATTRIBUTES, NULLS, Decoded, Fault
from trustream.ingest.checks import (
    IS_LINK,
    OPTIONAL,
    Check,
    check,
    to_kinds,
    with_recovered_forgets,
)
from trustream.ingest.reading import Reading, Scale
from trustream_core.graph.kinds import Kind

LARGEST_RATING = 1e6  # past this, a number in the sign's place is a time or an id

CONVERTERS = {
    **dict.fromkeys(("src", "dst", "id", "user"), cells.to_ids),
    **dict.fromkeys(("type", "name", "text"), cells.to_text),
    "labels": cells.to_labels,
    "vector": cells.to_vectors,
}
DAY_AND_MONTH = pl.col("time").str.contains(r"^\s*\d\d?[./-]\d\d?[./-]\d")
BAD_SIGN = Check(
    pl.col("type").is_null(),
    "bad_sign",
    "{sign!r:.80} is not a rating, trust or distrust. Are the --columns in another order?",
)
NEUTRAL = "\0"  # the type of a row that is skipped
SIGN_TYPES = pl.DataFrame({"type": ["distrust", NEUTRAL, "trust", None]})

Fields = dict[str, pl.Series]


class TableDecoder:
    """Decodes a table block by block, and keeps track of what its columns have held."""

    def __init__(self, reading: Reading, earlier_scale: Scale | None = None) -> None:
        """`earlier_scale` is that of a resumed state. It holds unless `reading` has its own."""
        self._reading = reading
        earlier = None if reading.edge_type else earlier_scale
        self._ratings = _RatingReader(reading.scale, earlier, self._scale_option)
        self._times = _MinMax()
        self._has_event_types = self._has_text_times = False

    def decode(self, table: pl.DataFrame, faults: list[Fault]) -> Decoded:
        """Decode a table that has `place`, and columns named for their fields.

        `faults` are the reader's. A row that has one is kept only if it is a readable forget.
        """
        if faults and (is_at_fault := table["place"].is_in([f.place for f in faults])).any():
            decoded = self._decode(table.filter(~is_at_fault), faults)
            retried = self._decode(table.filter(is_at_fault), [])
            return with_recovered_forgets(decoded, retried.batch)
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
            events = _fields_by_kind(events)

        checks = self._checks(written)
        if columns["time"].dtype == pl.String and columns["ts"].is_nan().any():
            checks += self._time_checks()
        return check(events, faults, checks)._replace(skipped=rows - len(events))

    def warnings(self) -> list[str]:
        """After the last row, return what may have been misread. Raise if it probably was."""
        first, last = self._times.lowest, self._times.highest
        pattern = times.probable_date_format(first, last, is_text=self._has_text_times)
        if pattern and not self._reading.time_format:
            raise UsageError(
                f"its times look like dates, and not like epoch times. Give"
                f" {self._option('time_format', pattern)}, or"
                f" {self._option('time_format', times.EPOCH)} to take them as they are."
            )
        return self._ratings.warnings()

    def _option(self, name: str, value: object) -> str:
        """Format an option as the user would give it."""
        return f"--{name.replace('_', '-')} {value}"

    def _scale_option(self, trust_min: float, distrust_max: float) -> str:
        return f"--trust-min {trust_min:g} --distrust-max {distrust_max:g}"

    def _checks(self, written: Fields) -> tuple[Check, ...]:
        return (BAD_SIGN,) if "sign" in written else ()

    def _time_checks(self) -> tuple[Check, ...]:
        """Return checks whose messages name the option that would make a date readable."""
        is_unread = pl.col("ts").is_nan() & pl.col("kind").is_not_null()
        if pattern := self._reading.time_format:
            given = escape_braces(self._option("time_format", pattern))
            return (Check(is_unread, "bad_time", f"{{time!r:.80}} does not fit {given}"),)
        advice = f"Give its form, as in {self._option('time_format', '%d/%m/%Y')}"
        causes = {
            "does not say which is the day and which the month": is_unread & DAY_AND_MONTH,
            "is neither an epoch time nor ISO 8601": is_unread,
        }
        return tuple(
            Check(fails, "bad_time", f"{{time!r:.80}} {cause}. {advice}")
            for cause, fails in causes.items()
        )

    def _read_optional(self, column: pl.Series, types: pl.Series) -> pl.Series:
        """Convert `ts` or `id`. If only the values of forgets are unreadable, drop those."""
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
                return CONVERTERS[column.name](column) if column.name in CONVERTERS else column
            seconds = times.to_seconds(column, self._reading.time_format)
        except pl.exceptions.PolarsError:
            raise UsageError(f"cannot read {column.name} from a column of {column.dtype}") from None
        self._times.add(seconds.to_numpy())
        self._has_text_times |= column.dtype == pl.String
        return seconds

    def _types(self, columns: Fields, rows: int) -> pl.Series:
        """Return each row's type: from its own column, or else its sign, or else the options."""
        edge_type = self._reading.edge_type
        if edge_type == "query":
            return cells.repeated(edge_type, rows)
        if "type" in columns:
            # Beside a rating, the column may hold only the platform's own words, such as "review".
            self._has_event_types |= to_kinds(columns["type"]).count() > 0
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
        return columns["type"].fill_null(implied) if self._has_event_types else implied

    def _signed(self, column: pl.Series) -> pl.Series:
        """Return the type that each sign or rating stands for, or null."""
        signs = self._ratings.read(column)
        at = np.where(np.isnan(signs), 3, signs + 1).astype(np.uint32)
        return SIGN_TYPES[pl.Series(at)].to_series()


class _RatingReader:
    """Reads a column by the `stated` scale, or else the `earlier` one, or else by its signs.

    `earlier` is that of a resumed state. `option` formats a scale as the user would give it.
    """

    def __init__(
        self, stated: Scale | None, earlier: Scale | None, option: Callable[[float, float], str]
    ) -> None:
        self._stated, self._earlier, self._option = stated, earlier, option
        self._seen = _MinMax()

    def read(self, column: pl.Series) -> np.ndarray:
        """Return 1, 0, -1 or NaN for each cell."""
        signs, ratings = self._signs(column)
        self._seen.add(ratings)
        return signs

    def has_distrust(self, column: pl.Series) -> bool:
        """Whether any cell is distrust. The column does not count towards `warnings`."""
        signs, _ = self._signs(column)
        return bool((signs < 0).any())

    def warnings(self) -> list[str]:
        """After the last cell, return what may have been misread. Raise if it probably was."""
        lowest, highest = self._seen.lowest, self._seen.highest
        if self._stated or lowest > highest:
            return []
        found = f"the ratings run from {lowest:g} to {highest:g}"
        if self._earlier:
            trust_min, distrust_max = self._earlier
            learned = f"the state was learned with {self._option(trust_min, distrust_max)}"
            if lowest < 0 < distrust_max or max(-lowest, highest) <= 1 < trust_min:
                raise UsageError(
                    f"{found}, but {learned}. Give those again, or 1 and -1 if these are signs."
                )
            return [f"{learned}, so its ratings were read that way too"]
        if lowest < 0 or lowest == highest:
            return []
        found += ", so none reads as distrust"
        if highest > 5:
            advice = self._option(math.ceil(0.7 * highest), math.floor(0.4 * highest))
            return [f"{found}. If the low ones are, say so, as in {advice}."]
        advice = self._option(*((4, 2) if highest > 1 else (1, 0)))
        raise UsageError(
            f"{found}. Say what they mean, as in {advice}, or 1 and -1 if they are all trust."
        )

    def _signs(self, column: pl.Series) -> tuple[np.ndarray, np.ndarray]:
        """Return each cell's sign, and its rating or NaN."""
        try:
            numbers = cells.to_ratings(column).to_numpy()
        except pl.exceptions.PolarsError:
            raise UsageError(f"cannot read sign from a column of {column.dtype}") from None
        is_rating = np.abs(numbers) < LARGEST_RATING
        ratings = np.where(is_rating, numbers, np.nan)
        if scale := self._stated or self._earlier:
            signs = (ratings >= scale[0]).astype(float) - (ratings <= scale[1])
        else:
            signs = np.sign(ratings)
        if not is_rating.all():
            signs = np.where(is_rating, signs, cells.to_signs(column).to_numpy())
        return signs, ratings


class _MinMax:
    """The lowest and the highest number seen."""

    lowest, highest = math.inf, -math.inf

    def add(self, numbers: np.ndarray) -> None:
        self.lowest = np.fmin.reduce(numbers, initial=self.lowest)
        self.highest = np.fmax.reduce(numbers, initial=self.highest)


def escape_braces(text: str) -> str:
    """Escape a user's text for the detail of a `Check`, where braces would name columns."""
    return text.replace("{", "{{").replace("}", "}}")


def _fields_by_kind(events: pl.DataFrame) -> pl.DataFrame:
    """Keep in each row the fields that its kind has, and move `user` into `src`."""
    kind = pl.col("kind")
    return events.with_columns(
        *(pl.when(kind == Kind.USER).then(name) for name in ATTRIBUTES),
        src=pl.when(~IS_LINK).then("user").otherwise("src"),
        dst=pl.when(IS_LINK).then("dst"),
    )
