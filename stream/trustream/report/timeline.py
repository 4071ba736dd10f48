"""Quality and the threshold, from the start of a log to its end."""

import math
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from trustream.observe.review import Review, Stretch, total
from trustream.report.panel import AMBER, BLUE, GREY, RED, TEAL, Panel, axis, line

FEWEST_LINKS = 200
"""Behind a point. With fewer, the line would show only noise."""
MOST_MARKS = 50
YEAR_2200 = 7.26e9


def timeline(review: Review) -> Panel:
    key, title = "timeline", "Quality over time"
    step = max(2, math.ceil(FEWEST_LINKS / review.width))
    whole = int(review.overall.decisions.sum()) // (step * review.width)
    if whole < 2:
        why = f"A trend needs at least {2 * FEWEST_LINKS} scored links."
        return Panel(key, title, why, wide=True)
    # The last group also takes the links that are left over.
    edges = [*range(0, whole * step, step), None]
    groups = [review.stretches[start:stop] for start, stop in pairwise(edges)]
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
    marks = review.drift.marks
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
        f"Each point scores about {step * review.width:,} consecutive links, and higher is better."
        " Trust is predicted above the threshold, which the model moves by itself."
        " A dashed line marks drift: the error rose by more than chance."
    )
    return Panel(key, title, finding, guide, traces, layout, wide=True)


def _times(stretches: list[Stretch]) -> list[float] | None:
    """Their times, unless some are missing, absurd, equal or out of order."""
    times = np.array([stretch.ts for stretch in stretches], float)
    in_order = (np.diff(times, prepend=0, append=YEAR_2200) > 0).all()
    return times.tolist() if in_order else None


def _dates(seconds: ArrayLike) -> list[str]:
    """As text, because plotly moves some numbers into the reader's time zone."""
    return np.multiply(seconds, 1000).astype("datetime64[ms]").astype(str).tolist()
