"""A benchmark as a page."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path

from mslite_tool.profiling.baseline import BaselineCheck
from mslite_tool.profiling.report import ModuleTotal, OpTotal, Report, Row, Timing
from mslite_tool.profiling.units import format_change, format_ms, format_share
from mslite_tool.reports.html.page import Cell, Figure, Note, Page, Rows, Section, Table, Tone
from mslite_tool.reports.html.plots import Plot, Tick, histogram_bars
from mslite_tool.text import format_bytes, format_count, plural


def benchmark_page(report: Report, checks: Sequence[BaselineCheck], allowance: float) -> str:
    timings, machine = report.timings, report.machine
    first, is_one = timings[0], len(timings) == 1
    fastest = min(timings, key=lambda each: each.latency.typical)
    badge, tone = format_ms(fastest.latency.typical), Tone.PLAIN
    summary = f"{'a run' if is_one else f'a run of the fastest of {len(timings)}'}: {fastest.label}"
    if checks:
        worst = max(checks, key=lambda each: (not each.passed, each.change))
        badge, tone = ("✓ PASS", Tone.GOOD) if worst.passed else ("✗ FAIL", Tone.BAD)
        summary = _change(worst) + f"; {100 * allowance:g}% is allowed"
    sections = [each for check in checks for each in _against_baseline(check, "" if is_one else f": {check.label}")]
    sections += [] if is_one else [_side_by_side(timings)]
    sections += (x for n, each in enumerate(timings, 1) for x in _of_timing(each, "" if is_one else f" of #{n}"))
    warnings = [*(text for each in timings for text in each.warnings), *(text for x in checks for text in x.notes)]
    notes = [Note("Warning", text, Tone.UNSURE) for text in warnings]
    notes += (Note("Note", each.text) for timing in timings for each in timing.waste)
    versions = ", ".join(f"{package} {version}" for package, version in machine.versions.items())
    footnote = f"{machine.cpu}, {plural(machine.cores, 'core')}, {machine.isa}; {machine.system}; {versions}."
    footnote *= any(each.runtime != "profile" for each in timings)
    figures = list(_figures(first)) if is_one else []
    notes = list(dict.fromkeys(notes))
    return Page(Path(report.model).name, badge, tone, summary, figures, notes, sections, footnote).html()


def _change(check: BaselineCheck) -> str:
    if not check.change:
        return "no change from the baseline beyond the noise"
    return f"{abs(check.change):.1%} {'slower' if check.change > 0 else 'faster'} than the baseline"


def _figures(timing: Timing) -> Iterator[Figure]:
    times = timing.latency
    runs = f"of {plural(times.runs, 'run')}" if times.runs else ""
    runs += f", ±{times.uncertainty:.1%}" if times.ci95 else ""
    yield Figure("Mean" if times.median is None else "Median", format_ms(times.typical), runs)
    others = {"Fastest": times.min, "p99": times.p99, "First run": timing.first_run_ms}
    yield from (Figure(label, format_ms(ms)) for label, ms in others.items() if ms is not None)
    if timing.arena_bytes is not None:
        yield Figure("Arena", format_bytes(timing.arena_bytes), "ours, on this CPU")


def _time(ms: float | None) -> Cell:
    return Cell("") if ms is None else Cell(format_ms(ms), ms)


def _against_baseline(check: BaselineCheck, suffix: str) -> Iterator[Section]:
    rows: Rows = [
        [each.name, each.op, _time(each.old_ms), _time(each.new_ms), _time(each.added_ms)]
        for each in (*check.slower, *check.faster)
    ]
    caption = (
        f"{format_ms(check.old_ms)} then, and {format_ms(check.new_ms)} now: {_change(check)}. "
        f"{format_change(check.drift)} is put down to the machine's drift. "
        f"A uniform slowdown under {check.noise:.0%} would not show."
    )
    table = Table(("Layer", "Op", ">Then", ">Now", ">Net of drift"), rows)
    yield Section(f"Against the baseline{suffix}", [table] if rows else [], caption)


def _side_by_side(timings: Sequence[Timing]) -> Section:
    slowest = max(each.latency.typical for each in timings) or 1
    rows: Rows = [
        [
            Cell(f"#{number}", number),
            each.label,
            Cell(format_ms(each.latency.typical), each.latency.typical, bar=each.latency.typical / slowest),
            *map(_time, (each.latency.min, each.latency.p99, each.first_run_ms)),
        ]
        for number, each in enumerate(timings, 1)
    ]
    return Section("Side by side", [Table((">#", "Whose time", ">A run", ">Fastest", ">p99", ">First run"), rows)])


def _of_timing(timing: Timing, suffix: str) -> Iterator[Section]:
    if len(bins := timing.latency.histogram) > 1:
        titles = [f"{plural(each.runs, 'run')} from {format_ms(each.low)} to {format_ms(each.high)}" for each in bins]
        bars = histogram_bars([each.runs for each in bins], ["data"] * len(bins), titles)
        ticks = [Tick(n / len(bins), format_ms(bins[n].low)) for n in range(0, len(bins), 3)]
        counts = [Tick(0, "0"), Tick(1, f"{max(each.runs for each in bins):,}")]
        plot = Plot("Runs by their time", [*ticks, Tick(1, format_ms(bins[-1].high))], counts, bars=bars)
        yield Section(f"Latency{suffix}", [plot], "Runs by their time. The last bar includes all slower runs.")
    if not timing.rows:
        return
    costs = ">Time", ">Share", ">MACs"
    ops: Rows = [[x.op, Cell(f"{x.count:,}", x.count), *_costs(x), *_speed(x)] for x in timing.ops if x.ms]
    yield Section(f"Op types{suffix}", [Table(("Op", ">Count", *costs, ">GFLOP/s", ">Roofline"), ops)])
    modules: Rows = [[each.module, *_costs(each)] for each in timing.modules]
    if modules:
        yield Section(f"Modules{suffix}", [Table(("Module", *costs), modules)], "Each includes its submodules.")
    longest = max(row.ms for row in timing.rows)
    rows: Rows = [
        [Cell(str(number), number), row.name, row.op, *_costs(row, longest), *_speed(row), _ran_on(row)]
        for number, row in sorted(enumerate(timing.rows, 1), key=lambda each: -each[1].ms)
    ]
    table = Table((">#", "Layer", "Op", *costs, ">GFLOP/s", ">Roofline", "Ran on"), rows)
    yield Section(
        f"Layers{suffix}", [table], "Slowest first. A fused layer's time is counted in the layer that it is fused into."
    )


def _costs(item: Row | OpTotal | ModuleTotal, longest: float = 0) -> list[Cell]:
    return [
        Cell(format_ms(item.ms) if item.ms else "", item.ms),
        Cell(f"{item.share:.1%}" if item.ms else "", item.share, bar=item.ms / longest if longest else item.share),
        Cell(format_count(item.macs) if item.macs else "", item.macs),
    ]


def _speed(item: Row | OpTotal) -> list[Cell]:
    reached = f"{format_share(item.roofline_share)} {item.bound}" if item.roofline_share else ""
    return [Cell(f"{item.gflops:.1f}" if item.gflops else "", item.gflops), Cell(reached, item.roofline_share)]


def _ran_on(row: Row) -> str:
    return (
        f"fused into {row.fused_into}"
        if row.fused_into
        else f"{row.ran_on} {row.kernel}".removeprefix("kernel ").strip()
    )
