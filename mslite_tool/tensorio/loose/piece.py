"""Numbers that stand together in a text, and what the words before them say."""

from __future__ import annotations

import csv
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from mslite_tool.errors import InputError
from mslite_tool.graph import Shape
from mslite_tool.text import format_shape

_EXTENTS = r"\d{1,18}(?:[ ,x]+\d{1,18}){0,63}"
# It matches `shape=(1, 10)`, `dims: 1 10` and `torch.Size([1, 10])`.
STATED_SHAPE = re.compile(
    rf"(?:(?<![a-z])(?:shape|dims|dimensions)[\"']? *[:=]? *(?:torch\.Size|array)?|torch\.Size)"
    rf"[(\[{{ ]*({_EXTENTS})(?![\w.])[ ,]*[)\]}}]*",
    re.IGNORECASE,
)
# It matches the shape in `out [1, 10]:`.
_ANNOTATION = re.compile(r" [(\[](\d{1,18}(?:[ ,x]+\d{1,18}){1,63}),?[)\]] *(?=[:=]\s*$)")
_COUNT = re.compile(r"\((\d{1,18}) (?:values|elements|floats)\)|\bElements: (\d{1,18})")
_DECLARATION = re.compile(r"(?P<type>\w[\w ]*)[ *]+(?P<name>\w+) *(?P<extents>(?:\[[^\[\]]*\] *)+)[\w ()]*= *$")
_TYPE = re.compile(r"\b(?:const|static|float|double|char|short|int|long|bool|half|[us]\d+|\w+_t)\b")
_CALL = re.compile(r"(?:<tf\.Tensor:.*|\b(?:[\w.]*(?:array|tensor)|Optional|matrix|Mat)\(.*|\w+Array\(\d+\) *)$", re.I)
_KEY = re.compile(r"""["']([^"']+)["'] *: *$|\bname: ([^\s,]+)""")
_INDEX = re.compile(r"(?:(?:\[ *\d{1,18}(?:, *\d{1,18})* *\])+|\(\d{1,18}(?:, *\d{1,18})*\)|(?<![\w.:])\d{1,18})$")
# pandas writes these before a list in a cell. A list of one value has no quotes.
_CELLS = re.compile(r'(?:(?:[^",]*|"[^"]*"),)+"|\d+,[^\s",]+,')
_TEXT_FIELD = re.compile(r"""["']: *["']([^"']+)["']""")  # It matches the name in `'file': 'a.png'`.
_MARKS = " \t:=>,;{}|*-"
_RESULT = re.compile(
    r"\b(?:out(?:put)?s?|results?|scores?|logits|prob\w*|predictions?|actual|got|y)(?![a-z])", re.IGNORECASE
)
_EXPECTED = re.compile(r"expect|golden|\bref(?:erence)?(?![a-z])|\bwant|truth", re.IGNORECASE)
_ABOUT_TENSORS = re.compile(
    r"(?<![a-z])(?:shapes?|dims?|sizes?|strides?|range|quantization|scales?|zero.?points?|count|len(?:gth)?|version)$",
    re.IGNORECASE,
)
LONGEST_LABEL = 300
MOST_EXTENTS = 6  # A longer list of integers is never taken for a shape.


class Label(NamedTuple):
    """The text before some numbers."""

    name: str = ""
    subscript: Shape = ()  # In `out[3] =` it is 3, and `name` is the text before it.
    shape: Shape | None = None  # It is set if the text states one.
    element: str = ""  # It is the type in a C declaration.
    is_call: bool = False  # The text ends as in `array(`.
    cells: tuple[str, ...] = ()  # These precede it in a row of CSV, or are a dictionary's texts and key.

    @classmethod
    @lru_cache(maxsize=64)
    def of(cls, text: str) -> Label:
        text = text[-LONGEST_LABEL:]
        if "]" in text and (declared := _DECLARATION.search(text)) and _TYPE.search(declared["type"]):
            extents = re.findall(r"\[ *([^\[\]]*?) *\]", declared["extents"])
            stated = all(each.isdecimal() and len(each) < 19 for each in extents)
            return cls(declared["name"], (), tuple(map(int, extents)) if stated else None, declared["type"])
        if _CELLS.fullmatch(text) and text.strip(', "'):
            return cls(cells=tuple(next(csv.reader([text.removesuffix('"')[:-1]]))))
        shape = None
        for pattern in (_COUNT, _ANNOTATION, STATED_SHAPE):
            if found := pattern.search(text):
                shape, text = _integers(found[found.lastindex or 0]), pattern.sub("", text)
        text, calls = _CALL.subn("", text.rstrip())
        if key := _KEY.search(text):
            name = key[1] or key[2]
            return cls(name, (), shape, is_call=bool(calls), cells=(*_TEXT_FIELD.findall(text), name))
        name = text.strip(_MARKS)
        name = name.rpartition(")")[2].strip(_MARKS + "[(") if calls else name
        if index := _INDEX.search(name):
            return cls(name[: index.start()].strip(_MARKS + "#"), _integers(index[0]), shape)
        return cls(name, (), shape, is_call=bool(calls))

    @property
    def is_result(self) -> bool:
        return bool(_RESULT.search(self.name)) and not self.is_about_tensors

    @property
    def is_expected(self) -> bool:
        return bool(_EXPECTED.search(self.name))

    @property
    def is_about_tensors(self) -> bool:
        return not self.element and bool(_ABOUT_TENSORS.search(self.name))


def _integers(text: str) -> Shape:
    return tuple(map(int, re.findall(r"\d+", text)))


@dataclass(slots=True)
class Piece:
    first: int  # Lines count from 1.
    last: int
    label: Label
    words: list[str]
    shape: Shape | None = None  # It is set if brackets or a heading settle it.
    widths: Sequence[int] = ()  # Otherwise, these count the values of each line.
    remarks: Sequence[str] = ()  # These tell the choices made in reading it.
    is_aside: bool = False  # It is probably no tensor, so it is taken only if nothing else is there.
    has_commas: bool = False  # Commas part its values.
    keys: tuple[tuple[str, ...], ...] = ()  # Each is a column that may name its rows.
    headings: tuple[str, ...] = ()  # These name its columns.

    def settle_shape(self, stated: Shape | None) -> None:
        """Holds it to the shape that its text states."""
        if stated is None:
            return
        if (size := math.prod(stated)) != len(self.words) or min(stated, default=0) < 0:
            said = f"the shape {format_shape(stated)} needs {size:,} values"
            raise InputError(f"line {self.first}: " * bool(self.first) + f"{said}, but {len(self.words):,} are written")
        if self.shape is None or len(stated) > len(self.shape):
            self.shape = stated


def flattened(nested: Any, where: str) -> tuple[list[Any], Shape]:
    """The items of nested lists, and their shape. `where` starts the message if they have none."""
    array = np.array(nested, object)
    items = array.ravel().tolist()
    if list in map(type, items):
        if bare := [each for each in items if not isinstance(each, list)]:
            raise InputError(f"{where}{str(bare[0])[:60]!r} stands beside a list, where a row should be")
        raise InputError(f"{where}its rows differ in length, from {min(map(len, items))} to {max(map(len, items))}")
    return items, array.shape
