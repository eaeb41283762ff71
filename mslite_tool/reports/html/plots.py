"""Plots as shapes. Places are shares of the width, from the left, and of the height, from the bottom."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple


class Tick(NamedTuple):
    at: float
    label: str


class Point(NamedTuple):
    x: float
    y: float
    style: str
    title: str


class Bar(NamedTuple):
    x: float
    width: float
    height: float
    style: str
    title: str


@dataclass(frozen=True)
class Plot:
    title: str  # for those who cannot see it
    x_ticks: Sequence[Tick] = ()
    y_ticks: Sequence[Tick] = ()
    line: Sequence[tuple[float, float]] = ()
    points: Sequence[Point] = ()
    bars: Sequence[Bar] = ()
    band: tuple[float, float] | None = None  # a stretch of the width that is shaded
    legend: Sequence[tuple[str, str]] = ()  # a style, and what it means


def histogram_bars(heights: Sequence[float], styles: Sequence[str], titles: Sequence[str]) -> list[Bar]:
    """Bars side by side, the tallest filling the height. Any bar above zero stays visible."""
    width, tallest = 1 / len(heights), max(heights) or 1
    return [
        Bar((index + 0.05) * width, 0.9 * width, max(height / tallest, 0.01), style, title)
        for index, (height, style, title) in enumerate(zip(heights, styles, titles, strict=True))
        if height
    ]
