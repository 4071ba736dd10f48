"""Runs the sign model's kernel, and stores its state by name."""

import functools
from collections import deque
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from typing import Any, Self

import jax
import numpy as np
from numpy.typing import NDArray

from trustream.errors import UsageError
from trustream.settings import Settings
from trustream.threads import DEPTH, beside
from trustream_core.runtime.allocation import on_cpu
from trustream_core.runtime.loops import MAX_BATCH, aligned, copied
from trustream_core.signs import default, loop, packing, paper
from trustream_core.signs.model import SignModel

MODELS: dict[str, SignModel] = {"default": default, "paper": paper}
FEW = 2048
"""Events that are not worth a thread of their own."""
SHARED = "shared."
"""How the names of the shared state's arrays begin."""


class SignPredictor:
    """Holds each user's two records, and the state that all users share."""

    _state: loop.SignState
    _predict_and_update: jax.stages.Compiled

    def __init__(self, spec: loop.SignSpec, words: NDArray[Any], shared: packing.Bundle) -> None:
        self._spec, self._rows, self._buffer = spec, len(words) // 2, loop.ResolvedBuffer.blank()
        self._queued: deque[Future[NDArray[np.void]]] = deque()
        self._answers = on_cpu(aligned(MAX_BATCH, len(loop.ANSWER_FIELDS)))
        self._adopt(loop.build(words, shared))

    @classmethod
    def of(cls, settings: Settings, stored: Mapping[str, NDArray[Any]] | None) -> Self:
        """Return a new model, or the one whose `export` gave these arrays."""
        spec = loop.SignSpec(MODELS[settings.preset], settings.signs)
        records, shared = _prior(spec)
        if stored is not None:
            records, shared = _restored(stored, records.dtype, shared)
        return cls(spec, records.view(np.uint32).reshape(len(records), -1), packing.bundle(shared))

    def answer(self, resolved: NDArray[np.void], rows: int) -> Callable[[], NDArray[np.void]]:
        """Start to predict and learn each event, and return what waits for an `ANSWER` to each.

        `rows` counts the directory's rows after these events. A large batch is left to another
        thread, so that this one can take the next through users and links.
        """
        if len(resolved) <= FEW:
            self._wait()
            answers = self._run(resolved, rows)
            return lambda: answers
        self._wait(leaving=DEPTH - 1)
        earlier = list(self._queued)

        def in_turn() -> NDArray[np.void]:
            for run in earlier:
                run.result()
            return self._run(resolved, rows)

        self._queued.append(beside(in_turn))
        return self._queued[-1].result

    def export(self) -> dict[str, NDArray[Any]]:
        """Return the shared arrays, and a view of the `records` whose type names their fields."""
        self._wait()
        records, layout = _prior(self._spec)
        shared = packing.unbundle(layout, jax.tree.map(np.array, self._state.shared))
        return {"records": self._words().view(records.dtype)[:, 0], **_by_name(shared, SHARED)}

    def copy(self) -> Self:
        self._wait()
        return type(self)(self._spec, self._words(), self._state.shared)

    def _run(self, resolved: NDArray[np.void], rows: int) -> NDArray[np.void]:
        if 2 * rows > self._capacity:
            self._adopt(loop.build(self._words(), self._state.shared, 2 * (rows - self._rows)))
        self._rows, self._buffer.size[()] = rows, len(resolved)
        self._buffer.events.ravel()[: resolved.nbytes // 4] = resolved.view(np.uint32)
        self._state, self._answers = self._predict_and_update(
            (self._state, self._answers), self._buffer
        )
        return copied(self._answers, len(resolved), loop.ANSWER)

    def _wait(self, leaving: int = 0) -> None:
        """Wait for the queued runs. One that has failed stays, and so fails all after it."""
        while len(self._queued) > leaving:
            self._queued[0].result()
            self._queued.popleft()

    def _words(self) -> NDArray[np.uint32]:
        return np.asarray(self._state.records)[: 2 * self._rows]

    def _adopt(self, state: loop.SignState) -> None:
        self._state, self._capacity, updated = state, len(state.records), (state, self._answers)
        self._predict_and_update = loop.predict_and_update.compiled(
            self._spec, updated, self._buffer
        )


@functools.cache
def _prior(spec: loop.SignSpec) -> tuple[NDArray[np.void], Any]:
    """Return a new model's two records, which are those of row 0, and its shared state."""
    record, shared = jax.tree.map(np.asarray, loop.prior(spec))
    fields = [(name, field.dtype, field.shape) for name, field in _by_name(record).items()]
    return np.tile(packing.pack(record), 2).view(fields), shared


def _restored(stored: Mapping[str, Any], record: Any, shared: Any) -> tuple[NDArray[np.void], Any]:
    """Return the stored records and shared state, matched by name to the layout of these."""
    records, names = stored["records"], _by_name(shared, SHARED)
    found = _types(records.dtype, {n: a for n, a in stored.items() if n.startswith(SHARED)})
    wanted = _types(record, names)
    if differences := [
        f"{name} is {found.get(name, 'missing')} and should be {wanted.get(name, 'absent')}"
        for name in wanted | found
        if found.get(name) != wanted.get(name)
    ]:
        raise UsageError(
            f"this state does not fit the sign model: {'; '.join(differences)}."
            " Use the release that wrote it, or replay the events into a new state."
        )
    if records.dtype != record:  # `astype` goes by position, so the order is chosen first
        records = records[list(record.names)].astype(record)
    return records, jax.tree.unflatten(jax.tree.structure(shared), [stored[n] for n in names])


def _types(record: Any, arrays: Mapping[str, Any]) -> dict[str, str]:
    """Return the type and shape, such as `float32[8]`, of each field of a record and each array."""
    types = {f"records.{name}": record[name] for name in record.names or ()}
    types |= {name: np.dtype((array.dtype, array.shape)) for name, array in arrays.items()}
    return {name: f"{dtype.base}{list(dtype.shape)}" for name, dtype in types.items()}


def _by_name(tree: Any, prefix: str = "") -> dict[str, Any]:
    leaves = jax.tree.leaves_with_path(tree)
    return {prefix + jax.tree_util.keystr(p, simple=True, separator="."): v for p, v in leaves}
