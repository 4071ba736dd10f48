"""`schema`."""

from typing import Annotated, Literal

import typer


def schema(
    record: Annotated[
        Literal["event", "prediction", "profile", "dead-letter"], typer.Argument(metavar="RECORD")
    ],
) -> None:
    """Print the JSON Schema of an event, prediction, profile or dead-letter.

    Example: trustream schema prediction > prediction.json
    """
    import json

    from trustream.integrations.schemas import schema_of

    print(json.dumps(schema_of(record), indent=2))


COMMANDS = [schema]
