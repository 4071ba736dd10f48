"""What an engine had learned at one moment, before the slow work of making a state of it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trustream.engine.attributes import Attributes
from trustream.engine.erasures import Erasures
from trustream.engine.names import Names
from trustream.engine.state import State
from trustream.engine.view import GraphView
from trustream_core import links


@dataclass
class Capture:
    """Any thread may ask for its `view` or its `state`, once, while the engine goes on."""

    facts: dict[str, Any]
    names: Names
    attributes: Attributes
    erasures: Erasures
    entries: NDArray[np.uint32]  # of the link table
    signs: dict[str, NDArray[Any]]

    def view(self) -> GraphView:
        ids = self.names.column()
        is_user = ids.is_not_null().to_numpy()
        pairs, relations = links.unpacked(self.entries)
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
