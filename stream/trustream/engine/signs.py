"""The sign model as the engine uses it: sheets in, answers out, and its state by name."""

from collections.abc import Callable, Mapping
from concurrent.futures import Future
from typing import Any, Self

import jax
import numpy as np
from numpy.typing import NDArray

from trustream.engine.relations import Taken
from trustream.pipeline import beside
from trustream.settings import Settings
from trustream_core.blocks import joined
from trustream_core.intake import Sheet
from trustream_core.lessons import ANSWER, learn
from trustream_core.signs import default, loop, packing, paper
from trustream_core.signs.model import SignModel

MODELS: dict[str, SignModel] = {"default": default, "paper": paper}


class Signs:
    _state: loop.Signs
    _learn: jax.stages.Compiled

    def __init__(
        self, learner: loop.Learner, records: NDArray[np.uint32], shared: packing.Bundle
    ) -> None:
        self._learner, self._rows = learner, len(records) // 2
        self._last: Future[NDArray[np.void]] | None = None
        self._adopt(loop.build(records, shared))

    @classmethod
    def of(cls, settings: Settings, stored: Mapping[str, NDArray[Any]]) -> Self:
        """`stored` is what `export` gave. Without records in it, the model is new."""
        learner = loop.Learner(MODELS[settings.preset], settings.signs)
        records, shared = jax.tree.map(np.asarray, loop.prior(learner))
        if "records" in stored:
            records, leaves = stored["records"], [stored[name] for name in _by_name(shared)]
            shared = jax.tree.unflatten(jax.tree.structure(shared), leaves)
        return cls(learner, records, packing.bundle(shared))

    def answer(self, taken: Taken, rows: int) -> Callable[[], NDArray[np.void]]:
        """Start to predict each event and then learn it. `rows` are handed out after the last.

        Returns what waits for an `ANSWER` to each. Many events are left to another thread, so that
        this one can take the next through users and links.
        """
        self._wait()
        if len(taken.sheets) > 1:
            self._last = beside(lambda: self._run(taken, rows))
            return self._last.result
        answers = self._run(taken, rows)
        return lambda: answers

    def export(self) -> dict[str, NDArray[Any]]:
        """The shared state, and a view of the records of every row."""
        self._wait()
        _, layout = loop.prior(self._learner)
        shared = packing.unbundle(layout, jax.tree.map(np.array, self._state.shared))
        return {"records": self._records(), **_by_name(shared)}

    def copy(self) -> Self:
        self._wait()
        return type(self)(self._learner, self._records(), self._state.shared)

    def _run(self, taken: Taken, rows: int) -> NDArray[np.void]:
        if 2 * rows > self._capacity:
            self._adopt(loop.build(self._records(), self._state.shared, 2 * (rows - self._rows)))
        self._rows, answers = rows, []
        for sheet in taken.sheets:
            self._state, words = self._learn(self._state, sheet)
            answers.append(words)
        return joined(answers, len(taken.lines), ANSWER)

    def _wait(self) -> None:
        if self._last:
            self._last.result()
            self._last = None

    def _records(self) -> NDArray[np.uint32]:
        return np.asarray(self._state.records)[: 2 * self._rows]

    def _adopt(self, state: loop.Signs) -> None:
        self._state, self._capacity = state, len(state.records)
        self._learn = learn.compiled(self._learner, state, Sheet.blank())


def _by_name(shared: Any) -> dict[str, Any]:
    leaves = jax.tree.leaves_with_path(shared)
    return {f"shared.{jax.tree_util.keystr(p, simple=True, separator='.')}": v for p, v in leaves}
