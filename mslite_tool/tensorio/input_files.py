"""Which of the user's files feeds which input."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

from mslite_tool.errors import InputError, blaming
from mslite_tool.graph import Graph
from mslite_tool.importers.sniffing import read_head
from mslite_tool.tensorio.images import IMAGE_SUFFIXES, is_image
from mslite_tool.tensorio.reading import NAME_MAP, TENSOR_SUFFIXES, listing, read_tensors
from mslite_tool.tensorio.tensor_set import Entry, TensorSet
from mslite_tool.text import plural, some

_T = TypeVar("_T")


class Source(NamedTuple):
    file: Path
    entry: Entry | None  # None for a picture, which is read once its input is known


class SampleFiles(NamedTuple):
    name: str
    files: tuple[str, ...]  # each is FILE or NAME=FILE
    folder: str | None  # the class folder that it lies in


def files_by_sample(graph: Graph, files: Sequence[str]) -> list[SampleFiles]:
    """Several folders of samples are paired in order; a file serves every sample."""
    columns = [(name, path, _samples_at(graph, path)) for name, path in (_split(graph, text) for text in files)]
    counts = sorted({len(paths) for _, _, paths in columns} - {1}) or [1]
    if len(counts) > 1:
        raise InputError(f"the --input folders hold different numbers of samples: {counts}")
    _, root, leading = max(columns, key=lambda column: len(column[2]))
    found = []
    for index, path in enumerate(leading):
        parts = path.relative_to(root).parts or (path.name,)
        given = (
            f"{name}={paths[index % len(paths)]}" if name else str(paths[index % len(paths)])
            for name, _, paths in columns
        )
        found.append(SampleFiles("/".join(parts), tuple(given), parts[0] if len(parts) > 1 else None))
    return found


def _samples_at(graph: Graph, path: Path) -> list[Path]:
    if not path.is_dir() or _is_one_sample(graph, paths := listing(path)):
        return [path]
    folders = [each for each in paths if each.is_dir()]
    data_sets = [each for each in folders if each.name.startswith("test_data_set_")]
    return data_sets or _sample_files(paths) or _in_class_folders(graph, folders) or folders or [path]


def _is_one_sample(graph: Graph, paths: list[Path]) -> bool:
    return any(each.stem in _input_names(graph) or each.name in (NAME_MAP, "input_0.pb") for each in paths)


def _sample_files(paths: list[Path]) -> list[Path]:
    return [each for each in paths if each.suffix.lower() in TENSOR_SUFFIXES + IMAGE_SUFFIXES]


def _in_class_folders(graph: Graph, folders: list[Path]) -> list[Path]:
    """Folders are classes if one has more samples than one. Else each is a sample, with a file for each input."""
    contents = [listing(folder) for folder in folders]
    found = [file for paths in contents for file in _sample_files(paths)]
    are_whole = len(graph.inputs) == 1 or all(file.suffix.lower() == ".npz" for file in found)
    are_classes = are_whole and len(found) > len(folders) and not any(_is_one_sample(graph, each) for each in contents)
    return found if are_classes else []


def assign(
    graph: Graph, files: tuple[str, ...], fallback: TensorSet | None, notes: list[str], held: Mapping[str, Source]
) -> dict[str, Source]:
    """Beside those `held`: by NAME=, then by the tensors' own names, then in order. The choices go to `notes`."""
    assigned = dict(held)
    nameless: list[Source] = []
    for name, path in sorted((_split(graph, text) for text in files), key=lambda pair: not pair[0]):
        offered = by_input(graph, _offered(path, notes))
        if name in assigned:
            raise InputError(f"input {name!r} is given twice")
        if name and name not in offered and len(offered) > 1:
            raise InputError(f"{path} has no tensor {name!r}; it has {some(offered)}")
        if name:
            assigned[name] = offered.get(name) or next(iter(offered.values()))
        elif matches := {key: source for key, source in offered.items() if key in graph.inputs}:
            assigned = matches | assigned
        elif len(offered) in (1, len(graph.inputs)):
            nameless += offered.values()
        else:
            raise InputError(f"{path} has {some(offered)}, but the model's inputs are {some(graph.inputs)}")
    left = [name for name in graph.inputs if name not in assigned]
    if len(nameless) > len(left):
        raise InputError(
            f"{nameless[len(left)].file} is one too many: the model has {plural(len(graph.inputs), 'input')}"
        )
    for name, source in zip(left, nameless, strict=False):
        assigned[name] = source
        notes += [f"input {name!r}: taken by position from {source.file}"] if len(graph.inputs) > 1 else []
    for name, entry in () if fallback is None else _stored_inputs(graph, fallback):
        if name in graph.inputs and name not in assigned:
            assigned[name] = Source(entry.file, entry)
            notes.append(f"input {name!r}: taken from {entry.file}")
    return assigned


def _stored_inputs(graph: Graph, stored: TensorSet) -> Iterator[tuple[str, Entry]]:
    """By name, by number, or as what a dumped node took; a node of a quantised twin took something else."""
    for entry in stored.entries.values():
        numbered = not entry.named and entry.index is not None and entry.index < len(graph.inputs)
        yield graph.inputs[entry.index or 0] if numbered else graph.input_aliases.get(entry.name, entry.name), entry
    for name in graph.inputs:
        for layer in graph.consumers.get(name, ()):
            place = layer.inputs.index(name) if name in layer.inputs else -1
            taken = stored.node_inputs.get((layer.name.replace("/", "."), place))
            if taken and taken.load().dtype == graph.tensors[name].dtype:
                yield name, taken


def _offered(path: Path, notes: list[str]) -> dict[str, Source]:
    with blaming(str(path), InputError):
        if not path.is_dir() and is_image(path, read_head(path)):
            return {path.stem: Source(path, None)}
    found = read_tensors(path)
    notes += found.notes
    return {name: Source(entry.file, entry) for name, entry in (found.input_entries or found.entries).items()}


def _split(graph: Graph, text: str) -> tuple[str, Path]:
    """Both a name and a path may hold an equals sign."""
    if "=" not in text or os.path.exists(text):  # noqa: PTH110  (Path.exists raises if NAME is very long)
        return "", Path(text).expanduser()
    for name in sorted(_input_names(graph), key=len, reverse=True):
        if text.startswith(f"{name}="):
            return graph.input_aliases.get(name, name), Path(text[len(name) + 1 :]).expanduser()
    raise no_such_input(graph, text.partition("=")[0])


def by_input(graph: Graph, given: Mapping[str, _T]) -> dict[str, _T]:
    """With the names that a signature gives the inputs replaced by the tensors' own."""
    return {graph.input_aliases.get(name, name): each for name, each in given.items()}


def _input_names(graph: Graph) -> tuple[str, ...]:
    return (*graph.inputs, *graph.input_aliases)


def no_such_input(graph: Graph, name: str) -> InputError:
    return InputError(f"the model has no input {name!r}; it has {some(_input_names(graph))}")
