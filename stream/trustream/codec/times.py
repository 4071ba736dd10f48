"""Times as people write them, to epoch seconds. A time without a zone is UTC."""

from datetime import UTC, datetime

import polars as pl

# 1e11 seconds lie in the year 5138, and 1e11 milliseconds in 1973.
UNITS = {1e11: 1.0, 1e14: 1e3, 1e17: 1e6, 1e20: 1e9}


def to_seconds(times: pl.Series, pattern: str | None = None) -> pl.Series:
    """Null stays null, and what cannot be read becomes NaN. `pattern` is for `strptime`.

    >>> to_seconds(pl.Series(["1700000000500", "2023-11-14 22:13:20", None, "noon"])).to_list()
    [1700000000.5, 1700000000.0, None, nan]
    """
    if times.dtype in (pl.Datetime, pl.Date):
        return times.dt.epoch("us") / 1e6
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
    if not (numbers.abs() >= min(UNITS)).any():
        return numbers
    time = pl.first()
    scaled = pl.coalesce(
        *(pl.when(time.abs() < top).then(time / by) for top, by in UNITS.items()), time
    )
    return numbers.to_frame().select(scaled).to_series()


def _parse(date: str, pattern: str | None) -> float:
    try:
        if pattern:
            time = datetime.strptime(date, pattern)
        else:
            time = datetime.fromisoformat(date.upper().removesuffix(" UTC").replace("/", "-"))
    except ValueError:
        return float("nan")
    return (time if time.tzinfo else time.replace(tzinfo=UTC)).timestamp()
