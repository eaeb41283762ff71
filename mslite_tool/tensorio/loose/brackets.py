"""Arrays in brackets, as Python, NumPy, PyTorch, C, Java, MATLAB and OpenCV write them."""

from __future__ import annotations

import re
from bisect import bisect_right

from mslite_tool.graph import Shape
from mslite_tool.tensorio.loose.piece import LONGEST_LABEL, STATED_SHAPE, Label, Piece
from mslite_tool.tensorio.loose.words import (
    are_mostly_numbers,
    check_numbers,
    error_at,
    is_number,
    no_number,
    values_in,
    words_in,
)

_MOST_AXES = 64  # NumPy's limit
_CLOSERS = {"[": "]", "{": "}", "(": ")"}
_BRACKET = re.compile(r"[\[\]{}()]")
_OPENER = re.compile(r"[\[{(]")
_ONLY_OPENERS = re.compile(rf"(?:[\[{{(]\s*){{1,{_MOST_AXES}}}")
_WRAPPED_SCALAR = re.compile(r"\b(?:(?:np|numpy)\.\w+|tensor|array)\(([-+.\w]+)(?:, *\w+=[^()\n]*)?\)")
_SUBSCRIPT = re.compile(r"[\d, ]*")
_AFTER_LABEL = re.compile(r" *(?:[:=]|->)")  # as after `(0, 1)` or `[3]`


def take_arrays(text: str) -> tuple[list[Piece], str]:
    """The arrays, and the text that is left, with its lines where they were."""
    text = _WRAPPED_SCALAR.sub(r"\1", text)
    reader = _Reader(text)
    pieces, kept, done, at = [], [], 0, 0
    while opener := _OPENER.search(text, at):
        start = opener.start()
        lead = max(text.rfind("\n", done, start) + 1, done)
        if not reader.starts_array(start, text[max(lead, start - LONGEST_LABEL) : start]):
            at = start + 1
            continue
        words: list[str] = []
        shape, at = reader.array(start, words)
        if not text[lead:start].strip():  # the label may be on the line above, as with `x[] =` and `tf.Tensor(`
            above = max(text.rfind("\n", done, max(lead - 1, done)) + 1, done)
            lead = above if text[above:lead].rstrip().endswith((":", "=", "(")) else lead
        label = Label.of(text[lead:start].replace("\n", " "))
        is_aside = text[start] == "(" and len(shape) == 1 and len(words) <= 6 and all(map(str.isdecimal, words))
        pieces.append(Piece(reader.line(lead), reader.line(at), label, words, shape, is_aside=is_aside))
        kept += [text[done:lead], "\n" * text.count("\n", lead, at)]
        done = at
    return pieces, "".join([*kept, text[done:]])


class _Reader:
    def __init__(self, text: str) -> None:
        self._text = text
        self._breaks = [each.start() for each in re.finditer("\n", text)]

    def line(self, offset: int) -> int:
        return bisect_right(self._breaks, offset - 1) + 1

    def starts_array(self, start: int, before: str) -> bool:
        """Not if it is a subscript, a shape, a time, a remark or the brackets of a call."""
        text = self._text
        openers = _ONLY_OPENERS.match(text, start)
        assert openers
        closer = _BRACKET.search(text, openers.end())
        end = closer.start() if closer else len(text)
        inside, is_flat = text[openers.end() : end], openers[0].strip() == text[start]
        words = words_in(inside)
        is_attached = bool(re.search(r"[\w\]]$", before))
        if not are_mostly_numbers(words) or (text[start] == "(" and is_attached):
            return False
        if text[start] == "(" and not ("," in inside and all(map(is_number, words))):
            return False
        if any(
            each.start() < len(before) < each.end()
            for each in STATED_SHAPE.finditer(before + text[start : end + 1][:200])
        ):
            return False
        if not is_flat:
            return True
        following = text[end + 1 : end + 40].partition("\n")[0]
        is_prefix = len(words) == 1 and following[:1] in (" ", "\t") and bool(words_in(following))
        return not (is_prefix or _AFTER_LABEL.match(following) or (is_attached and _SUBSCRIPT.fullmatch(inside)))

    def array(self, start: int, words: list[str], depth: int = 0) -> tuple[Shape, int]:
        """Its shape and its end. Its values go to `words`."""
        text, at, shapes = self._text, start + 1, list[Shape]()
        while (bracket := _BRACKET.search(text, at)) and bracket[0] in _CLOSERS and depth < _MOST_AXES:
            self._check_nothing(at, bracket.start())
            shape, at = self.array(bracket.start(), words, depth + 1)
            if shapes and shape != shapes[0]:
                sizes = f"{'x'.join(map(str, shape))} values, and the first has {'x'.join(map(str, shapes[0]))}"
                raise error_at(self.line(bracket.start()), f"its rows differ in length: this one has {sizes}")
            shapes.append(shape)
        if not bracket or bracket[0] != _CLOSERS[text[start]]:
            raise error_at(self.line(start), f"this {text[start]!r} is never closed: the array is cut short")
        if not shapes:
            return self._innermost(at, bracket.start(), words), bracket.end()
        self._check_nothing(at, bracket.start())
        return (len(shapes), *shapes[0]), bracket.end()

    def _check_nothing(self, start: int, end: int) -> None:
        if stray := words_in(self._text[start:end]):
            line = self.line(self._text.index(stray[0], start))
            raise error_at(line, "a number stands between rows") if is_number(stray[0]) else no_number(line, stray[0])

    def _innermost(self, start: int, end: int, words: list[str]) -> Shape:
        """MATLAB and OpenCV end each row with a semicolon."""
        line, widths = self.line(start), []
        for row in self._text[start:end].split(";"):
            before = len(words)
            for offset, part in enumerate(row.split("\n")):
                check_numbers(found := values_in(part, line + offset), line + offset)
                words += found
            line += row.count("\n")
            widths += [len(words) - before] if len(words) > before else []
        if len(set(widths)) > 1:
            raise error_at(self.line(start), "the rows between its semicolons differ in length")
        return (len(widths), widths[0]) if len(widths) > 1 and widths[0] > 1 else (sum(widths),)
