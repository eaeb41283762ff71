"""Numbers that stand together in a text, and what the words before them say."""

from __future__ import annotations

import csv
import math
import re
from dataclasses import dataclass, field, replace

from mslite_tool.graph import Shape
from mslite_tool.tensorio.loose.words import error_at
from mslite_tool.text import format_shape

_EXTENTS = r"\d{1,18}(?:[ ,x]+\d{1,18}){0,63}"
# `shape=(1, 10)`, `dims: 1 10`, `torch.Size([1, 10])`
STATED_SHAPE = re.compile(
    rf"(?:(?<![a-z])(?:shape|dims|dimensions)[\"']? *[:=]? *(?:torch\.Size|array)?|torch\.Size)"
    rf"[(\[{{ ]*({_EXTENTS})(?![\w.])[ ,]*[)\]}}]*",
    re.IGNORECASE,
)
_ANNOTATION = re.compile(r" [(\[](\d{1,18}(?:[ ,x]+\d{1,18}){1,63}),?[)\]] *(?=[:=]\s*$)")  # `out [1, 10]:`
_COUNT = re.compile(r"\((\d{1,18}) (?:values|elements|floats)\)|\bElements: (\d{1,18})")
_DECLARATION = re.compile(r"(?P<type>\w[\w ]*)[ *]+(?P<name>\w+) *(?P<extents>(?:\[[^\[\]]*\] *)+)[\w ()]*= *$")
_CALL = re.compile(r"(?:<tf\.Tensor:.*|\b(?:[\w.]*(?:array|tensor)|Optional|matrix|Mat)\(.*|\w+Array\(\d+\) *)$", re.I)
_KEY = re.compile(r"""["']([^"']+)["'] *: *$|\bname: ([^\s,]+)""")
_INDEX = re.compile(r"(?:(?:\[ *\d{1,18}(?:, *\d{1,18})* *\])+|\(\d{1,18}(?:, *\d{1,18})*\)|(?<![\w.:])\d{1,18})$")
# What pandas writes before a list in a cell. A list of one value has no quotes.
_CELLS = re.compile(r'(?:(?:[^",]*|"[^"]*"),)+"|\d+,[^\s",]+,')
_TEXT_FIELD = re.compile(r"""["']: *["']([^"']+)["']""")  # as in `'file': 'a.png'`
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


@dataclass(frozen=True)
class Label:
    """The text before some numbers."""

    name: str = ""
    index: Shape = ()  # as in `out[3] =`; `name` is then the text before it
    shape: Shape | None = None  # if it states one
    element: str = ""  # the type, if it is a C declaration
    is_call: bool = False  # it ends as in `array(`
    cells: tuple[str, ...] = ()  # that stand before it in a row of CSV, or the texts and the key in a dictionary

    @classmethod
    def of(cls, text: str) -> Label:
        text = text[-LONGEST_LABEL:]
        if (declared := _DECLARATION.search(text)) and _is_type(declared["type"]):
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
            return cls(
                key[1] or key[2], (), shape, is_call=bool(calls), cells=(*_TEXT_FIELD.findall(text), key[1] or key[2])
            )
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


def _is_type(words: str) -> bool:
    return bool(re.search(r"\b(?:const|static|float|double|char|short|int|long|bool|half|[us]\d+|\w+_t)\b", words))


def _integers(text: str) -> Shape:
    return tuple(map(int, re.findall(r"\d+", text)))


@dataclass
class Piece:
    first: int  # its lines, counted from 1
    last: int
    label: Label
    words: list[str]
    shape: Shape | None = None  # if brackets or a heading settle it
    widths: list[int] = field(default_factory=list)  # or else, how many values each line has
    remarks: list[str] = field(default_factory=list)  # choices made in reading it
    is_aside: bool = False  # probably no tensor, so it is taken only if nothing else is there
    has_commas: bool = False  # between its values
    keys: tuple[tuple[str, ...], ...] = ()  # each column that may name its rows
    headings: tuple[str, ...] = ()  # of its columns

    def settle_shape(self) -> None:
        """Holds it to the shape that its label states."""
        stated, self.label = self.label.shape, replace(self.label, shape=None)
        if stated is None:
            return
        if (size := math.prod(stated)) != len(self.words):
            said = f"the shape {format_shape(stated)} needs {size:,} values"
            raise error_at(self.first, f"{said}, but {len(self.words):,} are written")
        if len(stated) > len(self.shape or ()):
            self.shape = stated
