"""The report's charts of sign predictions: over time, on distrust, calibration and evidence."""

import math
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from trustream.observe.quality import EVIDENCE_LEVELS, RunQuality, Stretch, total
from trustream.observe.scores import P_TRUST, ScoreCounts, auc
from trustream.report import charts
from trustream.report.charts import AMBER, BLUE, GREY, RED, TEAL, Chart, Spec, axis, line, plural

FEWEST_LINKS = 200
"""The links in a point of the timeline. With fewer, the line would show only noise."""
MOST_MARKS = 50
YEAR_2200 = 7.26e9
CURVE_POINTS = 200
CALIBRATION_POINTS = 10
FEWEST_OF_A_SIGN = 10
"""The links of each sign in an AUC. With fewer, it would show only noise."""


def timeline(quality: RunQuality) -> Chart:
    key, title = "timeline", "Quality over time"
    step = max(2, math.ceil(FEWEST_LINKS / quality.width))
    whole = int(quality.overall.decisions.sum()) // (step * quality.width)
    if whole < 2:
        why = f"A trend needs at least {2 * FEWEST_LINKS} scored links."
        return Chart(key, title, why, wide=True)
    # The last group also takes the links that are left over.
    edges = [*range(0, whole * step, step), None]
    groups = [quality.stretches[start:stop] for start, stop in pairwise(edges)]
    counts, middles = [total(group) for group in groups], [group[step // 2] for group in groups]
    scores = [each.scores() for each in counts]
    seq, times = [middle.seq for middle in middles], _times(middles)
    x = _dates(times) if times else seq

    distrust = [float(each.decisions[0].sum() / each.decisions.sum()) for each in counts]
    traces = [
        line("AUC", x, [each.auc for each in scores], BLUE),
        line("Macro-F1", x, [each.macro_f1 for each in scores], TEAL),
        line("Threshold", x, [middle.threshold for middle in middles], AMBER, yaxis="y2"),
        line("Share of distrust", x, distrust, GREY, yaxis="y2"),
    ]
    marks = quality.drift.marks
    shown = marks[:: math.ceil(len(marks) / MOST_MARKS) or 1]
    places = _dates(np.interp(shown, seq, times)) if times else shown
    dashed = {"type": "line", "yref": "paper", "y0": 0, "y1": 1, "name": "Drift"}
    dashed |= {"line": {"color": RED, "dash": "dash", "width": 1.5}, "legendgroup": "drift"}
    along = axis("Time (UTC)", type="date") if times else axis("Predictions so far")
    layout = {
        "height": 420,
        "hovermode": "x unified",
        "hoversubplots": "axis",
        "xaxis": along | {"anchor": "y2"},
        "yaxis": axis("Quality", domain=[0.42, 1], hoverformat=".3f"),
        "yaxis2": axis("Threshold", domain=[0, 0.34], hoverformat=".3f", rangemode="tozero"),
        "shapes": [
            dashed | {"x0": at, "x1": at, "showlegend": not n} for n, at in enumerate(places)
        ],
    }

    first, last = scores[0].auc, scores[-1].auc
    trend = f"AUC went from {first:.3f} to {last:.3f}. " if first and last else ""
    drifts = {0: "No drift was noticed.", 1: "Drift was noticed once."}
    finding = trend + drifts.get(len(marks), f"Drift was noticed {len(marks):,} times.")
    guide = (
        f"Each point scores about {step * quality.width:,} consecutive links, and higher is better."
        " Trust is predicted above the threshold, which the model moves by itself."
        " A dashed line marks drift: the error rose by more than chance."
    )
    return Chart(key, title, finding, guide, traces, layout, wide=True)


def precision_recall(counts: ScoreCounts) -> Chart:
    key, title = "distrust", "Catching distrust"
    (caught, missed), (false_alarms, _) = counts.decisions.tolist()
    if not caught + missed:
        return Chart(key, title, "The log holds no distrust, so there was none to catch.")
    found, flagged = counts.ranks[0].cumsum(), counts.ranks.sum(axis=0).cumsum()
    cuts = np.unique(found.searchsorted(np.linspace(0, found[-1], CURVE_POINTS + 1)[1:]))
    base_rate = float(found[-1] / flagged[-1])
    hover = "Catches %{x:.1%} of distrust<br>%{y:.1%} of flags are right"
    traces = [
        line(
            "Each threshold",
            found[cuts] / found[-1],
            found[cuts] / flagged[cuts],
            RED,
            mode="lines" if len(cuts) > 10 else "lines+markers",
            customdata=P_TRUST[cuts],
            hovertemplate=f"Flagging p_trust up to %{{customdata:.3f}}<br>{hover}<extra></extra>",
        ),
        charts.reference("Chance", [0, 1], [base_rate] * 2),
    ]
    finding = f"{base_rate:.1%} of the links are distrust. "
    if caught + false_alarms:
        recall, precision = caught / (caught + missed), caught / (caught + false_alarms)
        finding += (
            f"The model caught {recall:.0%} of them, and {precision:.0%} of its flags were right."
        )
        dot = {"color": RED, "size": 12, "line": {"color": "white", "width": 2}}
        point = {"name": "As decided", "x": [recall], "y": [precision], "mode": "markers"}
        traces.append(point | {"marker": dot, "hovertemplate": f"{hover}<extra></extra>"})
    else:
        finding += "The model flagged none."
    guide = (
        "A higher threshold catches more distrust and raises more false alarms. The nearer the"
        " curve is to the top right, the better. Hover to find the threshold for a trade-off."
    )
    layout = {"xaxis": charts.share_axis("Recall"), "yaxis": charts.share_axis("Precision")}
    return Chart(key, title, finding, guide, traces, layout)


def calibration(counts: ScoreCounts) -> Chart:
    sums = counts.by_p_trust(CALIBRATION_POINTS)
    links, trusted, expected = sums[:, sums[0] > 0]
    observed = line(
        "Observed",
        expected / links,
        trusted / links,
        BLUE,
        mode="lines+markers",
        marker={"size": 5 + 17 * np.sqrt(links / links.max()), "opacity": 1},
        cliponaxis=False,
        customdata=links,
        hovertemplate="%{customdata:,} links<br>%{x:.1%} predicted<br>%{y:.1%} were trust"
        "<extra></extra>",
    )
    gap = 100 * (counts.scores().calibration_error or 0)
    return Chart(
        "calibration",
        "Calibration",
        f"On average, p_trust is {gap:.1f} percentage points from the share that really was trust.",
        "Links are grouped by p_trust, and a larger dot holds more of them. On the diagonal,"
        " p_trust can be read as a probability. Below it, the model is too trusting.",
        [observed, charts.reference("Perfect", [0, 1], [0, 1])],
        {
            "xaxis": charts.share_axis("Predicted p_trust"),
            "yaxis": charts.share_axis("Share that was trust"),
        },
    )


def evidence(quality: RunQuality) -> Chart:
    key, title = "evidence", "Quality by evidence"
    names = [
        f"{low}\N{EN DASH}{high - 1}" if low else "none" for low, high in pairwise(EVIDENCE_LEVELS)
    ]
    names.append(f"{EVIDENCE_LEVELS[-1]}+")
    traces = [
        *_by_level("Source", quality.by_evidence.sum(axis=1), BLUE),
        *_by_level("Target", quality.by_evidence.sum(axis=0), TEAL),
    ]
    if all(score is None for scores in traces[::2] for score in scores["y"]):
        why = f"An AUC needs at least {FEWEST_OF_A_SIGN} links of each sign at one level."
        return Chart(key, title, why, wide=True)
    links = int(quality.by_evidence.sum())
    without_history = 1 - quality.by_evidence[1:, 1:].sum() / links
    layout = {
        "hovermode": "x unified",
        "hoversubplots": "axis",
        "bargap": 0.6,
        "xaxis": charts.named_axis(names, anchor="y2") | axis("Earlier links of that user"),
        "yaxis": axis("AUC", domain=[0.36, 1]),
        "yaxis2": axis("Links", domain=[0, 0.26], tickformat=".0%"),
    }
    return Chart(
        key,
        title,
        f"In {without_history:.1%} of {plural(links, 'link')}, one end or both had no history.",
        "AUC by how many links had been learned from the source (src_seen) and towards the target"
        " (dst_seen). The bars show how common each case is. Where a line is low, a prediction is"
        " closer to a guess.",
        traces,
        layout,
        wide=True,
    )


def _by_level(end: str, levels: np.ndarray, colour: str) -> tuple[Spec, Spec]:
    """Return a line of the AUC at each level of one end, and bars of each level's share."""
    links, x = levels.sum(axis=(1, 2)), list(range(len(levels)))
    aucs = [auc(each) if each.sum(axis=1).min() >= FEWEST_OF_A_SIGN else None for each in levels]
    scores = line(end, x, aucs, colour, mode="lines+markers", legendgroup=end)
    shares = {
        "type": "bar",
        "name": end,
        "y": links / links.sum(),
        "yaxis": "y2",
        "marker": {"color": colour, "opacity": 0.35},
        "legendgroup": end,
        "showlegend": False,
        "customdata": links,
        "hovertemplate": "%{customdata:,} links, %{y:.1%}",
    }
    return scores | {"hovertemplate": "AUC %{y:.3f}"}, shares


def _times(stretches: list[Stretch]) -> list[float] | None:
    """Return their times, or None if some are missing, absurd, equal or out of order."""
    times = np.array([stretch.ts for stretch in stretches], float)
    in_order = (np.diff(times, prepend=0, append=YEAR_2200) > 0).all()
    return times.tolist() if in_order else None


def _dates(seconds: ArrayLike) -> list[str]:
    """Return dates as text, because plotly moves some numbers into the reader's time zone."""
    return np.multiply(seconds, 1000).astype("datetime64[ms]").astype(str).tolist()
