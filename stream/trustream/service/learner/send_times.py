"""Bounds each event's date by the time at which its record was sent."""

import time

import numpy as np
import polars as pl
from numpy.typing import NDArray

from trustream.ingest.batch import dates_of
from trustream.kafka.admin import distance
from trustream.kafka.cluster import Offsets
from trustream_core.graph.kinds import Kind

SKEW = 60
"""Seconds by which a producer's clock may be ahead."""


class SendTimes:
    """Estimates when records were sent, which is their Kafka time unless that is in the future.

    Such a record was sent between the learner's last complete read of its input and now. A forget
    is given now, and any other event that earlier time, so that no event which was sent before a
    forget is dated after it.
    """

    def __init__(self) -> None:
        self._read_until = 0.0
        """Every record that was written before this time has been read."""
        self._awaited: tuple[Offsets, float] | None = None

    def note_ends(self, read: Offsets, ends: Offsets, asked: float) -> None:
        """Note that the input is `read` so far, and had these `ends` after the time `asked`."""
        if self._awaited and not distance(read, self._awaited[0]):
            self._read_until, self._awaited = self._awaited[1], None
        if distance(read, ends):
            self._awaited = self._awaited or (ends, asked)
        else:
            self._read_until, self._awaited = asked, None

    def bound(self, batch: pl.DataFrame, kafka_times: NDArray[np.float64]) -> pl.DataFrame:
        """Set `effective_ts` for each event that is dated later than its record was sent.

        `kafka_times[place]` is the Kafka time of an event's record.
        """
        now, stamps = time.time(), kafka_times[batch["place"].to_numpy()]
        is_stamped = (stamps > 0) & (stamps <= now + SKEW)
        dates, is_forget = dates_of(batch).to_numpy(), batch["kind"].to_numpy() == Kind.FORGET.value
        latest = np.where(is_stamped, np.minimum(stamps, now), now)
        is_wrong = ~(dates <= latest + SKEW) | (is_forget & (dates <= 0))
        if not is_wrong.any():
            return batch
        sent = pl.Series(np.where(is_stamped | is_forget, latest, self._read_until))
        bounded = sent.zip_with(pl.Series(is_wrong), batch["effective_ts"])
        return batch.with_columns(effective_ts=bounded)
