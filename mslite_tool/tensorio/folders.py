"""Which files in the user's folders are the samples of a data set."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from mslite_tool.errors import InputError
from mslite_tool.graph import Graph
from mslite_tool.tensorio.input_files import input_names, split_name
from mslite_tool.tensorio.labels import is_label_file
from mslite_tool.tensorio.picture_files import IMAGE_SUFFIXES
from mslite_tool.tensorio.reading import NAME_MAP, TEXT_SUFFIXES, listing, tensor_files
from mslite_tool.tensorio.sample_names import partners
from mslite_tool.tensorio.sound import SOUND_SUFFIXES
from mslite_tool.text import plural, some

_LITTER = re.compile(r"(readme|licen[cs]e)(\..*)?|thumbs\.db|desktop\.ini|.*\.pyc?", re.IGNORECASE)


class SampleFiles(NamedTuple):
    name: str
    files: tuple[str, ...]  # each is FILE or NAME=FILE
    folder: str | None  # the class folder that it lies in


class DataSet(NamedTuple):
    samples: list[SampleFiles]
    label_file: Path | None  # if one lies among them
    notes: list[str]


def find_samples(graph: Graph, files: Sequence[str], is_prepared: bool = False) -> DataSet:
    """Several folders of samples are paired by their files' names; a file serves every sample.

    If the first `is_prepared` by the user's code or a tokenizer, its files may be of any kind.
    """
    given = [split_name(graph, text) for text in files]
    columns = [
        (name, path, _any_files(graph, path) if is_prepared and not at else _samples_at(graph, path, bool(name)))
        for at, (name, path) in enumerate(given)
    ]
    _, root, leading = max(columns, key=lambda column: (len(column[2]), column[2] != [column[1]]))
    names, notes, paired = _names(root, leading), [], []
    for name, folder, paths in columns:
        places = (
            [0] * len(names) if paths == [folder] else partners(names, _names(folder, paths), (str(root), str(folder)))
        )
        if places is None:
            notes.append(f"{folder}: paired with {root} in order, since they share no names")
        paired.append([f"{name}={paths[at]}" if name else str(paths[at]) for at in places or range(len(names))])
    found = [
        SampleFiles(name, tuple(own), name.rpartition("/")[0] or None)
        for name, *own in zip(names, *paired, strict=True)
    ]
    beside = (each for each in (listing(root) if root.is_dir() else ()) if _holds_labels(graph, each))
    label_file = next(beside, None)
    notes += [note for _, folder, paths in columns for note in _skipped(folder, paths, label_file)]
    return DataSet(found, label_file, notes)


def files_in(path: Path) -> list[Path]:
    """The file itself, or all that reading the folder as one sample may open."""
    if not path.is_dir():
        return [path]
    paths = listing(path)
    files = [each for each in paths if each.is_file()] if path / NAME_MAP in paths else tensor_files(paths)
    return files + [file for each in paths if each.is_dir() and not each.is_symlink() for file in files_in(each)]


def _names(root: Path, paths: list[Path]) -> list[str]:
    return ["/".join(path.parts[len(root.parts) :]) or path.name for path in paths]


def _holds_labels(graph: Graph, path: Path) -> bool:
    return is_label_file(path) and path.stem not in input_names(graph)


def _any_files(graph: Graph, path: Path) -> list[Path]:
    """Those in a folder, or in its class folders. Text beside other files describes them."""
    if not path.is_dir():
        return [path]
    paths = [each for each in listing(path) if not _holds_labels(graph, each)]
    inner = [file for each in paths if each.is_dir() for file in listing(each)]
    files = max(
        ([x for x in each if x.is_file() and not _LITTER.fullmatch(x.name)] for each in (paths, inner)), key=len
    )
    if not files:
        raise InputError(f"{path}: it has no files")
    others = [each for each in files if each.suffix.lower() not in TEXT_SUFFIXES]
    usual, count = Counter(each.suffix.lower() for each in files).most_common(1)[0]
    return others if 2 * len(others) > count else [each for each in files if each.suffix.lower() == usual]


def _samples_at(graph: Graph, path: Path, is_for_one_input: bool) -> list[Path]:
    if not path.is_dir() or _is_one_sample(graph, paths := listing(path)):
        return [path]
    folders = [each for each in paths if each.is_dir()]
    data_sets = [each for each in folders if each.name.startswith("test_data_set_")]
    files = _sample_files(graph, paths)
    if len(files) <= len(folders) and all(each.suffix.lower() in TEXT_SUFFIXES for each in files):
        files = []  # a little text beside folders describes them
    in_classes = [] if data_sets else _in_class_folders(graph, folders, is_for_one_input)
    return data_sets or max(files, in_classes, key=len) or folders or [path]


def _is_one_sample(graph: Graph, paths: list[Path]) -> bool:
    return any(each.stem in input_names(graph) or each.name in (NAME_MAP, "input_0.pb") for each in paths)


def _sample_files(graph: Graph, paths: list[Path]) -> list[Path]:
    return tensor_files((each for each in paths if not _holds_labels(graph, each)), IMAGE_SUFFIXES + SOUND_SUFFIXES)


def _in_class_folders(graph: Graph, folders: list[Path], is_for_one_input: bool) -> list[Path]:
    """Folders are classes if the samples in them are whole. Else each is a sample, with a file for each input."""
    contents = [listing(folder) for folder in folders]
    found = [file for paths in contents for file in _sample_files(graph, paths)]
    are_whole = is_for_one_input or len(graph.inputs) == 1 or all(file.suffix.lower() == ".npz" for file in found)
    are_many = len(found) > len(folders) or all(
        file.suffix.lower() in IMAGE_SUFFIXES + SOUND_SUFFIXES for file in found
    )
    return found if are_whole and are_many and not any(_is_one_sample(graph, each) for each in contents) else []


def _skipped(root: Path, samples: list[Path], label_file: Path | None) -> list[str]:
    if samples == [root]:
        return []
    folders = dict.fromkeys([root, *(each.parent for each in samples)])
    used = {*samples, *folders, label_file}
    names = [str(each.relative_to(root)) for folder in folders for each in listing(folder) if each not in used]
    return [f"{root}: took {plural(len(samples), 'sample')}, and skipped {some(names)}"] if names else []
