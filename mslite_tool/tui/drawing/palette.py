"""The colours, for a dark and for a light background."""

from __future__ import annotations

from dataclasses import dataclass

from rich.style import Style
from textual.theme import Theme

from mslite_tool.diagnosis import Verdict
from mslite_tool.reports.marks import Mark
from mslite_tool.reports.viewing.ramps import SIGNED_ON_DARK, SIGNED_ON_LIGHT
from mslite_tool.targets import Kind

BOLD, UNDERLINED = Style(bold=True), Style(underline=True)


@dataclass(frozen=True)
class Palette:
    muted: Style
    faint: Style  # rules and axes, not words
    accent: Style
    heading: Style
    good: Style
    bad: Style
    notable: Style
    cursor: Style
    idle_cursor: Style  # in the part that does not have the focus
    lane: Style  # the graph's lines
    upstream: Style  # what feeds the selected layer
    downstream: Style  # what reads it
    ink: Style  # text on a badge of one of the colours above
    tints: tuple[Style, ...]  # backgrounds for ever graver errors
    signed_ramp: tuple[str, ...]  # negative, through zero, to positive

    def of_mark(self, mark: Mark) -> Style:
        colours = {Mark.PASS: self.good, Mark.FAIL: self.bad, Mark.SUSPECT: self.notable, Mark.HARMFUL: self.notable}
        return colours.get(mark, self.muted)

    def of_verdict(self, verdict: Verdict) -> Style:
        return {Verdict.PASS: self.good, Verdict.FAIL: self.bad}.get(verdict, self.notable)

    def of_problem(self, kind: Kind) -> Style:
        return self.bad if kind in (Kind.REFUSED, Kind.WRONG) else self.notable

    def badge(self, style: Style) -> Style:
        return self.ink + Style(bgcolor=style.color)

    @classmethod
    def of(cls, theme: Theme) -> Palette:
        return DARK if theme.dark else LIGHT


DARK = Palette(
    muted=Style(color="#939db0"),
    faint=Style(color="#454e61"),
    accent=Style(color="#6cb6ff"),
    heading=Style(color="#6cb6ff", bold=True),
    good=Style(color="#62d196"),
    bad=Style(color="#ff7a80", bold=True),
    notable=Style(color="#f0bd5e"),
    cursor=Style(bgcolor="#234a7d", bold=True),
    idle_cursor=Style(bgcolor="#2a3140", bold=True),
    lane=Style(color="#66728a"),
    upstream=Style(color="#c9a2ff"),
    downstream=Style(color="#5fd7e0"),
    ink=Style(color="#12151c", bold=True),
    tints=tuple(Style(bgcolor=each) for each in ("#27291f", "#3f3519", "#5c3518", "#6b1f2b")),
    signed_ramp=SIGNED_ON_DARK,
)
LIGHT = Palette(
    muted=Style(color="#5a6373"),
    faint=Style(color="#b4bbc7"),
    accent=Style(color="#0b5fc2"),
    heading=Style(color="#0b5fc2", bold=True),
    good=Style(color="#137a45"),
    bad=Style(color="#c41e30", bold=True),
    notable=Style(color="#945f00"),
    cursor=Style(bgcolor="#c2dcff", bold=True),
    idle_cursor=Style(bgcolor="#e0e4eb", bold=True),
    lane=Style(color="#8d97a8"),
    upstream=Style(color="#7a35cc"),
    downstream=Style(color="#00727d"),
    ink=Style(color="#ffffff", bold=True),
    tints=tuple(Style(bgcolor=each) for each in ("#fffbe3", "#ffefb8", "#ffd7ad", "#ffbcbc")),
    signed_ramp=SIGNED_ON_LIGHT,
)

DARK_THEME = Theme(
    "mslite-dark",
    primary="#3d7fd1",
    accent="#6cb6ff",
    foreground="#dde2ec",
    background="#12151c",
    surface="#181c26",
    panel="#222836",
)
LIGHT_THEME = Theme(
    "mslite-light",
    primary="#0b5fc2",
    accent="#0b5fc2",
    foreground="#1d2330",
    background="#ffffff",
    surface="#f5f6f9",
    panel="#e4e8ef",
    dark=False,
)
