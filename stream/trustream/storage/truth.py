"""Users' true labels, for an evaluation."""

from pathlib import Path

from trustream.errors import UsageError
from trustream.reading import Reading
from trustream.storage.logs import Logs


def read_truth(path: str | Path, encoding: str = "utf-8") -> dict[str, list[str]]:
    """In any form that `--users` takes. A bad line would bend the scores."""
    users = Logs([], Reading(users=path, encoding=encoding)).whole()
    truth = dict(users.select("src", "labels").drop_nulls().iter_rows())
    if not truth:
        raise UsageError(f"{path} gives no user's labels")
    return truth
