"""The sign model as a River classifier."""

from collections.abc import Mapping
from typing import Any

import msgspec
import numpy as np
import polars as pl
from river import base
from river.utils.dataframe import into_frame, to_native_frame, to_native_series

from trustream.codec.json_events import decode_events
from trustream.errors import UsageError
from trustream.model import Model
from trustream.records import LinkEvent
from trustream.settings import Preset, load_settings, with_flags

FEATURES = ("src", "dst", "ts")
TYPES = {True: "trust", "trust": "trust", False: "distrust", -1: "distrust", "distrust": "distrust"}

_ENCODER = msgspec.json.Encoder(
    enc_hook=lambda value: value.item() if isinstance(value, np.number) else str(value)
)


class SignClassifier(base.Classifier):
    """Predicts whether a link is trust (True) or distrust (False).

    A sample has the features `src`, `dst` and optionally `ts`. Any others are ignored.

    Parameters
    ----------
    preset
        `paper` for the model as published.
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
        self._model = Model(load_settings(with_flags(settings, preset)))

    def learn_one(self, x: dict[Any, Any], y: Any) -> None:
        self._model.engine.apply(_event(_type(y), x))

    def predict_proba_one(self, x: dict[Any, Any], **_: Any) -> dict[Any, float]:
        p_trust = self._ask(x)["p_trust"][0]
        return {False: 1 - p_trust, True: p_trust}

    def predict_one(self, x: dict[Any, Any], **_: Any) -> bool:
        """Decided by the tracked threshold, which is seldom one half."""
        return self._ask(x)["predicted"][0] == "trust"

    def learn_many(self, X: Any, y: Any) -> None:  # noqa: N803
        self._model.apply(_features(X).with_columns(type=pl.Series(map(_type, y), dtype=pl.String)))

    def predict_proba_many(self, X: Any) -> Any:  # noqa: N803
        p_trust = self._model.predict_many(_features(X))["p_trust"].to_numpy().astype(float)
        return to_native_frame({False: 1 - p_trust, True: p_trust}, like=into_frame(X))

    def predict_many(self, X: Any) -> Any:  # noqa: N803
        predicted = self._model.predict_many(_features(X))["predicted"] == "trust"
        return to_native_series(predicted.to_numpy(), name=None, like=into_frame(X))

    def _ask(self, x: dict[Any, Any]) -> pl.DataFrame:
        query = _event("query", x)
        return self._model.engine.score(query["src"], query["dst"], query["ts"])


def _type(y: Any) -> str:
    if y not in TYPES:
        raise UsageError(f"a label is True, False, 1, 0, -1, 'trust' or 'distrust', not {y!r}")
    return TYPES[y]


def _event(type: str, x: dict[Any, Any]) -> pl.DataFrame:
    batch, faults, _ = decode_events([_ENCODER.encode(LinkEvent(type, *map(x.get, FEATURES)))], [0])
    if faults:
        raise UsageError(faults[0].detail)
    return batch


def _features(samples: Any) -> pl.DataFrame:
    frame = into_frame(samples)
    return frame.select(name for name in FEATURES if name in frame.columns).to_polars()
