"""`Model`, the Python interface to a learned state: look-ups, more events, refreshes and saves."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from trustream.arguments import path_of, reading_of, settings_of, wrong_type
from trustream.engine.state import GraphView, State
from trustream.errors import UsageError
from trustream.ingest.files.logs import Logs
from trustream.ingest.ids import id_text, pair_ids, user_id
from trustream.ingest.reading import Scale
from trustream.lookups.suggestions import DEFAULT_LIMIT, Suggestion, suggest
from trustream.lookups.ties import TieIndex
from trustream.records import Profile, Trust
from trustream.refresh import Refresh, refresh
from trustream.refresh.digests import Associations
from trustream.settings import Settings, load_settings
from trustream.snapshots.saves import check_not_a_service, read_save, write_save
from trustream.threads import Lock, require_pools
from trustream_core.graph.kinds import Kind

if TYPE_CHECKING:
    from trustream.engine.engine import Engine

PICKLED = "settings", "refresh", "associations", "scale"


class Model:
    """What `trustream.load` returns, and a replay's `.model`. Any thread may call it.

    >>> model = Model()
    >>> _ = model.apply(pl.DataFrame({"src": ["ann", "eve"], "dst": "bob", "sign": -1}))
    >>> answer = model.predict("joe", "bob")
    >>> answer.src_seen, answer.dst_seen, answer.p_trust < model.predict("joe", "ann").p_trust
    (0, 2, True)
    """

    def __init__(
        self,
        settings: Settings | Mapping[str, Any] | None = None,
        state: State | None = None,
        profiles: Refresh | None = None,
    ) -> None:
        """Make an empty model, or one from `state`. `settings` takes dotted keys: `signs.rank`."""
        if not isinstance(state, State | None):
            raise wrong_type("state", "an engine's export (trustream.load opens a folder)", state)
        if not isinstance(profiles, Refresh | None):
            raise wrong_type("profiles", "what refresh_profiles returns", profiles)
        if not isinstance(settings, Settings):
            stored = state.facts["settings"] if state else None
            settings = load_settings(settings_of(settings), stored=stored)
        self.settings = settings
        self.refresh = profiles
        """The last refresh of the profiles, if there was one."""
        self.associations: Associations = state.facts.get("associations", ()) if state else ()
        """Sets of labels that belong together, beside those of the users."""
        self.scale: Scale | None = state.facts.get("scale") if state else None
        """The `trust_min` and `distrust_max` with which its logs were last replayed."""
        self._start(state)

    def _start(self, state: State | None) -> None:
        """Set up what a pickle leaves out, because it is valid only in this process."""
        self._state = state
        self._engine: Engine | None = None
        self._index: TieIndex | None = None
        self._change_lock = Lock()
        """Taken first, by whatever changes the model. Look-ups go on while a refresh holds it."""
        self.engine_lock = Lock()
        """Held for any use of the engine, since even a look-up writes to its buffers."""

    def __getstate__(self) -> dict[str, Any]:
        with self.engine_lock.held():
            if self._engine:
                require_pools()
            state = self._engine.export() if self._engine else self._state
            return {name: getattr(self, name) for name in PICKLED} | {"state": state}

    def __setstate__(self, pickled: dict[str, Any]) -> None:
        vars(self).update({name: pickled[name] for name in PICKLED})
        self._start(pickled["state"])

    @property
    def engine(self) -> "Engine":
        """The engine, built on first use. Where there are other threads, hold `engine_lock`."""
        if not self._engine:
            with self.engine_lock.held():
                if not self._engine:
                    require_pools()
                    from trustream.engine.engine import Engine  # a profile look-up needs no JAX

                    self._engine, self._state = Engine(self.settings, self._state), None
        return self._engine

    def predict(self, src: str | int, dst: str | int) -> Trust:
        """Predict whether `src` will trust `dst`, and learn nothing. New users get the prior."""
        src, dst = pair_ids(src, dst)
        with self.engine_lock.held():
            return self.engine.predict_pairs([src], [dst])[0]

    def predict_many(self, pairs: Any, **reading: Any) -> pl.DataFrame:
        """Return what `predict` gives for each row of a frame with the columns src and dst."""
        for name in sorted(reading.keys() & {"edge_type", "order"}):
            raise UsageError(f"predict_many takes no {name}: it answers each row, in order")
        queries = self._valid_events(pairs, reading | {"edge_type": "query"})
        with self.engine_lock.held():
            answers = self.engine.predict_frame(queries["src"], queries["dst"], queries["ts"])
        return answers.select(Trust.__struct_fields__)

    def suggest(self, src: str | int, limit: int = DEFAULT_LIMIT) -> list[Suggestion]:
        """Return people whom `src` may trust, best first. The first call indexes the links.

        >>> model = Model()
        >>> _ = model.apply(pl.DataFrame({"src": ["ann", "bob"], "dst": ["bob", "eve"], "sign": 1}))
        >>> [(each.user, each.mutuals) for each in model.suggest("ann")]
        [('eve', 1)]
        """
        src = user_id(src, "src")
        with self.engine_lock.held():
            if not self._index:
                require_pools()
                # A state that was just loaded already holds the graph.
                view = GraphView.of(self._state) if self._state else self.engine.view()
                self._index = TieIndex(view)
            return suggest(self._index, self.engine, src, limit)

    def apply(self, events: Any, **reading: Any) -> pl.DataFrame:
        """Learn a frame's events in the order given, and return their predictions.

        A bad row raises `UsageError` before anything is learned. `reading` takes the options of
        `Reading`, such as `trust_min`.
        """
        batch = self._valid_events(events, reading)
        with self._change_lock.held(), self.engine_lock.held():
            # These two come first, so that they hold even if Ctrl-C ends the learning.
            if self._index and not self._index.is_outgrown(len(batch)):
                self._index.add_events(batch)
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
        require_pools()
        if save_to:
            check_not_a_service(save_to := path_of(save_to, "save_to"))
        with self._change_lock.held():
            with self.engine_lock.held():
                if save_to:
                    state = self._snapshot()
                    made = self._refresh(GraphView.of(state))
                    write_save(save_to, state, made.export())
                    return made
                view = self.engine.view()
            return self._refresh(view)

    def profile(self, user: str | int) -> Profile | None:
        """Return the user's profile as of the last refresh, if they had one."""
        user = id_text(user, "user")
        if not self.refresh:
            return None
        require_pools("polars")
        return self.refresh.profile(user)

    @property
    def label_embeddings(self) -> dict[str, np.ndarray]:
        """Each label's place among the users' embeddings."""
        return self.refresh.label_embeddings if self.refresh else {}

    def save(self, folder: str | Path) -> None:
        """Write the state that `load` and `--resume` read, in place of any earlier one there.

        A service's `--state` is refused.
        """
        require_pools()
        check_not_a_service(folder := path_of(folder, "folder"))
        with self.engine_lock.held():
            write_save(folder, self._snapshot(), self.refresh.export() if self.refresh else None)

    def _refresh(self, view: GraphView) -> Refresh:
        self.refresh = refresh(view, self.settings, self.associations, self.refresh)
        return self.refresh

    def _snapshot(self) -> State:
        """Return the state to save. It shares the engine's arrays, so hold `engine_lock`."""
        state = self.engine.capture().state()
        ours = {"associations": [list(each) for each in self.associations], "scale": self.scale}
        return replace(state, facts=state.facts | ours)

    def _valid_events(self, frame: Any, options: dict[str, Any]) -> pl.DataFrame:
        require_pools()
        reading = reading_of({"order": "file", **options})
        logs = Logs([frame], reading, self.settings.sources, self.scale)
        batch = logs.whole()
        for message in logs.warnings:
            warnings.warn(message, stacklevel=3)
        return batch


def load(
    state: str | Path, settings: Mapping[str, Any] | None = None, config: str | Path | None = None
) -> Model:
    """Return the model in a state folder: a replay's `state`, or a service's `--state`.

    It keeps the settings that it was learned with, but for those in `settings` and `config`.
    As in a service, a damaged snapshot is passed over with a warning if an older one is intact.
    """
    require_pools("polars")
    overrides, config = settings_of(settings), path_of(config, "config") if config else None
    snapshot, profiles = read_save(path_of(state, "state"))
    chosen = load_settings(overrides, config, stored=snapshot.facts["settings"])
    return Model(chosen, snapshot, Refresh.restore(profiles) if profiles else None)
