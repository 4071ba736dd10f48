"""The command line. Commands import what they need when they run, so that `--help` is quick."""

import gc
import io
import sys

import typer

from trustream.cli import evaluate, lookups, replay, service, topics, transfer
from trustream.cli.options import with_groups
from trustream.errors import TrustreamError

app = typer.Typer(
    help="Who will trust whom, and what interests them: learned online from a platform's events.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for module in (replay, evaluate, lookups, service, topics, transfer):
    for command in module.COMMANDS:
        app.command()(with_groups(command))


def main() -> None:
    # Importing and tracing JAX make many objects and little garbage.
    gc.set_threshold(100_000)
    # The engine gives up the GIL often, and by default would wait 5 ms each time to get it back.
    sys.setswitchinterval(0.0002)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for ids that the locale cannot show
    try:
        app(prog_name="trustream")
    except (TrustreamError, OSError) as error:
        from trustream.cli.display import warn

        warn("error", str(error))
        sys.exit(getattr(error, "exit_status", 1))
