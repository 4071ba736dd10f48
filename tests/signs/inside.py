"""A look inside an engine's sign model."""

import jax

from trustream.engine.signs import MODELS
from trustream_core.signs import packing


def records_of(engine):
    """One record whose fields have a leading axis: user 0 as source and target, user 1, ..."""
    layout = packing.layout(MODELS[engine.settings.preset], engine.settings.signs)
    return jax.vmap(lambda words: packing.unpack(layout, words))(engine.export().arrays["records"])
