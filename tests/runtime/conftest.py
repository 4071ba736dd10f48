from unittest.mock import patch

import pytest

from trustream_core.runtime import fallbacks


@pytest.fixture
def failures():
    """The features that fail in this test, which later tests do not see."""
    with patch.dict(fallbacks.failures, clear=True):
        yield fallbacks.failures
