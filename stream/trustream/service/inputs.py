"""What the records of the input topics become."""

from collections.abc import Sequence
from functools import cache
from itertools import chain

import polars as pl

from trustream.codec.batch import Decoded, Fault
from trustream.codec.json_events import ENCODER, decode_events
from trustream.codec.results import dead_letter
from trustream.codec.source_records import RecordDecoder
from trustream.errors import UsageError
from trustream.kafka.reader import Polled
from trustream.settings import Settings
from trustream.settings.mapping import Source


def decode(polled: Polled, sources: Sequence[Source]) -> Decoded:
    """An event's place is its index in `polled`. One without a time gets its record's."""
    decoded = _by_topic(polled, _decoders(tuple(sources)))
    batch = decoded.batch
    if batch["ts"].has_nulls():
        times = pl.Series(polled.times[batch["place"].to_numpy()], nan_to_null=True)
        batch = batch.with_columns(batch["ts"].zip_with(batch["ts"].is_not_null(), times))
    return decoded._replace(batch=batch)


@cache
def _decoders(sources: tuple[Source, ...]) -> dict[str, RecordDecoder]:
    return {source.topic: RecordDecoder(source) for source in sources if source.topic}


def _by_topic(polled: Polled, decoders: dict[str, RecordDecoder]) -> Decoded:
    topics = dict.fromkeys(polled.topics if decoders else ())
    readers = {t: decoders[t].decode if t in decoders else decode_events for t in topics}
    if len(readers) <= 1:
        return next(iter(readers.values()), decode_events)(polled.values, range(len(polled)))
    parts = []
    for topic, read in readers.items():
        places = [place for place, other in enumerate(polled.topics) if other == topic]
        parts.append(read([polled.values[place] for place in places], places))
    batches, faults, skipped = zip(*parts, strict=True)
    return Decoded(pl.concat(batches).sort("place"), sorted(chain(*faults)), sum(skipped))


def dead_letters(polled: Polled, faults: list[Fault]) -> list[bytes]:
    letters = (dead_letter(f, polled.origin(f.place), polled.values[f.place]) for f in faults)
    return list(map(ENCODER.encode, letters))


def check_sources(settings: Settings) -> None:
    """Refuse now what would otherwise show with a source's first record."""
    for source in settings.sources:
        if source.topic and source.rating and source.rating.trust_min is None:
            # A file is refused at its end if no rating was negative. A topic has no end.
            raise UsageError(
                f"the source {source.topic} must say which ratings are trust, as in sign ="
                f' {{ field = "{source.rating.field}", trust_min = 4, distrust_max = 2 }}.'
                " For signs, give 1 and -1."
            )
    _decoders(settings.sources)


def unseen_paths(sources: Sequence[Source], topic: str) -> list[str]:
    """Doubts about a source's mapping, from the records that have been decoded."""
    decoder = _decoders(tuple(sources)).get(topic)
    return [f"{topic}: {doubt}" for doubt in decoder.unseen_paths()] if decoder else []
