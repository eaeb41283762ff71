"""The bytes of model and tensor files: copied where that is affordable, else mapped into memory.

A mapping costs nothing to make, but a file that is rewritten under it changes the arrays, or kills the process.
"""

from __future__ import annotations

import json
import mmap
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from weakref import WeakSet

import numpy as np
from numpy.typing import NDArray

from mslite_tool.memory import Slabs

_TOO_LARGE_TO_COPY = 2 << 30
_WORTH_MAPPING = 1 << 20
_mappings: WeakSet[mmap.mmap] = WeakSet()  # each holds a file descriptor, and a process has only so many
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

    def __init__(self, path: Path, borrow: bool = False) -> None:
        self.size = path.stat().st_size
        self.path = path
        self._slabs = Slabs()
        may_borrow = (borrow or _borrowing.is_set()) and len(_mappings) < os.sysconf("SC_OPEN_MAX") // 4
        self._mapped = _mapped(path) if self.size >= (_WORTH_MAPPING if may_borrow else _TOO_LARGE_TO_COPY) else None

    def read(self, offset: int = 0, size: int | None = None) -> NDArray[np.uint8]:
        """Read-only, and cut short at the end of the file."""
        available = max(self.size - offset, 0)
        size = available if size is None else min(size, available)
        if self._mapped is not None:
            return self._mapped[offset : offset + size]
        piece = self._slabs.take(size)
        with self.path.open("rb") as file:
            file.seek(offset)
            piece = piece[: file.readinto(piece.data)]
        piece.flags.writeable = False
        return piece


def _mapped(path: Path) -> NDArray[np.uint8]:
    with path.open("rb") as file:
        _mappings.add(mapping := mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
    return np.frombuffer(mapping, np.uint8)


def read_bytes(path: Path) -> NDArray[np.uint8]:
    return FileBytes(path).read()


def read_text(path: Path) -> str:
    """UTF-8, or the UTF-16 that PowerShell and Excel write. JSON's rule for telling them apart serves any text."""
    data = path.read_bytes()
    return data.decode(json.detect_encoding(data), errors="replace")
