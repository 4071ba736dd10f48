"""Comparing the default sign model with the paper's, on any log."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import msgspec
import numpy as np
import polars as pl

from trustream.engine.engine import Engine
from trustream.engine.state import GraphView
from trustream.evaluate import HELD_OUT, Figure, figure
from trustream.ingest.batch import Fault, as_batch
from trustream.observe.scores import ScoreCounts, SignScores, counted
from trustream.settings import Settings
from trustream_core.graph.kinds import Kind
from trustream_core.graph.links import SIGNS

FIGURES = ("auc", "macro_f1", "log_loss", "calibration_error")


class SignComparison(msgspec.Struct, frozen=True):
    links: int
    """How many links were scored in each split."""
    splits: int
    models: dict[str, dict[str, Figure | None]]


class ProgressiveValidation:
    """Scores each model on every link before it learns it, in the log's order, as one split."""

    def __init__(self, settings: Settings, models: Sequence[str]) -> None:
        self._engines = {name: _engine(settings, name) for name in models}
        self._counts = dict.fromkeys(models, ScoreCounts.none())

    def apply(self, batch: pl.DataFrame) -> list[Fault]:
        """Predict and learn a batch. Return the refused events, the same for every model."""
        for name, engine in self._engines.items():
            predictions, refused = engine.apply(batch)
            self._counts[name] = self._counts[name].plus(ScoreCounts.of(counted(predictions)))
        return refused

    def view(self) -> GraphView:
        return next(iter(self._engines.values())).view()

    def comparison(self) -> SignComparison:
        return _comparison({name: [counts.scores()] for name, counts in self._counts.items()})


def held_out(
    view: GraphView, settings: Settings, models: Sequence[str], splits: int
) -> SignComparison:
    """Learn a random 80% of the standing signs once, without times, and score the rest."""
    links = standing_signs(view)
    runs: dict[str, list[SignScores]] = {name: [] for name in models}
    for seed in range(splits):
        shuffled = links[np.random.default_rng(seed).permutation(len(links))]
        cut = int((1 - HELD_OUT) * len(links))
        learned, asked = shuffled[:cut], shuffled[cut:]
        actual = pl.Series(["trust", "distrust"]).gather(asked["kind"])
        for name, scores in runs.items():
            engine = _engine(settings, name)
            engine.apply(learned)
            answers = engine.predict_frame(asked["src"], asked["dst"]).with_columns(actual=actual)
            scores.append(ScoreCounts.of(answers).scores())
    return _comparison(runs)


def standing_signs(view: GraphView) -> pl.DataFrame:
    """Return a batch with each signed link once, so that no repeat leaks a held-out answer."""
    signs = SIGNS[view.relations]
    pair, side = np.nonzero(signs)
    users = view.users["user"]
    columns = {
        "place": np.arange(len(pair), dtype=np.uint64),
        "kind": np.where(signs[pair, side] > 0, Kind.TRUST, Kind.DISTRUST).astype(np.uint8),
        "src": users.gather(view.pairs[pair, side]),
        "dst": users.gather(view.pairs[pair, 1 - side]),
    }
    return as_batch(pl.DataFrame(columns))


def _engine(settings: Settings, preset: str) -> Engine:
    # With profiles on, every model keeps the link table, and so leaves out the same repeats.
    profiles = replace(settings.profiles, enabled=True)
    return Engine(settings.model_copy(update={"preset": preset, "profiles": profiles}))


def _comparison(runs: dict[str, list[SignScores]]) -> SignComparison:
    models = {
        name: {key: _figure(getattr(split, key) for split in splits) for key in FIGURES}
        for name, splits in runs.items()
    }
    first = next(iter(runs.values()))
    return SignComparison(first[0].scored, len(first), models)


def _figure(values: Iterable[float | None]) -> Figure | None:
    defined = [value for value in values if value is not None]
    return figure(defined) if defined else None
