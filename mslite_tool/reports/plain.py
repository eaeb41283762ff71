"""What the reports of the public functions share."""

from __future__ import annotations

import copy
from dataclasses import dataclass, field
from typing import Any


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
