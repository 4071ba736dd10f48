"""The commands that look something up in a state or in the settings."""

from typing import TYPE_CHECKING, Annotated

import typer

from trustream.cli.display import print_json, print_profile, print_table
from trustream.cli.options import AsJson, SettingsOptions
from trustream.errors import TrustreamError

if TYPE_CHECKING:
    from trustream.model import Model

State = Annotated[
    str, typer.Option(metavar="DIR", help="A replay's state folder, or a service's --state.")
]


def predict(src: str, dst: str, state: State, as_json: AsJson = False) -> None:
    """Will SRC trust DST?

    Example: trustream predict ann bob --state out/state
    """
    from msgspec.structs import asdict

    from trustream.ingest.ids import pair_ids

    answer = _sign_model(state, only=[*pair_ids(src, dst)]).predict(src, dst)
    if as_json:
        print_json(answer)
    else:
        print_table(asdict(answer).items())


def suggest(
    src: str,
    state: State,
    limit: Annotated[int, typer.Option(help="How many to list, at most.")] = 10,
    as_json: AsJson = False,
) -> None:
    """Whom may SRC trust? Users two steps away, best first.

    Example: trustream suggest ann --state out/state
    """
    from msgspec.structs import astuple

    from trustream.lookups.suggestions import Suggestion

    found = _sign_model(state).suggest(src, limit)
    if as_json:
        print_json(found)
    else:
        print_table(map(astuple, found), Suggestion.__struct_fields__)


def profile(user: str, state: State, as_json: AsJson = False) -> None:
    """What is USER interested in?

    Example: trustream profile bob --state out/state
    """
    from trustream.ingest.ids import user_id
    from trustream.refresh import Refresh
    from trustream.snapshots.saves import read_refresh

    if not (stored := read_refresh(state)):
        raise TrustreamError(
            f"{state} holds no profiles: it was made with --no-profiles, or not refreshed yet"
        )
    refresh = Refresh.restore(stored)
    if (found := refresh.profile(user_id(user))) is None:
        raise TrustreamError(f"{user!r} has no profile in {state}")
    if as_json:
        print_json(found)
    else:
        print_profile(found)


def config(settings: SettingsOptions, as_json: AsJson = False) -> None:
    """Print the settings in force, as TOML that --config reads.

    Example: trustream config --set signs.rank=16 > trustream.toml
    """
    import msgspec

    tree = settings.load().model_dump(mode="json", exclude_none=not as_json)  # TOML has no null
    if as_json:
        print_json(tree)
    else:
        print(msgspec.toml.encode(tree).decode(), end="")


def _sign_model(state: str, only: list[str] | None = None) -> "Model":
    """Load a state without its profiles, and perhaps `only` a few of its users."""
    from concurrent.futures import ThreadPoolExecutor

    from trustream.compilation import use_cache
    from trustream.engine.state import excerpt
    from trustream.model import Model
    from trustream.snapshots.saves import read_snapshot

    # The thread only reads: importing JAX changes NumPy, and breaks an import of its parts.
    with ThreadPoolExecutor(1) as thread:
        snapshot = thread.submit(read_snapshot, state)
        use_cache()  # importing JAX takes as long as reading a million users
    return Model(state=excerpt(snapshot.result(), only) if only else snapshot.result())


COMMANDS = [predict, suggest, profile, config]
