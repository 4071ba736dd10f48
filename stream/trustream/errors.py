"""Failures that a user can put right. Each message names the cause and the way out."""


class TrustreamError(Exception):
    """The command cannot go on. The command line prints the message, with no traceback."""

    exit_status = 1


class UsageError(TrustreamError, ValueError):
    """The options, the settings or the input as a whole cannot be used."""

    exit_status = 2
