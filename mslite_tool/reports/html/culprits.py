"""The evidence against one culprit: heat maps, the range of its scale, and how the reference's layer differs."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from mslite_tool.diagnosis import Culprit, Diagnosis, TensorCheck, channel_axis, error_by_channel, worst_elements
from mslite_tool.diagnosis.comparison import Comparison
from mslite_tool.quantisation.levels import quantised_form
from mslite_tool.reports.counterpart import counterpart
from mslite_tool.reports.depth import error_of
from mslite_tool.reports.html.page import Block, Cell, Note, Rows, Section, Table, Tone
from mslite_tool.reports.html.pictures import Gallery, heat_picture
from mslite_tool.reports.html.plots import Plot, Tick, histogram_bars
from mslite_tool.reports.ranges import range_use
from mslite_tool.reports.viewing.heat import heat_map
from mslite_tool.reports.viewing.numbers import Difference, Numbers
from mslite_tool.reports.viewing.plane import Plane
from mslite_tool.reports.viewing.ramps import SIGNED_ON_LIGHT, VALUE_RAMP
from mslite_tool.text import format_shape

_PIXELS = 128  # A heat map has at most this many pixels each way.
_BINS = 96


def culprit_section(diagnosis: Diagnosis, culprit: Culprit) -> Section:
    check, comparison = culprit.check, diagnosis.comparison
    blocks: list[Block] = [Note("Code", culprit.origin.source)] if culprit.origin.source else []
    if not culprit.is_located and culprit.span:
        span = f"{len(culprit.span):,} layers could hold the fault, from {culprit.span[0].name!r} on."
        blocks.append(Note("Span", span, Tone.UNSURE))
    blocks += (*_range(diagnosis, culprit), *_maps(comparison, check), *_differences(comparison, culprit))
    where = f"the output of {check.layer.name!r}" if check.layer else repr(check.name)
    caption = f"The fault shows in {where}, {format_shape(check.shape)}: {check.reason}."
    caption += f" Given the reference's inputs, its error is {error_of(check.local):.2g}." if check.local else ""
    return Section(f"Culprit: {culprit.label}", blocks, caption)


def _maps(comparison: Comparison, check: TensorCheck) -> Iterator[Block]:
    """Heat maps of the worst channel, with the layer rerun on the reference's inputs if possible."""
    if not comparison.is_paired(check.name) or not check.accumulated:
        return
    rerun = comparison.local(check.name) if check.local else None
    own, theirs = comparison.plain(check.name) if rerun is None else rerun, comparison.target(check.name)
    own, theirs = np.atleast_1d(own), np.atleast_1d(theirs)
    if not (worst := worst_elements(own, theirs, 1)):
        return
    axis = channel_axis(comparison.graph, own.ndim) % own.ndim
    plane = Plane.first(own.shape, axis == own.ndim - 1).in_worst_channel(
        worst[0].index, axis, error_by_channel(own, theirs, axis)
    )
    sides = Numbers(own), Numbers(theirs)
    a, b, error = (heat_map(each, plane, _PIXELS, _PIXELS) for each in (*sides, Difference(*sides)))
    low, high, peak = min(a.low, b.low), max(a.high, b.high), max(-error.low, error.high)
    pictures = [
        heat_picture(f"Ours [{plane}]", a.pixels, VALUE_RAMP, low, high),
        heat_picture("Reference", b.pixels, VALUE_RAMP, low, high),
        heat_picture("Error", error.pixels, SIGNED_ON_LIGHT, -peak, peak),
    ]
    yield Gallery("maps", pictures)
    at = worst[0]
    yield Note("Worst", f"At {format_shape(at.index)}: ours {at.ours:.6g}, the reference's {at.reference:.6g}.")


def _range(diagnosis: Diagnosis, culprit: Culprit) -> Iterator[Block]:
    graph, ours = diagnosis.comparison.graph, diagnosis.comparison.ours
    tensor = graph.tensors[quantised_form(graph, culprit.tensor)]
    if not (diagnosis.numerics.is_twin and tensor.quant and tensor.name in ours):
        return
    if ours[tensor.name].dtype.kind not in "iu" or not ours[tensor.name].size:
        return
    use = range_use(graph, tensor, ours[tensor.name], diagnosis)
    levels, (low, high) = use.levels, use.extent
    counts, edges = use.histogram(low, high, _BINS), np.linspace(low, high, _BINS + 1)
    styles = ["data" if each else "bad" for each in use.covers(edges)]
    titles = [f"{count:,} from {edge:.3g}" for count, edge in zip(counts.tolist(), edges.tolist(), strict=False)]
    start, end = (min(max((each - low) / (high - low or 1), 0), 1) for each in (levels.low, levels.high))
    clipped = f", and {use.clipped:.1%} of them are clipped" if use.clipped else ""
    values = f"The values of {tensor.name!r} are {use.low:.3g} to {use.high:.3g}"
    yield Note("Range", f"{values}. They use {use.used:,} of {use.count:,} levels{clipped}.")
    yield Plot(
        "The values against the range of the scale",
        [Tick(0, f"{low:.3g}"), Tick(1, f"{high:.3g}")],
        bars=histogram_bars(np.sqrt(counts).tolist(), styles, titles),
        band=(start, end),
        legend=[
            ("data", f"{'Float' if use.is_unrounded else 'Our'} values, by the square root of their count"),
            ("band", f"The scale covers {levels.low:.3g} to {levels.high:.3g}"),
        ],
    )


def _differences(comparison: Comparison, culprit: Culprit) -> Iterator[Block]:
    sides = counterpart(comparison, culprit.layer) if culprit.layer and culprit.is_located else None
    lines = list(sides.lines()) if sides else []
    if any(each.differs for each in lines):
        tones = [Tone.BAD if each.differs else Tone.PLAIN for each in lines]
        rows: Rows = [
            [Cell(text, tone=tone) for text in ("≠ " * each.differs + each.label, each.ours, each.theirs)]
            for each, tone in zip(lines, tones, strict=True)
        ]
        yield Table(("What it computes", "Ours", "Reference"), rows, is_sortable=False)
