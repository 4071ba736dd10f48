"""Figures as Markdown tables."""

from collections.abc import Mapping

Figures = dict[str, float]
"""What one run measured, by the heading of its column."""


def print_table(title: str, rows: Mapping[str, Figures]) -> None:
    if not rows:
        return
    columns = list(dict.fromkeys(column for figures in rows.values() for column in figures))
    lines = [["", *columns], ["---", *["---:"] * len(columns)]]
    lines += [[name, *(_cell(row.get(c)) for c in columns)] for name, row in rows.items()]
    print(f"\n### {title}\n", *(f"| {' | '.join(line)} |" for line in lines), sep="\n", flush=True)


def with_ratios(rows: Mapping[str, Figures], column: str = "events/s") -> dict[str, Figures]:
    """Beside each later row, the first row's `column` as a multiple of its own."""
    first = next(iter(rows), None)
    return {
        name: row if name == first else row | {f"{first} ÷ this": rows[first][column] / row[column]}
        for name, row in rows.items()
    }


def _cell(value: float | None) -> str:
    if value is None:
        return ""
    if isinstance(value, int) or abs(value) >= 100:
        return f"{value:,.0f}"
    return f"{value:#.3g}"
