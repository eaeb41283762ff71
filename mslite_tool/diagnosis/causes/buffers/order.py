"""Does the reference have the same values in another order?"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from mslite_tool.backends import Kind
from mslite_tool.diagnosis.align import channel_axis
from mslite_tool.diagnosis.align.layouts import Arrangement, paddings
from mslite_tool.diagnosis.causes.buffers.misreadings import Misreading, restridings, turnings
from mslite_tool.diagnosis.causes.hints import Finding, Hint, HintKind, Hypothesis
from mslite_tool.diagnosis.causes.lab import FEWEST, Lab
from mslite_tool.diagnosis.experiments.engine import Edit
from mslite_tool.diagnosis.metrics import measure
from mslite_tool.graph import Array
from mslite_tool.ops.attention import MASK

_BEYOND_CHANCE = 50  # times nearer, once sorted, than two samples of one distribution are


def in_order(lab: Lab, of_outputs: bool) -> Iterator[Hypothesis]:
    """A buffer in another order was taken for one in ours. These hold even under noise that hides the strides."""
    if not lab.culprit.span or lab.is_misshapen or (lab.tensor in lab.comparison.graph.outputs) != of_outputs:
        return
    # A shift may as well come from a layer's padding, so it is solved for once the layers have been tried.
    shape, options = lab.result.shape, list(turnings(lab.result.shape))
    if lab.comparison.dump.kind is Kind.STORED:
        packings = paddings(shape, channel_axis(lab.comparison.graph, len(shape)))
        options += (Misreading(f"stored with {each.label}", partial(_stored, each)) for each in packings)
        options += restridings(shape, lab.comparison.ours[lab.tensor].dtype.itemsize)
    for text, apply in options:
        moved = apply(lab.result)
        # One that only puts zeros would fit a dead channel or a lost tail just as well.
        if moved.shape != shape or (moved != lab.result)[moved != 0].any():
            claim = f"our values of {lab.tensor!r} in another order: {text}"
            yield Hypothesis.of(HintKind.ELEMENT_ORDER, claim, Edit(after=apply))


def cut_output(lab: Lab) -> Iterator[Hypothesis]:
    """The application has copied only the start of the result."""
    flat, comparison = lab.expected.ravel(), lab.comparison
    if lab.tensor in comparison.graph.outputs and comparison.dump.kind is Kind.STORED and flat.size > 1:
        count = int(np.flatnonzero(flat != flat[-1]).max(initial=-1)) + 1
        is_kept = (np.arange(flat.size) < count).reshape(lab.expected.shape)
        claim = f"our output {lab.tensor!r} cut off after {count:,} of its {flat.size:,} values"
        claim += f": the rest are all {flat[-1]:.4g}"
        edit = Edit(after=lambda result: np.where(is_kept, result, flat[-1]))
        if count and (flat.size - count > 1 or not flat[-1]) and not lab.is_misshapen:
            yield replace(Hypothesis.of(HintKind.OUTPUT_CUT_SHORT, claim, edit), fitted=1)


def _stored(arrangement: Arrangement, values: Array) -> Array:
    """The start of such a buffer, read as if it had our layout."""
    shape, order, packed, block = values.shape, arrangement.order, arrangement.packed, arrangement.block
    if block:
        padded = np.pad(values, [(0, -extent % block * (axis == packed)) for axis, extent in enumerate(shape)])
        split = padded.reshape(*shape[:packed], -1, block, *shape[packed + 1 :])
        values, order = np.moveaxis(split, packed + 1, -1), (*order, len(shape))
    return values.transpose(order).ravel()[: math.prod(shape)].reshape(shape)


def any_order(lab: Lab) -> Finding | None:
    """The values are the same once they are sorted, on another sample too. What has moved them is not known."""
    others = (lab.on(index) for index in lab.peers.failing(lab.comparison.sample)[:1])
    if (error := _sorted_error(lab)) is None or any(each and _sorted_error(each) is None for each in others):
        return None
    text = f"The reference has the same values as our {lab.tensor!r}, in another order."
    return Finding((Hint(HintKind.PATTERN, text, residual=error),), is_proof=True)


def _sorted_error(lab: Lab) -> float | None:
    """None if chance could make it so small. It takes many different values: any two one-hot rows are alike."""
    sides = [np.where(each < -MASK, 0, each).astype(np.float64) for each in (lab.result, lab.expected)]
    ours, theirs = (np.sort(lab.seen(each), axis=None) for each in sides)
    if not (np.isfinite(theirs).all() and theirs.size):
        return None
    error = measure(ours - theirs.mean(), theirs - theirs.mean()).relative_l2
    distinct = np.count_nonzero(np.diff(theirs) > 4 * np.abs(ours - theirs).max())
    limit = min(1 / math.sqrt(ours.size), measure(lab.seen(sides[0]), lab.seen(sides[1])).relative_l2) / _BEYOND_CHANCE
    return error if distinct >= (4 if lab.judge.step else 1) * FEWEST - 1 and error < limit else None
