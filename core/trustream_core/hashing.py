"""The two numbers that a loop makes of a user's id: its key and its seed."""

import secrets
import zlib
from typing import Any, NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, UInt8, UInt32
from numpy.typing import NDArray

from trustream_core.allocation import on_cpu
from trustream_core.blocks import BLOCK, aligned
from trustream_core.compiled import each, kernel, read
from trustream_core.ids import MAX_ID_BYTES, Ids

KEY_WORDS = 3
PAGE = 2 * BLOCK
"""Ids in one call of a kernel: two for each event."""

ONES = np.uint32(0xFFFFFFFF)
CRC_STEPS = np.array([zlib.crc32(bytes([byte]), ONES) for byte in range(256)], np.uint32) ^ ONES

Secret = UInt32[Array, f"places*256 {KEY_WORDS}"]


class Page(NamedTuple):
    """Up to `PAGE` ids, in NumPy to be filled and in JAX to be read."""

    text: UInt8[Any, " bytes"]
    bounds: UInt32[Any, " page+1"]
    size: UInt32[Any, ""]

    @classmethod
    def blank(cls) -> Self:
        return cls(aligned(PAGE * MAX_ID_BYTES, dtype=np.uint8), aligned(PAGE + 1), aligned())

    def fill(self, ids: Ids, start: int, end: int) -> None:
        bounds = ids.bounds[start : end + 1]
        first, last = bounds.item(0), bounds.item(-1)
        self.text.data[: last - first] = ids.text[first:last]
        self.bounds[: len(bounds)] = bounds - first
        self.size[...] = len(bounds) - 1


def new_secret() -> Secret:
    """Random words for each byte at each place in an id. They are never stored."""
    words = np.frombuffer(secrets.token_bytes(MAX_ID_BYTES * 256 * KEY_WORDS * 4), np.uint32)
    return on_cpu(words.reshape(-1, KEY_WORDS))


def keys(secret: Secret, page: Page) -> UInt32[Array, "page key"]:
    """Tabulation hashing: whatever ids anyone chooses, two share a key with a chance of 2^-95."""

    def key(_: None, i: Array) -> tuple[None, Array]:
        start, end = read(page.bounds, i), read(page.bounds, i + 1)

        def absorb(at: Array, key: Array) -> Array:
            return key ^ read(secret, (at - start) * 256 + read(page.text, at))

        key = lax.fori_loop(start, end, absorb, jnp.zeros(KEY_WORDS, jnp.uint32))
        return None, key | np.array([1, 0, 0], np.uint32)  # in a table, zero marks a free slot

    return each(key, None, page.size, PAGE)[1]


def keys_of(secret: Secret, ids: Ids) -> NDArray[np.uint32]:
    found, page = np.empty((len(ids.bounds) - 1, KEY_WORDS), np.uint32), Page.blank()
    for start in range(0, len(found), PAGE):
        page.fill(ids, start, start + PAGE)
        found[start : start + PAGE] = np.asarray(_keys((), secret, page))[: page.size]
    return found


@kernel()
def _keys(_: tuple[()], secret: Secret, page: Page) -> Array:
    return keys(secret, page)


def seed(page: Page, i: UInt32[Array, ""]) -> UInt32[Array, ""]:
    """The id's CRC-32, which unlike its key is the same in every process."""

    def absorb(at: Array, crc: Array) -> Array:
        return read(jnp.asarray(CRC_STEPS), (crc ^ read(page.text, at)) & 0xFF) ^ crc >> 8

    return ~lax.fori_loop(read(page.bounds, i), read(page.bounds, i + 1), absorb, ONES)
