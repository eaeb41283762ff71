"""The JSON that ONNX Runtime writes when `enable_profiling` is set."""

from __future__ import annotations

import json
import re
from bisect import bisect_right
from dataclasses import dataclass
from typing import Any

import numpy as np

from mslite_tool.errors import InputError
from mslite_tool.profiling.device.nodes import DeviceNode, DeviceProfile, amount
from mslite_tool.profiling.latency import Latency

_KERNEL, _CPU = "_kernel_time", "CPUExecutionProvider"
_OVERHEAD_MS = 0.01  # it books 3 to 7 µs on a desktop core for a node that does nothing, such as Flatten
_CONTROL_FLOW = ("If", "Loop", "Scan", "SequenceMap")
_UNIQUE = re.compile(r"(_token_\d+)+$")  # added to a name that was taken
_BLOCKED = re.compile(r"(.+?)(?:_bn|_mul)?_nchwc")  # such a node is named after its output
_WIDENED = "InsertedPrecisionFreeCast_"  # before the name of a float16 tensor's float32 form
_REWRITTEN = re.compile(r"^fused |_quant$|_?(/\w+Fusion/?)+$|_(FusedMatMulAndScale|new)$")


@dataclass
class _Event:
    name: str
    op: str
    index: str
    start: float  # microseconds
    length: float
    provider: str


def recognises(text: str) -> bool:
    return re.match(r"\s*(\[\s*[{\]]|\{)", text) is not None


def parse(text: str) -> DeviceProfile:
    """The first of several runs is left out: it allocates."""
    try:
        document = json.loads(text)
    except json.JSONDecodeError as error:
        raise InputError(f"the JSON is damaged or cut short ({error})") from None
    records = [each for each in document if isinstance(each, dict)] if isinstance(document, list) else []
    runs = sorted((amount(r.get("ts")), amount(r.get("dur"))) for r in records if r.get("name") == "model_run")
    if not runs:
        raise InputError("this JSON has no `model_run` event, as ONNX Runtime's profile of a run would")
    runs = runs[1:] or runs
    starts = [start for start, _ in runs]
    events = [_event(r) for r in records if r.get("cat") == "Node" and str(r.get("name")).endswith(_KERNEL)]
    groups: dict[tuple[str, str, str], list[_Event]] = {}
    for event in _exclusive([event for event in events if event.start >= starts[0]]):
        groups.setdefault((event.name, event.op, event.index), []).append(event)
    nodes = tuple(_node(group, starts) for group in groups.values())
    latency = Latency.of([length / 1e3 for _, length in runs])
    return DeviceProfile("ONNX Runtime", nodes, latency, overhead_ms=_OVERHEAD_MS)


def _event(record: dict[str, Any]) -> _Event:
    details = record["args"] if isinstance(record.get("args"), dict) else {}
    name, op = str(record["name"]).removesuffix(_KERNEL), str(details.get("op_name", ""))
    times = amount(record.get("ts")), amount(record.get("dur"))
    return _Event(name, op, str(details.get("node_index")), *times, str(details.get("provider", _CPU)))


def _exclusive(events: list[_Event]) -> list[_Event]:
    """In running order, with the time of a body's nodes taken out of their branch's or loop's."""
    events.sort(key=lambda event: (event.start, event.op not in _CONTROL_FLOW))
    enclosing: list[tuple[_Event, float]] = []
    for event in events:
        end = event.start + event.length
        while enclosing and end > enclosing[-1][1]:
            enclosing.pop()
        if enclosing:
            parent = enclosing[-1][0]
            parent.length = max(parent.length - event.length, 0)
        if event.op in _CONTROL_FLOW:
            enclosing.append((event, end))
    return events


def _node(events: list[_Event], run_starts: list[float]) -> DeviceNode:
    name, op, index = events[0].name, events[0].op, events[0].index
    runs = [bisect_right(run_starts, event.start) - 1 for event in events]
    ms = np.bincount(runs, [event.length / 1e3 for event in events], len(run_starts))
    stem = _UNIQUE.sub("", name)
    blocked = _BLOCKED.fullmatch(stem.removeprefix(_WIDENED))
    return DeviceNode(
        name,
        op,
        ms,
        len(events) / len(run_starts),
        layer_names=(name, *([] if _REWRITTEN.sub("", stem) == stem else [_REWRITTEN.sub("", stem)])),
        tensor_names=(blocked[1],) if blocked else (),
        position=int(index) if name == f"{op}_{index}" and index.isdecimal() else None,
        is_layout_copy=op in ("ReorderInput", "ReorderOutput", "Transpose"),
        is_accelerated=events[0].provider != _CPU,
    )
