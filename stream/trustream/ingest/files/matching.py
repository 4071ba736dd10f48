"""Which of the `[[sources]]`, if any, a log's records come from."""

from collections.abc import Callable, Sequence
from pathlib import PurePath
from typing import NamedTuple

from trustream.errors import UsageError
from trustream.ingest.reading import Reading, Scale
from trustream.settings.mapping import Source

NO_SOURCE = "none"
WAY_OUT = f"Choose with --source TOPIC or its number, or give --source {NO_SOURCE}."


class Guide(NamedTuple):
    """All that is known about a log before it is read."""

    name: str
    reading: Reading
    sources: Sequence[Source] = ()
    earlier_scale: Scale | None = None
    of_users: bool = False

    @property
    def may_be_mapped(self) -> bool:
        reading = self.reading
        if reading.source:
            return reading.source != NO_SOURCE
        return bool(self.sources) and not (reading.columns or reading.edge_type)

    def source(
        self, fits: Callable[[Source], bool], *, is_ours: bool, rivals: Callable[[Source], bool]
    ) -> Source | None:
        """The mapping for the log. `is_ours` if it has our own fields.

        `rivals` says whether a source that fits such a log as well could read it another way.
        """
        sources = [s for s in self.sources if s.maps_fields or s.decoder]
        if self.reading.source:
            chosen = named(self.sources, self.reading.source)
            return self._with_flags(_fitted(chosen, fits) or chosen) if chosen in sources else None
        fitting = {source: form for source in sources if (form := _fitted(source, fits))}
        stem = f"{PurePath(self.name).name}."
        namesakes = [s for s in fitting if s.topic and stem.startswith(f"{s.topic}.")]
        if namesakes:
            return self._with_flags(fitting[max(namesakes, key=lambda s: len(s.topic or ""))])
        forms = {form.model_copy(update={"topic": None}) for form in fitting.values()}
        if len(forms) > 1 or (is_ours and any(map(rivals, forms))):
            names = [f"the source {label(self.sources, source)}" for source in fitting]
            both = " and ".join([*names, "our own format"] if is_ours else names)
            raise UsageError(f"it fits {both}. {WAY_OUT}")
        if forms:
            return self._with_flags(forms.pop())
        if is_ours or not sources:
            return None
        if len(sources) > 1:
            raise UsageError(f"it has the fields of none of the [[sources]]. {WAY_OUT}")
        return self._with_flags(sources[0])  # reading it will tell what is missing

    def _with_flags(self, source: Source) -> Source:
        """Flags outrank the settings file."""
        reading = self.reading
        if reading.time_format:
            source = source.model_copy(update={"time_format": reading.time_format})
        if reading.scale and source.rating:
            scale = {"trust_min": reading.trust_min, "distrust_max": reading.distrust_max}
            source = source.model_copy(update={"sign": source.rating.model_copy(update=scale)})
        return source


def named(sources: Sequence[Source], name: str) -> Source:
    """The source with this topic, or at this place in the settings, counting from 1."""
    known = {str(number): source for number, source in enumerate(sources, 1)}
    known |= {source.topic: source for source in sources if source.topic}
    if name not in known:
        choices = ", ".join(label(sources, source) for source in sources) or "none"
        raise UsageError(f"--source {name} is not among the [[sources]] of --config: {choices}")
    return known[name]


def label(sources: Sequence[Source], source: Source) -> str:
    return source.topic or str(sources.index(source) + 1)


def _fitted(source: Source, fits: Callable[[Source], bool]) -> Source | None:
    """An export of a topic has usually been decoded already."""
    forms = [source]
    if source.decoder and source.topic and source.maps_fields:
        forms.insert(0, source.model_copy(update={"decoder": None}))
    return next(filter(fits, forms), None)
