"""The sign model as the engine uses it: events in, answers out, and its state by name."""

import copy
from collections.abc import Callable, Mapping
from typing import Any, Self

import jax
import numpy as np
from numpy.typing import NDArray

from trustream.settings import Settings
from trustream_core.kinds import Kind
from trustream_core.signs import default, loop, paper
from trustream_core.signs.model import SignModel

MODELS: dict[str, SignModel] = {"default": default, "paper": paper}

TAUGHT = np.array([{Kind.TRUST: 1, Kind.DISTRUST: -1}.get(kind, 0) for kind in Kind], np.int8)
"""The sign that each kind of event teaches."""


class Signs:
    def __init__(self, settings: Settings, stored: Mapping[str, NDArray[Any]]) -> None:
        """`stored` is what `export` gave. Without records in it, the model is new."""
        self._learner = loop.Learner(MODELS[settings.preset], settings.signs)
        prior = loop.prior(self._learner)
        if "records" in stored:
            leaves = [stored[name] for name in _by_name(prior.shared)]
            shared = jax.tree.unflatten(jax.tree.structure(prior.shared), leaves)
            self._state = loop.build(stored["records"], shared)
        else:
            self._state = loop.build(*prior)

    def add_users(self, first_row: int, seeds: NDArray[np.uint32]) -> None:
        if len(seeds):
            self._state = loop.add_users(self._learner, self._state, first_row, seeds)

    def answer(
        self,
        kinds: NDArray[np.uint8],
        rows: tuple[NDArray[np.uint32], NDArray[np.uint32]],
        signs: tuple[NDArray[np.int8], NDArray[np.int8]],
        times: NDArray[np.float64],
    ) -> Callable[[], loop.Answers]:
        """Predict each event, then learn it as its entry in `kinds`.

        `signs` are what stood before it from its source to its target, and back.
        """
        (standing, reverse), sign = signs, TAUGHT.take(kinds)
        if not self._learner.model.LEARNS_REPEATS:
            sign[sign == standing] = 0
        clock = np.fmax(np.minimum(np.maximum(times, 1), 2**32 - 1), 0)  # NaN becomes 0
        lessons = loop.Events(*rows, sign, reverse, clock)
        self._state, answers = loop.run(self._learner, self._state, lessons)
        return answers

    def export(self, kept: NDArray[np.bool_]) -> dict[str, NDArray[Any]]:
        """The shared state, and the records of the rows that are `kept`."""
        records = np.asarray(self._state.records)[: 2 * len(kept)].compress(kept.repeat(2), axis=0)
        shared = {name: np.array(leaf) for name, leaf in _by_name(self._state.shared).items()}
        return {"records": records, **shared}

    def copy(self, rows: int) -> Self:
        twin = copy.copy(self)
        twin._state = loop.build(np.asarray(self._state.records)[: 2 * rows], self._state.shared)
        return twin


def _by_name(shared: Any) -> dict[str, Any]:
    leaves = jax.tree.leaves_with_path(shared)
    return {f"shared.{jax.tree_util.keystr(p, simple=True, separator='.')}": v for p, v in leaves}
