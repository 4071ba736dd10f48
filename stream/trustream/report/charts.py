"""What the charts have in common. A figure is a plain dict in plotly.js's own form."""

import html
from collections.abc import Sequence
from typing import Any, NamedTuple

Spec = dict[str, Any]

BLUE, TEAL, AMBER, RED, GREY = "#2563c9", "#0f9488", "#d98a0b", "#d13c4b", "#98a2b3"
LONGEST_NAME = 60
LONGEST_TICK = 24


class Chart(NamedTuple):
    """A chart and its words, which are plain text. With no traces, `finding` says why."""

    key: str
    title: str
    finding: str
    guide: str = ""
    """How to read the chart."""
    traces: Sequence[Spec] = ()
    layout: Spec | None = None
    wide: bool = False


def clipped(text: str, length: int = LONGEST_NAME) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"


def literal(text: str, length: int = LONGEST_NAME) -> str:
    """Escape a user's text for a figure, where plotly would read tags, entities and templates.

    >>> literal("<b>R&D %{x}")
    '&lt;b&gt;R&amp;D &#37;{x}'
    """
    return html.escape(clipped(text, length), quote=False).replace("%", "&#37;")


def plural(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def axis(title: str = "", **more: Any) -> Spec:
    return {"title": {"text": title}, **more}


def share_axis(title: str, **more: Any) -> Spec:
    return axis(title, range=[-0.02, 1.02], tickformat=".0%", **more)


def named_axis(names: Sequence[str], **more: Any) -> Spec:
    """Return an axis with names at 0, 1, 2... As categories, plotly would merge or parse some."""
    ticks = [literal(name, LONGEST_TICK) for name in names]
    return {"tickvals": list(range(len(names))), "ticktext": ticks, "showgrid": False, **more}


def line(name: str, x: Any, y: Any, colour: str, **more: Any) -> Spec:
    return {"name": name, "x": x, "y": y, "mode": "lines", "line": {"color": colour}, **more}


def reference(name: str, x: Any, y: Any) -> Spec:
    """Return a dotted line to compare with."""
    dotted = {"color": GREY, "dash": "dot", "width": 1.5}
    return line(name, x, y, GREY, line=dotted, hoverinfo="skip")


def rows_height(rows: int) -> int:
    return min(60 + 30 * rows, 680)


def bars(
    names: Sequence[str], lengths: Any, notes: Sequence[str], colour: str, xaxis: Spec, **more: Any
) -> tuple[list[Spec], Spec]:
    """Return the traces and layout of named bars, from the top down. `notes` show on hover."""
    trace = {
        "type": "bar",
        "orientation": "h",
        "x": lengths,
        "marker": {"color": colour},
        "customdata": [
            f"{literal(name)}<br>{note}" for name, note in zip(names, notes, strict=True)
        ],
        "hovertemplate": "%{customdata}<extra></extra>",
        "textposition": "outside",
        "cliponaxis": False,
        **more,
    }
    return [trace], {
        "height": rows_height(len(names)),
        "margin": {"r": 56, "t": 8},
        "bargap": 0.3,
        "xaxis": xaxis,
        "yaxis": named_axis(names, range=[len(names) - 0.5, -0.5]),
    }
