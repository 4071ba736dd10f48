"""The device that the loops run on, and the arrays that they take."""

import ctypes
import functools
import math
import mmap
import os
import threading
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.sharding import Sharding, make_single_device_sharding
from jaxtyping import Array, UInt32
from numpy.typing import DTypeLike, NDArray

from trustream_core.runtime.fallbacks import JaxFeature, with_fallback

LEAST_BYTES = 1 << 27
MOST_ROWS = 1 << 31
ALIGNMENT = 64
"""JAX reads an argument where it lies if it starts at a multiple of this, and else copies it."""

_client_lock = threading.Lock()
_fills: dict[int, Callable[[NDArray[np.uint32]], None]] = {}
"""What fills the table that each thread is allocating, by the thread's id."""


def cpu() -> Sharding:
    """Return the device that the loops run on. One event after another is no work for a GPU."""
    with _client_lock:
        return _cpu()


def on_cpu(tree: Any) -> Any:
    """Copy a tree of arrays to the loops' device."""
    return jax.device_put(jax.tree.map(np.asarray, tree), cpu(), may_alias=False)


def aligned(*shape: int, dtype: DTypeLike = np.uint32) -> NDArray[Any]:
    """Return zeros that a kernel reads without a copy. They take no memory until written."""
    memory = np.zeros(math.prod(shape) * np.dtype(dtype).itemsize + ALIGNMENT, np.uint8)
    return np.ndarray(shape, dtype, memory, -memory.ctypes.data % ALIGNMENT)


def table_of(rows: NDArray[np.uint32], room: int = 0) -> UInt32[Array, "capacity words"]:
    """Return a copy of `rows`, and at least `room` more that are undefined and take no memory yet.

    A loop is compiled again for each capacity, so there are few: the first is for about a million
    users, and each is four times the one before.
    """
    words = rows.shape[1]
    capacity = 1 << (LEAST_BYTES // (4 * words) - 1).bit_length()
    while capacity < len(rows) + room:
        capacity *= 4
    capacity = min(capacity, MOST_ROWS)
    return with_fallback(
        JaxFeature.RESERVED_MEMORY,
        lambda: _reserved_table(rows, capacity),
        lambda: on_cpu(np.pad(rows, [(0, capacity - len(rows)), (0, 0)])),
    )


@functools.cache
def _cpu() -> Sharding:
    return make_single_device_sharding(
        with_fallback(JaxFeature.CLIENT, _own_device, lambda: jax.local_devices(backend="cpu")[0])
    )


def _own_device() -> Any:
    """Return the device of a new CPU client that is synchronous and has one thread.

    JAX's own client hands each call to another thread, and under load the two wake-ups take far
    longer than an event does. And from JAX 0.12, a client with more threads refuses to make one
    kernel of a loop whose operations could run side by side. JAX's settings for both are
    process-wide, and a new client takes its number of threads from the environment alone.
    """
    from jaxlib.xla_client import make_cpu_client

    before = os.environ.get("PJRT_NPROC")
    os.environ["PJRT_NPROC"] = "1"
    try:
        client: Any = make_cpu_client(asynchronous=False)
        return client.devices()[0]
    finally:
        if before is None:
            del os.environ["PJRT_NPROC"]
        else:
            os.environ["PJRT_NPROC"] = before


def _reserved_table(rows: NDArray[np.uint32], capacity: int) -> Array:
    """A loop can update only memory that XLA owns, and XLA writes all of it but a callback's."""
    thread, filled = threading.get_native_id(), []

    def fill(memory: NDArray[np.uint32]) -> None:
        _advise_huge_pages(memory)
        memory[: len(rows)] = rows
        filled.append(memory)

    _fills[thread] = fill
    try:
        table = _allocator(capacity, rows.shape[1])(np.uint32(thread)).block_until_ready()
    finally:
        del _fills[thread]
    if not (filled and np.may_share_memory(filled[0], np.asarray(table))):
        raise ValueError("the callback did not write to the table's own memory")
    return table


@functools.cache
def _allocator(*shape: int) -> Callable[[np.uint32], Array]:
    """The rows are no argument, or each number of them would need a program of its own."""
    from jax.experimental.buffer_callback import buffer_callback

    def callback(_: Any, table: Any, thread: Any) -> None:
        _fills[np.asarray(thread).item()](np.asarray(table))

    allocate = buffer_callback(callback, jax.ShapeDtypeStruct(shape, np.uint32))
    return jax.jit(allocate, out_shardings=cpu())


def _advise_huge_pages(memory: NDArray[Any]) -> None:
    """In small pages, a third of a loop's time goes to translating addresses. No byte changes."""
    if hasattr(mmap, "MADV_HUGEPAGE"):
        page = ctypes.c_void_p(memory.ctypes.data // mmap.PAGESIZE * mmap.PAGESIZE)
        ctypes.CDLL(None).madvise(page, ctypes.c_size_t(memory.nbytes), mmap.MADV_HUGEPAGE)
