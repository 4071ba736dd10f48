"""A learned state, ready for look-ups and for more events."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from trustream.codec.pairs import pair_ids, user_id
from trustream.engine.excerpt import excerpt
from trustream.engine.state import State
from trustream.engine.view import GraphView
from trustream.errors import UsageError
from trustream.reading import Reading, Scale
from trustream.records import Profile, Trust
from trustream.refresh import Refresh, refresh
from trustream.refresh.digests import Associations
from trustream.settings import Settings, load_settings
from trustream.storage.logs import Logs
from trustream.storage.snapshots import Shelf
from trustream.suggest import DEFAULT_LIMIT, Index, Suggestion, suggest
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
        self.associations: Associations = state.facts.get("associations", ()) if state else ()
        """Sets of labels that belong together, beside those of the users."""
        self.scale: Scale | None = state.facts.get("scale") if state else None
        """The `trust_min` and `distrust_max` with which its logs were last replayed."""
        self._state = state
        self._index: Index | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_index": None}  # its hashes hold only in this process

    @cached_property
    def engine(self) -> "Engine":
        from trustream.engine.engine import Engine  # a profile look-up has no need of JAX

        engine, self._state = Engine(self.settings, self._state), None
        return engine

    def predict(self, src: str | int, dst: str | int) -> Trust:
        """Will `src` trust `dst`? An unknown user gets the prior, and nothing is learned."""
        src, dst = pair_ids(src, dst)
        return self.engine.ask([src], [dst])[0]

    def predict_many(self, pairs: Any, **reading: Any) -> pl.DataFrame:
        """`predict` for each row of a frame with the columns src and dst."""
        queries = self._valid_events(pairs, Reading(edge_type="query", order="file", **reading))
        answers = self.engine.score(queries["src"], queries["dst"], queries["ts"])
        return answers.select(Trust.__struct_fields__)

    def suggest(self, src: str | int, limit: int = DEFAULT_LIMIT) -> list[Suggestion]:
        """People whom `src` may trust, best first. The first call indexes the links.

        >>> model = Model()
        >>> _ = model.apply(pl.DataFrame({"src": ["ann", "bob"], "dst": ["bob", "eve"], "sign": 1}))
        >>> [(each.user, each.mutuals) for each in model.suggest("ann")]
        [('eve', 1)]
        """
        if not self._index:
            # A state that was just loaded already holds the graph.
            self._index = Index(GraphView.of(self._state) if self._state else self.engine.view())
        return suggest(self._index, self.engine, user_id(src, "src"), limit)

    def apply(self, events: Any, **reading: Any) -> pl.DataFrame:
        """Learn a frame's events in the order given, and return their predictions.

        A bad row raises `UsageError` before anything is learned. `reading` takes the options of
        `Reading`, such as `trust_min`.
        """
        batch = self._valid_events(events, Reading(**{"order": "file", **reading}))
        # These two come first, so that they hold even if Ctrl-C ends the learning.
        if self._index and not self._index.is_outgrown(len(batch)):
            self._index.note(batch)
        else:
            self._index = None
        if self.refresh and (forgets := batch["kind"] == Kind.FORGET).any():
            self.refresh = self.refresh.without(batch["src"].filter(forgets).to_list())
        predictions, refused = self.engine.apply(batch)
        if refused:
            place, _, detail = refused[0]
            message = f"{len(refused)} events were refused, the first in row {place}: {detail}"
            warnings.warn(message, stacklevel=2)
        return predictions

    def refresh_profiles(self, save_to: str | Path | None = None) -> Refresh:
        """Profile every user anew, starting from the last refresh.

        `save_to` also does what `save` does, from the same export of the engine.
        """
        view = self._save(save_to) if save_to else self.engine.view()
        self.refresh = refresh(view, self.settings, self.associations, self.refresh)
        if save_to:
            self._save_profiles(save_to)
        return self.refresh

    def profile(self, user: str | int) -> Profile | None:
        """The user's profile as of the last refresh, if they had one."""
        return self.refresh.profile(str(user)) if self.refresh else None

    @property
    def label_embeddings(self) -> dict[str, np.ndarray]:
        """Each label's place among the users' embeddings."""
        return self.refresh.label_embeddings if self.refresh else {}

    def save(self, folder: str | Path) -> None:
        """Write the state that `load` and `--resume` read, in place of any earlier one there.

        A service's `--state` is refused.
        """
        self._save(folder)

    def _save(self, folder: str | Path) -> GraphView:
        """Returns the graph that was saved."""
        shelf = Shelf(folder)
        if (label := shelf.newest_label()) and "service" in label.facts:
            raise UsageError(
                f"{folder} is the --state of a service, which cannot go on without its snapshots."
                " Save to another folder."
            )
        # First, so that a failure cannot leave the profile of a user whom the state has forgotten.
        self._save_profiles(folder)
        state = self.engine.capture().state()  # with no copy of the records
        ours = {"associations": [list(each) for each in self.associations], "scale": self.scale}
        _replace(shelf, replace(state, facts=state.facts | ours))
        return GraphView.of(state)

    def _save_profiles(self, folder: str | Path) -> None:
        _replace(Shelf(folder, "refresh"), self.refresh.export() if self.refresh else None)

    def _valid_events(self, frame: Any, reading: Reading) -> pl.DataFrame:
        logs = Logs([frame], reading, self.settings.sources, self.scale)
        batch = logs.whole()
        for doubt in logs.doubts:
            warnings.warn(doubt, stacklevel=3)
        return batch


def load(
    state: str | Path, settings: Mapping[str, Any] | None = None, config: str | Path | None = None
) -> Model:
    """The model in a state folder: a replay's `state`, or a service's `--state`.

    It keeps the settings that it was learned with, but for those in `settings` and `config`.
    As in a service, a damaged snapshot is passed over with a warning if an older one is intact.
    """
    snapshot = newest_snapshot(state)
    chosen = load_settings(settings, config, stored=snapshot.facts["settings"])
    return Model(chosen, snapshot, load_profiles(state))


def signs_of(snapshot: State, only: list[str] | None = None) -> Model:
    """For one look-up: the model without its profiles, and perhaps of `only` a few users."""
    settings = load_settings(stored=snapshot.facts["settings"])
    return Model(settings, excerpt(snapshot, only) if only else snapshot)


def load_profiles(state: str | Path) -> Refresh | None:
    """The last refresh in a state folder."""
    if not Shelf(state).numbers():
        raise _nothing_saved(state)
    stored = Shelf(state, "refresh").newest()
    return Refresh.restore(stored) if stored else None


def newest_snapshot(state: str | Path) -> State:
    if not (snapshot := Shelf(state).newest()):
        raise _nothing_saved(state)
    return snapshot


def _nothing_saved(state: str | Path) -> UsageError:
    inner = Path(state, "state")
    hint = f" Did you mean {inner}?" if inner.is_dir() else ""
    return UsageError(f"{state} holds no saved state.{hint}")


def _replace(shelf: Shelf, state: State | None) -> None:
    earlier = shelf.numbers()
    if state:
        shelf.save(max(earlier, default=0) + 1, state)
    for number in earlier:
        shelf.delete(number)
