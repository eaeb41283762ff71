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
from mslite_tool.tensorio.guard import MANIFEST, OwnFiles, check_replaceable, digest, is_input, manifest

_LONGEST_STEM = 120
_drafts: set[Path] = set()
_WINDOWS_DEVICES = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\.|$)", re.IGNORECASE)


def check_writable(path: Path) -> None:
    """Refuse a file that must not be replaced, or whose folder is missing. Call it before long work to fail early."""
    with _writing(path):
        if not path.parent.is_dir():
            raise InputError(f"cannot write {path}: there is no folder {path.parent}")
        check_replaceable(path)
        if path.is_file() and path.suffix in (".py", ".sh"):  # a runner may reach it in ways that we cannot see
            raise InputError(f"will not write over {path}, which is a script")


def check_folder(path: Path, names: Iterable[str] = ()) -> None:
    """The same for a folder that is to get files of these names."""
    with _writing(path):
        if path.exists() and not path.is_dir():
            raise InputError(f"cannot write the folder {path}: a file has that name")
        own = OwnFiles(path)
        for name in names:
            own.check_replaceable(name)


@contextmanager
def atomic_file(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` when the block ends without an error."""
    check_writable(path)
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


def write_text(path: Path, text: str) -> None:
    with atomic_file(path) as file:
        file.write(text.encode(errors="backslashreplace"))


@contextmanager
def atomic_folder(path: Path, is_one_whole: bool = False) -> Iterator[Path]:
    """An empty folder, whose files move to `path` when the block ends without an error.

    If `path` exists, only files that we wrote there are replaced. With `is_one_whole`, as for a project, the others
    that we wrote there are removed.
    """
    check_folder(path)
    if not path.is_dir():
        with new_folder(path) as draft:
            yield draft
            (draft / MANIFEST).write_text(manifest(_digests(draft)))
        return
    with _writing(path), _draft_in(path) as draft:
        draft.mkdir()
        yield draft
        _merge(draft, path, is_one_whole)


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """An empty folder that becomes `path`, which must not exist, when the block ends without an error."""
    with _writing(path), _draft_in(path.parent) as draft:
        draft.mkdir(parents=True)
        yield draft
        draft.rename(path)


def _digests(folder: Path) -> dict[str, str]:
    return {str(file.relative_to(folder)): each for file in sorted(folder.rglob("*")) if (each := digest(file))}


def _merge(draft: Path, folder: Path, is_one_whole: bool) -> None:
    own, new = OwnFiles(folder), _digests(draft)
    for name, each in new.items():
        own.check_replaceable(name, each)
    left = {name: each for name, each in own.digests.items() if name not in new}
    for name in [name for name in left if is_one_whole and own.has(name) and not is_input(folder / name)]:
        (folder / name).unlink()
        del left[name]
    (draft / MANIFEST).write_text(manifest({**left, **new}))
    for name in (*new, MANIFEST):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (draft / name).replace(folder / name)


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
