"""How far the trust predictions can be relied on, over the whole log."""

from itertools import pairwise

import numpy as np

from trustream.observe.review import EVIDENCE_LEVELS, Review
from trustream.observe.scores import P_TRUST, Counts, auc
from trustream.report.panel import (
    BLUE,
    RED,
    TEAL,
    Panel,
    Spec,
    axis,
    counting,
    line,
    named_axis,
    reference,
    share_axis,
)

CURVE_POINTS = 200
CALIBRATION_POINTS = 10
FEWEST_OF_A_SIGN = 10
"""Behind an AUC. With fewer, it would show only noise."""


def precision_recall(counts: Counts) -> Panel:
    key, title = "distrust", "Catching distrust"
    (caught, missed), (false_alarms, _) = counts.decisions.tolist()
    if not caught + missed:
        return Panel(key, title, "The log holds no distrust, so there was none to catch.")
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
        reference("Chance", [0, 1], [base_rate] * 2),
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
    layout = {"xaxis": share_axis("Recall"), "yaxis": share_axis("Precision")}
    return Panel(key, title, finding, guide, traces, layout)


def calibration(counts: Counts) -> Panel:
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
    return Panel(
        "calibration",
        "Calibration",
        f"On average, p_trust is {gap:.1f} percentage points from the share that really was trust.",
        "Links are grouped by p_trust, and a larger dot holds more of them. On the diagonal,"
        " p_trust can be read as a probability. Below it, the model is too trusting.",
        [observed, reference("Perfect", [0, 1], [0, 1])],
        {"xaxis": share_axis("Predicted p_trust"), "yaxis": share_axis("Share that was trust")},
    )


def evidence(review: Review) -> Panel:
    key, title = "evidence", "Quality by evidence"
    names = [
        f"{low}\N{EN DASH}{high - 1}" if low else "none" for low, high in pairwise(EVIDENCE_LEVELS)
    ]
    names.append(f"{EVIDENCE_LEVELS[-1]}+")
    traces = [
        *_by_level("Source", review.by_evidence.sum(axis=1), BLUE),
        *_by_level("Target", review.by_evidence.sum(axis=0), TEAL),
    ]
    if all(score is None for scores in traces[::2] for score in scores["y"]):
        why = f"An AUC needs at least {FEWEST_OF_A_SIGN} links of each sign at one level."
        return Panel(key, title, why, wide=True)
    links = int(review.by_evidence.sum())
    strangers = 1 - review.by_evidence[1:, 1:].sum() / links
    layout = {
        "hovermode": "x unified",
        "hoversubplots": "axis",
        "bargap": 0.6,
        "xaxis": named_axis(names, anchor="y2") | axis("Earlier links of that user"),
        "yaxis": axis("AUC", domain=[0.36, 1]),
        "yaxis2": axis("Links", domain=[0, 0.26], tickformat=".0%"),
    }
    return Panel(
        key,
        title,
        f"In {strangers:.1%} of {counting(links, 'link')}, one end or both had no history.",
        "AUC by how many links had been learned from the source (src_seen) and towards the target"
        " (dst_seen). The bars show how common each case is. Where a line is low, a prediction is"
        " closer to a guess.",
        traces,
        layout,
        wide=True,
    )


def _by_level(end: str, levels: np.ndarray, colour: str) -> tuple[Spec, Spec]:
    """A line of the AUC at each level of one end, and bars of the level's share of the links."""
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
