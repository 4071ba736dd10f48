"""Hashes a user's id to a key for the directory, and to a seed for the starting records."""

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
from trustream_core.runtime.loops import Word, aligned, each, kernel, read

KEY_WORDS = 3
PIECE = 1 << 16
STRIDE = 8
"""Bytes that are hashed without a branch."""

ONES = np.uint32(0xFFFFFFFF)
CRC_STEPS = np.array([zlib.crc32(bytes([byte]), ONES) for byte in range(256)], np.uint32) ^ ONES

Secret = UInt32[Array, f"places*256 {KEY_WORDS}"]


class IdBuffer(NamedTuple):
    """Ids in arrays of a fixed size, which NumPy fills and a kernel reads."""

    text: UInt8[Any, " bytes"]
    bounds: UInt32[Any, " ids+1"]

    @classmethod
    def blank(cls, ids: int) -> Self:
        return cls(aligned(ids * MAX_ID_BYTES, dtype=np.uint8), aligned(ids + 1))

    def fill(self, ids: Ids) -> None:
        self.text.data[: len(ids.text)] = ids.text
        self.bounds[: len(ids.bounds)] = ids.bounds


def new_secret() -> Secret:
    """Return random words for each byte at each place in an id. They are never stored."""
    words = np.frombuffer(secrets.token_bytes(MAX_ID_BYTES * 256 * KEY_WORDS * 4), np.uint32)
    return on_cpu(words.reshape(-1, KEY_WORDS))


def key(secret: Secret, buffer: IdBuffer, i: Word) -> UInt32[Array, " key"]:
    """Return id `i`'s tabulation hash. Any two ids share it with a chance of 2^-95."""
    start, length = read(buffer.bounds, i), read(buffer.bounds, i + 1) - read(buffer.bounds, i)

    def absorb(stride: Array, key: Array) -> Array:
        for place in (STRIDE * stride + offset for offset in range(STRIDE)):
            words = read(secret, 256 * place + read(buffer.text, start + place))
            key ^= jnp.where(place < length, words, 0)
        return key

    strides = (length + STRIDE - 1) // STRIDE
    key = lax.fori_loop(jnp.uint32(0), strides, absorb, jnp.zeros(KEY_WORDS, jnp.uint32))
    return key | np.array([1, 0, 0], np.uint32)  # in a table, zero marks a free slot


def keys(secret: Secret, pieces: Iterable[Ids]) -> NDArray[np.uint32]:
    """Return the keys of all these ids. Each piece has at most `PIECE`."""
    buffer, found = IdBuffer.blank(PIECE), [np.empty((0, KEY_WORDS), np.uint32)]
    for ids in pieces:
        buffer.fill(ids)
        count = len(ids.bounds) - 1
        found.append(np.asarray(_keys((), secret, buffer, np.uint32(count)))[:count])
    return np.concatenate(found)


@kernel()
def _keys(_: tuple[()], secret: Secret, buffer: IdBuffer, count: Array) -> Array:
    return each(lambda _, i: (None, key(secret, buffer, i)), None, count, PIECE)[1]


def seed(buffer: IdBuffer, i: Word, is_wanted: Bool[Array, ""]) -> Word:
    """Return id `i`'s CRC-32, or 0 if not wanted. Unlike a key, it never varies."""

    def absorb(at: Array, crc: Array) -> Array:
        return read(jnp.asarray(CRC_STEPS), (crc ^ read(buffer.text, at)) & 0xFF) ^ crc >> 8

    return ~lax.fori_loop(read(buffer.bounds, i), read(buffer.bounds, i + is_wanted), absorb, ONES)
