"""Which of the `[[sources]]`, if any, a log's records come from."""

from collections.abc import Callable, Sequence
from pathlib import PurePath
from typing import NamedTuple

from trustream.errors import UsageError
from trustream.ingest.reading import Reading, Scale
from trustream.settings.mapping import Source

NO_SOURCE = "none"
HOW_TO_CHOOSE = f"Choose with --source TOPIC or its number, or give --source {NO_SOURCE}."
Predicate = Callable[[Source], bool]


class LogContext(NamedTuple):
    """All that is known about a log before it is read."""

    name: str
    reading: Reading
    sources: Sequence[Source] = ()
    earlier_scale: Scale | None = None
    is_users_file: bool = False

    @property
    def may_be_mapped(self) -> bool:
        reading = self.reading
        if reading.source:
            return reading.source != NO_SOURCE
        return bool(self.sources) and not (reading.columns or reading.edge_type)

    def source(self, fits: Predicate, *, is_ours: bool, conflicts: Predicate) -> Source | None:
        """Choose the log's mapping, if any. `is_ours` says that it has trustream's own fields.

        `conflicts` says whether a source that fits such a log as well could read it another way.
        """
        sources = [s for s in self.sources if s.maps_fields or s.decoder]
        if self.reading.source:
            chosen = named(self.sources, self.reading.source)
            if chosen not in sources:
                return None
            return self._with_flags(_fitting_form(chosen, fits) or chosen)
        fitting = {source: form for source in sources if (form := _fitting_form(source, fits))}
        stem = f"{PurePath(self.name).name}."
        by_file_name = [s for s in fitting if s.topic and stem.startswith(f"{s.topic}.")]
        if by_file_name:
            return self._with_flags(fitting[max(by_file_name, key=lambda s: len(s.topic or ""))])
        forms = {form.model_copy(update={"topic": None}) for form in fitting.values()}
        if len(forms) > 1 or (is_ours and any(map(conflicts, forms))):
            names = [f"the source {_display_name(self.sources, source)}" for source in fitting]
            both = " and ".join([*names, "our own format"] if is_ours else names)
            raise UsageError(f"it fits {both}. {HOW_TO_CHOOSE}")
        if forms:
            return self._with_flags(forms.pop())
        if is_ours or not sources:
            return None
        if len(sources) > 1:
            raise UsageError(f"it has the fields of none of the [[sources]]. {HOW_TO_CHOOSE}")
        return self._with_flags(sources[0])  # reading it will tell what is missing

    def _with_flags(self, source: Source) -> Source:
        """Apply the reading options to a source: flags outrank the settings file."""
        reading = self.reading
        if reading.time_format:
            source = source.model_copy(update={"time_format": reading.time_format})
        if reading.scale and source.rating:
            scale = {"trust_min": reading.trust_min, "distrust_max": reading.distrust_max}
            source = source.model_copy(update={"sign": source.rating.model_copy(update=scale)})
        return source


def named(sources: Sequence[Source], name: str) -> Source:
    """Return the source with this topic, or with this number in the settings, counting from 1."""
    known = {str(number): source for number, source in enumerate(sources, 1)}
    known |= {source.topic: source for source in sources if source.topic}
    if name not in known:
        choices = ", ".join(_display_name(sources, source) for source in sources) or "none"
        raise UsageError(f"--source {name} is not among the [[sources]] of --config: {choices}")
    return known[name]


def _display_name(sources: Sequence[Source], source: Source) -> str:
    return source.topic or str(sources.index(source) + 1)


def _fitting_form(source: Source, fits: Predicate) -> Source | None:
    """Return the source if it fits, first without its decoder: exports are mostly decoded."""
    forms = [source]
    if source.decoder and source.topic and source.maps_fields:
        forms.insert(0, source.model_copy(update={"decoder": None}))
    return next(filter(fits, forms), None)
