"""The counts behind the report, against scikit-learn on the predictions themselves."""

import pickle
from datetime import datetime
from itertools import pairwise

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics
from sklearn.calibration import calibration_curve

from trustream.ingest.batch import PREDICTIONS
from trustream.observe.quality import RunQuality, WindowQuality
from trustream.report.trust import calibration, evidence, precision_recall, timeline


def made_up(count):
    """Calibrated predictions, surer with more evidence. Some are queries, and some repeats."""
    random = np.random.default_rng(0)
    src_seen, dst_seen = (200 * random.random((2, count)) ** 4).astype(int)
    p_trust = 1 / (1 + np.exp(-random.normal(1, 0.5 + np.log1p(dst_seen) / 2)))
    signs = pl.Series(["distrust", "trust", None])
    actual = np.where(random.random(count) < 0.1, 2, random.random(count) < p_trust)
    columns = {
        "src": "ann",
        "dst": "bob",
        "p_trust": p_trust,
        "predicted": signs[(p_trust > 0.6).astype(int)],
        "threshold": np.linspace(0.5, 0.7, count),
        "actual": signs[actual],
        "standing": signs[random.choice(3, count, p=[0.1, 0.1, 0.8])],
        "src_seen": src_seen,
        "dst_seen": dst_seen,
        "ts": 1.7e9 + np.arange(count),
        "id": None,
        "seq": np.arange(count),
    }
    return pl.DataFrame(columns).cast(PREDICTIONS)


def quality_of(*batches):
    quality = RunQuality()
    for batch in batches:
        quality.update(batch)
    return quality


def auc_of(links):
    return metrics.roc_auc_score(links["actual"] == "trust", links["p_trust"])


def seconds(date):
    return datetime.fromisoformat(f"{date}Z").timestamp()


def traces(chart):
    return {trace["name"]: trace for trace in reversed(chart.traces)}


STREAM = made_up(20_000)
SCORED = STREAM.filter(
    pl.col("actual").is_not_null(), pl.col("actual").ne_missing(pl.col("standing"))
)


@pytest.fixture(scope="module")
def quality():
    return quality_of(STREAM)


@given(st.lists(st.integers(0, 9000), max_size=6))
def test_batches_change_no_count(cuts):
    edges = [0, *sorted(cuts), 9000]
    parts = [STREAM[start:stop] for start, stop in pairwise(edges)]
    cut, whole = quality_of(*parts), quality_of(STREAM[:9000])
    assert (cut.by_evidence == whole.by_evidence).all()
    for one, other in zip(cut.stretches, whole.stretches, strict=True):
        assert one[1:] == other[1:]
        assert (one.counts.ranks == other.counts.ranks).all()


def test_memory_does_not_grow_with_the_log():
    short, long = (quality_of(*[STREAM] * times) for times in (1, 16))
    sizes = [len(pickle.dumps((each.stretches, each.by_evidence))) for each in (short, long)]
    assert sizes[1] < 1.05 * sizes[0] < 10e6


def test_a_services_window_scores_the_same_links():
    quality = WindowQuality()
    quality.update(STREAM[:5000])
    links = SCORED.filter(pl.col("seq") < 5000)
    assert quality.window_auc == pytest.approx(auc_of(links), abs=1e-4)
    macro_f1 = metrics.f1_score(list(links["actual"]), list(links["predicted"]), average="macro")
    assert quality.window_macro_f1 == pytest.approx(macro_f1)


def test_the_timeline_scores_consecutive_links(quality):
    lines, size = traces(timeline(quality)), 2 * quality.width
    third = SCORED[2 * size : 3 * size]
    middle = third.row(size // 2, named=True)
    assert lines["AUC"]["y"][2] == pytest.approx(auc_of(third), abs=1e-3)
    assert lines["Threshold"]["y"][2] == middle["threshold"]
    assert seconds(lines["AUC"]["x"][2]) == middle["ts"]


@pytest.mark.parametrize("ts", [None, 1.7e9, -pl.col("ts"), 3.4e9 - pl.col("ts"), 9 * pl.col("ts")])
def test_without_usable_times_the_timeline_counts_predictions(ts):
    chart = timeline(quality_of(STREAM[:3000].with_columns(ts=ts)))
    assert "type" not in chart.layout["xaxis"]
    assert 0 < min(traces(chart)["AUC"]["x"]) < max(traces(chart)["AUC"]["x"]) < 3000


def test_a_drift_is_marked_soon_after_it():
    turned = pl.when(pl.col("seq") < 12_000).then("p_trust").otherwise(1 - pl.col("p_trust"))
    first, *_ = timeline(quality_of(STREAM.with_columns(p_trust=turned))).layout["shapes"]
    assert 12_000 < seconds(first["x0"]) - 1.7e9 < 15_000


def test_precision_and_recall_are_those_of_distrust(quality):
    lines, distrust = traces(precision_recall(quality.overall)), SCORED["actual"] == "distrust"
    curve, decided = lines["Each threshold"], lines["As decided"]
    for flagged, drawn in [
        (SCORED["p_trust"] <= curve["customdata"][90], (curve["x"][90], curve["y"][90])),
        (SCORED["predicted"] == "distrust", (*decided["x"], *decided["y"])),
    ]:
        true = metrics.recall_score(distrust, flagged), metrics.precision_score(distrust, flagged)
        assert drawn == pytest.approx(true, abs=0.003)


def test_calibration_groups_links_by_p_trust(quality):
    drawn = traces(calibration(quality.overall))["Observed"]
    observed, predicted = calibration_curve(
        SCORED["actual"] == "trust", SCORED["p_trust"], n_bins=10
    )
    assert drawn["x"] == pytest.approx(predicted, abs=0.003)
    assert drawn["y"] == pytest.approx(observed, abs=0.01)


@pytest.mark.parametrize(("end", "seen"), [("Source", "src_seen"), ("Target", "dst_seen")])
def test_quality_by_evidence(quality, end, seen):
    levels = [(0, 0), (1, 2), (3, 9), (10, 29), (30, 99), (100, 999)]
    true = [auc_of(SCORED.filter(pl.col(seen).is_between(*level))) for level in levels]
    assert traces(evidence(quality))[end]["y"] == pytest.approx(true, abs=0.002)
