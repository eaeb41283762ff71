"""A report as JSON, CSV and a trace, and back from JSON."""

from __future__ import annotations

import json
import math
from collections.abc import Sequence
from dataclasses import astuple, fields
from pathlib import Path
from typing import Any

from mslite_tool.errors import BAD_DATA, InputError
from mslite_tool.profiling.baseline import BaselineCheck
from mslite_tool.profiling.latency import Latency
from mslite_tool.profiling.machine import Machine
from mslite_tool.profiling.report import Report, Row, Timing
from mslite_tool.serialising import SCHEMA, to_csv, to_json


def report_json(report: Report, comparisons: Sequence[BaselineCheck] = ()) -> str:
    """The first timing's fields are at the top, so that a script need not know of sweeps."""
    first, *others = map(_timing_fields, report.timings)
    head: dict[str, Any] = {
        "model": report.model,
        "machine": report.machine,
        "peak_memory_bytes": report.peak_memory_bytes,
    }
    head["own_runtime"] = report.own_runtime
    return to_json({**head, **first, "others": others, "comparisons": comparisons})


def _timing_fields(timing: Timing) -> dict[str, Any]:
    return {
        "runtime": timing.runtime,
        "title": timing.title,
        "threads": timing.threads,
        "shapes": timing.shapes,
        "load_ms": timing.load_ms,
        "prepare_ms": timing.prepare_ms,
        "first_run_ms": timing.first_run_ms,
        "latency_ms": timing.latency,
        "arena_bytes": timing.arena_bytes,
        "profiling_overhead": timing.profiling_overhead,
        "plan_check": timing.plan_check,
        "roofline": timing.roofline,
        "yardstick_ms": timing.yardstick_ms,
        "warnings": timing.warnings,
        "layers": timing.rows,
        "ops": timing.ops,
        "modules": timing.modules,
        "waste": timing.waste,
    }


def report_csv(report: Report) -> str:
    """A line for each row of each timing. A runtime that tells no rows gets one for the whole run."""
    lines = [
        (timing.runtime, timing.threads, timing.shapes_text, *astuple(row))
        for timing in report.timings
        for row in timing.rows or [timing.as_row()]
    ]
    return to_csv(("runtime", "threads", "shapes", *(field.name for field in fields(Row))), lines)


def report_trace(report: Report) -> str:
    """Chrome's trace event format, with a process for each timing."""
    events: list[dict[str, Any]] = []
    for number, timing in enumerate(report.timings, 1):
        track = {"pid": number, "tid": number}
        events.append({"name": "process_name", "ph": "M", **track, "args": {"name": timing.label}})
        end = 0
        for span in sorted(timing.spans, key=lambda span: span.start_ms):
            # Viewers drop events that partly overlap, as a loop's own time does with its first step.
            start, length = max(round(span.start_ms * 1e6), end), round(span.ms * 1e6)
            events.append(
                {"name": span.name, "cat": span.op, "ph": "X", **track, "ts": start / 1e3, "dur": length / 1e3}
            )
            end = start + length
    return to_json({"displayTimeUnit": "ns", "traceEvents": events})


def read_report(path: Path) -> Report:
    """As much of a stored report as a comparison needs."""
    try:
        stored = json.loads(path.read_bytes())
        if stored["schema"] != SCHEMA:
            raise InputError(f"{path} has schema {stored['schema']!r}, and this version reads schema {SCHEMA}")
        machine = stored.get("machine", {})
        cpu, isa, system = (str(machine.get(key, "")) for key in ("cpu", "isa", "system"))
        return Report(
            str(stored.get("model")),
            Machine(cpu, int(machine.get("cores", 0)), isa, system, dict(machine.get("versions", {}))),
            tuple(map(_stored_timing, [stored, *stored.get("others", ())])),
        )
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except (*BAD_DATA, AttributeError) as error:
        cause = f"it has no field {error}" if isinstance(error, KeyError) else str(error)
        raise InputError(f"{path} is not a report of `benchmark --json`: {cause}") from error


def _stored_timing(stored: dict[str, Any]) -> Timing:
    times = _times(stored["latency_ms"], "mean", "min", "p25", "median", "p75")
    latency = Latency(**{"mean": times.get("median", 0), **times})
    if not latency.typical:
        raise ValueError("it has no latency")
    rows = tuple(
        Row(
            str(row["name"]),
            str(row["op"]),
            ran_on=str(row["ran_on"]),
            macs=int(row.get("macs", 0)),
            bytes=int(row.get("bytes", 0)),
            **_times(row, "ms", "min_ms", "p25_ms", "p75_ms"),
        )
        for row in stored["layers"]
    )
    shapes = {name: tuple(map(int, shape)) for name, shape in stored.get("shapes", {}).items()}
    yardstick = stored.get("yardstick_ms", {})
    runtime, title, threads = str(stored.get("runtime")), str(stored.get("title")), stored.get("threads")
    return Timing(runtime, title, threads, shapes, latency, rows, yardstick_ms=_times(yardstick, *yardstick))


def _times(stored: dict[str, Any], *keys: str) -> dict[str, Any]:
    times = {key: float(stored[key]) for key in keys if stored.get(key) is not None}
    if not all(0 <= ms < math.inf for ms in times.values()):
        raise ValueError("a time is negative or not finite")
    return times
