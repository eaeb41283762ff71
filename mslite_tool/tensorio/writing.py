"""Files written whole or not at all, under safe names, and never over an input."""

from __future__ import annotations

import os
import re
import shutil
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from mslite_tool.errors import InputError

_LONGEST_STEM = 120
_drafts: set[Path] = set()
_WINDOWS_DEVICES = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\.|$)", re.IGNORECASE)


def check_writable(path: Path, protect: Iterable[Path] = ()) -> None:
    """Refuse one of `protect`, under any of its names, and a path whose folder is missing."""
    with _writing(path):
        if not path.parent.is_dir():
            raise InputError(f"cannot write {path}: there is no folder {path.parent}")
        if path.is_file() and any(source.exists() and path.samefile(source) for source in protect):
            raise InputError(f"will not write over {path}, which is one of the inputs")


@contextmanager
def atomic_file(path: Path, protect: Iterable[Path] = ()) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` when the block ends without an error."""
    check_writable(path, protect)
    with _writing(path):
        if path.exists() and not path.is_file():  # a pipe or a device cannot be replaced
            with path.open("wb") as file:
                yield file
            return
        target = path.resolve()
        with _draft_in(target.parent) as draft:
            with draft.open("xb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)


def write_text(path: Path, text: str, protect: Iterable[Path] = ()) -> None:
    with atomic_file(path, protect) as file:
        file.write(text.encode(errors="backslashreplace"))


@contextmanager
def atomic_folder(path: Path, protect: Iterable[Path] = ()) -> Iterator[Path]:
    """An empty folder, whose files move to `path` when the block ends without an error.

    If `path` exists, its files of the same names are replaced and its others stay.
    """
    with _writing(path):
        if path.exists() and not path.is_dir():
            raise InputError(f"cannot write the folder {path}: a file has that name")
        with _draft_in(path if path.is_dir() else path.parent) as draft:
            draft.mkdir(parents=True)
            yield draft
            if path.is_dir():
                _merge(draft, path, tuple(protect))
            else:
                draft.rename(path)


def _merge(draft: Path, folder: Path, protect: tuple[Path, ...]) -> None:
    moves = {file: folder / file.relative_to(draft) for file in draft.rglob("*") if file.is_file()}
    for target in moves.values():
        target.parent.mkdir(parents=True, exist_ok=True)
        check_writable(target, protect)
    for file, target in moves.items():
        file.replace(target)


@contextmanager
def _draft_in(folder: Path) -> Iterator[Path]:
    _drafts.add(draft := folder / f".mslite-tool-{os.urandom(6).hex()}.part")
    try:
        yield draft
    finally:
        _remove(draft)
        _drafts.discard(draft)


def remove_drafts() -> None:
    """For a process that must end before the blocks that are writing them do."""
    for draft in tuple(_drafts):
        _remove(draft)


def _remove(draft: Path) -> None:
    if draft.is_dir():
        shutil.rmtree(draft, ignore_errors=True)
    else:
        draft.unlink(missing_ok=True)


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror or error}") from error


def safe_file_names(names: Iterable[str]) -> dict[str, str]:
    """A stem for each name that is harmless in a shell, and distinct even where case is ignored."""
    stems: dict[str, str] = {}
    uses: Counter[str] = Counter()
    for name in dict.fromkeys(names):
        stem = re.sub(r"[^A-Za-z0-9_.-]", "_", name)[-_LONGEST_STEM:].strip(".-") or "tensor"
        stem = f"_{stem}" if _WINDOWS_DEVICES.match(stem) else stem
        uses[key := stem.lower()] += 1
        stems[name] = stem if uses[key] == 1 else f"{stem}+{uses[key]}"  # no plain stem holds a plus
    return stems
