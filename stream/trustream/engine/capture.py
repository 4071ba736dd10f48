"""Holds what an engine had learned at one moment, for the slow work of making a `State` of it."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from trustream.engine.erasures import Erasures
from trustream.engine.state import GraphView, State
from trustream.engine.users import Attributes, Names
from trustream_core.graph import links


class ReservedBuffer:
    """Memory to copy tables into. It is written ahead, as page faults take longer than a copy."""

    def __init__(self, words: int = 0) -> None:
        self._free = np.ones(words, np.uint32)

    def copy(self, table: NDArray[Any]) -> NDArray[Any]:
        words = table.view(np.uint32).ravel()  # NumPy would copy records field by field
        if len(words) > len(self._free):
            taken = words.copy()
        else:
            taken, self._free = np.split(self._free, [len(words)])
            taken[:] = words
        return taken.view(table.dtype).reshape(table.shape)


@dataclass(frozen=True)
class Capture:
    """An engine's parts at one moment. It reads the engine's own tables until it is `detached`."""

    facts: dict[str, Any]
    names: Names
    attributes: Attributes
    erasures: Erasures
    link_slots: NDArray[np.uint32]
    signs: dict[str, NDArray[Any]]

    @property
    def words(self) -> int:
        """The size of its tables, in 32-bit words."""
        return self.link_slots.size + sum(array.nbytes // 4 for array in self.signs.values())

    def detached(self, buffer: ReservedBuffer | None = None) -> Self:
        """Return a copy that any thread may read while the engine goes on."""
        copy = (buffer or ReservedBuffer()).copy
        signs = self.signs and self.signs | {"records": copy(self.signs["records"])}
        return replace(self, link_slots=copy(self.link_slots), signs=signs)

    def view(self) -> GraphView:
        ids = self.names.column()
        is_user = ids.is_not_null().to_numpy()
        pairs, relations = links.export(self.link_slots)
        if ids.null_count() > 1:
            intact = is_user[pairs].all(axis=1)
            pairs = np.cumsum(is_user, dtype=np.uint32)[pairs[intact]]
            relations = relations[intact]
        pairs -= 1  # from rows to positions among the users
        users = ids.to_frame().with_row_index("row").filter(is_user)
        users = users.join(self.attributes.latest(), "row", "left", maintain_order="left")
        return GraphView(users.drop("row"), pairs, relations)

    def state(self) -> State:
        """Return the state to store, which holds nothing of forgotten users but keyed hashes."""
        graph, signs = self.view(), self.signs
        if retired := self.names.retired:
            records = signs["records"]
            kept = np.delete(records.reshape(-1, 2).view(np.uint32), retired, 0)
            signs = signs | {"records": kept.view(records.dtype).ravel()}
        erasure_facts, erasures = self.erasures.export()
        return State(
            facts=self.facts | {"erasures": erasure_facts},
            arrays={"pairs": graph.pairs, "relations": graph.relations, **signs},
            frames={"users": graph.users, "erasures": erasures},
        )
