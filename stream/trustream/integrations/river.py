"""The sign model as a River classifier."""

import math
import re
from collections.abc import Mapping
from typing import Any

import polars as pl
from river import base
from river.utils.dataframe import into_frame, to_native_frame, to_native_series

from trustream.arguments import listed, settings_of, wrong_type
from trustream.engine.events import Link
from trustream.engine.signs import FEW
from trustream.errors import UsageError
from trustream.ingest.checks import NO_TIME
from trustream.ingest.ids import NO_ID, has_id_type, pair_ids
from trustream.ingest.times import SCALE_ENDS, to_seconds
from trustream.model import Model
from trustream.records import Trust
from trustream.settings import Preset, with_flags
from trustream.threads import lost_pools, require_pools, without_compiling
from trustream_core.graph.kinds import Kind

FEATURES = ("src", "dst", "ts")
KINDS = dict.fromkeys([True, "trust"], Kind.TRUST) | dict.fromkeys(
    [False, -1, "distrust"], Kind.DISTRUST
)
MAX_PENDING = 4096
NUMBER = re.compile(r"-?[0-9]+(\.[0-9]*)?(e[+-]?[0-9]+)?")


class SignClassifier(base.Classifier):
    """Predicts whether a link is trust (True) or distrust (False).

    A sample has the features `src`, `dst` and optionally `ts`. Any others are ignored.

    Parameters
    ----------
    preset
        `paper` for the paper's model.
    settings
        Dotted keys, as in `{"signs.rank": 16}`.

    Examples
    --------
    >>> from river import evaluate, metrics
    >>> ratings = [({"src": n, "dst": f"shop{n % 4}"}, n % 4 > 0) for n in range(100)]
    >>> evaluate.progressive_val_score(ratings, SignClassifier(), metrics.Accuracy())
    Accuracy: 97.00%
    """

    def __init__(
        self, preset: Preset | None = None, settings: Mapping[str, Any] | None = None
    ) -> None:
        self.preset = preset
        self.settings = settings
        self._model = Model(with_flags(settings_of(settings), preset))
        self._pending: list[Link] = []

    def learn_one(self, x: dict[Any, Any], y: Any) -> None:
        # It goes to the engine with the next prediction, as one call takes as long as two events.
        link = _link(_kind(y), x)
        with self._model.engine_lock.held():
            self._pending.append(link)
            if len(self._pending) >= MAX_PENDING:
                self._apply_pending()

    def predict_proba_one(self, x: dict[Any, Any], **_: Any) -> dict[Any, float]:
        p_trust = self._predict(x).p_trust
        return {False: 1 - p_trust, True: p_trust}

    def predict_one(self, x: dict[Any, Any], **_: Any) -> bool:
        """Predict by the tracked threshold, which is seldom one half."""
        return self._predict(x).predicted == "trust"

    def learn_many(self, X: Any, y: Any) -> None:  # noqa: N803
        features, labels = _features(X), listed(y, "y", "a series or a list of labels")
        if len(labels) != len(features):
            raise UsageError(f"X has {len(features)} rows, and y has {len(labels)}")
        types = pl.Series([_kind(label).name for label in labels], dtype=pl.String)
        self._flushed().apply(features.with_columns(type=types))

    def predict_proba_many(self, X: Any) -> Any:  # noqa: N803
        p_trust = self._flushed().predict_many(_features(X))["p_trust"].to_numpy().astype(float)
        return to_native_frame({False: 1 - p_trust, True: p_trust}, like=into_frame(X))

    def predict_many(self, X: Any) -> Any:  # noqa: N803
        predicted = self._flushed().predict_many(_features(X))["predicted"] == "trust"
        return to_native_series(predicted.to_numpy(), name=None, like=into_frame(X))

    def _predict(self, x: dict[Any, Any]) -> Trust:
        query = _link(Kind.QUERY, x)
        with self._model.engine_lock.held():
            self._pending.append(query)
            return self._apply_pending()[-1]

    def _flushed(self) -> Model:
        with self._model.engine_lock.held():
            if self._pending:
                self._apply_pending()
        return self._model

    def _apply_pending(self) -> list[Trust]:
        engine, links, self._pending = self._model.engine, self._pending, []
        if not lost_pools:
            return engine.learn_pairs(links)
        with without_compiling():  # which holds only in this thread, where few events stay
            parts = (links[start : start + FEW] for start in range(0, len(links), FEW))
            return [trust for part in parts for trust in engine.learn_pairs(part)]


def _kind(y: Any) -> Kind:
    try:
        return KINDS[y]
    except (KeyError, TypeError):
        raise UsageError(
            f"a label is True, False, 1, 0, -1, 'trust' or 'distrust', not {y!r:.80}"
        ) from None


def _link(kind: Kind, x: dict[Any, Any]) -> Link:
    if not hasattr(x, "get"):
        raise wrong_type("a sample", "a dictionary with src and dst", x)
    for end in ("src", "dst"):
        if not has_id_type(x.get(end)):
            raise UsageError(f"{end} {NO_ID}")
    return kind, *pair_ids(x["src"], x["dst"]), _seconds(x.get("ts"))


def _seconds(time: Any) -> float | None:
    if time is None or (isinstance(time, int | float) and not abs(time) >= SCALE_ENDS[0]):
        return time
    if lost_pools and not NUMBER.fullmatch(str(time)):
        require_pools("polars")
    seconds = to_seconds(pl.Series([str(time)])).item()
    if seconds is not None and not math.isfinite(seconds):
        raise UsageError(f"{time!r:.80} {NO_TIME}")
    return seconds


def _features(samples: Any) -> pl.DataFrame:
    require_pools()
    try:
        frame = into_frame(samples)
    except TypeError:
        raise wrong_type("X", "a data frame", samples) from None
    return frame.select(name for name in FEATURES if name in frame.columns).to_polars()
