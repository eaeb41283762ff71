"""Lines on which a label stands before the numbers, as in `output: 1 2 3` and `out[0] = 1`."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile

from mslite_tool.tensorio.loose.cells import Row
from mslite_tool.tensorio.loose.piece import LONGEST_LABEL, STATED_SHAPE, Label, Piece
from mslite_tool.tensorio.loose.tables import read_table
from mslite_tool.tensorio.loose.words import (
    MISSING,
    are_mostly_numbers,
    error_at,
    is_number,
    no_number,
    values_in,
    words_in,
)

# It ends a label.
MARK = re.compile(r"(=>?|(?<!\d):|:(?=\s|$)|->|^>+|(?<=\w)> |(?<=\])\s(?!\s*[:=-][\s>])(?!\s*[:=]))")
_REMARK = re.compile(r"\s\([^()]*\)\s*$")
_ITEM = re.compile(r"\s*(\w+)\[(\d{1,18})\] *[=:] *([^\s,;]+)[,;]?\s*")
LISTED = 3  # Three numbers in a row are a tensor, and fewer may be part of a sentence.


def labelled_pieces(row: Row) -> list[Piece]:
    """Each `label: numbers` on a line. A line that ends in a label heads those below, and gives none."""
    line, text, _ = row
    if (item := _ITEM.fullmatch(text)) and is_number(item[3]):  # This is a short cut for logs with a million of them.
        return [Piece(line, line, Label(item[1], (int(item[2]),)), [item[3]], None, (1,))]
    text = re.sub(r"^\s*([^\W\d]\w*) +(?=[01]\.\d+\s*$)", r"\1: ", text)  # A class and its score need no colon.
    shape = STATED_SHAPE.search(text[:LONGEST_LABEL])
    if _REMARK.search(text) and Label.of(MARK.split(text)[0]).is_expected and re.search(r"\d\)\s*$", text):
        raise error_at(line, "it seems to hold two versions of one value; print only the device's")
    text = text.rstrip(" ,}") if text.lstrip().startswith("{") else text
    parts = MARK.split(_REMARK.sub("", text.replace(shape[0], " ", 1) if shape else text))
    if len(parts) < 3 or (not parts[-1].strip() and not any(_is_listed(part) for part in parts[::2])):
        return []
    if _is_listed(parts[0]) and is_number(words_in(parts[0])[0]):
        raise no_number(line, next((word for word in words_in(parts[0]) if not is_number(word)), parts[1]))
    label, pieces = parts[0], []
    for at in range(2, len(parts), 2):
        mark, part, is_last = parts[at - 1], parts[at], at == len(parts) - 1
        words = values_in(part, line) if "," in part and are_mostly_numbers(words_in(part)) else words_in(part)
        if len(words) > 1 and all(map(MISSING.fullmatch, words)):
            raise no_number(line, words[0])
        numbers = list(takewhile(is_number, words))
        if not is_last and len(numbers) == len(words):  # The last is the next label, as in `0: 1.5, 1: 2.5`.
            numbers = numbers[:-1]
        rest, named = words[len(numbers) :], Label.of(label + mark)
        is_broken = rest and _is_listed(part if is_last else " ".join(words[: len(numbers) + 1]))
        if is_broken and is_last and not numbers:  # The label goes on, as in `tag: output 1 2 3`.
            pieces += read_table([Row(line, part)], [], False)
        elif is_broken and not _is_next_label(rest, parts[at + 2 :]):
            if not named.is_about_tensors:
                raise no_number(line, rest[0])
        elif numbers and not (rest and is_last):
            pieces.append(Piece(line, line, named, numbers, None, [len(numbers)]))
        elif is_last and words and named.subscript:  # This is an error if the other indices have numbers.
            pieces.append(Piece(line, line, named, [part.strip()], is_aside=True))
        label = " ".join(rest) if numbers else (label + mark + part)[-LONGEST_LABEL:]
    if shape and pieces and len(pieces[-1].words) > 1:
        pieces[-1].label = pieces[-1].label._replace(shape=Label.of(shape[0]).shape)
    return _as_record(pieces) or pieces


def _as_record(pieces: Sequence[Piece]) -> list[Piece]:
    """`x=1 y=2 z=3` is a row, if nothing better is found. In `took=41 output=0.9`, the output stands alone."""
    if len(pieces) < 2 or any(len(each.words) > 1 or each.label.subscript for each in pieces):
        return []
    if len(pieces) == 2 and pieces[0].label.name.lower() in ("i", "idx", "index") and pieces[0].words[0].isdecimal():
        return [replace(pieces[1], label=pieces[1].label._replace(subscript=(int(pieces[0].words[0]),)))]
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
    return len(words) >= LISTED and are_mostly_numbers(words)
