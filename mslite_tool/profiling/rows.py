"""Turns the times charged to layers into a table with a row for every layer."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from mslite_tool.graph import Array, Layer
from mslite_tool.profiling.costs import Work, group_work
from mslite_tool.profiling.report import Kind, Row, gflops
from mslite_tool.profiling.roofline import Roofline, measure_roofline
from mslite_tool.runtime.survey import Survey

_WINOGRAD_SAVING = 4  # at best: a 4x4 tile of a 3x3 convolution takes 36 products, not 144


@dataclass(frozen=True, eq=False)
class Charge:
    """Time spent on one thing."""

    name: str
    op: str
    kind: Kind
    ms: Array  # in each run, or just the mean
    layer: Layer | None = None  # what was computed, or whom a layout copy serves
    fused: tuple[Layer, ...] = ()
    ran_on: str = "kernel"
    kernel: str = ""
    calls: float = 1


def tabulate(
    survey: Survey, charges: Sequence[Charge], idle: Mapping[Layer, tuple[str, str]], threads: int | None = None
) -> tuple[tuple[Row, ...], Roofline | None]:
    """The rows in running order. `idle` has the `ran_on` and the reason of layers that no charge covers.

    With `threads`, the times are this machine's, and are held against its roofline.
    """
    owned = {charge.layer: charge for charge in charges if charge.layer and charge.kind is Kind.LAYER}
    hosts = {layer: host for host, charge in owned.items() for layer in charge.fused if layer not in owned}
    works = {
        charge: group_work(survey, [host, *(layer for layer in charge.fused if hosts.get(layer) is host)])
        for host, charge in owned.items()
    }
    weights = sum(work.weight_bytes for work in works.values())
    roofline = None
    if threads:
        working_set = max([weights, *(work.activation_bytes for work in works.values())])
        roofline = measure_roofline(threads, working_set, integer=any(work.integer for work in works.values()))

    extras: dict[Layer | None, list[Row]] = {}
    for charge in charges:
        if charge not in works:
            extras.setdefault(charge.layer, []).append(_timed(charge))
    rows: list[Row] = []
    for layer in survey.graph.walk():
        if layer in owned:
            own = _with_work(_timed(owned[layer]), works[owned[layer]], None if layer.bodies else roofline, weights)
        elif layer in hosts:
            own = Row(layer.name, layer.type, 0.0, "fused", fused_into=hosts[layer].name)
        else:
            ran_on, reason = idle[layer]
            own = Row(layer.name, layer.type, 0.0, ran_on, kernel=reason)
        rows += (replace(row, module=layer.origin.module or None) for row in (*extras.get(layer, ()), own))
    rows += extras.get(None, ())
    total = sum(row.ms for row in rows) or 1
    return tuple(replace(row, share=row.ms / total) for row in rows), roofline


def _timed(charge: Charge) -> Row:
    least, p25, median, p75 = np.percentile(charge.ms, [0, 25, 50, 75]).tolist()
    row = Row(charge.name, charge.op, median, charge.ran_on, charge.kind, kernel=charge.kernel, calls=charge.calls)
    return replace(row, min_ms=least, p25_ms=p25, p75_ms=p75) if charge.ms.size > 1 else row


def _with_work(row: Row, work: Work, roofline: Roofline | None, model_weight_bytes: int) -> Row:
    macs = round(work.macs * row.calls)
    row = replace(row, macs=macs, bytes=round(work.bytes * row.calls), gflops=gflops(macs, row.ms))
    if not (roofline and row.ms and work.bytes):
        return row
    if "winograd" in row.kernel:
        work = replace(work, macs=work.macs // _WINOGRAD_SAVING)
    least, bound = roofline.least_ms(work, model_weight_bytes)
    return replace(row, roofline_share=least * row.calls / row.ms, bound=bound)
