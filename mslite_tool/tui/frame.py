"""The lines round the panes: title, verdict, tabs, status and footer."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum

from rich.style import Style
from textual.strip import Strip

from mslite_tool.diagnosis import Verdict
from mslite_tool.reports.depth import output_error
from mslite_tool.runtime.breakpoints import Breakpoints
from mslite_tool.text import plural
from mslite_tool.tui.drawing import charts
from mslite_tool.tui.drawing.lines import PLAIN, Part, line, link, number, shortened, spread, wrapped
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
        "a probe" * (is_probe := state.sample.is_probe),
        "random input" * bool(state.sample.random),
        "fp16" * what_if.half_precision,
        f"{len(what_if.replacements)} replaced" * bool(what_if.replacements),
        plural(len(state.edits), "edit") * bool(state.edits),
    ]
    sample = f"{shortened(state.sample.name, width // 4)}  " if len(state.samples) > 1 and not is_probe else ""
    progress = f"{state.position:,}/{len(graph.layers):,} run"
    if state.entered:
        progress += f", pass {'.'.join(map(str, state.entered.values()))}"
    right = line(*((f"{flag}  ", palette.notable) for flag in flags if flag), sample, (progress, palette.muted))
    return spread(line(*names), right, width)


def verdict(state: State, palette: Palette, width: int) -> Strip:
    """With the outputs' error, and what it is taken over."""
    if not (diagnosis := state.judgement.of_file):
        return line((" NOT COMPARED ", palette.badge(palette.muted)))
    glyph, style = Tone.of(diagnosis.verdict).value, palette.of_verdict(diagnosis.verdict)
    left = line(
        link(f" {glyph}{diagnosis.verdict.upper()} ", palette.badge(style), command="show_depth"),
        " ",
        (diagnosis.summary, style + Style(bold=False)),
    )
    if (error := output_error(diagnosis)) is None:
        return left
    count, is_wide = len(diagnosis.sample_names), width >= 120
    scope = f" over {count:,} samples" * is_wide if count > 1 else " on this sample" * (len(state.samples) > 1)
    right: list[Part] = [
        (" output error " if is_wide else " error ", palette.muted),
        (number(error, 2), BOLD),
        (scope, palette.muted),
    ]
    if remedy := state.remedy:
        moved = f"{number(remedy.before, 2)} → {number(remedy.after, 2)}"
        right = [*right, "   ", ("simulated ", palette.notable)] if is_wide else right[:1]
        right.append((moved, palette.notable + BOLD))
    return spread(left, line(*right), width)


def break_flags(breakpoints: Breakpoints, on_divergence: bool) -> list[str]:
    conditions = ["NaN/Inf"] * breakpoints.non_finite + ["divergence"] * on_divergence
    if types := breakpoints.op_types:
        conditions.append(min(types) if len(types) == 1 else plural(len(types), "op type"))
    return [f"break on {', '.join(conditions)}"] if conditions else []


def tabs(active: Pane, focused: bool, palette: Palette, width: int) -> Strip:
    """In the roomiest form that fits. The last names only the active pane."""
    chosen = (palette.cursor if focused else palette.idle_cursor) + Style(underline=True)
    for pad, gap, names_all in ((" ", " ", True), ("", " ", True), ("", "", True), ("", "", False)):
        parts: list[Part] = []
        for pane in PANES:
            style, command = chosen if pane is active else PLAIN, f"show_{pane.title.lower()}"
            parts += [
                "" if pad else " ",
                link(f"{pad}{pane.key}{gap}", style + palette.accent, command=command),
                link(pane.title * (names_all or pane is active) + pad, style, command=command),
            ]
        if (strip := line(*parts)).cell_length <= width:
            break
    return strip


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
