"""What the commands show. Users' ids and labels are always printed as plain text.

`--help` imports this module, so each function imports the libraries that it needs.
"""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from trustream.records import Profile


def printable(text: str) -> str:
    """Escape control characters, so that a user's text cannot drive the terminal."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def warn(kind: str, message: str) -> None:
    print(f"{kind}:", "\n".join(map(printable, message.split("\n"))), file=sys.stderr)


def print_json(record: Any) -> None:
    import msgspec

    sys.stdout.buffer.write(msgspec.json.encode(record) + b"\n")


def print_table(rows: Iterable[Sequence[Any]], header: Sequence[str] = ()) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, show_header=bool(header), show_edge=False, pad_edge=False)
    for name in header:
        table.add_column(Text(name), overflow="fold")
    for row in rows:
        table.add_row(*(Text(_cell(value), overflow="fold") for value in row))
    is_terminal = sys.stdout.isatty()  # a pipe has no width to fit
    console = Console(width=None if is_terminal else 1_000_000, force_terminal=is_terminal)
    with console.capture() as drawn:
        console.print(table)
    for line in drawn.get().splitlines():
        print(line.rstrip())


def print_profile(profile: "Profile", top: int | None = None) -> None:
    origin = "given" if profile.given else "decided"
    print(printable(f"{profile.user}: {', '.join(profile.labels) or 'no labels'} ({origin})"))
    print_table(list(profile.scores.items())[:top])


@contextmanager
def progress_bar() -> Iterator[Callable[[str, float | None], None]]:
    """Yield a function that draws a bar on standard error, if that is a terminal."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeElapsedColumn

    columns = "{task.description}", BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
    console, is_hidden = Console(stderr=True), not sys.stderr.isatty()
    with Progress(*columns, console=console, transient=True, disable=is_hidden) as bar:
        task = bar.add_task("Starting", total=None)

        def show(doing: str, share: float | None) -> None:
            bar.tasks[0].total = None if share is None else 1.0
            bar.update(task, description=doing, completed=min(share or 0, 0.999))

        yield show


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.3f}"
    if type(value) is int:
        return f"{value:,}"
    return "-" if value is None else printable(str(value))
