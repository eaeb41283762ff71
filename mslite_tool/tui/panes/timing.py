"""A benchmark or a device's profile: latency, time by op type, and time by layer with its fused groups."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from textual.strip import Strip

from mslite_tool.profiling.latency import Latency
from mslite_tool.profiling.report import Kind, OpTotal, Row, Timing
from mslite_tool.profiling.units import format_ms, format_share
from mslite_tool.text import format_count, plural
from mslite_tool.tui.drawing import charts
from mslite_tool.tui.drawing.lines import cell, line, wrapped
from mslite_tool.tui.drawing.palette import BOLD
from mslite_tool.tui.panes.scene import Drawn, Scene
from mslite_tool.tui.subject import Absent

_FIGURES = "{:>8} {:>6} {:>6} {:>6} {:>7}"
_FIGURES_WIDTH = len(_FIGURES.format(*[""] * 5))
_ROOFLINE = 14  # cells across
_WIDE = 100  # cells; from here on there is room to say what ran a layer


def draw(scene: Scene) -> Iterator[Drawn]:
    timing, palette = scene.state.timing, scene.palette
    if not timing:
        raise Absent("t benchmarks the model, and P opens a device's profile. The list then shows times, not MACs.")
    count = f"  {plural(timing.latency.runs, 'run')}" if timing.latency.runs else ""
    yield line((timing.title, BOLD), (count, palette.muted))
    yield from wrapped(" · ".join(_latency(timing.latency)), scene.width)
    if runs := [each.runs for each in timing.latency.histogram]:
        low, high = timing.latency.histogram[0].low, timing.latency.histogram[-1].high
        spark = charts.columns([count / max(runs) for count in runs for _ in range(2)], 1)[0]
        yield line(
            (f"{format_ms(low)} ", palette.muted), (spark, palette.accent), (f" {format_ms(high)}", palette.muted)
        )
    for warning in timing.warnings:
        yield from wrapped(warning, scene.width, palette.notable, ("! ", palette.notable))
    if timing.rows:
        yield from _by_op(scene, timing)
        yield from _by_layer(scene, timing)


def _latency(latency: Latency) -> Iterator[str]:
    for name in ("median", "mean", "min", "p90", "p99"):
        if (ms := getattr(latency, name)) is not None:
            yield f"{name} {format_ms(ms)}"


def _by_op(scene: Scene, timing: Timing) -> Iterator[Strip]:
    yield from scene.heading("By op type")
    yield _header(scene, "op", "count", "roofline")
    for total in timing.ops:
        if total.ms:
            yield _row(scene, total.op, total, timing.ops[0].ms, str(total.count), "")


def _by_layer(scene: Scene, timing: Timing) -> Iterator[Drawn]:
    guests: dict[str, list[Row]] = {}
    for row in timing.rows:
        if row.fused_into:
            guests.setdefault(row.fused_into, []).append(row)
    rows = sorted((row for row in timing.rows if not row.fused_into), key=lambda row: -row.ms)
    yield from scene.heading("By layer", "slowest first; fused layers hang under the one that has their time")
    yield _header(scene, "layer", "spread", f"{'roofline':<{_ROOFLINE}}ran on")
    for row in rows:
        yield partial(_layer_row, scene, row, rows[0].ms)
        group = guests.get(row.name, []) if row.kind is Kind.LAYER else []
        yield from (partial(_guest_row, scene, guest, guest is group[-1]) for guest in group)


def _layer_row(scene: Scene, row: Row, slowest: float) -> Strip:
    spread = f"±{(row.p75_ms - row.p25_ms) / 2 / row.ms:.0%}" if row.ms and row.p75_ms and row.p25_ms else ""
    name = f"{row.name} (no layer)" if row.kind is Kind.UNPLACED else row.name
    return _pointing(scene, row, _row(scene, name, row, slowest, spread, f"{row.ran_on} {row.kernel}"))


def _guest_row(scene: Scene, row: Row, last: bool) -> Strip:
    text = f"{'└' if last else '├'} {row.name}  {row.op}, fused"
    return _pointing(scene, row, line((text, scene.palette.muted)))


def _pointing(scene: Scene, row: Row, strip: Strip) -> Strip:
    if row.kind is not Kind.LAYER:
        return strip
    strip = strip.apply_meta({"layer": row.name})
    return strip.apply_style(scene.palette.idle_cursor) if row.name == scene.view.layer.name else strip


def _widths(scene: Scene) -> tuple[int, int, int]:
    """Of the name, the bar and the note."""
    note = 32 if scene.width >= _WIDE else 0
    rest = max(12, scene.width - _FIGURES_WIDTH - note - 3)
    return rest - rest // 3, rest // 3, note


def _header(scene: Scene, name: str, extra: str, note: str) -> Strip:
    names, bars, notes = _widths(scene)
    figures = _FIGURES.format("time", "share", extra, "MACs", "GFLOP/s")
    return line((f"{name:<{names + bars + 1}}{figures}  {note[:notes]}", scene.palette.muted))


def _row(scene: Scene, name: str, item: Row | OpTotal, slowest: float, extra: str, note: str) -> Strip:
    names, bars, notes = _widths(scene)
    macs, speed = format_count(item.macs) if item.macs else "", f"{item.gflops:.1f}" if item.gflops else ""
    reached = f"{format_share(item.roofline_share):>4} {item.bound}" if item.roofline_share else ""
    return line(
        cell(name, names) + " ",
        (charts.bar(item.ms / (slowest or 1), bars), scene.palette.accent),
        _FIGURES.format(format_ms(item.ms), f"{item.share:.1%}", extra, macs, speed),
        ("  " + f"{reached:<{_ROOFLINE}}{note}"[:notes], scene.palette.muted),
    )
