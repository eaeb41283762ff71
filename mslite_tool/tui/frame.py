"""The lines round the panes: title, tabs, status and footer."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum

from rich.style import Style
from textual.strip import Strip

from mslite_tool.diagnosis import Verdict
from mslite_tool.runtime.breakpoints import Breakpoints
from mslite_tool.text import plural
from mslite_tool.tui.drawing import charts
from mslite_tool.tui.drawing.lines import PLAIN, Part, line, link, spread, wrapped
from mslite_tool.tui.drawing.palette import BOLD, Palette
from mslite_tool.tui.jobs import Job
from mslite_tool.tui.panes import PANES, Pane
from mslite_tool.tui.state import State

_LONGEST_NOTICE = 4  # lines
_PROGRESS = 20  # cells across


class Tone(Enum):
    PLAIN = ""
    GOOD = "✓ "
    BAD = "✗ "
    UNSURE = "? "
    ERROR = "Error: "

    @classmethod
    def of(cls, verdict: Verdict) -> Tone:
        return {Verdict.PASS: cls.GOOD, Verdict.FAIL: cls.BAD}.get(verdict, cls.UNSURE)


@dataclass(frozen=True)
class Notice:
    text: str
    tone: Tone = Tone.PLAIN


def title(state: State, flags: Sequence[str], palette: Palette, width: int) -> Strip:
    graph, what_if = state.graph, state.what_if
    names: list[Part] = [(graph.path.name if graph.path else graph.name, BOLD)]
    if state.reference:
        names += [(" against ", palette.muted), state.reference]
    if width >= 120:
        names = [("mslite-tool  ", palette.heading), *names, (f"  {graph.format.value}", palette.muted)]
    flags = [
        *flags,
        "fp16" * what_if.half_precision,
        f"{len(what_if.replacements)} replaced" * bool(what_if.replacements),
    ]
    progress = f"{state.position:,}/{len(graph.layers):,} run"
    if state.entered:
        progress += f", pass {'.'.join(map(str, state.entered.values()))}"
    right = line(*((f"{flag}  ", palette.notable) for flag in flags if flag), (progress, palette.muted))
    return spread(line(*names), right, width)


def break_flags(breakpoints: Breakpoints, on_divergence: bool) -> list[str]:
    conditions = ["NaN/Inf"] * breakpoints.non_finite + ["divergence"] * on_divergence
    if types := breakpoints.op_types:
        conditions.append(min(types) if len(types) == 1 else plural(len(types), "op type"))
    return [f"break on {', '.join(conditions)}"] if conditions else []


def tabs(active: Pane, focused: bool, palette: Palette) -> Strip:
    parts: list[Part] = []
    for key, pane in enumerate(PANES, 1):
        chosen = (palette.cursor if focused else palette.idle_cursor) + Style(underline=True)
        style = chosen if pane is active else PLAIN
        command = f"show_{pane.title.lower()}"
        parts += [
            link(f" {key} ", style + palette.accent, command=command),
            link(f"{pane.title} ", style, command=command),
        ]
    return line(*parts)


def status(notice: Notice, job: Job | None, palette: Palette, width: int) -> list[Strip]:
    if job:
        done, total = job.progress
        meter = _meter(done / total, palette) if total else []
        return [line((f"{job.label}… ", palette.notable), *meter, ("  esc interrupts", palette.muted))]
    style = {Tone.PLAIN: PLAIN, Tone.GOOD: palette.good, Tone.UNSURE: palette.notable}.get(notice.tone, palette.bad)
    lines = wrapped(notice.text, width, lead=(notice.tone.value, style))
    if len(lines) > _LONGEST_NOTICE:
        lines[_LONGEST_NOTICE - 1 :] = [line((f"… and {len(lines) - _LONGEST_NOTICE + 1} more lines", palette.muted))]
    return lines


def _meter(share: float, palette: Palette) -> list[Part]:
    done = charts.bar(share, _PROGRESS).rstrip()
    return [(done, palette.accent), ("━" * (_PROGRESS - len(done)), palette.faint), f" {share:.0%}"]


def footer(keys: Sequence[tuple[str, str, str]], always: int, palette: Palette, width: int) -> Strip:
    """`keys` are (key, title, command). The last few, `always`, are kept; of the others, as many as fit."""
    items = [
        line(link(key, palette.heading, command=name), link(f" {text}  ", PLAIN, command=name))
        for key, text, name in keys
    ]
    last, shown = line(*items[-always:]), line()
    for item in items[:-always]:
        if shown.cell_length + item.cell_length + last.cell_length - 2 > width:
            break
        shown = line(shown, item)
    return line(shown, " " * (width - shown.cell_length - last.cell_length + 2), last).crop(0, width)
