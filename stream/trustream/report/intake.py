"""What became of the records that were read."""

import re
from collections.abc import Sequence

from trustream.observe.summary import Summary
from trustream.report.panel import RED, Panel, axis, bars, clipped, counting

MOST_DOUBTS = 10
FEW_LINKS = 200


def cautions(summary: Summary, logs: Sequence[str]) -> list[str]:
    """What to know before believing the figures."""
    doubts = [shareable(doubt, logs) for doubt in summary.doubts[:MOST_DOUBTS]]
    few = f"With only {counting(summary.scored, 'scored link')}, the figures are mostly chance."
    return [*doubts, few] if 0 < summary.scored < FEW_LINKS else doubts


def shareable(message: str, logs: Sequence[str]) -> str:
    """A message that begins with a log's path, without the folders of whoever ran the replay.

    >>> shareable("/home/ann/my logs/a.csv:7: no sign", ["a.csv"])
    'a.csv:7: no sign'
    """
    for name in logs:
        message = re.sub(rf"^.*?[/\\](?={re.escape(name)}[:, ])", "", message)
    return clipped(message, 400)


def rejections(summary: Summary, logs: Sequence[str]) -> Panel:
    key, title = "rejected", "Rejected input"
    read = summary.events + summary.skipped + summary.rejected
    finding = (
        f"Of {counting(read, 'record')}: {summary.events:,} applied, {summary.skipped:,} skipped"
        f" and {summary.rejected:,} rejected."
    )
    if not summary.rejected:
        return Panel(key, title, finding, wide=True)
    by_count = sorted(summary.rejected_by_reason.items(), key=lambda entry: -entry[1])
    reasons, counts = zip(*by_count, strict=True)
    notes = [f"{counting(count, 'record')}, {count / read:.2%} of all" for count in counts]
    traces, layout = bars(reasons, counts, notes, RED, axis(visible=False), texttemplate="%{x:,}")
    layout["height"] = 16 + 30 * len(reasons)  # there is no axis to make room for
    guide = (
        "Records that were not applied, by reason. rejected.jsonl lists each one. The first was"
        f" {shareable(summary.first_rejected or '', logs)}"
    )
    return Panel(key, title, finding, guide, traces, layout, wide=True)
