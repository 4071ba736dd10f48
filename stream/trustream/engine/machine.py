"""The compiled tables, and the kernel that takes them through events."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Self

import jax
import numpy as np
from numpy.typing import NDArray

from trustream.engine.events import Events, encoded
from trustream.engine.state import State
from trustream.settings import Settings
from trustream_core import directory, hashing, links
from trustream_core.advance import FATE, Block, Design, Tables, advance
from trustream_core.blocks import BLOCK
from trustream_core.signs import default, loop, packing, paper
from trustream_core.signs.model import SignModel

MODELS: dict[str, SignModel] = {"default": default, "paper": paper}
IDS_AT_ONCE = 1 << 18


class Machine:
    """Each table always has room for one more block, so a query never waits for one to grow."""

    _tables: Tables
    _advance: jax.stages.Compiled
    _most_records: int

    def __init__(self, design: Design, secret: hashing.Secret, tables: Tables) -> None:
        self._design, self._secret, self._block = design, secret, Block.blank()
        self._take(tables)
        self._count()

    @classmethod
    def of(cls, settings: Settings, keeps_links: bool, state: State) -> Self:
        """Without records in `state`, the sign model is new."""
        learner, arrays = loop.Learner(MODELS[settings.preset], settings.signs), state.arrays
        records, shared = jax.tree.map(np.asarray, loop.prior(learner))
        if "records" in arrays:
            leaves = [arrays[name] for name in _by_name(shared)]
            records, shared = (
                arrays["records"],
                jax.tree.unflatten(jax.tree.structure(shared), leaves),
            )
        users, secret = state.frames["users"]["user"], hashing.new_secret()
        parts = (users[at : at + IDS_AT_ONCE] for at in range(0, len(users) + 1, IDS_AT_ONCE))
        keys = np.concatenate([hashing.keys_of(secret, encoded(part)) for part in parts])
        pairs = arrays["pairs"] + 1, arrays["relations"], state.facts["links"]
        tables = Tables(
            directory.build(keys, settings.caps.users),
            links.build(*pairs, settings.caps.links),
            loop.build(records, packing.bundle(shared)),
        )
        return cls(Design(learner, keeps_links), secret, tables)

    def run(self, events: Events, asked: NDArray[np.bool_]) -> NDArray[np.void]:
        """Each event's `FATE`."""
        block, fates = self._block, np.empty((len(asked), FATE.itemsize // 4), np.uint32)
        clock = np.fmax(np.minimum(np.maximum(events.times, 1), 2**32 - 1), 0)  # NaN becomes 0
        for start in range(0, len(asked), BLOCK):
            count = min(len(asked) - start, BLOCK)
            some = slice(start, start + count)
            block.kinds[:count], block.asked[:count] = events.kinds[some], asked[some]
            block.times[:count] = clock[some]
            block.page.fill(events.ids, 2 * some.start, 2 * some.stop)
            self._tables, words = self._advance(self._tables, self._secret, block)
            fates[some] = np.asarray(words)[:count]
            self._count()
        return np.frombuffer(fates, FATE)

    def export(self, kept: NDArray[np.bool_]) -> dict[str, NDArray[Any]]:
        """The shared state, the records of the rows that are `kept`, and all links."""
        with ThreadPoolExecutor(1) as beside:
            records = beside.submit(self._records().compress, kept.repeat(2), axis=0)
            pairs, relations = links.export(self._tables.links)
        bundle = jax.tree.map(np.array, self._tables.signs.shared)
        shared = _by_name(packing.unbundle(loop.prior(self._design.learner)[1], bundle))
        return {"pairs": pairs, "relations": relations, "records": records.result(), **shared}

    def copy(self) -> Self:
        users, pairs, signs = self._tables
        tables = Tables(users.copy(), pairs.copy(), loop.build(self._records(), signs.shared))
        return type(self)(self._design, self._secret, tables)

    def _records(self) -> NDArray[np.uint32]:
        return np.asarray(self._tables.signs.records)[: 2 * self.users.used]

    def _count(self) -> None:
        """Note how full the tables are, and replace those that have no room."""
        users, pairs, signs = self._tables
        self.users, self.links = users.tally(), pairs.tally()
        if not self.users.fits(hashing.PAGE):
            self._take(self._tables._replace(users=directory.grown(users, self.users)))
        if not self.links.fits(BLOCK):
            self._take(self._tables._replace(links=links.grown(pairs, self.links)))
        if 2 * self.users.used + loop.ROOM > self._most_records:
            self._take(self._tables._replace(signs=loop.build(self._records(), signs.shared)))

    def _take(self, tables: Tables) -> None:
        self._tables, self._most_records = tables, len(tables.signs.records)
        self._advance = advance.compiled(self._design, tables, self._secret, self._block)


def _by_name(shared: Any) -> Mapping[str, Any]:
    leaves = jax.tree.leaves_with_path(shared)
    return {f"shared.{jax.tree_util.keystr(p, simple=True, separator='.')}": v for p, v in leaves}
