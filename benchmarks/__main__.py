"""The one command that runs the benchmarks of speed and memory."""

import os
import platform
import signal
import tempfile
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from typing import Annotated

import typer

from benchmarks.harness import inputs
from benchmarks.harness.trial import Trial
from trustream.cli.options import ReadingOptions, with_groups
from trustream.errors import TrustreamError

BENCHMARKS = (
    "replay",
    "kernel",
    "service",
    "latency",
    "lookups",
    "takeover",
    "failover",
    "refresh",
    "interfaces.commands",
    "interfaces.formats",
    "interfaces.shapes",
    "interfaces.python",
    "interfaces.analysis",
    "interfaces.kafka",
    "growth",
    "state",
)

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)


@app.command()
@with_groups
def main(
    reading: ReadingOptions,
    names: Annotated[
        list[str] | None,
        typer.Argument(metavar="[NAME]...", help=", ".join(BENCHMARKS), show_default="all"),
    ] = None,
    runs: Annotated[int, typer.Option(min=1, help="How often each row is measured.")] = 3,
    scale: Annotated[float, typer.Option(min=0, help="Of generated inputs, as in 0.1.")] = 1.0,
    log: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A recorded log, for generated links.")
    ] = None,
    only: Annotated[
        list[str] | None, typer.Option(metavar="TEXT", help="Only rows with this in their name.")
    ] = None,
) -> None:
    """Run trustream and its peers in turns on the same input, and print medians as Markdown."""
    chosen = [benchmark for name in names or BENCHMARKS for benchmark in _named(name)]
    with tempfile.TemporaryDirectory(prefix="trustream-benchmarks-") as scratch:
        try:
            links = log and inputs.recorded(log, reading.reading(), Path(scratch, "log.jsonl"))
        except TrustreamError as error:
            raise typer.BadParameter(str(error), param_hint="--log") from None
        print(
            f"{len(os.sched_getaffinity(0))} cores, Python {platform.python_version()},"
            f" JAX {version('jax')}. Medians of {runs}."
        )
        trial = Trial(Path(scratch), runs, scale, links, only or ())
        for name in chosen:
            import_module(f"benchmarks.{name}").run(trial)


def _named(name: str) -> list[str]:
    """The benchmark of this name, or those in the group of this name."""
    if found := [each for each in BENCHMARKS if name in (each, each.partition(".")[0])]:
        return found
    raise typer.BadParameter(f"{name} is none of {', '.join(BENCHMARKS)}")


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the broker is stopped too
    app(prog_name="python -m benchmarks")
