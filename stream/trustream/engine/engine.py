"""The engine: it takes a batch through users, links and the sign model, in that order."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from trustream.codec.batch import ATTRIBUTES, PREDICTIONS, Fault
from trustream.engine import outcome
from trustream.engine.attributes import Attributes
from trustream.engine.erasures import Erasures
from trustream.engine.events import FORGET, QUERY, Events, Link
from trustream.engine.machine import Machine
from trustream.engine.names import Names
from trustream.engine.state import State
from trustream.engine.view import GraphView
from trustream.errors import UsageError
from trustream.records import Trust
from trustream.settings import Settings
from trustream_core.directory import NOBODY
from trustream_core.kinds import Kind

SEMANTICS = 1
"""Raise this when the same state and events would give other results."""

ROUND = 1 << 16
"""Forgotten users are swept only at multiples of this many events, however batches are cut."""


class Applied(NamedTuple):
    predictions: pl.DataFrame
    refused: list[Fault]
    """Events that would have passed a cap. They are neither answered nor learned."""


@dataclass
class Counts:
    events: int = 0
    predictions: int = 0
    unswept_users: int = 0


class Engine:
    """Any way of cutting a stream into batches gives the same answers. For one thread at a time.

    >>> from trustream.codec.json_events import decode_events
    >>> engine = Engine(Settings())
    >>> events = [b'{"type":"distrust","src":"ann","dst":"bob"}']
    >>> first = engine.apply(decode_events(events, [0]).batch).predictions
    >>> engine.score(["eve"], ["bob"])["p_trust"].item() < first["p_trust"].item()
    True
    """

    def __init__(self, settings: Settings, state: State | None = None) -> None:
        """A new engine, or the one that `state` was exported from, under `settings`."""
        self.settings = settings
        self.keeps_links = _layout(settings)["links"]
        if state:
            _check_layout(settings, state.facts["layout"])
        self._load(state or _empty())

    @property
    def users(self) -> int:
        return self._machine.users.live

    @property
    def links(self) -> int:
        """Pairs with a relation. Those of forgotten users count until they are swept."""
        return self._machine.links.live

    def apply(self, batch: pl.DataFrame) -> Applied:
        """Apply events in order, and answer each trust, distrust and query before learning it."""
        predictions, faults = [], []
        while len(batch):
            room = ROUND - self.counts.events % ROUND
            part, batch = (batch, batch[:0]) if len(batch) <= room else (batch[:room], batch[room:])
            fates, refused = self._step(Events.of(part), part)
            predictions.append(outcome.predictions(part, fates, self.counts.predictions))
            faults += outcome.faults(part, refused, self.settings.caps)
            self.counts.events += len(part)
            self.counts.predictions += len(predictions[-1])
            if self.counts.events % ROUND == 0 and self._needs_sweep():
                self._sweep()
        return Applied(pl.concat(predictions or [PREDICTIONS.to_frame()]), sorted(faults))

    def score(self, src: Any, dst: Any, ts: Any = None) -> pl.DataFrame:
        """The answers to queries for these columns of ids, without `seq`. Changes nothing."""
        schema = {"src": pl.String, "dst": pl.String, "ts": pl.Float64, "id": pl.String}
        pairs = pl.DataFrame({"src": src, "dst": dst, "ts": ts, "id": None}, schema)
        queries = pairs.with_columns(kind=pl.lit(Kind.QUERY, pl.UInt8))
        parts = [
            outcome.predictions(part, self._ask(Events.of(part)), 0)
            for part in queries.iter_slices(ROUND)
        ]
        return pl.concat(parts or [PREDICTIONS.to_frame()]).drop("seq")

    def ask(self, src: Sequence[str], dst: Sequence[str]) -> list[Trust]:
        """`score` for a few pairs, which take less time than a data frame does to make."""
        links = _queries(src, dst)
        return outcome.trusts(links, self._ask(Events.of_links(links)))

    def tell(self, links: list[Link]) -> list[Trust]:
        """`apply` for a few trust, distrust and query events, which get no `seq`."""
        return outcome.trusts(links, self._step(Events.of_links(links))[0])

    def between(self, src: Sequence[str], dst: Sequence[str]) -> NDArray[np.uint32]:
        """The `Relation` bits that stand from each of these users to the other. Changes nothing."""
        return self._ask(Events.of_links(_queries(src, dst)), answers=False)["forward"]

    def knows(self, users: Sequence[str]) -> NDArray[np.bool_]:
        """Whether each of these users has been seen, and not forgotten since."""
        return self._ask(Events.of_links(_queries(users, users)), answers=False)["src"] != NOBODY

    def forgotten_at(self, user: str) -> float:
        """The latest event time of a forget of this user, or minus infinity if there was none."""
        return self._erasures.forgotten_at(user)

    def view(self) -> GraphView:
        return GraphView.of(self.export())

    def export(self) -> State:
        """Everything that was learned, and nothing of forgotten users but a keyed hash."""
        ids = self._names.column()
        kept = ids.is_not_null().to_numpy()
        arrays = self._machine.export(np.append(True, kept[1:]))  # with the prior
        if self.users + 1 < len(kept):
            intact = kept[arrays["pairs"]].all(axis=1)
            arrays["pairs"] = np.cumsum(kept, dtype=np.uint32)[arrays["pairs"][intact]]
            arrays["relations"] = arrays["relations"][intact]
        arrays["pairs"] -= 1  # from rows to positions among the users
        users = ids.to_frame().with_row_index("row").filter(kept)
        users = users.join(self._attributes.latest(), "row", "left", maintain_order="left")
        erasure_facts, erasures = self._erasures.export()
        return State(
            facts={
                "settings": self.settings.of_models(),
                "layout": _layout(self.settings),
                "counts": asdict(self.counts),
                "links": self.links,
                "erasures": erasure_facts,
            },
            arrays=arrays,
            frames={"users": users.drop("row"), "erasures": erasures},
        )

    def copy(self) -> Self:
        """An independent engine. Much quicker than `export`, which can then run elsewhere."""
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        twin.counts = replace(self.counts)
        twin._names, twin._attributes = self._names.copy(), self._attributes.copy()
        twin._erasures, twin._machine = self._erasures.copy(), self._machine.copy()
        return twin

    def __reduce__(self) -> tuple[type[Self], tuple[Settings, State]]:
        return type(self), (self.settings, self.export())

    def _ask(self, queries: Events, *, answers: bool = True) -> NDArray[np.void]:
        return self._machine.run(queries, np.full(len(queries.kinds), answers))

    def _step(
        self, events: Events, attributes: pl.DataFrame | None = None
    ) -> tuple[NDArray[np.void], dict[str, NDArray[Any]]]:
        """The events' fates, and for each cap, the events that would have passed it."""
        asked, before = events.kinds <= QUERY, self._machine.users
        if barred := self._erasures.bar(events):
            events = events._replace(kinds=events.kinds.copy())
            events.kinds[barred] = QUERY  # which changes nothing

        fates, after = self._machine.run(events, asked), self._machine.users
        if created := after.used - before.used:
            self._names.add(events.ids.at(fates["new"].ravel().nonzero()[0]))
        if forgotten := before.live + created - after.live:
            self._names.retire(
                fates["src"][(events.kinds == FORGET) & (fates["src"] != NOBODY)].tolist()
            )
            self.counts.unswept_users += forgotten
        refused = {"users": fates["too_many_users"], "links": fates["too_many_links"]}
        if attributes is not None:
            cap = self.settings.caps.labels
            refused["labels"] = self._attributes.apply(events.kinds, fates["src"], attributes, cap)
        return fates, refused

    def _needs_sweep(self) -> bool:
        unswept, full = self.counts.unswept_users, self.links >= self.settings.caps.links
        return unswept > 0 and (full or 8 * unswept >= self.users)

    def _sweep(self) -> None:
        """Free the rows and links of forgotten users."""
        self.counts.unswept_users = 0
        state = self.export()
        self._load(replace(state, facts=state.facts | {"links": len(state.arrays["pairs"])}))

    def _load(self, state: State) -> None:
        facts, users = state.facts, state.frames["users"]
        self.counts = Counts(**facts["counts"])
        self._names = Names(users["user"])
        described = pl.any_horizontal(pl.col(*ATTRIBUTES).is_not_null())
        self._attributes = Attributes(users.drop("user").with_row_index("row", 1).filter(described))
        self._erasures = Erasures(facts["erasures"], state.frames["erasures"])
        self._machine = Machine.of(self.settings, self.keeps_links, state)


def _queries(src: Sequence[str], dst: Sequence[str]) -> list[Link]:
    return [(Kind.QUERY, source, target, None) for source, target in zip(src, dst, strict=True)]


def _empty() -> State:
    erasure_facts, erasures = Erasures().export()
    return State(
        facts={"counts": {}, "links": 0, "erasures": erasure_facts},
        arrays={"pairs": np.zeros((0, 2), np.uint32), "relations": np.zeros((0, 2), np.uint8)},
        frames={
            "users": pl.DataFrame(schema={"user": pl.String, **ATTRIBUTES}),
            "erasures": erasures,
        },
    )


def _layout(settings: Settings) -> dict[str, Any]:
    """The settings that decide which tables there are, and how wide."""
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
