"""Open any file or folder of tensors, telling its format from its content where it has a mark."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path

from mslite_tool.errors import InputError, blaming
from mslite_tool.files import read_bytes
from mslite_tool.importers.sniffing import failed_download, is_pickle, read_head
from mslite_tool.tensorio.calibration import is_text, read_calibration
from mslite_tool.tensorio.dumps import is_dump, read_dump
from mslite_tool.tensorio.numpy_files import read_npy, read_npz
from mslite_tool.tensorio.polygraphy import read_polygraphy
from mslite_tool.tensorio.protobuf import read_pb
from mslite_tool.tensorio.tensor_set import Entry, TensorSet
from mslite_tool.text import some

NAME_MAP = "names.json"
RAW_SUFFIXES = (".bin", ".raw", ".dat")
TENSOR_SUFFIXES = (".npy", ".npz", ".safetensors", ".pb", ".out", *RAW_SUFFIXES)
TEXT_SUFFIXES = (".txt", ".csv", ".tsv", ".json", ".log", ".h", ".hex")
_PROSE = re.compile(r"readme|licen[cs]e|notes?$", re.IGNORECASE)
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

    def key(path: Path) -> list[str]:
        return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", path.name)]

    with blaming(str(folder), InputError):
        return sorted((path for path in folder.iterdir() if is_dump(path) or not path.name.startswith(".")), key=key)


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
    if suffix in RAW_SUFFIXES:
        return _read_raw
    if suffix == ".pb":
        return read_pb
    if suffix == ".json":
        return read_polygraphy
    if suffix in (".onnx", ".tflite", ".ms"):
        raise InputError("it is a model, not a file of tensors")
    if is_pickle(head):
        raise InputError("it is a pickle, which is never loaded; save the tensors with numpy.savez")
    if suffix in (".npy", ".npz"):
        raise InputError(f"it does not start as {suffix} files do; if it is raw bytes, name it .bin")
    return read_calibration if is_text(head) else _read_raw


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
    files = files or [path for path in paths if path.suffix.lower() == ".txt"]  # beside tensors, it is prose
    unread = sorted(path.name for path in {*paths} - {*files})
    return _joined(map(_read_file, files), [f"{folder}: did not read {some(unread)}"] if unread else [])


def _joined(sets: Iterable[TensorSet], notes: list[str]) -> TensorSet:
    entries: list[Entry] = []
    for found in sets:
        entries += found.entries.values()
        notes += found.notes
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
        match json.loads((folder / NAME_MAP).read_bytes()):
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
