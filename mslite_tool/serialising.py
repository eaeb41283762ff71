"""JSON and CSV that any reader takes as data."""

from __future__ import annotations

import csv
import dataclasses
import io
import json
import math
import os
from collections.abc import Iterable, Mapping
from enum import Enum
from typing import Any

import numpy as np

from mslite_tool.text import printable

SCHEMA = 1


def to_json(report: Mapping[str, Any]) -> str:
    """Strict, ASCII-only JSON with the schema's version first. NaN and infinities become null."""
    return json.dumps(as_document(report), indent=2, allow_nan=False) + "\n"


def as_document(report: Mapping[str, Any]) -> dict[str, Any]:
    """What `to_json` writes, as dictionaries, lists, strings and numbers."""
    return _plain({"schema": SCHEMA, **report})


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Enum):
        return _plain(value.value)
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if dataclasses.is_dataclass(value):
        return {field.name: _plain(getattr(value, field.name)) for field in dataclasses.fields(value)}
    return str(value) if isinstance(value, os.PathLike | np.dtype | complex) else value


def to_csv(header: Iterable[str], rows: Iterable[Iterable[object]]) -> str:
    """Pass numbers as numbers: a string that a spreadsheet would take for a formula gets an apostrophe."""
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_cell, row) for row in (header, *rows))
    return text.getvalue()


def _cell(value: object) -> object:
    if not isinstance(value, str):
        return value
    text = printable(value)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
