"""Open any file or folder of tensors, telling its format from its content where it has a mark."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path

from mslite_tool.errors import InputError, blaming
from mslite_tool.files import read_bytes, read_text
from mslite_tool.importers.sniffing import failed_download, is_pickle, read_head
from mslite_tool.tensorio.containers import foreign_container
from mslite_tool.tensorio.dumps import is_dump, read_dump
from mslite_tool.tensorio.numpy_files import read_npy, read_npz
from mslite_tool.tensorio.picture_files import is_image
from mslite_tool.tensorio.protobuf import read_pb
from mslite_tool.tensorio.safetensors_files import is_safetensors, read_safetensors
from mslite_tool.tensorio.sound import is_sound, read_sound
from mslite_tool.tensorio.tensor_set import Entry, TensorSet
from mslite_tool.tensorio.text_files import read_text_file
from mslite_tool.text import by_value, some

NAME_MAP = "names.json"
RAW_SUFFIXES = (".bin", ".raw", ".dat")
TENSOR_SUFFIXES = (".npy", ".npz", ".safetensors", ".pb", ".out", *RAW_SUFFIXES)
TEXT_SUFFIXES = (".txt", ".csv", ".tsv", ".json", ".log", ".h", ".hex")
_PROSE = re.compile(r"readme|licen[cs]e|notes?$", re.IGNORECASE)
_BINARY = re.compile(rb"(?!\xff\xfe|\xfe\xff).*[\0-\x08\x0e-\x19]", re.DOTALL)
_NUMBERS = re.compile(
    rb"(?:#[ -~]*\r?\n)*\s*(?:-?\d+(?:\.\d+)?(?:[eE][-+]?\d+)?[\s,;]+){4,}[-+.\deE]*"
)  # as numpy.savetxt writes
_ITERATION = re.compile(r"\d{10}\.json")  # as Polygraphy names them
_NUMBERED = re.compile(r"(input|output)_(\d+)\.pb")


def read_tensors(path: Path) -> TensorSet:
    with blaming(str(path), InputError):
        is_folder = path.is_dir()
    found = _read_folder(path) if is_folder else _read_file(path)
    if not found.files:
        raise InputError(f"{path}: it holds no tensors")
    return found


def listing(folder: Path) -> list[Path]:
    """What is not hidden, with 2 before 10."""
    with blaming(str(folder), InputError):
        shown = (path for path in folder.iterdir() if is_dump(path) or not path.name.startswith((".", "__MACOSX")))
        return sorted(shown, key=lambda path: by_value(path.name))


def tensor_files(paths: Iterable[Path], others: tuple[str, ...] = ()) -> list[Path]:
    """Those with the suffix of tensors or one of `others`. Text counts only without them: beside them, it is prose."""
    files = [path for path in paths if path.is_file()]
    found = [file for file in files if file.suffix.lower() in TENSOR_SUFFIXES + others]
    return found or [file for file in files if file.suffix.lower() in TEXT_SUFFIXES and not _PROSE.match(file.stem)]


def _read_file(path: Path) -> TensorSet:
    with blaming(str(path), InputError):
        return _reader(path, read_head(path))(path)


def _reader(path: Path, head: bytes) -> Callable[[Path], TensorSet]:
    suffix = path.suffix.lower()
    if head.startswith(b"\x93NUMPY"):
        return read_npy
    if head.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        return read_npz
    if is_dump(path):
        return lambda file: read_dump([file])
    if cause := failed_download(head):
        raise InputError(cause)
    if is_safetensors(head) or suffix == ".safetensors":
        return read_safetensors
    if is_sound(path, head):
        return read_sound
    if is_image(path, head):
        raise InputError("it is a picture; only an input can be one")
    if what := foreign_container(path, head):
        raise InputError(f"it is {what}")
    if suffix in RAW_SUFFIXES:
        return read_text_file if _NUMBERS.fullmatch(head) else _read_raw
    if suffix == ".pb":
        return read_pb
    if is_pickle(head):
        raise InputError("it is a pickle, which is never loaded; save the tensors with numpy.savez")
    if suffix in (".npy", ".npz"):
        raise InputError(f"it does not start as {suffix} files do; if it is raw bytes, name it .bin")
    return read_text_file if suffix in TEXT_SUFFIXES or not _BINARY.match(head) else _read_raw


def _read_raw(path: Path) -> TensorSet:
    return TensorSet.of("raw bytes", [Entry(path.stem, path, lambda: read_bytes(path), named=False, untyped=True)])


def _read_folder(folder: Path) -> TensorSet:
    paths = listing(folder)
    if folder / NAME_MAP in paths:
        return _read_mapped(folder)
    if data_sets := [path for path in paths if path.name.startswith("test_data_set_") and path.is_dir()]:
        return _read_one_of(data_sets, 0)
    files = [path for path in paths if path.suffix.lower() in TENSOR_SUFFIXES and path.is_file()]
    if dumps := list(filter(is_dump, files)):
        return read_dump(dumps)
    if files and all(_NUMBERED.fullmatch(file.name) for file in files):
        return _read_test_data(files)
    inner = [path for path in paths if path.is_dir() and not path.is_symlink()]
    if inner and not files and (len(inner) == 1 or all(path.name.isdigit() for path in inner)):
        return _read_one_of(inner, -1)  # dumps go to PATH/NET/N, and the latest has the highest N
    files = tensor_files(paths)
    if len(files) > 1 and all(_ITERATION.fullmatch(file.name) for file in files):
        found = _read_file(files[0])
        return replace(found, notes=(f"took {files[0]}, the first of {len(files):,} iterations", *found.notes))
    unread = sorted(path.name for path in {*paths} - {*files})
    return _joined(map(_read_file, files), [f"{folder}: did not read {some(unread)}"] if unread else [])


def _joined(sets: Iterable[TensorSet], notes: list[str]) -> TensorSet:
    entries: list[Entry] = []
    for found in sets:
        is_alone = len(found) == 1  # then its file's name says more than its label
        entries += (
            replace(each, name=each.file.stem) if is_alone and not each.named else each
            for each in found.entries.values()
        )
        notes += found.notes if found.kind not in ("text", "JSON") else ()
    return TensorSet.of("folder", entries, notes)


def _read_one_of(folders: list[Path], choice: int) -> TensorSet:
    found = _read_folder(folders[choice])
    note = f"took {folders[choice]}, one of {len(folders)} such folders"
    return replace(found, notes=(note, *found.notes)) if len(folders) > 1 else found


def _read_test_data(files: list[Path]) -> TensorSet:
    roles: dict[str, dict[str, Entry]] = {"input": {}, "output": {}}
    for file in files:
        role, index = file.stem.split("_")
        for name, entry in _read_file(file).entries.items():
            roles[role][name] = replace(entry, index=int(index))
    return TensorSet("ONNX test data", roles["output"], input_entries=roles["input"])


def _read_mapped(folder: Path) -> TensorSet:
    with blaming(str(folder / NAME_MAP), InputError):
        match json.loads(read_text(folder / NAME_MAP)):
            case {"schema": 1, "files": dict(names)} if all(Path(file).name == file for file in names):
                pass
            case _:
                raise InputError('it must be {"schema": 1, "files": {FILE: TENSOR, ...}}, with files of this folder')
    entries = (
        replace(entry, name=str(name), named=True)
        for file, name in names.items()
        for entry in _read_file(folder / file).entries.values()
    )
    return TensorSet.of("folder", entries)
