"""Packs trees of 32-bit arrays into rows of words, in a loop or in NumPy.

Packed, a user's numbers lie together in memory, and the shared state is quicker to pass.
"""

from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Array, UInt32

Words = UInt32[Array, " words"]
LARGE = 1 << 15
"""Copying this many words takes about as long as passing one more array to a kernel."""


class Bundle(NamedTuple):
    small: Words
    large: list[Array]


def pack(tree: Any) -> Words:
    fields = [field.ravel().view(np.uint32) for field in jax.tree.leaves(tree)]
    return fields[0].__array_namespace__().concatenate(fields)


def unpack(layout: Any, words: Words) -> Any:
    """Return the tree that was packed. `layout` is one with the same shapes and types."""
    shapes, tree = jax.tree.flatten(layout)
    fields, start = [], 0
    for shape in shapes:
        fields.append(words[start : start + shape.size].view(shape.dtype).reshape(shape.shape))
        start += shape.size
    return jax.tree.unflatten(tree, fields)


def bundle(tree: Any) -> Bundle:
    leaves = jax.tree.leaves(tree)
    small, large = [a for a in leaves if a.size < LARGE], [a for a in leaves if a.size >= LARGE]
    return Bundle(pack(small), large)


def unbundle(layout: Any, bundle: Bundle) -> Any:
    small = [shape for shape in jax.tree.leaves(layout) if shape.size < LARGE]
    smalls, larges = iter(unpack(small, bundle.small)), iter(bundle.large)
    return jax.tree.map(lambda shape: next(smalls if shape.size < LARGE else larges), layout)
