"""The right answer for each sample: from its folder's name, a table or an array."""

from __future__ import annotations

import json
import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from mslite_tool.errors import BAD_DATA, InputError, blaming
from mslite_tool.files import read_text
from mslite_tool.graph import Array
from mslite_tool.tensorio.columns import delimited_rows
from mslite_tool.tensorio.loose.words import MISSING, is_number, words_in
from mslite_tool.tensorio.python_values import as_array
from mslite_tool.tensorio.reading import read_tensors
from mslite_tool.tensorio.sample_names import named_after, spelled_order
from mslite_tool.tensorio.targets import targets_in_folder, targets_in_text
from mslite_tool.text import format_shape, plural, some

_ARRAYS = (".npy", ".npz", ".safetensors")
_LABEL_FILE = re.compile(r"(?:\w+[_-])?(?:labels?|classes|ground_?truth)\.(?:csv|tsv|txt|json|np[yz])", re.IGNORECASE)
_LABEL_COLUMN = re.compile(
    r"(?:true |gt )?(?:labels?|class|target|category|y|gt|(?:ground )?truth)(?: id| index| name)?"
)
_WHOLE = re.compile(r"(\d{1,9})(?:[.,]0*)?")

_Rows = list[list[str]]


@dataclass(frozen=True)
class OtherReading:
    """What the labels are if numbers in names go by their spelling, with 10 before 2, and not by their value."""

    labels: Labels
    of: str  # what is in doubt
    remedy: str  # how the user can say which is meant


@dataclass(frozen=True)
class Labels:
    """They are read both as classes and as they stand. The model's outputs tell which is meant."""

    classes: tuple[int, ...]  # for each sample, or for each row of the batches; none if they cannot be classes
    names: tuple[str, ...] = ()  # where the classes came as words
    found_in: str = ""  # where they lay, if the user did not ask for them: they may then not suit the model
    other: OtherReading | None = None
    given: Sequence[Any] = ()  # as they stand: numbers, masks, tokens or texts
    unfit: str = ""  # why they cannot be classes

    @property
    def values(self) -> Sequence[Any]:
        return self.given if len(self.given) else self.classes

    @classmethod
    def of_values(cls, values: Iterable[Any]) -> Labels:
        """An array with a row for each sample, or anything else with an item for each."""
        given: Sequence[Any] = values if isinstance(values, np.ndarray) else list(map(_plain_value, values))  # type: ignore[assignment]
        try:
            with blaming("--labels", InputError):
                return replace(cls._of_array(np.asarray(given)), given=given)
        except InputError as error:
            return cls((), given=given, unfit=str(error))

    def numbered_as(self, names: Sequence[str]) -> Labels:
        """Words get the numbers of the model's own class `names`, if it has them all."""
        places = {name: place for place, name in reversed(list(enumerate(names)))}
        if not self.names or not places.keys() >= {self.names[each] for each in self.classes}:
            return self
        other = self.other and replace(self.other, labels=self.other.labels.numbered_as(names))
        classes = tuple(places[self.names[each]] for each in self.classes)
        return replace(self, classes=classes, names=tuple(names), other=other)

    @classmethod
    def of_words(cls, words: Sequence[str], found_in: str = "") -> Labels:
        """Words are numbered in sorted order, as torchvision and Keras number class folders."""
        if all(numbers := [_WHOLE.fullmatch(word) for word in words]):
            return cls(tuple(int(each[1]) for each in numbers if each), (), found_in)
        return cls._by_spelling(words, found_in)

    @classmethod
    def of_folders(cls, folders: Sequence[str]) -> Labels:
        """A folder called 10 may be class 10, or class 2 as torchvision numbers it."""
        found, spelled = cls.of_words(folders, "the folders"), cls._by_spelling(folders, "the folders")
        remedy = "list the folders in the order of the model's classes, in a labels.txt beside them"
        return found._or(OtherReading(spelled, "the class folders", remedy))

    def in_order_of(self, samples: Sequence[str]) -> Labels:
        """For labels that have only their order to go by."""
        places = np.argsort(spelled_order(samples)).tolist()
        if len(samples) != len(self.values) or places == sorted(places):
            return self
        classes, given = ([each[at] for at in places] if len(each) else [] for each in (self.classes, self.given))
        spelled = replace(self, classes=tuple(classes), given=given)
        return self._or(OtherReading(spelled, "the labelled samples", "give a table with a row FILE,LABEL for each"))

    def _or(self, other: OtherReading) -> Labels:
        return self if self.classes and other.labels.classes == self.classes else replace(self, other=other)

    @classmethod
    def _by_spelling(cls, words: Sequence[str], found_in: str) -> Labels:
        places = {name: place for place, name in enumerate(sorted(set(words)))}
        return cls(tuple(places[word] for word in words), tuple(places), found_in)

    @classmethod
    def _of_array(cls, array: Array) -> Labels:
        """Class numbers, or one-hot rows."""
        if array.ndim == 2 and array.shape[1] > 1 and array.dtype.kind in "biuf" and (array.sum(1) == 1).all():
            array = array.argmax(1)
        if array.size != len(np.atleast_1d(array)) or array.dtype.hasobject:
            raise InputError(f"labels of shape {format_shape(array.shape)} are neither class numbers nor one-hot")
        if array.dtype.kind in "US":
            return cls.of_words(array.astype(str).ravel().tolist())
        if not ((array >= 0) & (array < 1 << 31)).all() or (array % 1).any():
            raise InputError("a label is not a whole number from 0")
        return cls(tuple(array.astype(int).ravel().tolist()))


def _plain_value(value: Any) -> Any:
    return as_array(value) if hasattr(value, "detach") else value


def is_label_file(path: Path) -> bool:
    return bool(_LABEL_FILE.fullmatch(path.name))


def labels_beside(file: Path | None, samples: Sequence[str], folders: Sequence[str]) -> tuple[Labels | None, list[str]]:
    """From a file that lies among the samples, or else from their class folders; and notes for the user."""
    by_folder = Labels.of_folders(folders) if folders else None
    if file is None:
        return by_folder, []
    with blaming(str(file), InputError):
        listed = (
            [line.strip() for line in read_text(file).splitlines() if line.strip()] if file.suffix == ".txt" else []
        )
    if folders and all(each.startswith(f"{number} ") for number, each in enumerate(listed)):  # `0 cat`, `1 dog`
        listed = [each.partition(" ")[2] for each in listed]
    if listed and len(places := {name: place for place, name in enumerate(listed)}) == len(listed):
        if folders and {*folders} <= {*listed}:  # a list of the classes, as TFLite models come with
            found = Labels(tuple(places[each] for each in folders), tuple(listed), "the folders")
            return found, [f"numbered the class folders as {file} lists them"]
        firsts = [words_in(f"{each} x")[0] for each in listed]
        if not any(map(is_number, firsts)) and not any(named_after(samples, firsts, exactly=True)):
            return by_folder, [
                f"skipped {file}, which seems to list the classes; if it has labels, give it as --labels"
            ]
    try:
        return replace(read_labels(file, samples), found_in=file.name), [f"took the labels from {file}"]
    except InputError as error:
        return by_folder, [f"skipped the labels: {error}"]


def read_labels(path: Path, samples: Sequence[str], are_files: bool = True) -> Labels:
    """`samples` has the names that the rows of a table may go by."""
    files = samples if are_files else ()  # only files are listed in two orders
    if path.is_dir():
        return Labels.of_values(targets_in_folder(path, samples))
    if path.suffix.lower() in _ARRAYS:
        stored = read_tensors(path)
        with blaming(str(path), InputError):
            if len(stored) == 1:
                return Labels.of_values(np.atleast_1d(next(iter(stored.values())))).in_order_of(files)
            if not all(matches := named_after(samples, keys := list(stored), exactly=True)):
                raise InputError(f"it must hold the labels alone, or one for each sample, and has {some(stored)}")
            return Labels.of_values([stored[keys[next(iter(each))]] for each in matches])
    with blaming(str(path), InputError):
        text = read_text(path)
        if "\ufffd" in text or "\0" in text:
            raise InputError('it is not Unicode text; save it as "CSV UTF-8"')
    try:
        with blaming(str(path), InputError):
            return _classes_in(unicodedata.normalize("NFKC", text), samples, files)
    except InputError as error:
        unfit = str(error)
    try:
        given, are_named = targets_in_text(text, samples)
    except (InputError, *BAD_DATA) as error:
        raise InputError(unfit if str(error) in unfit else f"{unfit}. As targets: {error}") from None
    if len(given) != len(samples) and (len(given) < len(samples) or isinstance(given[0], str)):
        raise InputError(unfit)
    return Labels((), given=given, unfit=unfit).in_order_of(() if are_named else files)


def _classes_in(text: str, samples: Sequence[str], files: Sequence[str]) -> Labels:
    tables = [_json_rows(text)] if re.match(r"\s*[\[{]", text) else [_rows(text, each) for each in "\t;,| "]
    words = _by_name(tables, samples)
    _check(listed := words or _in_order(tables, samples))
    found = Labels.of_words(listed)
    is_quoted = re.match(r"\s*[\[{]", text) and all(f'"{each}"' in text for each in listed)
    are_texts = found.names or is_quoted or any(re.fullmatch(r"0\d+", each) for each in listed)
    return replace(found, given=listed if are_texts else ()).in_order_of(() if words else files)


def _rows(text: str, delimiter: str) -> _Rows:
    rows = [list(map(_plain, row)) for _, row in delimited_rows(text, delimiter)]
    return [row[: max(at for at, cell in enumerate(row) if cell) + 1] for row in rows]


def _plain(cell: str) -> str:
    """`numpy.savetxt` writes 3 as 3.000000000000000000e+00."""
    is_exponent = re.fullmatch(r"\d(?:\.\d*)?[eE]\+?0?\d", cell)
    return f"{float(cell):.12g}" if is_exponent else cell


def _json_rows(text: str) -> _Rows:
    """{FILE: LABEL}, a list of labels, or a list of records."""
    content = json.loads(text)
    if isinstance(content, dict) and isinstance(content.get("labels"), list):
        content = content["labels"]
    if isinstance(content, dict) and any(isinstance(each, list | dict) for each in content.values()):
        raise InputError("its labels are lists or records")
    if isinstance(content, dict):
        return [[name, str(label)] for name, label in content.items()]
    if all(isinstance(each, dict) for each in content) and content:
        return [list(content[0]), *([str(each.get(key, "")) for key in content[0]] for each in content)]
    return [list(map(str, each)) if isinstance(each, list) else [str(each)] for each in content]


def _by_name(tables: Sequence[_Rows], samples: Sequence[str]) -> list[str] | None:
    """If a column names samples, each sample's label from its row. Other rows do not count."""
    columns = [
        (rows, at, named_after(samples, [row[at] if len(row) > max(at, 1) else "" for row in rows], exactly=True))
        for rows in tables
        for at in range(max(map(len, rows), default=0))
        if len(rows) > 1 or len(samples) == 1
    ]
    rows, key, matches = max(columns, key=lambda column: sum(map(bool, column[2])), default=([], 0, []))
    if not (places := sorted(at for each in matches for at in each)):
        return None
    own = [rows[at] for at in places]
    if all(is_number(row[key]) for row in own) and not all(matches):
        return None  # numbers that happen to be some files' names
    column = _label_column(rows[: places[0]], own, key)
    found = [{cell for at in each for cell in rows[at][column : column + 1] if cell} for each in matches]
    if unsure := [name for name, each in zip(samples, found, strict=True) if len(each) != 1]:
        raise InputError(f"it has no label, or several, for {some(unsure)}")
    return [each.pop() for each in found]


def _label_column(above: _Rows, rows: _Rows, key: int | None) -> int:
    """The one that a heading calls so, numbers before names; or else the only one that is no index."""
    others = [at for at in range(max(map(len, rows))) if at != key and any(any(row[at : at + 1]) for row in rows)]
    titled = [at for row in above for at in others if at < len(row) and _is_label_title(row[at])]
    if titled:
        return min(titled, key=lambda at: not _WHOLE.fullmatch("".join(rows[0][at : at + 1])))
    if len(others) > 1 and others[0] == 0 and all(row[0].isdecimal() for row in rows):
        others = others[1:] if len({row[0] for row in rows}) == len(rows) else others
    if len(others) != 1:
        raise InputError(f"{plural(len(others), 'column')} could hold the labels; call the right one `label`")
    return others[0]


def _is_label_title(cell: str) -> bool:
    return bool(_LABEL_COLUMN.fullmatch(re.sub(r"[\s_-]+", " ", cell.lower())))


def _in_order(tables: Sequence[_Rows], samples: Sequence[str]) -> list[str]:
    """A label on each line, perhaps after an index; or all on one line."""
    rows = next(
        (each for each in tables if each and min(map(len, each[-2:])) > 1 and _is_split(each, tables)), tables[0]
    )
    if len(rows) == 1 and len(samples) > 1 and not any(map(_is_label_title, rows[0])):
        return list(filter(None, rows[0]))
    titles = [at for at, row in enumerate(rows) if any(map(_is_label_title, row))]
    are_numbers = all(_WHOLE.fullmatch(row[-1] or row[0]) for row in rows[1:]) and len(rows) > 1
    is_one_more = bool(rows) and not is_number(rows[0][-1]) and (are_numbers or len(rows) == len(samples) + 1)
    start = titles[0] + 1 if titles else int(is_one_more)
    above, rows = rows[:start], rows[start:]
    if not rows:
        raise InputError("it has no labels")
    if any(re.search(r"\w\.[A-Za-z]{2,4}$", cell) for cell in rows[0]):
        raise InputError(f"its rows name none of the samples, which are {some(samples)}")
    column = _label_column(above, rows, None)
    if (
        column
        and not above
        and [row[0] for row in rows] not in ([str(n + s) for n in range(len(rows))] for s in (0, 1))
    ):
        raise InputError(f"its first column neither counts the samples nor names them; they are {some(samples)}")
    if column and all(row[0].isdecimal() for row in rows) and (order := [int(row[0]) for row in rows]) != sorted(order):
        raise InputError("its rows are not in the order of their numbers; sort them, or name the samples' files")
    return ["".join(row[column : column + 1]) for row in rows]


def _is_split(rows: _Rows, tables: Sequence[_Rows]) -> bool:
    """A space may be part of a class's name, so it parts cells only beside a number."""
    return rows is not tables[-1] or len(tables) == 1 or is_number(rows[-1][0])


def _check(words: Sequence[str]) -> None:
    numbers = sum(bool(_WHOLE.fullmatch(word)) for word in words)
    for word in words:
        is_odd = is_number(word) or 2 * numbers > len(words) or re.fullmatch(r"[-\d.,\s]*", word)
        if not _WHOLE.fullmatch(word) and word.lower() not in ("true", "false") and (is_odd or _is_missing(word)):
            raise InputError(f"the label {word[:60]!r} is neither a class's name nor a whole number from 0")
    spellings: dict[str, str] = {}
    for word in words:
        if (other := spellings.setdefault(word.casefold().rstrip("."), word)) != word:
            raise InputError(f"the labels {other!r} and {word!r} seem to be one class; spell them alike")


def _is_missing(word: str) -> bool:
    return bool(MISSING.fullmatch(word)) and word.lower() != "none"  # which is often a class
