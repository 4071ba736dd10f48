"""The two numbers that a loop makes of a user's id: its key and its seed."""

import secrets
import zlib
from collections.abc import Iterable
from typing import Any, NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, UInt8, UInt32
from numpy.typing import NDArray

from trustream_core.graph.ids import Ids
from trustream_core.graph.kinds import MAX_ID_BYTES
from trustream_core.runtime.allocation import on_cpu
from trustream_core.runtime.loops import aligned, each, kernel, read

KEY_WORDS = 3
PIECE = 1 << 16
STRIDE = 8
"""Bytes that are hashed without a branch."""

ONES = np.uint32(0xFFFFFFFF)
CRC_STEPS = np.array([zlib.crc32(bytes([byte]), ONES) for byte in range(256)], np.uint32) ^ ONES

Secret = UInt32[Array, f"places*256 {KEY_WORDS}"]


class IdBuffer(NamedTuple):
    """Room for ids, in NumPy to be filled and in JAX to be read."""

    text: UInt8[Any, " bytes"]
    bounds: UInt32[Any, " ids+1"]

    @classmethod
    def blank(cls, ids: int) -> Self:
        return cls(aligned(ids * MAX_ID_BYTES, dtype=np.uint8), aligned(ids + 1))

    def fill(self, ids: Ids) -> None:
        self.text.data[: len(ids.text)] = ids.text
        self.bounds[: len(ids.bounds)] = ids.bounds


def new_secret() -> Secret:
    """Random words for each byte at each place in an id. They are never stored."""
    words = np.frombuffer(secrets.token_bytes(MAX_ID_BYTES * 256 * KEY_WORDS * 4), np.uint32)
    return on_cpu(words.reshape(-1, KEY_WORDS))


def key(secret: Secret, page: IdBuffer, i: UInt32[Array, ""]) -> UInt32[Array, " key"]:
    """Tabulation hashing: whatever ids anyone chooses, two share a key with a chance of 2^-95."""
    start, length = read(page.bounds, i), read(page.bounds, i + 1) - read(page.bounds, i)

    def absorb(stride: Array, key: Array) -> Array:
        for place in (STRIDE * stride + offset for offset in range(STRIDE)):
            words = read(secret, 256 * place + read(page.text, start + place))
            key ^= jnp.where(place < length, words, 0)
        return key

    strides = (length + STRIDE - 1) // STRIDE
    key = lax.fori_loop(jnp.uint32(0), strides, absorb, jnp.zeros(KEY_WORDS, jnp.uint32))
    return key | np.array([1, 0, 0], np.uint32)  # in a table, zero marks a free slot


def keys(secret: Secret, pieces: Iterable[Ids]) -> NDArray[np.uint32]:
    """Each piece has at most `PIECE` ids."""
    page, found = IdBuffer.blank(PIECE), [np.empty((0, KEY_WORDS), np.uint32)]
    for ids in pieces:
        page.fill(ids)
        count = len(ids.bounds) - 1
        found.append(np.asarray(_keys((), secret, page, np.uint32(count)))[:count])
    return np.concatenate(found)


@kernel()
def _keys(_: tuple[()], secret: Secret, page: IdBuffer, count: Array) -> Array:
    return each(lambda _, i: (None, key(secret, page, i)), None, count, PIECE)[1]


def seed(page: IdBuffer, i: UInt32[Array, ""], is_wanted: Bool[Array, ""]) -> UInt32[Array, ""]:
    """The id's CRC-32, which unlike its key is the same in every process. 0 if not wanted."""

    def absorb(at: Array, crc: Array) -> Array:
        return read(jnp.asarray(CRC_STEPS), (crc ^ read(page.text, at)) & 0xFF) ^ crc >> 8

    return ~lax.fori_loop(read(page.bounds, i), read(page.bounds, i + is_wanted), absorb, ONES)
