"""What a page is made of, and its text as HTML."""

from __future__ import annotations

import base64
import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple, TypeAlias

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from mslite_tool.reports.html.pictures import Gallery
from mslite_tool.reports.html.plots import Plot
from mslite_tool.text import printable
from mslite_tool.version import own_version

_TEMPLATES = Path(__file__).with_name("templates")


class Tone(StrEnum):
    """A class of the style sheet."""

    PLAIN = "plain"
    GOOD = "good"
    BAD = "bad"
    UNSURE = "unsure"


class Figure(NamedTuple):
    label: str
    value: str
    note: str = ""


class Note(NamedTuple):
    label: str
    text: str
    tone: Tone = Tone.PLAIN


class Cell(NamedTuple):
    text: str
    key: float | None = None  # a number to sort by
    tone: Tone = Tone.PLAIN
    bar: float | None = None  # the share of the cell that a bar fills


Rows: TypeAlias = list[list[Cell | str]]


@dataclass(frozen=True)
class Table:
    """A header that starts with ">" is of numbers. A column without text is left out."""

    headers: Sequence[str]
    rows: Rows
    is_sortable: bool = True

    @property
    def columns(self) -> list[int]:
        return [n for n in range(len(self.headers)) if any(self.cell(row, n).text for row in self.rows)]

    @staticmethod
    def cell(row: Sequence[Cell | str], column: int) -> Cell:
        return found if isinstance(found := row[column], Cell) else Cell(found)


Block: TypeAlias = Note | Table | Plot | Gallery


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]
    caption: str = ""


@dataclass(frozen=True)
class Page:
    subject: str  # what was run
    badge: str
    tone: Tone
    summary: str
    figures: Sequence[Figure]
    notes: Sequence[Note]
    sections: Sequence[Section]
    footnote: str = ""

    def html(self) -> str:
        environment = Environment(
            loader=FileSystemLoader(_TEMPLATES),
            autoescape=True,
            undefined=StrictUndefined,
            finalize=_shown,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        environment.filters["kind"] = lambda block: type(block).__name__
        style, script = (Markup((_TEMPLATES / name).read_text("utf-8")) for name in ("page.css", "page.js"))
        digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
        template = environment.get_template("page.html")
        return template.render(page=self, style=style, script=script, digest=digest, version=own_version())


def _shown(value: object) -> object:
    """Escaping leaves control characters and direction overrides in a name; this spells them out."""
    if isinstance(value, float):
        return f"{value:.5g}"
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value
