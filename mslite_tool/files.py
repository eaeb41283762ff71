"""The bytes of model and tensor files: copied where that is affordable, else mapped into memory.

A mapping costs nothing to make, but a file that is rewritten under it changes the arrays, or kills the process.
"""

from __future__ import annotations

import mmap
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal
from weakref import WeakSet

import numpy as np
import webencodings
from numpy.typing import NDArray

from kernels_cy import mappings
from mslite_tool.errors import InputError
from mslite_tool.memory import Slabs
from mslite_tool.text import printable

_TOO_LARGE_TO_COPY = 2 << 30
_WORTH_MAPPING = 1 << 20
_mappings: WeakSet[mmap.mmap] = WeakSet()  # each holds a file descriptor, and a process has only so many
_borrowing = threading.Event()
_borrowed: list[tuple[Path, os.stat_result]] = []
_REWRITTEN = "it was rewritten while it was being read; run this again"


@contextmanager
def borrowing_files() -> Iterator[None]:
    """Map the files that are opened meanwhile. If one is rewritten all the same, no result is to be trusted."""
    _borrowing.set()
    try:
        yield
    finally:
        _borrowing.clear()
        rewritten = [path for path, before in _borrowed if _is_rewritten(path, before)]
        _borrowed.clear()
        if rewritten:
            raise InputError(f"{rewritten[0]}: {_REWRITTEN}")


def _is_rewritten(path: Path, before: os.stat_result) -> bool:
    """A file that was deleted, or replaced by another, lives on under its mapping."""
    now = path.stat() if path.exists() else before
    return os.path.samestat(now, before) and (now.st_size, now.st_mtime_ns) != (before.st_size, before.st_mtime_ns)


def release_mapped_pages() -> None:
    """For when weights have been packed or checked. The arrays stay valid, and what is used again is read again."""
    for each in list(_mappings):
        each.madvise(mmap.MADV_DONTNEED)


def exit_if_cut_short(status: int) -> None:
    """From now on, a mapped file that is cut short ends the process with its name and `status`, not with a crash."""
    mappings.exit_on_bus_error(status, _last_words("a file in use"))


def _last_words(file: object) -> bytes:
    show_cursor = "\x1b[?25h" * os.isatty(2)  # a progress bar hides it
    return f"{show_cursor}error: {printable(str(file))}: {_REWRITTEN}\n".encode()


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
        if _borrowing.is_set():
            _borrowed.append((path.absolute(), os.fstat(file.fileno())))
    content = np.frombuffer(mapping, np.uint8)
    mappings.describe(content.ctypes.data, content.size, _last_words(path))
    return content


def read_bytes(path: Path) -> NDArray[np.uint8]:
    return FileBytes(path).read()


def read_text(path: Path, errors: Literal["strict", "surrogateescape"] = "strict") -> str:
    """UTF-8, or the UTF-16 with a byte order mark that PowerShell and Excel write."""
    try:
        return webencodings.decode(path.read_bytes(), "utf-8", errors)[0]
    except UnicodeDecodeError as error:
        line = error.object[: error.start].decode(error.encoding).count("\n") + 1
        cause = f"line {line} is not {error.encoding.upper()} text ({error.reason})"
        raise InputError(f'{cause}; save the file as UTF-8, which Excel calls "CSV UTF-8"') from None
