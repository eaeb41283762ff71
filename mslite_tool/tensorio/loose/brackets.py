"""Arrays in brackets, as Python, NumPy, PyTorch, C, Java, MATLAB and OpenCV write them."""

from __future__ import annotations

import re
from itertools import chain
from typing import Any

from mslite_tool.tensorio.loose.piece import LONGEST_LABEL, MOST_EXTENTS, STATED_SHAPE, Label, Piece, flattened
from mslite_tool.tensorio.loose.words import are_mostly_numbers, check_numbers, error_at, is_number, values_in, words_in

_CLOSERS = {"[": "]", "{": "}", "(": ")"}
_BRACKET = re.compile(r"[\[\]{}()]")
_FIRST_ROW = re.compile(r"((?:[\[{(]\s*){1,64})([^\[\]{}()]*)")  # NumPy allows 64 axes.
_OPENER = re.compile(r"[\[{(]")
_ATTACHED = re.compile(r"(?<=[\w\]])(?:[\[{][\d, ]*[\]}]|\()")  # It is a subscript, or the bracket of a call.
_WRAPPED_SCALAR = re.compile(r"\b(?:(?:np|numpy)\.\w+|tensor|array)\(([-+.\w]+)(?:, *\w+=[^()\n]*)?\)")
_AFTER_LABEL = re.compile(r" *(?:[:=]|->)")


def take_arrays(text: str) -> tuple[list[Piece], str]:
    """The arrays, and the text that is left, with its lines where they were."""
    text = _WRAPPED_SCALAR.sub(r"\1", text) if "(" in text else text
    pieces, kept, done, line = [], [], 0, 1
    for start in (opener.start() for opener in _OPENER.finditer(text)):
        if start < done or (start > done and _ATTACHED.match(text, start)) or not _starts_array(text, done, start):
            continue
        lead = max(text.rfind("\n", done, start) + 1, done)
        if not text[lead:start].strip():  # The label may be on the line above, as with `x[] =` and `tf.Tensor(`.
            above = max(text.rfind("\n", done, max(lead - 1, done)) + 1, done)
            lead = above if text[above:lead].rstrip().endswith((":", "=", "(")) else lead
        first = line + text.count("\n", done, lead)
        rows, end = _nested(text, start, first + text.count("\n", lead, start))
        words, shape = flattened(rows, f"line {first}: ")
        line = first + text.count("\n", lead, end)
        label = Label.of(text[lead:start].replace("\n", " "))
        is_shape = text[start] == "(" and len(shape) == 1 and shape[0] <= MOST_EXTENTS and "".join(words).isdecimal()
        pieces.append(Piece(first, line, label, words, shape, is_aside=is_shape))
        kept += [text[done:lead], "\n" * (line - first)]
        done = end
    return pieces, "".join([*kept, text[done:]])


def _starts_array(text: str, done: int, start: int) -> bool:
    """Whether the bracket opens values, and not a shape, an index, a time or a remark."""
    row = _FIRST_ROW.match(text, start)
    if not row or not are_mostly_numbers(words := words_in(row[2])):
        return False
    if text[start] == "(" and not ("," in row[2] and all(map(is_number, words))):
        return False
    before = text[max(done, start - LONGEST_LABEL) : start].rpartition("\n")[2]
    if any(each.start() < len(before) < each.end() for each in STATED_SHAPE.finditer(before + row[0][:200])):
        return False
    following = text[row.end() + 1 : row.end() + 40].partition("\n")[0]
    is_prefix = len(words) == 1 and following[:1] in (" ", "\t") and bool(words_in(following))
    return len(row[1].strip()) > 1 or not (is_prefix or _AFTER_LABEL.match(following))


def _nested(text: str, start: int, line: int) -> tuple[list[Any], int]:
    """The words of the array at `start`, as nested lists, and its end."""
    stack: list[tuple[str, list[Any]]] = [(_CLOSERS[text[start]], [])]
    at, first = start + 1, line
    for bracket in _BRACKET.finditer(text, at):
        closer, items = stack[-1]
        if bracket[0] not in (closer, *_CLOSERS):
            break
        items += _items(between := text[at : bracket.start()], line)
        at, line = bracket.end(), line + between.count("\n")
        if bracket[0] != closer:
            items.append(inner := list[Any]())
            stack.append((_CLOSERS[bracket[0]], inner))
        elif stack.pop() and not stack:
            return items, at
    raise error_at(first, f"this {text[start]!r} is never closed: the array is cut short")


def _items(text: str, line: int) -> list[Any]:
    """The numbers between two brackets. They are in rows if semicolons part them, as in MATLAB and OpenCV."""
    rows = []
    for row in text.split(";"):
        parts = (check_numbers(values_in(part, at), at) for at, part in enumerate(row.split("\n"), line))
        rows.append(list(chain.from_iterable(parts)))
        line += row.count("\n")
    rows = list(filter(None, rows))
    return rows if len(rows) > 1 and max(map(len, rows)) > 1 else list(chain.from_iterable(rows))
