"""Tells lines of numbers from the words around them. A damaged row is an error, never a line to skip."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import takewhile

from mslite_tool.tensorio.loose.piece import LONGEST_LABEL, STATED_SHAPE, Label, Piece
from mslite_tool.tensorio.loose.tables import Row, cells_of, delimiter_of, is_value, read_table
from mslite_tool.tensorio.loose.words import (
    MISSING,
    are_mostly_numbers,
    error_at,
    is_number,
    no_number,
    values_in,
    words_in,
)

_MARK = re.compile(r"(=>?|(?<!\d):|:(?=\s|$)|->|^>+|(?<=\w)> |(?<=\])\s(?!\s*[:=-][\s>])(?!\s*[:=]))")  # ends a label
_PLAIN = re.compile(r"""[ \t,;"]*[-+]?\.?\d[-+.\deE,; \t"]*""", re.ASCII)
_ITEM = re.compile(r"\s*(\w+)\[(\d{1,18})\] *[=:] *([^\s,;]+)[,;]?\s*")
_RULE = re.compile(r"[\s|,;:+=_*-]*|```\w*|sep=.")
_REMARK = re.compile(r"\s\([^()]*\)\s*$")
_PARTS = re.compile(r"\s*(?:Columns \d+ (?:to|through) \d+|[\d.e+-]+ \*)\s*")  # as LibTorch and MATLAB print
_STARTS_AS_NUMBER = re.compile(r"""\s*["']?[-+$€£(]?\d""")
_LISTED = 3  # so many numbers in a row are a tensor, and fewer may be part of a sentence


def take_lines(lines: Sequence[str], tags: Sequence[str], is_csv: bool) -> list[Piece]:
    """`tags` tells which part of a program logged each line."""
    reader, previous = _Reader(is_csv), ""
    for number, (text, tag) in enumerate(zip(lines, tags, strict=True), 1):
        if not text.strip() or (_RULE.fullmatch(text.strip()) and text.strip() != "-"):
            continue
        if tag != previous:
            reader.end_rows(tag)
        reader.take(Row(number, text))
        previous = tag
    reader.end_rows("")
    return reader.pieces


class _Reader:
    def __init__(self, is_csv: bool) -> None:
        self.pieces: list[Piece] = []
        self._is_csv = is_csv
        self._above: list[Row] = []  # the words since the last numbers
        self._rows: list[Row] = []
        self._labelled: Piece | None = None  # on the line before the rows, so they may go on from it
        self._tag = ""

    def take(self, row: Row) -> None:
        if (
            not self._rows and (item := _ITEM.fullmatch(row.text)) and is_number(item[3])
        ):  # a short cut: there may be many
            self.pieces.append(Piece(row.line, row.line, Label(item[1], (int(item[2]),)), [item[3]], None, [1]))
            self._above, self._labelled = [], None
            return
        if (_PLAIN.fullmatch(row.text) and not re.search(r"\d-\d", row.text)) or self._is_row(row):
            self._rows.append(row)
            return
        if _PARTS.fullmatch(row.text):
            raise error_at(row.line, "the tensor is printed in parts or with a factor; print each value as it is")
        labelled = list(_labelled(row))
        if self._rows or labelled:
            self.end_rows(self._tag)
        self.pieces += labelled
        self._labelled = labelled[-1] if labelled else None
        self._above = [] if labelled else [*self._above[-3:], row]

    def _is_row(self, row: Row) -> bool:
        text = row.text.strip()
        if _MARK.search(re.sub(r'"[^"]*"|Unnamed: 0', "", text)) or STATED_SHAPE.search(text[:LONGEST_LABEL]):
            return False
        words = words_in(text)
        if are_mostly_numbers(words) or (len(words) > _LISTED and all(map(is_number, words[:_LISTED]))):
            return True
        delimiter = delimiter_of(self._rows[0].text if self._rows else row.text)
        cells = [cell for cell in cells_of(row.text, delimiter) if cell]
        values = sum(map(is_value, cells))
        if (
            delimiter != " "
            and values
            and (2 * values >= len(cells) or self._rows or self._is_under_heading(cells, delimiter))
        ):
            return True
        return (bool(MISSING.fullmatch(text)) and text != "...") or self._looks_like_last_row(row, delimiter, cells)

    def _looks_like_last_row(self, row: Row, delimiter: str, cells: list[str]) -> bool:
        """Straight after a row, a line of the same form is one too, however damaged."""
        if not self._rows or row.line > self._rows[-1].line + 1:
            return False
        text, width = row.text.strip(), sum(map(bool, cells_of(self._rows[-1].text, delimiter)))
        if text == "..." or (width == 1 and _STARTS_AS_NUMBER.match(text)):
            return True
        has_digits = bool(re.search(r"\d", text)) if width == 1 else any(map(is_value, cells))
        return len(cells) == width and (has_digits or self._is_csv)

    def _is_under_heading(self, cells: list[str], delimiter: str) -> bool:
        return bool(self._above) and len(cells_of(self._above[-1].text, delimiter)) >= len(cells)

    def end_rows(self, next_tag: str) -> None:
        if self._rows:
            self._check_first_row()
            pieces = read_table(self._rows, self._above, self._is_csv)
            if len(pieces) > 1 or not self._goes_on(pieces[0]):
                self.pieces += [self._named(each) for each in pieces]
            self._rows, self._above, self._labelled = [], [], None
        self._tag = next_tag

    def _check_first_row(self) -> None:
        """The line above a column may be its first value, damaged."""
        if self._above and len(words_in(self._rows[0].text)) == 1 and self._above[-1].line + 1 == self._rows[0].line:
            line, text = self._above[-1]
            is_cell = self._is_csv and any(map(is_number, words_in(text)))
            if (is_cell or _STARTS_AS_NUMBER.match(text)) and not text.rstrip().endswith(":"):
                raise no_number(line, text.strip())

    def _goes_on(self, rows: Piece) -> bool:
        """Adds the rows to the labelled line before them, if they are the rest of it."""
        start = self._labelled
        if start is None or start.is_aside or start.label.is_about_tensors or rows.shape or rows.label.name:
            return False
        if len(start.words) == 1 and not (start.label.is_result and rows.widths[0] == 1):
            return False
        start.words, start.widths, start.last = start.words + rows.words, start.widths + rows.widths, rows.last
        return True

    def _named(self, piece: Piece) -> Piece:
        text = self._above[-1].text.strip() if self._above else ""
        if text.endswith((":", "=")) or (text and piece.shape is None and len(text.split()) == 1):
            return replace(piece, label=Label.of(text), first=self._above[-1].line)
        return piece if piece.label.name else replace(piece, label=Label(self._tag))


def _labelled(row: Row) -> Iterator[Piece]:
    """Each `label: numbers` on a line. A line that ends in a label heads those below, and gives none."""
    line, text = row
    text = re.sub(r"^\s*([^\W\d]\w*) +(?=[01]\.\d+\s*$)", r"\1: ", text)  # a class and its score
    shape = STATED_SHAPE.search(text[:LONGEST_LABEL])
    parts = _MARK.split(_REMARK.sub("", text.replace(shape[0], " ", 1) if shape else text))
    if len(parts) < 3 or (not parts[-1].strip() and not any(_is_listed(part) for part in parts[::2])):
        return
    if _is_listed(parts[0]) and is_number(words_in(parts[0])[0]):
        raise no_number(line, next((word for word in words_in(parts[0]) if not is_number(word)), parts[1]))
    label, pieces = parts[0], []
    for at in range(2, len(parts), 2):
        mark, part, is_last = parts[at - 1], parts[at], at == len(parts) - 1
        words = values_in(part, line) if are_mostly_numbers(words_in(part)) else words_in(part)
        numbers = list(takewhile(is_number, words))
        if not is_last and len(numbers) == len(words):  # the last is the next label, as in `0: 1.5, 1: 2.5`
            numbers = numbers[:-1]
        rest = words[len(numbers) :]
        if not numbers and is_last and _is_listed(part):  # as in `tag: output 1 2 3`
            yield from (
                replace(each, label=Label.of(each.label.name)) for each in read_table([Row(line, part)], [], False)
            )
        elif (
            rest
            and _is_listed(part if is_last else " ".join(words[: len(numbers) + 1]))
            and not _is_next_label(rest, parts[at + 2 :])
        ):
            if not Label.of(label).is_about_tensors:
                raise no_number(line, rest[0])
        elif numbers and not (rest and is_last):
            named = Label.of(label + mark)
            pieces.append(Piece(line, line, named, numbers, None, [len(numbers)]))
        elif is_last and words and (named := Label.of(label + mark)).index:  # an error, if its like are numbers
            pieces.append(Piece(line, line, named, [part.strip()], is_aside=True))
        label = " ".join(rest) if numbers else (label + mark + part)[-LONGEST_LABEL:]
    if shape and pieces and len(pieces[-1].words) > 1:
        pieces[-1].label = replace(pieces[-1].label, shape=Label.of(shape[0]).shape)
    yield from _as_record(pieces) or pieces


def _as_record(pieces: Sequence[Piece]) -> list[Piece]:
    """`x=1 y=2 z=3` is a row, if nothing better is found. In `took=41 output=0.9`, the output stands alone."""
    if len(pieces) < 2 or any(len(each.words) > 1 or each.label.index for each in pieces):
        return []
    if len(pieces) == 2 and pieces[0].label.name.lower() in ("i", "idx", "index") and pieces[0].words[0].isdecimal():
        return [replace(pieces[1], label=replace(pieces[1].label, index=(int(pieces[0].words[0]),)))]
    if sum(each.label.is_result and not each.label.name.startswith("y") for each in pieces) == 1:
        return []
    label, words = Label("".join(f"{each.label.name}=" for each in pieces)), [each.words[0] for each in pieces]
    return [replace(pieces[0], label=label, words=words, widths=[len(words)], is_aside=True)]


def _is_next_label(words: list[str], following: list[str]) -> bool:
    """Or has another message, or a crash, broken into the line?"""
    has_value = bool(following) and (not (after := words_in(following[0])) or is_number(after[0]))
    return has_value and words[0].lstrip("[(")[:1].isalpha() and not any(map(is_number, words[:-1]))


def _is_listed(text: str) -> bool:
    words = words_in(text)
    return len(words) >= _LISTED and are_mostly_numbers(words)
