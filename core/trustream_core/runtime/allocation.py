"""Large arrays for the compiled loops: on the CPU, in huge pages, and resident only where used."""

import ctypes
import functools
import mmap
import threading
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.experimental.buffer_callback import buffer_callback
from jaxlib.xla_client import make_cpu_client
from jaxtyping import Array, UInt32
from numpy.typing import NDArray

LEAST_BYTES = 1 << 27
MOST_ROWS = 1 << 31
ONE_CLIENT = threading.Lock()

_client: Any = functools.cache(make_cpu_client)


def cpu() -> jax.sharding.SingleDeviceSharding:
    """Where the loops run. One event after another is no work for a GPU.

    JAX's own CPU hands each call to another thread, and under load the two wake-ups take far
    longer than an event does. Its setting for that is process-wide, so we have a CPU of our own.
    """
    with ONE_CLIENT:
        return jax.sharding.SingleDeviceSharding(_client(asynchronous=False).devices()[0])


def on_cpu(tree: Any) -> Any:
    return jax.device_put(jax.tree.map(np.asarray, tree), cpu(), may_alias=False)


def table_of(rows: NDArray[np.uint32], room: int = 0) -> UInt32[Array, "capacity words"]:
    """A copy of `rows`, and at least `room` more that are undefined and take no memory yet.

    A loop is compiled again for each capacity, so there are few: the first is for about a million
    users, and each is four times the one before.
    """
    words = rows.shape[1]
    capacity = 1 << (LEAST_BYTES // (4 * words) - 1).bit_length()
    while capacity < len(rows) + room:
        capacity *= 4
    shape = min(capacity, MOST_ROWS), words
    table = _allocator(shape)()
    address = table.unsafe_buffer_pointer()
    if hasattr(mmap, "MADV_HUGEPAGE"):
        # In small pages, a third of a loop's time goes to translating addresses.
        page = ctypes.c_void_p(address - address % mmap.PAGESIZE)
        ctypes.CDLL(None).madvise(page, ctypes.c_size_t(table.nbytes), mmap.MADV_HUGEPAGE)
    # Nothing else has seen the array, so it may still change.
    start = ctypes.cast(address, ctypes.POINTER(ctypes.c_uint32))
    np.ctypeslib.as_array(start, shape)[: len(rows)] = rows
    return table


@functools.cache
def _allocator(shape: tuple[int, int]) -> Callable[[], Array]:
    """A loop can update only memory that XLA owns, and only a callback's is left untouched."""
    blank = buffer_callback(lambda *_: None, jax.ShapeDtypeStruct(shape, np.uint32))
    return jax.jit(blank, out_shardings=cpu())
