"""A model's record as a row of 32-bit words, so that a user's numbers lie together in memory."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, UInt32

from trustream_core.signs.config import SignConfig
from trustream_core.signs.model import SignModel

Words = UInt32[Array, " words"]


def layout(model: SignModel, config: SignConfig) -> Any:
    """A record whose fields are shapes and types."""
    return jax.eval_shape(lambda: model.new_record(config, jnp.uint32(0)))


def pack(record: Any) -> Words:
    fields = jax.tree.leaves(record)
    return jnp.concatenate([lax.bitcast_convert_type(f, jnp.uint32).ravel() for f in fields])


def unpack(layout: Any, words: Words) -> Any:
    shapes, tree = jax.tree.flatten(layout)
    fields, start = [], 0
    for shape in shapes:
        bits = words[start : start + shape.size].reshape(shape.shape)
        fields.append(lax.bitcast_convert_type(bits, shape.dtype))
        start += shape.size
    return jax.tree.unflatten(tree, fields)
