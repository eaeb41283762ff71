"""The right class of each sample: from its folder's name, a CSV file or an array."""

from __future__ import annotations

import csv
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import numpy as np

from mslite_tool.errors import InputError, blaming
from mslite_tool.graph import Array
from mslite_tool.tensorio.reading import read_tensors
from mslite_tool.text import format_shape, some


@dataclass(frozen=True)
class Labels:
    classes: tuple[int, ...]  # for each sample, or for each row of the batches
    names: tuple[str, ...] = ()  # where the classes came as words, which are numbered in sorted order
    are_folders: bool = False  # the user did not ask for them, and the folders may be no classes at all

    @classmethod
    def of_words(cls, words: Sequence[str], are_folders: bool = False) -> Labels:
        """Sorted, as torchvision and Keras number class folders."""
        if all(word.removesuffix(".0").isdecimal() for word in words):
            return cls(tuple(int(word.removesuffix(".0")) for word in words), (), are_folders)
        names = sorted(set(words))
        return cls(tuple(map(names.index, words)), tuple(names), are_folders)

    @classmethod
    def of_array(cls, array: Array) -> Labels:
        """Class numbers, or one-hot rows."""
        if array.ndim == 2 and array.shape[1] > 1 and array.dtype.kind in "biuf" and (array.sum(1) == 1).all():
            array = array.argmax(1)
        if array.size != len(np.atleast_1d(array)):
            raise InputError(f"labels of shape {format_shape(array.shape)} are neither class numbers nor one-hot")
        if array.dtype.kind in "US":
            return cls.of_words(array.astype(str).ravel().tolist())
        if not (array >= 0).all() or (array % 1).any():
            raise InputError("a label is not a whole number from 0")
        return cls(tuple(array.astype(int).ravel().tolist()))


def read_labels(path: Path, samples: Sequence[str]) -> Labels:
    """`samples` has the names that the rows of a CSV file may go by."""
    if path.suffix.lower() in (".npy", ".npz"):
        stored = read_tensors(path)
        with blaming(str(path), InputError):
            if len(stored) > 1:
                raise InputError(f"it must hold the labels alone, and has {some(stored)}")
            return Labels.of_array(next(iter(stored.values())))
    with blaming(str(path), InputError):
        return Labels.of_words(_column(_rows(path.read_text("utf-8-sig")), samples))


def _rows(text: str) -> list[list[str]]:
    lines = [line for line in text.splitlines() if line.strip()]
    delimiter = next((each for each in "\t;, " if lines and each in lines[-1].strip()), ",")
    try:
        rows = [[cell.strip() for cell in row] for row in csv.reader(lines, delimiter=delimiter, skipinitialspace=True)]
    except csv.Error as error:
        raise InputError(str(error)) from None
    return [cells for row in rows if (cells := list(filter(None, row)))]


def _column(rows: list[list[str]], samples: Sequence[str]) -> list[str]:
    """The label is the last cell of the row that names the sample. Rows that name none are taken in order."""
    labels: dict[str, set[str]] = {}
    for *keys, label in rows:
        for key in keys[-1:]:
            for form in _forms(key.replace("\\", "/")):
                labels.setdefault(form, set()).add(label)
    found = {name: next((labels[form] for form in _forms(name) if form in labels), set()) for name in samples}
    if any(found.values()):
        if unsure := [name for name, each in found.items() if len(each) != 1]:
            raise InputError(f"it has no label, or several, for {some(unsure)}")
        return [next(iter(found[name])) for name in samples]
    if any(len(row) > 1 and not row[0].isdecimal() for row in rows[1:]):
        raise InputError(f"its rows name none of the samples, which are {some(samples)}")
    words = [row[-1] for row in rows]
    has_heading = len(words) == len(samples) + 1 or all(map(str.isdecimal, words[1:]))
    return words[1:] if words and has_heading and not words[0].isdecimal() else words


def _forms(name: str) -> tuple[str, ...]:
    """The ways to name a sample's file, the fullest first."""
    path = PurePosixPath(name)
    return "/".join(path.parts[-2:]), path.name, path.stem
