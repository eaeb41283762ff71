"""A table with a column for each of a model's inputs and a row for each sample, as scikit-learn's pipelines take it."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mslite_tool.errors import InputError, blaming
from mslite_tool.files import read_text
from mslite_tool.graph import Array, Graph, Tensor, is_float
from mslite_tool.tensorio import numbers
from mslite_tool.tensorio.loose.cells import check_widths, numbers_in
from mslite_tool.tensorio.loose.words import NAMING, STRAY, check_no_total, error_at, no_number, row_keys
from mslite_tool.tensorio.tensor_set import Entry
from mslite_tool.text import plural, some, spelling

_COMMENT = re.compile(r"(?m)^(?:#(?![A-Z/0]+[!?]|N/A|[,;\t])|sep=).*")
_HEADING_WITHIN = 10  # lines, since a title may stand above it


def delimited_rows(text: str, delimiter: str) -> list[tuple[int, list[str]]]:
    """The rows that are neither empty nor comments, each with its line."""
    reader = csv.reader(io.StringIO(_COMMENT.sub("", text), newline=None), delimiter=delimiter, skipinitialspace=True)
    try:
        return [(reader.line_num, cells) for row in reader if any(cells := [cell.strip() for cell in row])]
    except csv.Error as error:
        raise InputError(str(error)) from None


def is_column(tensor: Tensor) -> bool:
    """Whether it takes one value for each sample."""
    shape = tensor.shape
    return shape is None or (shape[1:] in ((), (1,)) and (not shape or shape[0] == 1 or isinstance(shape[0], str)))


def read_columns(graph: Graph, path: Path, notes: list[str]) -> dict[str, Entry]:
    """Empty, unless the file is a table and some of its headings are the names of such inputs."""
    names = {name: name for name in graph.inputs} | dict(graph.input_aliases)
    inputs = {_key(alias): graph.tensors[name] for alias, name in names.items() if is_column(graph.tensors[name])}
    if not inputs or path.suffix.lower() not in (".csv", ".tsv") or not path.is_file():
        return {}
    with blaming(str(path), InputError):
        text = read_text(path, "surrogateescape")
        head = "\n".join(text.splitlines()[:_HEADING_WITHIN])
        options = [(each, *row) for each in ",;\t|" for row in delimited_rows(head, each)]
        delimiter, start, heading = max(
            options, key=lambda each: len(inputs.keys() & map(_key, each[2])), default=("", 0, [])
        )
        used = {at: inputs[_key(title)] for at, title in enumerate(heading) if _key(title) in inputs}
        if not used or (len(graph.inputs) == 1 and not _is_text(graph.tensors[graph.inputs[0]])):
            return {}
        rows = [(line, row) for line, row in delimited_rows(text, delimiter) if line > start]
        _check(heading, start, rows, [tensor.name for tensor in used.values()])
        check_no_total((cell for at, cell in enumerate(rows[-1][1]) if at not in used), rows[-1][0])
        lines, columns = [line for line, _ in rows], list(zip(*(row for _, row in rows), strict=True))
        remarks = [f"took {plural(len(rows), 'row')}, with a column for each input"]
        values = {each.name: _values(columns[at], lines, each, delimiter, remarks) for at, each in used.items()}
    others = [(title, columns[at]) for at, title in enumerate(heading) if at not in used and any(columns[at])]
    remarks += [f"skipped the column {some(title for title, _ in others)}"] * bool(others)
    notes.append(f"{path}: {'; '.join(dict.fromkeys(remarks))}")
    keys = row_keys(each for each in others if NAMING.fullmatch(each[0]) or not each[0])
    return {name: Entry(name, path, value.view, keys=keys) for name, value in values.items()}


def _key(name: str) -> str:
    """Converters make `sepal length (cm)` into `sepal_length__cm_`."""
    return re.sub("_+", "_", spelling(name)).casefold()


def _is_text(tensor: Tensor) -> bool:
    return tensor.dtype is not None and tensor.dtype.kind in "OU"


def _check(heading: list[str], start: int, rows: list[tuple[int, list[str]]], inputs: list[str]) -> None:
    if twice := [name for name in inputs if inputs.count(name) > 1]:
        raise error_at(start, f"two columns are named after the input {twice[0]!r}; keep one")
    if not rows:
        raise error_at(start, "no row follows the heading")
    check_widths([row for _, row in rows], [line for line, _ in rows], heading)
    for line, row in rows:
        if STRAY.search("".join(row)):
            raise error_at(line, "it is not UTF-8 text; save the file as UTF-8")


def _values(cells: Sequence[str], lines: list[int], tensor: Tensor, delimiter: str, remarks: list[str]) -> Array:
    shape = (-1,) if tensor.shape and len(tensor.shape) == 1 and tensor.shape != (1,) else (-1, 1)
    if _is_text(tensor):
        return np.array(cells).reshape(shape)
    if "" in cells and tensor.dtype is not None and is_float(tensor.dtype):
        remarks.append(f"read the empty cells of {tensor.name!r} as NaN, as pandas writes it")
        cells = [cell or "nan" for cell in cells]
    data = "\n".join(numbers_in([[cell] for cell in cells], lines, delimiter, remarks)).encode()
    values, scan = numbers.scan(data, 0, len(cells))
    if scan.count < len(cells):
        raise no_number(lines[scan.count], cells[scan.count])
    return numbers.typed(data, 0, values, scan).reshape(shape)
