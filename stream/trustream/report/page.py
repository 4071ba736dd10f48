"""The page around the charts. All text is escaped here, where it becomes HTML."""

import re
from collections.abc import Iterator, Mapping, Sequence
from html import escape
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Any, NamedTuple

import msgspec
import numpy as np

from trustream.ingest.files.text import name_of
from trustream.observe.quality import RunQuality
from trustream.observe.summary import Summary
from trustream.refresh import Refresh
from trustream.refresh.digests import Associations
from trustream.report.charts import RED, Chart, axis, bars, clipped, plural
from trustream.report.trust import calibration, evidence, precision_recall, timeline
from trustream.settings.loading import flatten

MOST_NAMES = 3
MOST_WARNINGS = 10
FEW_LINKS = 200


class Findings(NamedTuple):
    """What a replay gives to its report."""

    logs: Sequence[str]
    """The names of the files, without their folders."""
    summary: Summary
    quality: RunQuality


def write_report(
    path: Path, findings: Findings, refresh: Refresh | None, associations: Associations
) -> None:
    """Write the report as one self-contained HTML file."""
    summary, assets = findings.summary, files(__package__)
    sections = {
        "Who trusts whom": _trust_charts(findings.quality),
        "What interests them": _interest_charts(refresh, associations),
        "What was read": [_rejections(summary, findings.logs)],
    }
    figures = {
        chart.key: {"data": chart.traces, "layout": chart.layout}
        for charts in sections.values()
        for chart in charts
        if chart.traces
    }
    page = Template((assets / "page.html").read_text("utf-8")).substitute(
        style=(assets / "page.css").read_text("utf-8"),
        title=escape(_title(findings.logs)),
        subtitle=escape(_subtitle(summary)),
        warnings="".join(_tag("li", each) for each in _warnings(summary, findings.logs)),
        headlines="".join(_headlines(summary)),
        sections="\n".join(_section(*each) for each in sections.items()),
        settings="".join(_settings(summary.settings)),
        # With no "<" in it, nothing can close the element that holds it.
        figures=msgspec.json.encode(figures, enc_hook=_plain).decode().replace("<", r"\u003c"),
        # Importing plotly.offline for the same file would cost more than the rest of the page.
        plotly=(files("plotly") / "package_data" / "plotly.min.js").read_text("utf-8"),
        draw=(assets / "draw.js").read_text("utf-8"),
    )
    path.write_text(page, "utf-8", errors="backslashreplace")  # a file's name can be any bytes


def _trust_charts(quality: RunQuality) -> list[Chart]:
    if not quality.stretches:
        why = "The log holds no trust or distrust to score."
        return [Chart("timeline", "No scored links", why, wide=True)]
    counts = quality.overall
    return [timeline(quality), precision_recall(counts), calibration(counts), evidence(quality)]


def _interest_charts(refresh: Refresh | None, associations: Associations) -> list[Chart]:
    if not refresh:
        return [Chart("map", "No profiles", "Profiles were turned off for this run.", wide=True)]
    from trustream.report.interests import interest_charts  # needs SciPy, as a refresh does

    return interest_charts(refresh, associations)


def _title(logs: Sequence[str]) -> str:
    names = ", ".join(clipped(name_of(log)) for log in logs[:MOST_NAMES])
    more = len(logs) - MOST_NAMES
    return f"{names} and {more:,} more" if more > 0 else names or "A data frame"


def _subtitle(summary: Summary) -> str:
    counts = {"event": summary.events, "user": summary.users, "scored link": summary.scored}
    return " · ".join(plural(count, noun) for noun, count in counts.items() if count)


def _headlines(summary: Summary) -> Iterator[str]:
    for name, figure, meaning in (
        ("AUC", summary.auc, "Ranking trust above distrust. Chance is 0.5."),
        ("Macro-F1", summary.macro_f1, "The decisions, with both signs weighed equally."),
        ("Log loss", summary.log_loss, "The error of p_trust. Lower is better."),
        ("Threshold", summary.threshold, "Above it, trust is predicted. Its last value."),
        ("Profile F1", summary.profile_f1, "Labels found again after they were hidden."),
    ):
        if figure is not None:
            yield f"<div>{_tag('dt', name)}{_tag('dd', f'{figure:.3f}')}{_tag('dd', meaning)}</div>"


def _section(title: str, charts: list[Chart]) -> str:
    return f"<section>{_tag('h2', title)}{''.join(map(_figure, charts))}</section>"


def _figure(chart: Chart) -> str:
    plot = f'<div class="chart"></div>{_tag("figcaption", chart.guide)}' if chart.traces else ""
    words = _tag("h3", chart.title) + _tag("p", chart.finding)
    return f'<figure id="{chart.key}" class="{"wide" * chart.wide}">{words}{plot}</figure>\n'


def _settings(settings: Mapping[str, Any]) -> Iterator[str]:
    for key, value in flatten(settings).items():
        if value is not None:
            yield _tag("li", f"{key} = {Path(value).name if key == 'profiles.word2vec' else value}")


def _tag(name: str, text: str) -> str:
    return f"<{name}>{escape(text)}</{name}>"


def _plain(numbers: np.ndarray) -> Any:
    """Return an array as lists, rounded so that the JSON is short."""
    return numbers.astype(float).round(4).tolist()


def _warnings(summary: Summary, logs: Sequence[str]) -> list[str]:
    """Return what a reader should know before believing the figures."""
    warnings = [_without_folders(each, logs) for each in summary.doubts[:MOST_WARNINGS]]
    few = f"With only {plural(summary.scored, 'scored link')}, the figures are mostly chance."
    return [*warnings, few] if 0 < summary.scored < FEW_LINKS else warnings


def _without_folders(message: str, logs: Sequence[str]) -> str:
    """Remove the folders, which are private, from a message that begins with a log's path.

    >>> _without_folders("/home/ann/my logs/a.csv:7: no sign", ["a.csv"])
    'a.csv:7: no sign'
    """
    for name in logs:
        message = re.sub(rf"^.*?[/\\](?={re.escape(name)}[:, ])", "", message)
    return clipped(message, 400)


def _rejections(summary: Summary, logs: Sequence[str]) -> Chart:
    key, title = "rejected", "Rejected input"
    read = summary.events + summary.skipped + summary.rejected
    finding = (
        f"Of {plural(read, 'record')}: {summary.events:,} applied, {summary.skipped:,} skipped"
        f" and {summary.rejected:,} rejected."
    )
    if not summary.rejected:
        return Chart(key, title, finding, wide=True)
    by_count = sorted(summary.rejected_by_reason.items(), key=lambda entry: -entry[1])
    reasons, counts = zip(*by_count, strict=True)
    notes = [f"{plural(count, 'record')}, {count / read:.2%} of all" for count in counts]
    traces, layout = bars(reasons, counts, notes, RED, axis(visible=False), texttemplate="%{x:,}")
    layout["height"] = 16 + 30 * len(reasons)  # there is no axis to make room for
    guide = (
        "Records that were not applied, by reason. rejected.jsonl lists each one. The first was"
        f" {_without_folders(summary.first_rejected or '', logs)}"
    )
    return Chart(key, title, finding, guide, traces, layout, wide=True)
