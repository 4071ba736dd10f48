"""What became of the records that were read."""

from trustream.observe.summary import Summary
from trustream.report.panel import RED, Panel, axis, bars, clipped, counting


def rejections(summary: Summary) -> Panel:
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
    figure = bars(reasons, counts, notes, RED, axis(visible=False), texttemplate="%{x:,}")
    guide = (
        "Records that were not applied, by reason. rejected.jsonl lists each one. The first was"
        f" {clipped(summary.first_rejected or '', 300)}"
    )
    return Panel(key, title, finding, guide, *figure, wide=True)
