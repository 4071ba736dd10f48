"""People you may trust: an index proposes them, and the engine has the last word."""

from trustream.suggest.index import Index
from trustream.suggest.ranking import DEFAULT_LIMIT, MAX_LIMIT, Suggestion, suggest

__all__ = ["DEFAULT_LIMIT", "MAX_LIMIT", "Index", "Suggestion", "suggest"]
