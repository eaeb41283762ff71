"""Which files a command may replace: none that it has read, none that is read-only, and in a folder only its own."""

from __future__ import annotations

import functools
import hashlib
import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from types import ModuleType
from typing import Any

from mslite_tool.errors import InputError

MANIFEST = ".mslite-tool.sha256"  # lists the files that we wrote in a folder, as sha256sum does

# The files that each running command has read, by device and inode, so that links to them count too.
_commands: list[dict[tuple[int, int], str | bytes]] = []


@contextmanager
def guarding_inputs() -> Iterator[None]:
    """Protect every file that Python opens for reading meanwhile, whoever opens it: we, a plugin or a user's module."""
    _watch_opens()
    with _new_record():
        yield


@functools.cache
def _watch_opens() -> None:
    def watch(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and not isinstance(arguments[0], int) and arguments[2] & os.O_ACCMODE == os.O_RDONLY:
            protect(arguments[:1])

    sys.addaudithook(watch)


def protect(paths: Iterable[str | bytes | os.PathLike[str]]) -> None:
    """Count these as read. It is for files that will be read later, by native code or by another program."""
    for path in paths if _commands else ():
        with suppress(OSError, ValueError):
            status = os.stat(path)  # noqa: PTH116  (Path takes no bytes, and this runs for every import)
            _commands[-1][status.st_dev, status.st_ino] = os.path.abspath(path)  # noqa: PTH100


def is_input(path: Path) -> bool:
    if path.suffix == ".py":  # an imported module's source is not opened if its bytecode is at hand
        protect(
            filter(
                None, (vars(each).get("__file__") for each in list(sys.modules.values()) if type(each) is ModuleType)
            )
        )
    with suppress(OSError):
        status = path.stat()
        known = _commands[-1].get((status.st_dev, status.st_ino)) if _commands else None
        return known is not None and os.path.samestat(status, os.stat(known))  # noqa: PTH116  (inodes are reused)
    return False


def check_replaceable(path: Path) -> None:
    if not path.is_file():
        return
    if is_input(path):
        raise InputError(f"will not write over {path}, which is one of the inputs")
    if not (path.stat().st_mode & 0o222 and os.access(path, os.W_OK)):  # the superuser has access to any
        raise InputError(f"will not write over {path}, which is read-only")


class OwnFiles:
    """The files in a folder that mslite-tool wrote. One that has been edited since is the user's."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.digests: dict[str, str] = {}
        with _new_record(), suppress(FileNotFoundError):
            lines = (folder / MANIFEST).read_text("ascii", "replace").splitlines()
            listed = (line.partition("  ") for line in lines)
            self.digests = {name: each for each, _, name in listed if _is_inside(folder, name)}

    def has(self, name: str) -> bool:
        return name in self.digests and self.digests[name] == digest(self._folder / name)

    def check_replaceable(self, name: str, new_digest: str | None = None) -> None:
        """A file of any origin may be replaced by one of the same content."""
        if not os.path.lexists(path := self._folder / name):
            return
        check_replaceable(path)
        if (found := digest(path)) is None or found not in (self.digests.get(name), new_digest):
            why = "has changed since mslite-tool wrote it" if name in self.digests else "mslite-tool did not write"
            raise InputError(f"will not write over {path}, which {why}; move it, or choose another folder")


def manifest(digests: Mapping[str, str]) -> str:
    return "".join(f"{each}  {name}\n" for name, each in sorted(digests.items()))


def digest(path: Path) -> str | None:
    """None unless it is a plain file."""
    if path.is_symlink() or not path.is_file():
        return None
    with _new_record(), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _is_inside(folder: Path, name: str) -> bool:
    return name.isprintable() and (folder / name).resolve().is_relative_to(folder.resolve())


@contextmanager
def _new_record() -> Iterator[None]:
    """The guard reads under a record of its own, which keeps those files out of the command's."""
    _commands.append({})
    try:
        yield
    finally:
        _commands.pop()
