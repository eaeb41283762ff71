"""The tables of a benchmark report."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from mslite_tool.graph import Origin
from mslite_tool.profiling.report import Kind, OpTotal, Row, Timing
from mslite_tool.profiling.units import format_ms, format_share
from mslite_tool.reports.table import Table
from mslite_tool.text import format_bytes, format_count

# A narrow terminal drops these columns, in this order.
_SPARE = (">Bytes", ">MACs", "Ran on", ">First run", ">Runs", ">p99", ">p90", ">Min")


def layer_table(timing: Timing, most: int | None) -> Table:
    """The `most` slowest rows, or all in running order."""
    members: dict[str | None, list[str]] = {}
    for row in timing.rows:
        members.setdefault(row.fused_into, []).append(row.op)
    rows = sorted((row for row in timing.rows if row.ms), key=lambda row: -row.ms) if most else list(timing.rows)
    lines = []
    for row in rows[:most]:
        op = "+".join([row.op, *members.get(row.name, ())])
        lines.append({"Layer": row.name, "Op": op, **_costs(row), ">Time": _row_time(row), "Ran on": _ran_on(row)})
    if most and (rest := rows[most:]):
        ms, share = sum(row.ms for row in rest), sum(row.share for row in rest)
        lines.append({"Layer": _more(len(rest)), ">Time": format_ms(ms), ">Share": f"{share:.1%}"})
    return _table(lines)


def op_table(timing: Timing) -> Table:
    return _table([{"Op": total.op, ">Count": f"{total.count:,}", **_costs(total)} for total in timing.ops if total.ms])


def module_table(timing: Timing, most: int | None) -> Table:
    """The `most` slowest modules, as a tree. A module is left out if one of its children has all its time."""
    times = {total.module: total.ms for total in timing.modules if total.ms}
    shells = {outer for module, ms in times.items() if times.get(outer := module.rpartition(".")[0]) == ms}
    shown = set(sorted((name for name in times if name not in shells), key=lambda name: -times[name])[:most])
    table = Table("Module", ">Time", ">Share", ">MACs", spare=_SPARE)
    for total in (total for total in timing.modules if total.module in shown):
        indent = "  " * len(shown.intersection(Origin(total.module).holders[:-1]))
        macs = format_count(total.macs) if total.macs else ""
        table.add_row(indent + total.module, format_ms(total.ms), f"{total.share:.1%}", macs)
    return table


def _table(lines: Sequence[Mapping[str, str]]) -> Table:
    """From cells by header. Lines that show no work are dim."""
    headers = list(lines[0]) if lines else []
    table = Table(*headers, spare=_SPARE)
    for line in lines:
        working = line.get("Op") and line.get(">Share")
        table.add_row(*(line.get(header, "") for header in headers), style=None if working else "dim")
    return table


def _costs(row: Row | OpTotal) -> dict[str, str]:
    return {
        ">Time": format_ms(row.ms),
        ">Share": f"{row.share:.1%}" if row.ms else "",
        ">MACs": format_count(row.macs) if row.macs else "",
        ">Bytes": format_bytes(row.bytes) if row.bytes else "",
        ">GFLOP/s": f"{row.gflops:.1f}" if row.gflops else "",
        ">Roofline": f"{format_share(row.roofline_share)} {row.bound:7}" if row.roofline_share else "",
    }


def _more(count: int) -> str:
    return f"{count:,} more (--all-layers)"


def _ran_on(row: Row) -> str:
    if row.fused_into:
        return f"fused into {row.fused_into}"
    if row.kind is Kind.UNPLACED:
        return "no layer of the model"
    text = row.kernel if row.ran_on == "kernel" else ": ".join(filter(None, (row.ran_on, row.kernel)))
    return f"{text or row.ran_on}, {row.calls:,.0f} calls" if row.calls > 1 else text or row.ran_on


def summary_table(timings: Sequence[Timing]) -> Table:
    swept = len({timing.shapes_text for timing in timings}) > 1
    figures = (">Median", ">95%", ">vs #1", ">Min", ">p90", ">p99", ">Runs", ">First run")
    table = Table("", "Whose time", ">Threads", *["Shapes"] * swept, *figures, spare=_SPARE)
    for number, timing in enumerate(timings, 1):
        times, first = timing.latency, timings[0].latency.typical
        table.add_row(
            f"#{number}",
            timing.title,
            str(timing.threads or ""),
            *[timing.shapes_text] * swept,
            ("mean " if times.median is None else "") + format_ms(times.typical),
            f"±{times.uncertainty:.1%}" if times.ci95 else "",
            f"{times.typical / first:.3g}x" if first else "",
            *map(_optional_ms, (times.min, times.p90, times.p99)),
            f"{times.runs:,}" if times.runs else "",
            _optional_ms(timing.first_run_ms),
        )
    return table


def side_by_side(timings: Sequence[Timing], most: int | None) -> Iterator[Table]:
    """The rows and then the op types, with a column for each timing that has any."""
    detailed = {f">#{number}": timing for number, timing in enumerate(timings, 1) if timing.rows}
    if not detailed:
        return
    rows = [{row.name: row for row in timing.rows} for timing in detailed.values()]
    ops = {name: row.op for column in rows for name, row in column.items()}
    names = _slowest_first(rows) if most else list(ops)
    table = Table("Layer", "Op", *detailed)
    for name in names[:most]:
        table.add_row(name, ops[name], *(_row_time(column.get(name)) for column in rows))
    if most and (rest := names[most:]):
        sums = (sum(column[name].ms for name in rest if name in column) for column in rows)
        table.add_row(_more(len(rest)), "", *map(format_ms, sums), style="dim")
    yield table

    totals = [{total.op: total for total in timing.ops} for timing in detailed.values()]
    table = Table("Op", *detailed)
    for op in _slowest_first(totals):
        table.add_row(op, *(format_ms(column[op].ms) if op in column and column[op].ms else "" for column in totals))
    yield table


def _slowest_first(columns: Sequence[Mapping[str, Row | OpTotal]]) -> list[str]:
    """By the largest share in any column, so that a slow runtime does not decide alone."""
    shares: dict[str, float] = {}
    for column in columns:
        for name, row in column.items():
            shares[name] = max(shares.get(name, 0), row.share)
    return sorted((name for name in shares if shares[name]), key=lambda name: -shares[name])


def _row_time(row: Row | None) -> str:
    return "" if row is None else row.ran_on if row.ran_on in ("fused", "folded") else format_ms(row.ms)


def _optional_ms(ms: float | None) -> str:
    return "" if ms is None else format_ms(ms)
