"""The engine: it takes a batch through users, links and the sign model, in that order."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from trustream.compilation import warn_of_fallbacks
from trustream.engine import migrations
from trustream.engine.capture import Capture
from trustream.engine.clock import Clock
from trustream.engine.erasures import Erasures
from trustream.engine.events import FORGET, IS_ANSWERED, QUERY, Events, Link
from trustream.engine.graph import GraphTables
from trustream.engine.guard import Guard
from trustream.engine.results import PendingAnswers, StepResult, predictions, trusts
from trustream.engine.signs import SignPredictor
from trustream.engine.state import GraphView, State
from trustream.engine.users import Attributes, Names
from trustream.errors import UsageError
from trustream.ingest.batch import ATTRIBUTES, Fault
from trustream.records import Trust
from trustream.settings import Settings
from trustream_core.graph.directory import NOBODY
from trustream_core.graph.kinds import Kind
from trustream_core.runtime.loops import MAX_BATCH

SEMANTICS = 2
"""Raise this when the same state and events give other results. See tests/stored/golden.py."""

ROUND = MAX_BATCH
"""Forgotten users are swept only at multiples of this many events, however batches are cut."""


class Applied(NamedTuple):
    predictions: pl.DataFrame
    refused: list[Fault]
    """Events that would have passed a cap. They are neither answered nor learned."""


@dataclass
class Counters:
    events: int = 0
    predictions: int = 0
    unswept_users: int = 0


class Engine:
    """Applies events, for one thread at a time. Any cut into batches gives the same answers.

    >>> from trustream.ingest.json_events import decode_events
    >>> engine = Engine(Settings())
    >>> events = [b'{"type":"distrust","src":"ann","dst":"bob"}']
    >>> first = engine.apply(decode_events(events, [0]).batch).predictions
    >>> engine.predict_frame(["eve"], ["bob"])["p_trust"].item() < first["p_trust"].item()
    True
    """

    _clock: Clock

    def __init__(
        self, settings: Settings, state: State | None = None, *, upgrade: bool = True
    ) -> None:
        """Make a new engine, or the one that `state` was exported from, under `settings`.

        Without `upgrade`, a state of an earlier release admits events as that release did.
        """
        self.settings, self._guard = settings, Guard()
        self.keeps_links = _layout(settings)["links"]
        if state:
            _check_layout(settings, state.facts["layout"])
            state = migrations.with_present_semantics(state) if upgrade else state
        self._load(state)
        warn_of_fallbacks()

    @property
    def users(self) -> int:
        return self._graph.users.live

    @property
    def links(self) -> int:
        """Pairs with a relation. Those of forgotten users count until they are swept."""
        return self._graph.links.live

    def apply(self, batch: pl.DataFrame) -> Applied:
        """Apply events in order, and answer each trust, distrust and query before learning it."""
        return self.start(batch)()

    def start(self, batch: pl.DataFrame) -> Callable[[], Applied]:
        """Begin an `apply`, and return what waits for its result. Any thread may call that."""
        parts, faults, caps = [], [], self.settings.caps
        while len(batch):
            left = ROUND - self.counts.events % ROUND
            part, batch = (batch, batch[:0]) if len(batch) <= left else (batch[:left], batch[left:])
            events = Events.of(part)
            with self._guard:
                result = self._step(events)
                over_label_cap = self._attributes.apply(result.resolved, part, caps.labels)
                faults += result.faults(part, over_label_cap, caps)
                parts.append((result.answers, part, self.counts.predictions))
                self.counts.events += len(part)
                self.counts.predictions += int(result.resolved["is_answered"].sum())
                if self.counts.events % ROUND == 0:
                    self._sweep()
        return lambda: Applied(predictions(parts), sorted(faults))

    def predict_frame(self, src: Any, dst: Any, ts: Any = None) -> pl.DataFrame:
        """Answer a query for each pair in these columns of ids, without `seq`. Changes nothing."""
        schema = {"src": pl.String, "dst": pl.String, "ts": pl.Float64, "id": pl.String}
        pairs = pl.DataFrame({"src": src, "dst": dst, "ts": ts, "id": None}, schema)
        queries = pairs.with_columns(kind=pl.lit(Kind.QUERY, pl.UInt8), effective_ts=None)
        parts = []
        for part in queries.iter_slices(MAX_BATCH):
            _, times = self._clock.after(events := Events.of(part))
            parts.append((self._query(events._replace(times=times.effective)), part, 0))
        return predictions(parts).drop("seq")

    def predict_pairs(self, src: Sequence[str], dst: Sequence[str]) -> list[Trust]:
        """Like `predict_frame`, but return records, which is quicker for a few pairs."""
        parts = _queries(src, dst, self._clock.now)
        return [t for part in parts for t in trusts(part, self._query(Events.of_links(part))())]

    def learn_pairs(self, links: list[Link]) -> list[Trust]:
        """Like `apply`, for a few trust, distrust and query events. They get no `seq`."""
        events = Events.of_links(links)
        with self._guard:
            result = self._step(events)
        return trusts(links, result.answers())

    def relations_between(self, src: Sequence[str], dst: Sequence[str]) -> NDArray[np.uint32]:
        """Return the `Relation` bits that stand from each `src` to its `dst`. Changes nothing."""
        return self._look_up(src, dst, "forward")

    def knows(self, users: Sequence[str]) -> NDArray[np.bool_]:
        """Return whether each of these users has been seen, and not forgotten since."""
        return self._look_up(users, users, "src") != NOBODY

    def forgets(self, user: str) -> int:
        """Return how often this user has been forgotten."""
        return self._erasures.forgets(user)

    def view(self) -> GraphView:
        return self.capture(signs=False).view()

    def export(self) -> State:
        """Return a copy of everything that was learned."""
        return self.capture().detached().state()

    def capture(self, *, signs: bool = True) -> Capture:
        """Do the quick part of an export, which copies no table. A view needs no `signs`."""
        self._guard.check()
        facts = {
            "settings": self.settings.of_models(),
            "layout": _layout(self.settings),
            "counts": asdict(self.counts),
            "links": self.links,
            "clock": self._clock.export(),
        }
        copies = self._names.copy(), self._attributes.copy(), self._erasures.copy()
        arrays = self._signs.export() if signs else {}
        return Capture(facts, *copies, self._graph.link_slots(), arrays)

    def copy(self) -> Self:
        self._guard.check()
        other = object.__new__(type(self))
        vars(other).update(vars(self))
        other.counts, other._guard = replace(self.counts), Guard()
        other._names, other._attributes = self._names.copy(), self._attributes.copy()
        other._erasures, other._signs = self._erasures.copy(), self._signs.copy()
        other._graph = self._graph.copy()
        return other

    def __reduce__(self) -> tuple[type[Self], tuple[Settings, State]]:
        return type(self), (self.settings, self.export())

    def _step(self, events: Events) -> StepResult:
        """Date the events, make queries of those that a forget bars, and run both kernels."""
        asked, before = IS_ANSWERED.take(events.kinds), self._graph.users
        self._clock, times = self._clock.after(events)
        events = Events(events.kinds, events.ids, times.effective)
        if barred := self._erasures.bar(events, times.against_forgets):
            events = events._replace(kinds=events.kinds.copy())
            events.kinds[barred] = QUERY  # which changes nothing

        result = self._run_kernels(events, asked)
        resolved, after = result.resolved, self._graph.users
        if created := after.used - before.used:
            at, ends = np.array([resolved["new_src"], resolved["new_dst"]]).T.nonzero()
            self._names.add(events.ids.at(at + len(resolved) * ends))
        if forgotten := before.live + created - after.live:
            rows = resolved["src"][events.kinds == FORGET]
            self._names.retired += rows[rows != NOBODY].tolist()
            self.counts.unswept_users += forgotten
        return result

    def _run_kernels(self, events: Events, asked: NDArray[np.bool_] | bool) -> StepResult:
        resolved = self._graph.resolve_events(events, asked)
        return StepResult(resolved, self._signs.answer(resolved, self._graph.users.used))

    def _query(self, queries: Events) -> PendingAnswers:
        with self._guard:
            return self._run_kernels(queries, True).answers

    def _look_up(self, src: Sequence[str], dst: Sequence[str], field: str) -> NDArray[np.uint32]:
        found = [np.zeros(0, np.uint32)]
        for queries in map(Events.of_links, _queries(src, dst)):
            with self._guard:
                found.append(self._graph.resolve_events(queries, False)[field])
        return np.concatenate(found)

    def _sweep(self) -> None:
        """Free the rows and links of forgotten users, if they are many or the links are full."""
        unswept, full = self.counts.unswept_users, self.links >= self.settings.caps.links
        if unswept > 0 and (full or 8 * unswept >= self.users):
            self.counts.unswept_users = 0
            state = self.export()
            self._load(replace(state, facts=state.facts | {"links": len(state.arrays["pairs"])}))

    def _load(self, stored: State | None) -> None:
        state = stored or _empty()
        facts, users = state.facts, state.frames["users"]
        self.counts = Counters(**facts["counts"])
        self._names = Names(users["user"])
        described = pl.any_horizontal(pl.col(*ATTRIBUTES).is_not_null())
        self._attributes = Attributes(users.drop("user").with_row_index("row", 1).filter(described))
        self._clock = migrations.clock_of(facts["clock"])
        self._erasures = Erasures(facts["erasures"], state.frames["erasures"])
        self._graph = GraphTables.of(state, self.keeps_links, self.settings.caps)
        self._signs = SignPredictor.of(self.settings, stored.arrays if stored else None)


def _queries(src: Sequence[str], dst: Sequence[str], time: float | None = None) -> list[list[Link]]:
    """Return a query for each pair, in lists of at most `MAX_BATCH`."""
    links: list[Link] = [(Kind.QUERY, *pair, time) for pair in zip(src, dst, strict=True)]
    return [links[start : start + MAX_BATCH] for start in range(0, len(links), MAX_BATCH)]


def _empty() -> State:
    erasure_facts, erasures = Erasures().export()
    users = pl.DataFrame(schema={"user": pl.String, **ATTRIBUTES})
    return State(
        facts={"counts": {}, "links": 0, "clock": {"dates": []}, "erasures": erasure_facts},
        arrays={"pairs": np.zeros((0, 2), np.uint32), "relations": np.zeros((0, 2), np.uint8)},
        frames={"users": users, "erasures": erasures},
    )


def _layout(settings: Settings) -> dict[str, Any]:
    """Return the settings that decide which tables there are, and how wide."""
    keeps_links = settings.preset != "paper" or settings.profiles.enabled
    return {"preset": settings.preset, "signs.rank": settings.signs.rank, "links": keeps_links}


def _check_layout(settings: Settings, stored: dict[str, Any]) -> None:
    for name, wanted in _layout(settings).items():
        if wanted != stored[name]:
            key = "profiles.enabled" if name == "links" else name
            raise UsageError(
                f"this state was learned with {key} = {stored[name]}, and cannot go on with"
                f" {wanted}. Keep that setting, or replay the events into a new state."
            )
