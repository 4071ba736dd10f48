"""The engine: it takes a batch through users, links and the sign model, in that order."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from trustream.codec.batch import ATTRIBUTES, PREDICTIONS, Fault
from trustream.engine.attributes import Attributes
from trustream.engine.erasures import Erasures
from trustream.engine.events import QUERY, Events
from trustream.engine.outcome import Outcome
from trustream.engine.signs import Signs
from trustream.engine.state import State
from trustream.engine.users import Users
from trustream.engine.view import GraphView
from trustream.errors import UsageError
from trustream.records import Trust
from trustream.settings import Settings
from trustream_core import links
from trustream_core.directory import NOBODY
from trustream_core.kinds import Kind
from trustream_core.table import Table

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

    _links: Table
    _signs: Signs

    def __init__(self, settings: Settings, state: State | None = None) -> None:
        """A new engine, or the one that `state` was exported from, under `settings`."""
        self.settings = settings
        self.keeps_links = _layout(settings)["links"]
        if state:
            _check_layout(settings, state.facts["layout"])
        self._load(state or _empty())

    @property
    def users(self) -> int:
        return len(self._users)

    @property
    def links(self) -> int:
        """Pairs with a relation. Those of forgotten users count until they are swept."""
        return self._links.live

    def apply(self, batch: pl.DataFrame) -> Applied:
        """Apply events in order, and answer each trust, distrust and query before learning it."""
        return self.start(batch)()

    def start(self, batch: pl.DataFrame) -> Callable[[], Applied]:
        """`apply`, but another thread may wait for the answers while this one goes on."""
        parts = []
        while len(batch):
            room = ROUND - self.counts.events % ROUND
            part, batch = (batch, batch[:0]) if len(batch) <= room else (batch[:room], batch[room:])
            outcome = self._step(Events.of(part), part)
            parts.append((outcome, part, self.counts.predictions))
            self.counts.events += len(part)
            self.counts.predictions += len(outcome.answered)
            if self.counts.events % ROUND == 0 and self._needs_sweep():
                self._sweep()

        def finish() -> Applied:
            predictions = [outcome.predictions(part, seq) for outcome, part, seq in parts]
            faults = [
                f for outcome, part, _ in parts for f in outcome.faults(part, self.settings.caps)
            ]
            return Applied(pl.concat(predictions or [PREDICTIONS.to_frame()]), sorted(faults))

        return finish

    def score(self, src: Any, dst: Any, ts: Any = None) -> pl.DataFrame:
        """The answers to queries for these columns of ids, without `seq`. Changes nothing."""
        schema = {"src": pl.String, "dst": pl.String, "ts": pl.Float64, "id": pl.String}
        pairs = pl.DataFrame({"src": src, "dst": dst, "ts": ts, "id": None}, schema)
        queries = pairs.with_columns(kind=pl.lit(Kind.QUERY, pl.UInt8))
        parts = [
            self._step(Events.of(part)).predictions(part, 0) for part in queries.iter_slices(ROUND)
        ]
        return pl.concat(parts or [PREDICTIONS.to_frame()]).drop("seq")

    def ask(self, src: Sequence[str], dst: Sequence[str]) -> list[Trust]:
        """`score` for a few pairs, which take less time than a data frame does to make."""
        return self.tell([Kind.QUERY] * len(src), src, dst, [None] * len(src))

    def tell(
        self,
        kinds: Sequence[Kind],
        src: Sequence[str],
        dst: Sequence[str],
        ts: Sequence[float | None],
    ) -> list[Trust]:
        """`apply` for a few trust, distrust and query events, which get no `seq`."""
        ids = pl.Series("", [*src, *dst], pl.String)
        events = Events(
            np.array(kinds, np.uint8),
            ids.slice(0, len(src)),
            ids.slice(len(src)),
            np.array(ts, float),
        )
        return self._step(events).trusts(src, dst)

    def between(self, src: Any, dst: Any) -> NDArray[np.uint32]:
        """The `Relation` bits that stand from each of these users to the other. Changes nothing."""
        kinds = np.full(len(src), Kind.QUERY, np.uint8)
        src, dst = (pl.Series(column, dtype=pl.String) for column in (src, dst))
        found, _ = self._users.resolve(kinds, src, dst, cap=0)
        self._links, before = links.apply(self._links, kinds, found.src, found.dst, 0)
        return before.forward

    def knows(self, users: Any) -> NDArray[np.bool_]:
        """Whether each of these users has been seen, and not forgotten since."""
        ids = pl.Series(users, dtype=pl.String)
        found, _ = self._users.resolve(np.full(len(ids), Kind.QUERY, np.uint8), ids, ids, cap=0)
        return found.src != NOBODY

    def forgotten_at(self, user: str) -> float:
        """The latest event time of a forget of this user, or minus infinity if there was none."""
        return self._erasures.forgotten_at(user)

    def view(self) -> GraphView:
        return GraphView.of(self.export())

    def export(self) -> State:
        """Everything that was learned, and nothing of forgotten users but a keyed hash."""
        ids = self._users.ids()
        kept = ids.is_not_null().to_numpy()
        with ThreadPoolExecutor(1) as beside:
            signs = beside.submit(self._signs.export, np.append(True, kept[1:]))  # with the prior
            pairs, relations = links.export(self._links)
        if len(self._users) + 1 < len(kept):
            intact = kept[pairs].all(axis=1)
            pairs = np.cumsum(kept, dtype=np.uint32)[pairs[intact]]
            relations = relations[intact]
        pairs -= 1  # from rows to positions among the users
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
            arrays={"pairs": pairs, "relations": relations, **signs.result()},
            frames={"users": users.drop("row"), "erasures": erasures},
        )

    def copy(self) -> Self:
        """An independent engine. Much quicker than `export`, which can then run elsewhere."""
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        twin.counts = replace(self.counts)
        twin._users, twin._attributes = self._users.copy(), self._attributes.copy()
        twin._erasures, twin._signs = self._erasures.copy(), self._signs.copy(self._users.rows)
        twin._links = self._links.copy()
        return twin

    def __reduce__(self) -> tuple[type[Self], tuple[Settings, State]]:
        return type(self), (self.settings, self.export())

    def _step(self, events: Events, attributes: pl.DataFrame | None = None) -> Outcome:
        """An event that is barred or refused goes on as a query, which changes nothing."""
        caps, kinds = self.settings.caps, events.kinds.copy()
        if barred := self._erasures.bar(events):
            kinds[barred] = QUERY

        first_row, users = self._users.rows, self.users
        found, seeds = self._users.resolve(kinds, events.src, events.dst, caps.users)
        self._signs.add_users(first_row, seeds)
        self.counts.unswept_users += users + len(seeds) - self.users
        kinds[found.refused] = QUERY
        refused = {"users": found.refused}
        if attributes is not None:
            refused["labels"] = self._attributes.apply(kinds, found.src, attributes, caps.labels)

        if self.keeps_links:
            self._links, before = links.apply(self._links, kinds, found.src, found.dst, caps.links)
        else:
            before = links.Before.nothing(len(kinds))
        refused["links"] = before.refused

        at = ((events.kinds <= QUERY) & ~(found.refused | before.refused)).nonzero()[0]
        signs = links.SIGNS.take(before.forward[at]), links.SIGNS.take(before.backward[at])
        rows = found.src[at], found.dst[at]
        answers = self._signs.answer(kinds[at], rows, signs, events.times[at])
        return Outcome(at, answers, signs[0], refused)

    def _needs_sweep(self) -> bool:
        unswept, full = self.counts.unswept_users, self.links >= self.settings.caps.links
        return unswept > 0 and (full or 8 * unswept >= self.users)

    def _sweep(self) -> None:
        """Free the rows and links of forgotten users."""
        self.counts.unswept_users = 0
        state = self.export()
        self._load(replace(state, facts=state.facts | {"links": len(state.arrays["pairs"])}))

    def _load(self, state: State) -> None:
        facts, arrays, users = state.facts, state.arrays, state.frames["users"]
        self.counts = Counts(**facts["counts"])
        self._users = Users(users["user"])
        described = pl.any_horizontal(pl.col(*ATTRIBUTES).is_not_null())
        self._attributes = Attributes(users.drop("user").with_row_index("row", 1).filter(described))
        self._erasures = Erasures(facts["erasures"], state.frames["erasures"])
        self._links = links.build(arrays["pairs"] + 1, arrays["relations"], facts["links"])
        self._signs = Signs(self.settings, arrays)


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
