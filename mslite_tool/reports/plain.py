"""What the reports of the public functions share."""

from __future__ import annotations

import copy
import io
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from rich.console import Console


@dataclass(frozen=True, kw_only=True)
class PlainReport:
    """It holds no model or tensor, and prints as its command does."""

    _text: str = field(repr=False)
    _document: dict[str, Any] = field(repr=False)

    def to_dict(self) -> dict[str, Any]:
        """What `--json` writes."""
        return copy.deepcopy(self._document)

    def __str__(self) -> str:
        return self._text


def printed(show: Callable[[Console], None]) -> str:
    """As it is printed into a pipe."""
    file = io.StringIO()
    plain = {"markup": False, "emoji": False, "highlight": False, "force_terminal": False, "force_jupyter": False}
    show(Console(file=file, color_system=None, soft_wrap=True, **plain))  # type: ignore[arg-type]
    return file.getvalue().rstrip()
