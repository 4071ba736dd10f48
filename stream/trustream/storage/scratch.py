"""The temporary folder, which takes what is too large for memory."""

from collections.abc import Iterator
from contextlib import contextmanager
from tempfile import gettempdir

from trustream.errors import TrustreamError


@contextmanager
def writing_scratch() -> Iterator[None]:
    """Blame a failed write on the temporary folder, and not on the log that is being read."""
    try:
        yield
    except OSError as error:
        if error.errno is None:  # not the system's, but that of a reader of a damaged log
            raise
        raise TrustreamError(
            f"cannot write to the temporary folder {gettempdir()}: {error.strerror}."
            " Make room there, or set TMPDIR to another."
        ) from None
