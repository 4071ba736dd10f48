"""Converts times, as people write them, to epoch seconds. A time without a zone is UTC."""

import re
import time
from datetime import UTC, datetime

import numpy as np
import polars as pl

# 1e11 seconds lie in the year 5138, and 1e11 milliseconds in 1973.
SCALE_ENDS = np.array([1e11, 1e14, 1e17, 1e20])
UNITS = np.array([1, 1e3, 1e6, 1e9, 1])

EPOCH, SPREADSHEET = "epoch", "spreadsheet"  # the time formats that are not for `strptime`
SERIAL_OF_1970, SERIAL_OF_2100 = 25569, 73051  # a spreadsheet's numbers for those years' first days
NUMERIC_DATE_FORMATS = {"%Y%m%d": 1, "%Y%m%d%H%M%S": 1000}
"""Dates that are numbers too, and by what they have been divided if read as epoch times."""

PLAIN_ISO = r"(?-u)^(19|20)\d\d-\d\d-\d\d[T ]\d\d:\d\d:[0-5]\d(\.\d{1,6})?Z?$"
DAY = 86_400
HORIZON = 300 * DAY  # less than a year, so that a date with the wrong year lies beyond it
MIN_POLARS_DATES = 500  # with fewer, Python parses them faster


def to_seconds(times: pl.Series, pattern: str | None = None) -> pl.Series:
    """Return epoch seconds, NaN for an unreadable time, or null. `pattern` is for `strptime`.

    >>> to_seconds(pl.Series(["1700000000500", "2023-11-14 22:13:20", None, "noon"])).to_list()
    [1700000000.5, 1700000000.0, None, nan]
    >>> to_seconds(pl.Series(["25570,5"]), "spreadsheet").item()
    129600.0
    """
    if times.dtype in (pl.Datetime, pl.Date):
        return pl.Series(times.name, times.dt.epoch("us").to_numpy() / 1e6, nan_to_null=True)
    from_numbers = _from_serials if pattern == SPREADSHEET else _in_seconds
    pattern = None if pattern in (EPOCH, SPREADSHEET) else pattern
    if times.dtype.is_numeric() and not pattern:
        return from_numbers(times.cast(pl.Float64))
    if times.dtype.is_float():  # such as 20240131.0
        times = times.cast(pl.String).str.strip_suffix(".0")
    text = times.cast(pl.String)
    seconds = text.clear(len(text)).cast(pl.Float64) if pattern else from_numbers(to_number(text))
    if seconds.null_count() == text.null_count():
        return seconds
    if not pattern and len(text) >= MIN_POLARS_DATES:
        seconds = seconds.fill_null(_plain_iso(text))
    at = (seconds.is_null() & text.is_not_null()).arg_true()
    dates = text.gather(at).str.strip_chars().to_list()
    return seconds.scatter(at, pl.Series(_parse_all(dates, pattern), dtype=pl.Float64))


def last_credible_date() -> float:
    """Return the latest time that is no mistake: far off, so results hardly depend on the day."""
    return time.time() + HORIZON


def to_number(text: pl.Series) -> pl.Series:
    """Parse numbers with a decimal point or a decimal comma. Anything else becomes null."""
    numbers = text.cast(pl.Float64, strict=False)
    if numbers.null_count() == text.null_count():
        return numbers
    plain = text.str.strip_chars().str.replace_many([",", "\N{MINUS SIGN}"], [".", "-"])
    return plain.cast(pl.Float64, strict=False)


def probable_date_format(first: float, last: float, *, is_text: bool) -> str | None:
    """Return a date format if a table's lowest and highest epoch seconds look like dates in it.

    >>> [probable_date_format(time, time, is_text=True) for time in (45321.5, 20240131)]
    ['spreadsheet', '%Y%m%d']
    """
    # Spreadsheets save text. In a frame, such a number is more likely a counter.
    if is_text and SERIAL_OF_1970 < first <= last < SERIAL_OF_2100:
        return SPREADSHEET
    for pattern, unit in NUMERIC_DATE_FORMATS.items():
        ends = [f"{end * unit:.0f}" for end in (first, last)]
        length = 8 if unit == 1 else 14
        if all(len(end) == length and "1970" < end < "2100" for end in ends) and not any(
            np.isnan(_parse(end, pattern)) for end in ends
        ):
            return pattern
    return None


def _in_seconds(numbers: pl.Series) -> pl.Series:
    # Not in polars, which multiplies by the reciprocal unless the column has a single row.
    values = numbers.to_numpy()
    if not (np.abs(values) >= SCALE_ENDS[0]).any():
        return numbers
    seconds = values / UNITS[np.searchsorted(SCALE_ENDS, np.abs(values), "right")]
    return pl.Series(numbers.name, seconds).set(numbers.is_null(), None)


def _from_serials(days: pl.Series) -> pl.Series:
    # A serial's ten decimals are good for a millisecond. Past the year 9999 it is none.
    seconds = ((days - SERIAL_OF_1970) * DAY).round(3)
    return seconds.set((days >= 2958466).fill_null(False), float("nan"))


def _plain_iso(text: pl.Series) -> pl.Series:
    """Parse the commonest forms in polars, exactly as `_parse` would. Any other becomes null."""
    plain = pl.first().str.strip_suffix("Z").str.replace("T", " ", literal=True)
    times = plain.str.to_datetime("%Y-%m-%d %H:%M:%S%.f", strict=False, cache=False, time_unit="us")
    checked = pl.when(pl.first().str.contains(PLAIN_ISO)).then(times)
    return to_seconds(text.to_frame().select(checked).to_series())


def _parse_all(dates: list[str], pattern: str | None) -> list[float | None]:
    """Parse each different date once: many tables have one for a whole day."""
    known = {date: _parse(date, pattern) for date in set(dates) if date}
    return list(map(known.get, dates))


def _parse(date: str, pattern: str | None) -> float:
    try:
        if pattern:
            moment = datetime.strptime(date, pattern)
        else:
            moment = datetime.fromisoformat(date.upper().removesuffix(" UTC").replace("/", "-"))
    except (ValueError, re.error):
        return float("nan")
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
