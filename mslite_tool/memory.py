"""Memory for weights and dumps: hundreds of medium-sized arrays that live and die together."""

from __future__ import annotations

import gc
import mmap
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from numpy.typing import NDArray

ALIGNMENT = 64  # a cache line, and the widest vector
_SLAB_BYTES = 16 << 20
_LARGEST_PIECE = _SLAB_BYTES // 4  # a larger array has huge pages of its own
_SMALL_MODEL_BYTES = 2 << 20
_BEYOND_MALLOC = 32 << 20  # it may serve less from memory that is already in use


def aligned_bytes(size: int) -> NDArray[np.uint8]:
    memory = np.empty(size + ALIGNMENT, np.uint8)
    start = -memory.ctypes.data % ALIGNMENT
    return memory[start : start + size]


def brief_bytes(size: int) -> NDArray[np.uint8]:
    """For memory that is filled once, in small pages that are all mapped at the start.

    A virtual machine hands its free huge pages back to the host, and fetching one again takes five times as long.
    """
    if size < _BEYOND_MALLOC:
        return aligned_bytes(size)
    return np.frombuffer(mmap.mmap(-1, size, mmap.MAP_PRIVATE | getattr(mmap, "MAP_POPULATE", 0)), np.uint8)


class Slabs:
    """Cuts arrays from blocks that are large enough for NumPy to ask for huge pages.

    Touching fresh memory a small page at a time takes longer than filling it does.
    """

    def __init__(self) -> None:
        self._rest = np.empty(0, np.uint8)
        self._taken = 0
        self._lock = threading.Lock()

    def take(self, size: int) -> NDArray[np.uint8]:
        with self._lock:
            self._taken += size
            if size > len(self._rest):
                if self._taken < _SMALL_MODEL_BYTES or size > _LARGEST_PIECE:
                    return aligned_bytes(size)
                self._rest = aligned_bytes(min(_SLAB_BYTES, 2 * self._taken))
            piece, self._rest = self._rest[:size], self._rest[size + -size % ALIGNMENT :]
            return piece


@contextmanager
def without_collections() -> Iterator[None]:
    """For work that makes thousands of lasting objects and no cycles: looking for some would double its time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
