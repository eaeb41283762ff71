"""The lines round the panes: title, verdict, tabs, status and footer."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum

from rich.style import Style
from textual.strip import Strip

from mslite_tool.diagnosis import Diagnosis, Verdict
from mslite_tool.reports.depth import output_error
from mslite_tool.runtime.breakpoints import Breakpoints
from mslite_tool.text import plural
from mslite_tool.tui.drawing import charts
from mslite_tool.tui.drawing.lines import PLAIN, Part, line, link, number, shortened, spread, wrapped
from mslite_tool.tui.drawing.palette import BOLD, UNDERLINED, Palette
from mslite_tool.tui.jobs import Job
from mslite_tool.tui.panes import CHECKED, SECTIONS, Pane
from mslite_tool.tui.state import State

_LONGEST_NOTICE, _LONGEST_VERDICT = 4, 3  # lines
_REST = "… (V)"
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
    if state.fit:
        names += [(" on ", palette.muted), state.fit.name] * (state.fit.name != state.reference)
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
    sample = (
        f"{shortened(state.sample.name, width // 3)}  "
        if (len(state.samples) > 1 or state.sample.written) and not is_probe
        else ""
    )
    is_stepping = state.position or not state.diagnosis  # after a comparison, every tensor is there
    progress = f"{state.position:,}/{len(graph.layers):,} run" if is_stepping else plural(len(graph.layers), "layer")
    if state.entered:
        progress += f", pass {'.'.join(map(str, state.entered.values()))}"
    right = line(*((f"{flag}  ", palette.notable) for flag in flags if flag), sample, (progress, palette.muted))
    return spread(line(*names), right, width)


def verdict(state: State, palette: Palette, width: int) -> list[Strip]:
    """With the outputs' error, and with a warning that may undermine anything short of a failure."""
    if not (diagnosis := state.judgement.of_file):
        return [line((" COMPARING " if state.is_busy else " NOT COMPARED ", palette.badge(palette.muted)))]
    warnings = () if diagnosis.verdict is Verdict.FAIL else diagnosis.warnings
    glyph, style = Tone.of(diagnosis.verdict).value, palette.of_verdict(diagnosis.verdict)
    word = diagnosis.verdict.upper() + " with a warning" * bool(warnings and diagnosis.verdict is Verdict.PASS)
    badge = link(f" {glyph}{word} ", palette.badge(palette.notable if warnings else style), command=CHECKED.command)
    error = _output_error(state, diagnosis, palette, width)
    room = width - error.cell_length - 1
    lines = _at_most(
        _LONGEST_VERDICT, wrapped(diagnosis.summary, room, style + Style(bold=False), line(badge, " ")), room
    )
    lines[0] = spread(lines[0], error, width)
    if warnings:
        more = f" V shows {plural(len(warnings) - 1, 'more warning')}." * (len(warnings) > 1)
        lines += _at_most(2, wrapped(warnings[0] + more, width, palette.notable, ("! ", palette.notable)), width)
    return lines


def _at_most(count: int, lines: list[Strip], width: int) -> list[Strip]:
    if len(lines) <= count:
        return lines
    return [*lines[: count - 1], line(lines[count - 1].crop(0, width - len(_REST)), _REST)]


def _output_error(state: State, diagnosis: Diagnosis, palette: Palette, width: int) -> Strip:
    """And what it is taken over."""
    if (error := output_error(diagnosis)) is None:
        return line()
    count, is_wide, writing = len(diagnosis.sample_names), width >= 120, diagnosis.results.task.writing
    scope = f" over {plural(count, 'prompt' if writing else 'sample')}" * is_wide
    parts: list[Part] = [
        (" KL " if writing else " output error " if is_wide else " error ", palette.muted),
        (number(writing.kl if writing else error, 2), BOLD),
        (scope if count > 1 else " on this sample" * (len(state.samples) > 1), palette.muted),
    ]
    if remedy := state.remedy:
        parts = [*parts, "   ", ("simulated ", palette.notable)] if is_wide else parts[:1]
        parts.append((" → ".join(number(each, 2) for each in remedy.figures), palette.notable + BOLD))
    return line(*parts)


def break_flags(breakpoints: Breakpoints, on_divergence: bool) -> list[str]:
    conditions = ["NaN/Inf"] * breakpoints.non_finite + ["divergence"] * on_divergence
    if types := breakpoints.op_types:
        conditions.append(min(types) if len(types) == 1 else plural(len(types), "op type"))
    return [f"break on {', '.join(conditions)}"] if conditions else []


def tabs(active: Pane, focused: bool, palette: Palette, width: int) -> Strip:
    """The section in view has its panes, and each other one its name, with the key of its first."""
    chosen = (palette.cursor if focused else palette.idle_cursor) + UNDERLINED

    def tab(pane: Pane, title: str) -> Strip:
        style = chosen if pane is active else PLAIN
        key = link(f" {pane.key} ", style + palette.accent, command=pane.command)
        return line(key, link(f"{title} ", style, command=pane.command))

    sections = {name: tab(panes[0], name) for name, panes in SECTIONS.items()}
    name = next(name for name, panes in SECTIONS.items() if active in panes)
    sections[name] = line((f" {name}:", BOLD), *(tab(each, each.title) for each in SECTIONS[name]))
    strip = line(*(part for each in sections.values() for part in (("│", palette.faint), each))).crop(1)
    return strip if strip.cell_length <= width else sections[name]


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
