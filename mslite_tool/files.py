"""The bytes of model and tensor files: copied where that is affordable, else mapped into memory.

A mapping costs nothing to make, but a file that is rewritten under it changes the arrays, or kills the process.
"""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from mslite_tool.memory import Slabs

_TOO_LARGE_TO_COPY = 2 << 30
_WORTH_MAPPING = 1 << 20  # each mapping holds a file descriptor
_borrowing = threading.Event()


@contextmanager
def borrowing_files() -> Iterator[None]:
    """Map the files that are opened meanwhile. For a command that has ended before anyone would rewrite them."""
    _borrowing.set()
    try:
        yield
    finally:
        _borrowing.clear()


class FileBytes:
    """Parts of one file. Those of a mapped file may not be aligned."""

    def __init__(self, path: Path) -> None:
        self.size = path.stat().st_size
        self._path = path
        self._slabs = Slabs()
        is_mapped = self.size >= (_WORTH_MAPPING if _borrowing.is_set() else _TOO_LARGE_TO_COPY)
        self._mapped = np.asarray(np.memmap(path, np.uint8, "r")) if is_mapped else None

    def read(self, offset: int = 0, size: int | None = None) -> NDArray[np.uint8]:
        """Read-only, and cut short at the end of the file."""
        available = max(self.size - offset, 0)
        size = available if size is None else min(size, available)
        if self._mapped is not None:
            return self._mapped[offset : offset + size]
        piece = self._slabs.take(size)
        with self._path.open("rb") as file:
            file.seek(offset)
            piece = piece[: file.readinto(piece.data)]
        piece.flags.writeable = False
        return piece


def read_bytes(path: Path) -> NDArray[np.uint8]:
    return FileBytes(path).read()
