"""Names and figures as text for people. NumPy is not imported, so `--help` may use it."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence


def printable(text: str) -> str:
    """`text` with its control characters, escape codes and direction overrides spelled out."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def format_shape(shape: Iterable[int | str] | None) -> str:
    return "?" if shape is None else f"[{', '.join(printable(str(extent)) for extent in shape)}]"


def format_count(count: float) -> str:
    """Such as `812`, `11.7M` or `4.09G`."""
    return _scaled(count, 1000, ("", "k", "M", "G", "T", "P"))


def format_bytes(count: float) -> str:
    return _scaled(count, 1024, (" B", " KiB", " MiB", " GiB", " TiB"))


def _scaled(amount: float, base: int, units: Sequence[str]) -> str:
    power = 0
    while abs(amount) >= 999.5 and power < len(units) - 1:
        amount, power = amount / base, power + 1
    return f"{amount:.3g}{units[power]}"


def show(value: object) -> str:
    """A setting, with short numbers."""
    if isinstance(value, float):
        return f"{value:.4g}"
    return f"[{', '.join(map(show, value))}]" if isinstance(value, tuple | list) else str(value)


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def some(names: Iterable[str], most: int = 6) -> str:
    """The first few names, quoted, and how many more there are."""
    names = list(names)
    shown = ", ".join(map(repr, names[:most])) or "none"
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"


def by_value(name: str) -> list[str]:
    """A key that sorts `img2` before `img10`."""
    return [each.zfill(20) if each.isdecimal() else each for each in re.split(r"(\d+)", name)]


def spelling(name: str) -> str:
    """What is left of a name once it has been a file's, or a word in calibration text."""
    return re.sub(r"\W", "_", name).strip("_")
