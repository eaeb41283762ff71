"""Which samples, rows or lengths agree with the reference, and what distinguishes them from the rest."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from mslite_tool.diagnosis.causes.hints import Hint, HintKind
from mslite_tool.diagnosis.causes.peers import APART, Peers
from mslite_tool.diagnosis.comparison import Comparison
from mslite_tool.diagnosis.experiments.variations import extents_of, with_extent
from mslite_tool.diagnosis.layers import TensorCheck
from mslite_tool.diagnosis.metrics import error_by_channel, norm
from mslite_tool.errors import Error
from mslite_tool.graph import Array, Graph, is_float
from mslite_tool.ops import OPS

_READ = 64  # At most this many wrong samples, and as many right ones, are read again.
# A continuous measure is used only if its chance of separating right from wrong by luck is at most this.
_CHANCE = 0.05
_SILENT = 4  # This many zeros in a row count as silence, since real data does not have them by chance.
# Other samples agree within this many times the examined sample's tolerance, since their rounding differs.
_ROUNDING = 4


def parting(comparison: Comparison, check: TensorCheck, peers: Peers, needs_more: bool) -> Hint | None:
    """A hint on what the wrong samples or rows share. With `needs_more`, the reference is also run at other lengths."""
    text = _among_samples(comparison, check, peers) or _among_rows(comparison, check)
    lengths = _among_lengths(comparison, peers) if needs_more else ""
    return Hint(HintKind.PATTERN, f"{text} {lengths}".strip()) if text or lengths else None


def _among_samples(comparison: Comparison, check: TensorCheck, peers: Peers) -> str:
    is_wrong = _split(np.array(peers.errors), _ROUNDING * (check.allowed or 0))
    if is_wrong is None or comparison.sample.is_probe or not is_wrong[comparison.sample.index]:
        return ""
    places = np.flatnonzero(is_wrong), np.flatnonzero(~is_wrong)
    some = sorted(int(at) for each in places for at in each[:: -(-len(each) // _READ)])
    inputs = [_inputs(comparison.graph, peers.samples[at].values, peers.hidden_state) for at in some]
    noun = "frame" if peers.hidden_state else "sample"
    return _counted(is_wrong, noun, _in_common(inputs, is_wrong[some]))


def _among_rows(comparison: Comparison, check: TensorCheck) -> str:
    name, inputs = check.name, _inputs(comparison.graph, comparison.sample.values, {})
    if not comparison.is_paired(name) or len(shape := check.shape) < 2 or shape[0] < 2:
        return ""
    if not (batched := {key: x for key, x in inputs.items() if x.shape[:1] == shape[:1] and x.ndim > 1}):
        return ""
    theirs = comparison.target(name)
    errors = error_by_channel(comparison.plain(name), theirs, 0) * math.sqrt(theirs.size) / (norm(theirs) or 1)
    is_wrong = _split(errors, _ROUNDING * (check.allowed or 0))
    if is_wrong is None:
        return ""
    rows = [{key: x[at : at + 1] for key, x in batched.items()} for at in range(shape[0])]
    may_be_time = any(OPS[node.op].axes for layer in check.span for node in layer.nodes)
    return _counted(is_wrong, "row" if may_be_time else "batch row", _in_common(rows, is_wrong))


def _counted(is_wrong: Array, noun: str, common: str) -> str:
    count = int(np.count_nonzero(~is_wrong))
    text = f"{count:,} of {len(is_wrong):,} {noun}s agree{'s' * (count == 1)}."
    return f"{text} {common or _in_order(is_wrong, noun)}".strip()


def _among_lengths(comparison: Comparison, peers: Peers) -> str:
    """Bisect between a length at which the model is right and one at which it is wrong."""
    graph, sample = comparison.graph, comparison.sample
    if not peers.reference.computes or peers.reference.is_device or peers.hidden_state:
        return ""
    masks = (x for x in _inputs(graph, sample.values, {}).values() if not is_float(x.dtype) and x.max() == 1)
    if any(not each.all() for each in masks):  # a shorter sample would lose its padding too
        return ""
    for group, (place, extent) in extents_of(graph, sample).items():
        right, wrong = list[int](), [extent]
        trying = 1 if group[0][1] == 0 else 2  # a sequence of one has nothing to get wrong
        with suppress(Error):
            while trying < wrong[0] and trying not in right:
                agrees = peers.agrees(peers.comparisons.on(with_extent(graph, sample, group, trying)), comparison)
                right, wrong = ([*right, trying], wrong) if agrees else (right, [trying, *wrong])
                trying = (right[-1] + wrong[0]) // 2 if right else extent
        if right:
            agreeing, differing = (", ".join(map(str, each)) for each in (right[-3:], wrong[:3]))
            return f"Along {place}, the model matches at lengths of {agreeing}, and not at {differing}."
    return ""


def _split(errors: Array, allowed: float) -> Array | None:
    """A mask of the wrong ones; None unless some are within rounding and all the others are far off."""
    ranked = np.sort(np.nan_to_num(errors, nan=np.inf))
    count = np.count_nonzero(ranked <= allowed)
    return ~(errors <= allowed) if 0 < count < len(ranked) and ranked[count] > APART * ranked[count - 1] else None


def _inputs(graph: Graph, values: Mapping[str, object], state: Mapping[str, str]) -> dict[str, Array]:
    arrays = ((name, x) for name, x in values.items() if isinstance(x, np.ndarray) and name not in state.values())
    return {name: graph.tensors[name].real(x) for name, x in arrays if x.size and x.dtype.kind not in "OUS"}


class _Measure(NamedTuple):
    label: str
    is_yes_or_no: bool = False
    is_continuous: bool = False  # A continuous measure may separate a few samples by luck.


def _in_common(inputs: Sequence[Mapping[str, Array]], is_wrong: Array) -> str:
    """Describe the first measure that separates all the wrong samples from all those that agree."""
    measured = [dict(_measures(each)) for each in inputs]
    is_beyond_luck = 2 / math.comb(len(is_wrong), int(is_wrong.sum())) <= _CHANCE
    for measure in (each for each in measured[0] if is_beyond_luck or not each.is_continuous):
        values = np.array([each.get(measure, np.nan) for each in measured], np.float64)
        wrong, right = values[is_wrong], values[~is_wrong]
        if not (wrong.min() > right.max() or wrong.max() < right.min()):
            continue
        if measure.is_yes_or_no:
            return f"It goes wrong only where there is {'' if wrong.min() else 'no '}{measure.label}."
        return f"It goes wrong only where {measure.label} is {_range(wrong)}, and agrees where it is {_range(right)}."
    return ""


def _measures(inputs: Mapping[str, Array]) -> Iterator[tuple[_Measure, float]]:
    """The likeliest to matter come first."""
    for name, x in inputs.items():
        yield from ((_Measure(f"the length of {name!r} on axis {axis}"), n) for axis, n in enumerate(x.shape))
    for name, x in inputs.items():
        if is_float(x.dtype):
            yield _Measure(f"silence or padding (a stretch of zeros) in {name!r}", True), _has_silence(x)
            yield _Measure(f"NaN or infinity in {name!r}", True), not np.isfinite(x).all()
        elif x.ndim and x.shape[-1] > 1:
            yield _Measure(f"padding in {name!r}", True), _has_padding(x)
        yield _Measure(f"a negative value in {name!r}", True), bool((x < 0).any())
    for name, x in inputs.items():
        yield _Measure(f"the largest magnitude in {name!r}", is_continuous=True), float(np.abs(x * 1.0).max())


def _has_silence(x: Array) -> bool:
    """A whole row or frame of zeros, or a signal that starts or ends with some."""
    slices = (np.moveaxis(x, axis, 0).reshape(extent, -1) for axis, extent in enumerate(x.shape) if extent < x.size)
    ends = (x.ravel()[:_SILENT], x.ravel()[-_SILENT:]) if x.size > 2 * _SILENT else ()
    return not (all(each.any(1).all() for each in slices) and all(each.any() for each in ends))


def _has_padding(x: Array) -> bool:
    """A mask with a zero in it, or tokens that start or end with 0, or end with two of 1."""
    if x.max() == 1:
        return bool((x == 0).any())
    return bool((x[..., -1] == 0).any() or (x[..., -2:] == 1).all(-1).any() or (x[..., :2] == 0).all(-1).any())


def _range(values: Array) -> str:
    low, high = (f"{each:,.0f}" if each == round(each) else f"{each:.3g}" for each in (values.min(), values.max()))
    return low if low == high else f"{low} to {high}"


def _in_order(is_wrong: Array, noun: str) -> str:
    wrong, count = np.flatnonzero(is_wrong), len(is_wrong)
    if np.array_equal(wrong, np.arange(wrong[0], count)):
        return "It is the first." if wrong[0] == 1 else f"All are wrong from {noun} {wrong[0] + 1:,} on."
    if np.array_equal(wrong, np.arange(len(wrong))):
        return f"Only the first {noun} is wrong." if len(wrong) == 1 else f"The first {len(wrong):,} are wrong."
    for period in range(2, min(count // 3, 16) + 1):
        if np.array_equal(is_wrong[period:], is_wrong[:-period]):
            return f"The errors repeat every {period} {noun}s, as if several buffers were used in turn."
    return ""
