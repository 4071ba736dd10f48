"""The sign model as the engine uses it: lines in, answers out, and its state by name."""

from collections import deque
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from typing import Any, Self

import jax
import numpy as np
from numpy.typing import NDArray

from trustream.settings import Settings
from trustream.threads import DEPTH, beside
from trustream_core.runtime.allocation import on_cpu
from trustream_core.runtime.loops import MAX_BATCH, aligned, copied
from trustream_core.signs import default, loop, packing, paper
from trustream_core.signs.loop import ANSWER, ResolvedBuffer, predict_and_update
from trustream_core.signs.model import SignModel

MODELS: dict[str, SignModel] = {"default": default, "paper": paper}
FEW = 2048
"""Events that are not worth a thread of their own."""


class SignPredictor:
    _state: loop.SignState
    _learn: jax.stages.Compiled

    def __init__(
        self, learner: loop.SignSpec, records: NDArray[np.uint32], shared: packing.Bundle
    ) -> None:
        self._learner, self._rows = learner, len(records) // 2
        self._queued: deque[Future[NDArray[np.void]]] = deque()
        self._sheet, self._answers = (
            ResolvedBuffer.blank(),
            on_cpu(aligned(MAX_BATCH, ANSWER.itemsize // 4)),
        )
        self._adopt(loop.build(records, shared))

    @classmethod
    def of(cls, settings: Settings, stored: Mapping[str, NDArray[Any]]) -> Self:
        """`stored` is what `export` gave. Without records in it, the model is new."""
        learner = loop.SignSpec(MODELS[settings.preset], settings.signs)
        records, shared = jax.tree.map(np.asarray, loop.prior(learner))
        if "records" in stored:
            records, leaves = stored["records"], [stored[name] for name in _by_name(shared)]
            shared = jax.tree.unflatten(jax.tree.structure(shared), leaves)
        return cls(learner, records, packing.bundle(shared))

    def answer(self, lines: NDArray[np.void], rows: int) -> Callable[[], NDArray[np.void]]:
        """Start to predict each event and then learn it. `rows` are handed out after the last.

        Returns what waits for an `ANSWER` to each. Many events are left to another thread, so that
        this one can take the next through users and links.
        """
        if len(lines) <= FEW:
            self._wait()
            answers = self._run(lines, rows)
            return lambda: answers
        self._wait(leaving=DEPTH - 1)
        earlier = list(self._queued)

        def in_turn() -> NDArray[np.void]:
            for run in earlier:
                run.result()
            return self._run(lines, rows)

        self._queued.append(beside(in_turn))
        return self._queued[-1].result

    def export(self) -> dict[str, NDArray[Any]]:
        """The shared state, and a view of the records of every row."""
        self._wait()
        _, layout = loop.prior(self._learner)
        shared = packing.unbundle(layout, jax.tree.map(np.array, self._state.shared))
        return {"records": self._records(), **_by_name(shared)}

    def copy(self) -> Self:
        self._wait()
        return type(self)(self._learner, self._records(), self._state.shared)

    def _run(self, lines: NDArray[np.void], rows: int) -> NDArray[np.void]:
        if 2 * rows > self._capacity:
            self._adopt(loop.build(self._records(), self._state.shared, 2 * (rows - self._rows)))
        self._rows, self._sheet.size[()] = rows, len(lines)
        self._sheet.lines.ravel()[: lines.nbytes // 4] = lines.view(np.uint32)
        self._state, self._answers = self._learn((self._state, self._answers), self._sheet)
        return copied(self._answers, len(lines), ANSWER)

    def _wait(self, leaving: int = 0) -> None:
        """A run that has failed stays in the queue, and so fails all that come after it."""
        while len(self._queued) > leaving:
            self._queued[0].result()
            self._queued.popleft()

    def _records(self) -> NDArray[np.uint32]:
        return np.asarray(self._state.records)[: 2 * self._rows]

    def _adopt(self, state: loop.SignState) -> None:
        self._state, self._capacity = state, len(state.records)
        self._learn = predict_and_update.compiled(
            self._learner, (state, self._answers), self._sheet
        )


def _by_name(shared: Any) -> dict[str, Any]:
    leaves = jax.tree.leaves_with_path(shared)
    return {f"shared.{jax.tree_util.keystr(p, simple=True, separator='.')}": v for p, v in leaves}
