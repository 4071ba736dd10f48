"""A learned state, ready for look-ups and for more events."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np
import polars as pl

from trustream.engine.state import State
from trustream.errors import UsageError
from trustream.reading import Reading
from trustream.records import Profile, Trust
from trustream.refresh import Refresh, refresh
from trustream.settings import Settings, load_settings
from trustream.storage.logs import read_logs
from trustream.storage.snapshots import Shelf
from trustream_core.kinds import Kind

if TYPE_CHECKING:
    from trustream.engine.engine import Engine


class Model:
    """What `trustream.load` returns, and a replay's `.model`. For one thread at a time.

    >>> model = Model()
    >>> _ = model.apply(pl.DataFrame({"src": ["ann", "eve"], "dst": "bob", "sign": -1}))
    >>> answer = model.predict("joe", "bob")
    >>> answer.src_seen, answer.dst_seen, answer.p_trust < model.predict("joe", "ann").p_trust
    (0, 2, True)
    """

    def __init__(
        self,
        settings: Settings | None = None,
        state: State | None = None,
        profiles: Refresh | None = None,
    ) -> None:
        self.settings = settings or load_settings()
        self.refresh = profiles
        """The last refresh of the profiles, if there was one."""
        self.associations: Sequence[Sequence[str]] = (
            state.facts.get("associations", ()) if state else ()
        )
        """Sets of labels that belong together, beside those of the users."""
        self._state = state

    @cached_property
    def engine(self) -> "Engine":
        from trustream.engine.engine import Engine  # a profile look-up has no need of JAX

        engine, self._state = Engine(self.settings, self._state), None
        return engine

    def predict(self, src: str | int, dst: str | int) -> Trust:
        """Will `src` trust `dst`? An unknown user gets the prior, and nothing is learned."""
        answer = self.predict_many(pl.DataFrame({"src": [str(src)], "dst": [str(dst)]}))
        return msgspec.convert(answer.row(0, named=True), Trust)

    def predict_many(self, pairs: Any, **reading: Any) -> pl.DataFrame:
        """`predict` for each row of a frame with the columns src and dst."""
        queries = _valid_events(pairs, Reading(edge_type="query", order="file", **reading))
        answers = self.engine.score(queries["src"], queries["dst"], queries["ts"])
        return answers.select(Trust.__struct_fields__)

    def apply(self, events: Any, **reading: Any) -> pl.DataFrame:
        """Learn a frame's events in the order given, and return their predictions.

        A bad row raises `UsageError` before anything is learned. `reading` takes the options of
        `Reading`, such as `trust_min`.
        """
        batch = _valid_events(events, Reading(**{"order": "file", **reading}))
        predictions, refused = self.engine.apply(batch)
        if self.refresh and (forgets := batch["kind"] == Kind.FORGET).any():
            self.refresh = self.refresh.without(batch["src"].filter(forgets).to_list())
        if refused:
            place, _, detail = refused[0]
            message = f"{len(refused)} events were refused, the first in row {place}: {detail}"
            warnings.warn(message, stacklevel=2)
        return predictions

    def refresh_profiles(self) -> Refresh:
        """Profile every user anew, starting from the last refresh."""
        self.refresh = refresh(self.engine.view(), self.settings, self.associations, self.refresh)
        return self.refresh

    def profile(self, user: str | int) -> Profile | None:
        """The user's profile as of the last refresh, if they had one."""
        return self.refresh.profile(str(user)) if self.refresh else None

    @property
    def label_embeddings(self) -> dict[str, np.ndarray]:
        """Each label's place among the users' embeddings."""
        return self.refresh.label_embeddings if self.refresh else {}

    def save(self, folder: str | Path) -> None:
        """Write the state that `load` and `--resume` read, in place of any earlier one there."""
        _replace(Shelf(folder, "refresh"), self.refresh.export() if self.refresh else None)
        state = self.engine.export()
        facts = state.facts | {"associations": [list(labels) for labels in self.associations]}
        _replace(Shelf(folder), replace(state, facts=facts))


def load(
    state: str | Path, settings: Mapping[str, Any] | None = None, config: str | Path | None = None
) -> Model:
    """The model in a state folder: a replay's `state`, or a service's `--state`.

    It keeps the settings that it was learned with, but for those in `settings` and `config`.
    """
    shelf = Shelf(state)
    snapshot = shelf.load(_saved(shelf, state)[0])
    chosen = load_settings(settings, config, stored=snapshot.facts["settings"])
    return Model(chosen, snapshot, load_profiles(state))


def load_profiles(state: str | Path) -> Refresh | None:
    """The last refresh in a state folder."""
    _saved(Shelf(state), state)
    stored = Shelf(state, "refresh").newest()
    return Refresh.restore(stored) if stored else None


def _saved(shelf: Shelf, state: str | Path) -> list[int]:
    if not (numbers := shelf.numbers()):
        inner = Path(state, "state")
        hint = f" Did you mean {inner}?" if inner.is_dir() else ""
        raise UsageError(f"{state} holds no saved state.{hint}")
    return numbers


def _valid_events(frame: Any, reading: Reading) -> pl.DataFrame:
    logs = read_logs([frame], reading)
    batch = logs.whole()
    for doubt in logs.doubts:
        warnings.warn(doubt, stacklevel=3)
    return batch


def _replace(shelf: Shelf, state: State | None) -> None:
    earlier = shelf.numbers()
    if state:
        shelf.save(max(earlier, default=0) + 1, state)
    for number in earlier:
        shelf.delete(number)
