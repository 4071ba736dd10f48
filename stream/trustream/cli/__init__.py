"""The command line. Commands import what they need when they run, so that `--help` is quick."""

import gc
import inspect
import io
import os
import sys
from typing import Annotated

import typer

from trustream.cli import evaluate, kafka, lookups, preview, replay
from trustream.cli.display import warn
from trustream.cli.options import with_groups
from trustream.errors import TrustreamError

HELP_SECTIONS = {
    "Recorded logs": (replay, evaluate, preview),
    "Look-ups and settings": (lookups,),
    "Kafka": (kafka,),
}

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    # In a pipe or a log, boxes would cut messages into pieces.
    rich_markup_mode="rich" if os.isatty(1) and os.isatty(2) else None,
    context_settings={"help_option_names": ["--help", "-h"]},
)
for section, modules in HELP_SECTIONS.items():
    for command in (command for module in modules for command in module.COMMANDS):
        # A paragraph that begins with \b is not wrapped, so the examples can be copied.
        text = inspect.cleandoc(command.__doc__ or "").replace("\nExample", "\n\b\nExample")
        summary = text.partition("\n")[0]
        app.command(help=text, short_help=summary, rich_help_panel=section)(with_groups(command))


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print("trustream", version("trustream"))
        raise typer.Exit


VERSION = typer.Option(
    "--version", callback=_print_version, is_eager=True, help="Print the version."
)


@app.callback(epilog="Begin with: trustream demo")
def _root(version: Annotated[bool, VERSION] = False) -> None:
    """Who will trust whom, and what interests them: learned online from a platform's events."""


def main() -> None:
    # Importing and tracing JAX make many objects and little garbage.
    gc.set_threshold(1_000_000)
    # The engine gives up the GIL often, and by default would wait 5 ms each time to get it back.
    sys.setswitchinterval(0.0002)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for ids that the locale cannot show
    try:
        try:
            app(prog_name="trustream")
        finally:
            gc.freeze()  # or Python would spend half a second on garbage as it exits
            _flush()
    except (TrustreamError, OSError, MemoryError) as error:
        warn("error", _message(error))
        sys.exit(getattr(error, "exit_status", 1))


def _message(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return f"out of memory. {error}" if isinstance(error, MemoryError) else str(error)


def _flush() -> None:
    """Flush standard output now: a failure at exit could only be shown as an exception."""
    try:
        print(end="", flush=True)
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if not isinstance(error, BrokenPipeError):  # a reader such as head has seen enough
            raise
