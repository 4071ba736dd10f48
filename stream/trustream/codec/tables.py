"""Rows of a table to events."""

import math

import polars as pl

from trustream.codec import cells
from trustream.codec.batch import ATTRIBUTES, Decoded, Fault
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
    pl.col("kind").is_null(),
    "bad_sign",
    "{sign!r:.80} is not a rating, trust or distrust. Are the --columns in another order?",
)


class TableDecoder:
    """Decodes a table piece by piece, and keeps track of the range of its ratings."""

    def __init__(self, reading: Reading) -> None:
        self._reading = reading
        self._lowest, self._highest = math.inf, -math.inf

    def decode(self, table: pl.DataFrame, faults: list[Fault]) -> Decoded:
        """`table` has `place`, and columns named for their fields. `faults` are the reader's."""
        events = table.with_columns(read(table[f]) for f, read in READERS.items() if f in table)
        time = table["ts"] if "ts" in table else pl.Series(dtype=pl.Float64).clear(len(table))
        events = events.with_columns(time=time, ts=to_seconds(time, self._reading.time_format))
        needed = {"src": pl.String(), "dst": pl.String(), "id": pl.String()}
        for name, dtype in (needed | dict(ATTRIBUTES) if "user" in table else needed).items():
            if name not in events:
                events = events.with_columns(pl.lit(None, dtype).alias(name))

        checks: tuple[Check, ...] = (DAY_AND_MONTH,)
        if self._reading.edge_type or not {"src", "type"} & {*table.columns}:
            events = events.with_columns(type=pl.lit(self._reading.edge_type or "user"))
        elif "sign" in table:
            events = events.with_columns(type=self._types(events))
            events, checks = events.filter(pl.col("type").ne_missing("")), (BAD_SIGN, *checks)
        elif "type" not in table:
            raise UsageError(
                "no column holds a sign or a type. Say what the rows are, as in --edge-type follow,"
                " or name the column with --columns."
            )
        events = events.with_columns(to_kinds(events["type"]))
        if "user" in table:
            is_user = pl.col("kind") >= Kind.USER
            events = events.with_columns(
                src=pl.when(is_user).then("user").otherwise("src"),
                dst=pl.when(~is_user).then("dst"),
            )
        return check(events, faults, checks)._replace(skipped=len(table) - len(events))

    def doubts(self) -> list[str]:
        """Once the table has ended: refuse a scale whose low end is clearly meant as distrust."""
        lowest, highest = self._lowest, self._highest
        if self._reading.trust_min is not None or lowest < 0 or lowest >= highest:
            return []
        scale = f"the ratings run from {lowest:g} to {highest:g}, so none reads as distrust"
        if highest > 5:
            return [f"{scale}. If the low ones are, give --trust-min and --distrust-max."]
        example = (
            "--trust-min 4 --distrust-max 2" if highest > 1 else "--trust-min 1 --distrust-max 0"
        )
        raise UsageError(f"{scale}. Say what they mean, as in {example}.")

    def _types(self, events: pl.DataFrame) -> pl.Series:
        """Each row's type: empty where the rating is neutral, and null where it is no rating."""
        ratings = cells.to_ratings(events["sign"])
        trust_min, distrust_max = self._reading.trust_min, self._reading.distrust_max
        if trust_min is None or distrust_max is None:
            ratings = ratings.set(ratings.abs() >= LARGEST_RATING, None)
            signs = ratings.sign()
        else:
            signs = (ratings >= trust_min).cast(pl.Float64) - (ratings <= distrust_max).cast(
                pl.Float64
            )
        if ratings.count():
            self._lowest = min(self._lowest, ratings.to_frame().min().item())
            self._highest = max(self._highest, ratings.to_frame().max().item())
        if signs.has_nulls():
            signs = signs.fill_null(cells.to_signs(events["sign"]))
        types = pl.Series(["distrust", "", "trust"]).gather((signs + 1).cast(pl.UInt32))
        if "type" in events:
            # Beside a rating, `type` may be the platform's own word, such as "review".
            return events["type"].zip_with(to_kinds(events["type"]).is_not_null(), types)
        return types
