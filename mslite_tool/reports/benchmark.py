"""How `benchmark` shows its report."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from rich.console import Console

from mslite_tool.profiling.baseline import BaselineCheck, LayerChange
from mslite_tool.profiling.latency import Latency
from mslite_tool.profiling.report import Kind, OwnRuntime, Report, Timing
from mslite_tool.profiling.units import format_change, format_ms, format_share
from mslite_tool.reports.benchmark_tables import layer_table, module_table, op_table, side_by_side, summary_table
from mslite_tool.reports.table import Table
from mslite_tool.text import format_bytes, format_count, plural, printable

_SLOWEST = 15  # rows shown without --all-layers
_BAR = 40
_NAMED_CHANGES = 10


def show_report(out: Console, report: Report, all_layers: bool, warns: bool = False) -> None:
    first, machine = report.timings[0], report.machine
    name = Path(report.model).name
    _say(out, f"{name}: {first.label}" if len(report.timings) == 1 else name, "bold")
    if any(timing.runtime != "profile" for timing in report.timings):
        _say(out, f"{machine.cpu}, {plural(machine.cores, 'core')}, {machine.isa}; {machine.system}", "dim")
        _say(out, ", ".join(f"{package} {version}" for package, version in machine.versions.items()), "dim")
    most = None if all_layers else _SLOWEST
    if len(report.timings) == 1:
        _show_latency(out, first, report)
        tables = [layer_table(first, most), op_table(first)] if first.rows else []
        tables += [module_table(first, most)] if first.modules else []
    else:
        if report.own_runtime:
            _say(out, f"Beside #1, {_beside(report.own_runtime, first)}", "dim")
        tables = [summary_table(report.timings), *side_by_side(report.timings, most)]
    for each in tables:
        out.print()
        out.print(each)
    out.print()
    for number, timing in enumerate(report.timings, 1):
        for remark in _remarks(timing, alone=len(report.timings) == 1):
            _say(out, remark if len(report.timings) == 1 else f"#{number}: {remark}", "dim")
    for text, numbers in _waste(report.timings).items():
        whose = "" if len(numbers) == len(report.timings) else ", ".join(f"#{number}" for number in numbers) + ": "
        _say(out, f"note: {whose}{text}", "yellow")
    if warns:
        show_warnings(out, report)


def _waste(timings: Sequence[Timing]) -> dict[str, list[int]]:
    """Each note on wasted time, once, with the numbers of the timings that it applies to."""
    found: dict[str, list[int]] = {}
    for number, timing in enumerate(timings, 1):
        for each in timing.waste:
            found.setdefault(each.text, []).append(number)
    return found


def _show_latency(out: Console, timing: Timing, report: Report) -> None:
    times = timing.latency
    headline = f"{'mean' if times.median is None else 'median'} {format_ms(times.typical)}"
    headline += f" of {plural(times.runs, 'run')}" if times.runs else ""
    headline += f" (95% interval {format_ms(times.ci95[0])} to {format_ms(times.ci95[1])})" if times.ci95 else ""
    start = {"load": timing.load_ms, "prepare": timing.prepare_ms, "first run": timing.first_run_ms}
    memory: dict[str, float | None] = {
        "process peak": report.peak_memory_bytes,
        "our arena on this CPU": timing.arena_bytes,
    }
    lines = [
        ("", _figures({"min": times.min, "p90": times.p90, "p99": times.p99, "max": times.max}, format_ms)),
        ("", _figures({"mean": times.median and times.mean, "deviation": times.stdev}, format_ms)),
        ("Start", _figures(start, format_ms)),
        ("Memory", _figures(memory, format_bytes)),
    ]
    out.print()
    _say(out, f"Latency  {headline}", "bold")
    if own := report.own_runtime:
        lines.append(("Runtime", _beside(own, timing)))
    for title, text in lines:
        if text:
            _say(out, f"{title:9}{text}")
    if len(times.histogram) > 1:
        out.print()
        out.print(_histogram(times, "█" if out.encoding.startswith("utf") else "#"))


def _beside(own: OwnRuntime, timing: Timing) -> str:
    ratio = f"{own.ms / timing.latency.typical:.3g} times ours"
    return f"{own.title} takes {format_ms(own.ms)}, {ratio}; --runtime {own.name} shows more"


def _figures(figures: dict[str, float | None], form: Callable[[float], str]) -> str:
    return ", ".join(f"{name} {form(value)}" for name, value in figures.items() if value is not None)


def _histogram(times: Latency, block: str) -> Table:
    tallest = max(each.runs for each in times.histogram)
    shown = Table(">From", ">To", ">Runs", "")
    digits = 3 + (len({format_ms(each.low) for each in times.histogram}) < len(times.histogram))
    for each in times.histogram:
        bar = block * math.ceil(_BAR * each.runs / tallest)
        shown.add_row(format_ms(each.low, digits), format_ms(each.high, digits), f"{each.runs:,}", bar)
    return shown


def _remarks(timing: Timing, *, alone: bool) -> Iterator[str]:
    if not timing.rows:
        yield f"{timing.title} reports no per-layer times here; --profile reads them from TFLite's benchmark_model."
        return
    whole = "mean" if timing.latency.median is None else "median"
    text = f"The rows sum to {format_ms(timing.rows_ms)}"
    text += f", {timing.rows_ms / timing.latency.typical:.1%} of the {whole}" if timing.latency.typical else ""
    if timing.profiling_overhead is not None:
        added = timing.profiling_overhead * timing.latency.typical
        text += f"; profiling overhead is {f'{format_ms(added)} a run' if added > 0 else 'within the noise'}"
    yield text + "."
    if not alone:
        return
    if roofline := timing.roofline:
        integer = f", {roofline.integer_gops:.0f} int8 GOP/s" if roofline.integer_gops else ""
        rates = ", ".join(f"{rate:.0f} GB/s over {format_bytes(size)}" for size, rate in roofline.gb_per_s.items())
        yield f"Roofline: {roofline.gflops:.0f} GFLOP/s{integer}; {rates}."
    if (check := timing.plan_check) and check.passed:
        yield "The fused plan's outputs " + (
            f"match the unfused plan's to {check.error:.0e} of their peak."
            if check.error
            else "equal the unfused plan's."
        )
    slow = [row for row in timing.rows if row.ran_on in ("numpy", "onnx.reference") and row.kind is Kind.LAYER]
    if slow and timing.runtime != "reference":
        share = sum(row.share for row in slow)
        yield f"{plural(len(slow), 'layer')} had no kernel, and took {format_share(share)} of the time in NumPy."


def show_warnings(out: Console, report: Report) -> None:
    for number, timing in enumerate(report.timings, 1):
        for warning in timing.warnings:
            _say(out, f"warning: {f'#{number}: ' if len(report.timings) > 1 else ''}{warning}", "yellow")


def show_comparisons(out: Console, report: Report, comparisons: Sequence[BaselineCheck], allowance: float) -> None:
    for comparison in comparisons:
        _show_comparison(out, comparison, allowance, comparison.label * (len(report.timings) > 1))


def _show_comparison(out: Console, result: BaselineCheck, allowance: float, label: str) -> None:
    change = f"{abs(result.change):.1%} {'slower' if result.change > 0 else 'faster'} than the baseline"
    if not result.passed:
        verdict = f"FAIL: {change}; {100 * allowance:g}% is allowed"
    else:
        verdict = f"PASS: {change}" if result.change else "PASS: no change from the baseline beyond the noise"
    out.print()
    _say(out, f"{verdict} ({label})" if label else verdict, "bold green" if result.passed else "bold red")
    _say(
        out,
        f"{format_ms(result.old_ms)} then, {format_ms(result.new_ms)} now; {format_change(result.drift)} is put down "
        f"to the machine's drift. A uniform slowdown under {result.noise:.0%} would not show.",
    )
    for text in result.notes:
        _say(out, text, "yellow")
    for heading, changes in (("Slower", result.slower), ("Faster", result.faster)):
        if changes:
            out.print()
            out.print(_change_table(heading, changes))


def _change_table(heading: str, changes: Sequence[LayerChange]) -> Table:
    shown = Table(heading, "Op", ">Then", ">Now", ">Net of drift", "MACs")
    for each in changes[:_NAMED_CHANGES]:
        macs = f"{format_count(each.old_macs)} to {format_count(each.new_macs)}" * (each.old_macs != each.new_macs)
        shown.add_row(each.name, each.op, *map(format_ms, (each.old_ms, each.new_ms, each.added_ms)), macs)
    if len(changes) > _NAMED_CHANGES:
        shown.add_row(f"{len(changes) - _NAMED_CHANGES:,} more", style="dim")
    return shown


def _say(out: Console, text: str, style: str | None = None) -> None:
    out.print(printable(text), style=style)
