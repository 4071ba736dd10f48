"""Warnings for an operator's file that has no effect, which nothing else would show."""

import logging
from collections.abc import Iterable
from functools import cache

from trustream.refresh.digests import Associations

logger = logging.getLogger(__name__)


def warn_of_associations(associations: Associations, labels: Iterable[str]) -> None:
    known = set(labels)
    if known and associations and all(len(known.intersection(each)) < 2 for each in associations):
        warn_once(
            "--associations has no effect: none of its sets holds two labels that users have."
            " Labels must match exactly, also in case."
        )


@cache
def warn_once(message: str) -> None:
    """A service refreshes every minute, and an evaluation for each split."""
    logger.warning(message)
