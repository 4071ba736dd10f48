"""Rows of a table to events."""

import math

import polars as pl

from trustream.codec import cells
from trustream.codec.batch import ATTRIBUTES, Decoded, Fault, with_nulls
from trustream.codec.checks import Check, check, to_kinds
from trustream.codec.times import to_seconds
from trustream.errors import UsageError
from trustream.reading import Reading
from trustream_core.kinds import Kind

LARGEST_RATING = 1e6
"""Past this, a number in the sign's place is a time or an id."""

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

DAY_AND_MONTH = Check(
    pl.col("ts").is_nan()
    & pl.col("time").cast(pl.String).str.contains(r"^\s*\d\d?[./-]\d\d?[./-]\d"),
    "bad_time",
    "{time!r:.80} does not say which is the day and which the month:"
    " give --time-format, such as %d/%m/%Y",
)
BAD_SIGN = Check(
    pl.col("type").is_null(),
    "bad_sign",
    "{sign!r:.80} is not a rating, trust or distrust. Are the --columns in another order?",
)
NEUTRAL = "\0"
"""The type of a row that is skipped."""


class TableDecoder:
    """Decodes a table piece by piece, and keeps track of what its columns have held."""

    def __init__(self, reading: Reading) -> None:
        self._reading = reading
        self._lowest, self._highest = math.inf, -math.inf
        self._has_our_types = False

    def decode(self, table: pl.DataFrame, faults: list[Fault]) -> Decoded:
        """`table` has `place`, and columns named for their fields. `faults` are the reader's."""
        events = with_nulls(pl.DataFrame([self._read(column) for column in table]))
        types = self._types(events)
        as_written = table.get_column("ts", default=events["ts"])
        events = events.with_columns(to_kinds(types), type=types, time=as_written)
        if "user" in table:
            kind = pl.col("kind")
            events = events.with_columns(
                *(pl.when(kind == Kind.USER).then(name) for name in ATTRIBUTES),
                src=pl.when(kind >= Kind.USER).then("user").otherwise("src"),
                dst=pl.when(kind < Kind.USER).then("dst"),
            )
        else:
            events = events.drop(ATTRIBUTES)
        events = events.filter(types.ne_missing(NEUTRAL))
        checks = (BAD_SIGN, DAY_AND_MONTH) if "sign" in table else (DAY_AND_MONTH,)
        return check(events, faults, checks)._replace(skipped=len(table) - len(events))

    def doubts(self) -> list[str]:
        """Once the table has ended: refuse a scale whose low end is clearly meant as distrust."""
        lowest, highest = self._lowest, self._highest
        if self._reading.trust_min is not None or lowest < 0 or lowest >= highest:
            return []
        scale = f"the ratings run from {lowest:g} to {highest:g}, so none reads as distrust"
        if highest > 5:
            return [f"{scale}. If the low ones are, give --trust-min and --distrust-max."]
        trust_min, distrust_max = (4, 2) if highest > 1 else (1, 0)
        raise UsageError(
            f"{scale}. Say what they mean, as in --trust-min {trust_min} --distrust-max"
            f" {distrust_max}, or 1 and -1 if they are all trust."
        )

    def _read(self, column: pl.Series) -> pl.Series:
        try:
            if column.name == "ts":
                return to_seconds(column, self._reading.time_format)
            return READERS[column.name](column) if column.name in READERS else column
        except pl.exceptions.PolarsError:
            raise UsageError(f"cannot read {column.name} from a column of {column.dtype}") from None

    def _types(self, events: pl.DataFrame) -> pl.Series:
        """Each row's type: from its own column, or else its sign, or else the options."""
        edge_type = self._reading.edge_type
        if edge_type == "query":
            return pl.repeat(edge_type, len(events), eager=True)
        if "type" in events:
            # Beside a rating, the column may hold only the platform's own words, such as "review".
            self._has_our_types |= to_kinds(events["type"]).count() > 0
        if edge_type and "sign" in events and (self._signs(events["sign"])[0] < 0).any():
            raise UsageError(
                f"it has distrust, which --edge-type would read as {edge_type}. Replay it without"
                " that option, or leave the sign out of --columns."
            )
        if edge_type or ("user" in events and "type" not in events):
            implied = pl.repeat(edge_type or "user", len(events), eager=True)
        elif "sign" in events:
            signs, ratings = self._signs(events["sign"])
            if ratings.count():
                self._lowest = min(self._lowest, ratings.to_frame().min().item())
                self._highest = max(self._highest, ratings.to_frame().max().item())
            implied = pl.Series(["distrust", NEUTRAL, "trust"]).gather((signs + 1).cast(pl.UInt32))
        elif "type" in events:
            return events["type"]
        else:
            raise UsageError(
                "no column holds a sign or a type. Say what the rows are, as in --edge-type follow,"
                " or name the column with --columns."
            )
        return events["type"].fill_null(implied) if self._has_our_types else implied

    def _signs(self, column: pl.Series) -> tuple[pl.Series, pl.Series]:
        """1, 0, -1 or null for each cell, and the ratings among them."""
        ratings = cells.to_ratings(column)
        ratings = ratings.set(ratings.abs() >= LARGEST_RATING, None)
        trust_min, distrust_max = self._reading.trust_min, self._reading.distrust_max
        if trust_min is None or distrust_max is None:
            signs = ratings.sign()
        else:
            signs = (ratings >= trust_min).cast(float) - (ratings <= distrust_max).cast(float)
        return signs.fill_null(cells.to_signs(column)) if signs.has_nulls() else signs, ratings
