"""What an engine had learned at one moment, before the slow work of making a state of it."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from trustream.engine.erasures import Erasures
from trustream.engine.state import GraphView, State
from trustream.engine.users import Attributes, Names
from trustream_core.graph import links


class ReservedBuffer:
    """Memory that has been written to. The first write to a page takes longer than a copy."""

    def __init__(self, words: int = 0) -> None:
        self._free = np.ones(words, np.uint32)

    def copy(self, table: NDArray[np.uint32]) -> NDArray[np.uint32]:
        if table.size > len(self._free):
            return table.copy()
        taken, self._free = np.split(self._free, [table.size])
        taken[:] = table.ravel()
        return taken.reshape(table.shape)


@dataclass(frozen=True)
class Capture:
    """It reads the engine's own tables, until it is `detached`."""

    facts: dict[str, Any]
    names: Names
    attributes: Attributes
    erasures: Erasures
    link_slots: NDArray[np.uint32]
    signs: dict[str, NDArray[Any]]

    @property
    def words(self) -> int:
        """The room that it takes."""
        return self.link_slots.size + sum(array.size for array in self.signs.values())

    def detached(self, room: ReservedBuffer | None = None) -> Self:
        """A copy that any thread may read while the engine goes on."""
        copy = (room or ReservedBuffer()).copy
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
        """It holds nothing of forgotten users but a keyed hash."""
        graph, signs = self.view(), self.signs
        if retired := self.names.retired:
            by_user = signs["records"].reshape(-1, 2, signs["records"].shape[1])
            signs = signs | {
                "records": np.delete(by_user, retired, 0).reshape(-1, by_user.shape[2])
            }
        erasure_facts, erasures = self.erasures.export()
        return State(
            facts=self.facts | {"erasures": erasure_facts},
            arrays={"pairs": graph.pairs, "relations": graph.relations, **signs},
            frames={"users": graph.users, "erasures": erasures},
        )
