"""The op profile that `benchmark_model` prints or saves, with `--enable_op_profiling` or LiteRT's `--use_profiler`."""

from __future__ import annotations

import csv
import math
import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from mslite_tool.errors import InputError
from mslite_tool.profiling.device.nodes import DeviceNode, DeviceProfile, amount
from mslite_tool.profiling.latency import Latency

_HEADER = re.compile(r"node type\W+(start\W+)?first\W+avg.ms", re.IGNORECASE)
_RUNS = "Operator-wise Profiling Info for Regular Benchmark Runs"  # what comes before is about initialisation
_INIT = "Profiling Info for Benchmark Initialization"
_TIMINGS = re.compile(r"Timings \(microseconds\): (.*)")
_LITERT_NAME = re.compile(r"\[(?:Delegate|Builtin)\]:\d+")
_OPERATOR = re.compile(r"\[(.*)\](?::(\d+))?")  # its outputs, and its index
# XNNPACK's types hold commas and nothing is quoted, so a row is found from its numbers: [start,] first, avg_ms,
# %, cdf%, mem KB, times called.
_GAP, _NUMBER = r"(?:\s*[,;]\s*|\s+)", r"-?(?:[\d.]+(?:e[-+]?\d+)?|nan|inf)"
_ROW = re.compile(
    rf"(?P<op>.+?)(?:{_GAP}{_NUMBER}){{1,2}}{_GAP}(?P<ms>{_NUMBER})(?:{_GAP}{_NUMBER}%){{2}}{_GAP}{_NUMBER}"
    rf"{_GAP}(?P<calls>\d+){_GAP}(?P<name>.+)",
    re.IGNORECASE,
)


def recognises(text: str) -> bool:
    return _HEADER.search(text) is not None


def parse(text: str) -> DeviceProfile:
    """Other subgraphs are left out: the time of a WHILE or an IF includes theirs."""
    if _INIT in text and _RUNS not in text:
        raise InputError("this TFLite profile covers initialisation only")
    text = text.rpartition(_RUNS)[2]
    main, _, internal = text.partition("Delegate internal")
    main = main.partition("Subgraph (index:")[0]
    nodes = [node for part in (main, internal) for node in _first_table(part)]
    is_summed = _LITERT_NAME.search(main) is not None  # its calls, and its `Timings` line, are of all runs together
    runs = math.gcd(*(int(node.calls) for node in nodes)) if is_summed and nodes else 1
    nodes = [replace(node, ms=node.ms / runs, calls=node.calls / runs) for node in nodes]
    delegated = any("delegate" in (node.name + node.op).lower() for node in nodes)
    if any(node.name.startswith("Delegate/") for node in nodes):  # then the delegate's own row repeats their time
        nodes = [node for node in nodes if node.name.startswith("Delegate/") or not _is_delegate(node)]
    latency = _latency(main)
    if latency is None or is_summed:
        latency = Latency(
            latency.mean / runs if latency else sum(float(node.ms[0]) for node in nodes), runs if is_summed else None
        )
    return DeviceProfile("LiteRT" if is_summed else "TFLite", tuple(nodes), latency, delegated=delegated)


def _is_delegate(node: DeviceNode) -> bool:
    return "delegate" in node.op.lower() and "flex" not in node.op.lower()


def _first_table(text: str) -> Iterator[DeviceNode]:
    """It is in running order; the tables after it repeat some of its rows."""
    if not (header := _HEADER.search(text)):
        return
    for raw in text[header.end() :].splitlines()[1:]:
        line = (",".join(next(csv.reader([raw], skipinitialspace=True))) if '"' in raw else raw).strip(" \t,;")
        if line.startswith(("=====", "Number of nodes", "Timings (")):
            return
        if row := _ROW.fullmatch(line):
            yield _node(row["op"], row["name"], amount(row["ms"]), max(int(row["calls"]), 1))
        elif line:
            raise InputError(f"this is not a row of the table of times: {line[:80]!r}")


def _node(op: str, name: str, ms_per_call: float, calls: int) -> DeviceNode:
    name = re.sub(r"\t ?", ", ", name)  # the CSV has tabs for a name's commas
    ms = np.array([ms_per_call * calls])
    if op.startswith("Delegate/") and _LITERT_NAME.fullmatch(name):
        name = f"{op}:{name.rpartition(':')[2]}"
    if name.startswith("Delegate/"):
        return DeviceNode(name, name.removeprefix("Delegate/").rpartition(":")[0], ms, calls, is_accelerated=True)
    if not (operator := _OPERATOR.search(name)) or "delegate" in op.lower():
        node = DeviceNode(name, op, ms, calls)
        return replace(node, is_accelerated=_is_delegate(node))
    op = op.partition("/")[0]  # a kernel may describe itself after a slash
    if _LITERT_NAME.fullmatch(name):
        return DeviceNode(f"{op}-{operator[2]}", op, ms, calls, (f"{op}-{operator[2]}",))
    return DeviceNode(operator[0], op, ms, calls, (f"{op}-{operator[2]}",), (operator[1], *operator[1].split(", ")))


def _latency(text: str) -> Latency | None:
    """From `count=50 first=.. curr=.. min=.. max=.. avg=.. std=..`, or `count=50 curr=..(all same)`."""
    found = _TIMINGS.search(text)
    stats = {key: amount(value) for key, value in re.findall(r"(\w+)=([\d.e+]+)", found[1] if found else "")}
    if "curr" not in stats or "count" not in stats:
        return None
    least, most, mean = (stats.get(key, stats["curr"]) / 1e3 for key in ("min", "max", "avg"))
    median = stats["median"] / 1e3 if "median" in stats else None
    return Latency(mean, int(stats["count"]), least, median=median, max=most, stdev=stats.get("std", 0) / 1e3)
