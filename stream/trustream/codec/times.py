"""Times as people write them, to epoch seconds. A time without a zone is UTC."""

import re
from datetime import UTC, datetime

import numpy as np
import polars as pl

# 1e11 seconds lie in the year 5138, and 1e11 milliseconds in 1973.
SCALE_ENDS = np.array([1e11, 1e14, 1e17, 1e20])
UNITS = np.array([1, 1e3, 1e6, 1e9, 1])


def to_seconds(times: pl.Series, pattern: str | None = None) -> pl.Series:
    """Null stays null, and what cannot be read becomes NaN. `pattern` is for `strptime`.

    >>> to_seconds(pl.Series(["1700000000500", "2023-11-14 22:13:20", None, "noon"])).to_list()
    [1700000000.5, 1700000000.0, None, nan]
    """
    if times.dtype in (pl.Datetime, pl.Date):
        return pl.Series(times.name, times.dt.epoch("us").to_numpy() / 1e6, nan_to_null=True)
    if times.dtype.is_numeric() and not pattern:
        return _in_seconds(times.cast(pl.Float64))
    text = times.cast(pl.String).str.strip_chars().replace("", None)
    seconds = text.clear(len(text)).cast(pl.Float64) if pattern else _in_seconds(to_number(text))
    dates = (seconds.is_null() & text.is_not_null()).arg_true()
    return seconds.scatter(dates, [_parse(date, pattern) for date in text.gather(dates)])


def to_number(text: pl.Series) -> pl.Series:
    """Numbers with a decimal point or a decimal comma, and null for anything else."""
    plain = text.str.replace_many([",", "\N{MINUS SIGN}"], [".", "-"])
    return plain.cast(pl.Float64, strict=False)


def _in_seconds(numbers: pl.Series) -> pl.Series:
    # Not in polars, which multiplies by the reciprocal unless the column has a single row.
    values = numbers.to_numpy()
    if not (np.abs(values) >= SCALE_ENDS[0]).any():
        return numbers
    seconds = values / UNITS[np.searchsorted(SCALE_ENDS, np.abs(values), "right")]
    return pl.Series(numbers.name, seconds).set(numbers.is_null(), None)


def _parse(date: str, pattern: str | None) -> float:
    try:
        if pattern:
            time = datetime.strptime(date, pattern)
        else:
            time = datetime.fromisoformat(date.upper().removesuffix(" UTC").replace("/", "-"))
    except (ValueError, re.error):
        return float("nan")
    return (time if time.tzinfo else time.replace(tzinfo=UTC)).timestamp()
