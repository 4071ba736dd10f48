"""The commands that look something up in a state or in the settings."""

from typing import TYPE_CHECKING, Annotated

import typer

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

    from trustream.cli.display import print_json, print_table
    from trustream.ingest.ids import pair_ids

    answer = _signs(state, only=[*pair_ids(src, dst)]).predict(src, dst)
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

    from trustream.cli.display import print_json, print_table
    from trustream.lookups.suggestions import Suggestion

    found = _signs(state).suggest(src, limit)
    if as_json:
        print_json(found)
    else:
        print_table(map(astuple, found), Suggestion.__struct_fields__)


def profile(user: str, state: State, as_json: AsJson = False) -> None:
    """What is USER interested in?

    Example: trustream profile bob --state out/state
    """
    from trustream.cli.display import print_json, print_profile
    from trustream.ingest.ids import user_id
    from trustream.model import load_profiles

    refresh = load_profiles(state)
    if refresh is None:
        raise TrustreamError(
            f"{state} holds no profiles: it was made with --no-profiles, or not refreshed yet"
        )
    if (found := refresh.profile(user_id(user))) is None:
        raise TrustreamError(f"{user!r} has no profile in {state}")
    if as_json:
        print_json(found)
    else:
        print_profile(found)


def _signs(state: str, only: list[str] | None = None) -> "Model":
    from concurrent.futures import ThreadPoolExecutor

    from trustream.compilation import use_cache
    from trustream.model import newest_snapshot, signs_of

    # The thread only reads: importing JAX changes NumPy, and breaks an import of its parts.
    with ThreadPoolExecutor(1) as beside:
        snapshot = beside.submit(newest_snapshot, state)
        use_cache()  # importing JAX takes as long as reading a million users
    return signs_of(snapshot.result(), only)


def config(settings: SettingsOptions, as_json: AsJson = False) -> None:
    """Print the settings in force, as TOML that --config reads.

    Example: trustream config --set signs.rank=16 > trustream.toml
    """
    import msgspec

    from trustream.cli.display import print_json

    if as_json:
        print_json(settings.load().model_dump(mode="json"))
    else:
        tree = settings.load().model_dump(mode="json", exclude_none=True)
        print(msgspec.toml.encode(tree).decode(), end="")


COMMANDS = [predict, suggest, profile, config]
