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
from mslite_tool.diagnosis.causes.experiment import FEWEST, Experiment
from mslite_tool.diagnosis.causes.hints import Finding, Hint, HintKind, Hypothesis
from mslite_tool.diagnosis.experiments.engine import Edit
from mslite_tool.diagnosis.metrics import measure
from mslite_tool.graph import Array
from mslite_tool.ops.attention import MASK

_BEYOND_CHANCE = 50  # Sorted values must agree this many times better than two samples of one distribution do.


def in_order(experiment: Experiment, of_outputs: bool) -> Iterator[Hypothesis]:
    """Hypotheses that the buffer has another layout. They work even where noise defeats the search for strides."""
    if (
        not experiment.culprit.span
        or experiment.is_misshapen
        or (experiment.tensor in experiment.comparison.graph.outputs) != of_outputs
    ):
        return
    # A shift may as well come from a layer's padding, so it is solved for once the layers have been tried.
    shape, options = experiment.result.shape, list(turnings(experiment.result.shape))
    if experiment.comparison.dump.kind is Kind.STORED:
        packings = paddings(shape, channel_axis(experiment.comparison.graph, len(shape)))
        options += (Misreading(f"stored with {each.label}", partial(_stored, each)) for each in packings)
        options += restridings(shape, experiment.comparison.ours[experiment.tensor].dtype.itemsize)
    for text, apply in options:
        moved = apply(experiment.result)
        # Skip a reordering that only adds zeros: a dead channel or a lost tail would fit just as well.
        if moved.shape != shape or (moved != experiment.result)[moved != 0].any():
            claim = f"our values of {experiment.tensor!r} in another order: {text}"
            yield Hypothesis.of(HintKind.ELEMENT_ORDER, claim, Edit(after=apply))


def cut_output(experiment: Experiment) -> Iterator[Hypothesis]:
    """The application has copied only the start of the result."""
    flat, comparison = experiment.expected.ravel(), experiment.comparison
    if experiment.tensor in comparison.graph.outputs and comparison.dump.kind is Kind.STORED and flat.size > 1:
        count = int(np.flatnonzero(flat != flat[-1]).max(initial=-1)) + 1
        is_kept = (np.arange(flat.size) < count).reshape(experiment.expected.shape)
        claim = f"our output {experiment.tensor!r} cut off after {count:,} of its {flat.size:,} values"
        claim += f": the rest are all {flat[-1]:.4g}"
        edit = Edit(after=lambda result: np.where(is_kept, result, flat[-1]))
        if count and (flat.size - count > 1 or not flat[-1]) and not experiment.is_misshapen:
            yield replace(Hypothesis.of(HintKind.OUTPUT_CUT_SHORT, claim, edit), fitted=1)


def _stored(arrangement: Arrangement, values: Array) -> Array:
    """The start of a buffer with this arrangement, read as if it had our layout."""
    shape, order, packed, block = values.shape, arrangement.order, arrangement.packed, arrangement.block
    if block:
        padded = np.pad(values, [(0, -extent % block * (axis == packed)) for axis, extent in enumerate(shape)])
        split = padded.reshape(*shape[:packed], -1, block, *shape[packed + 1 :])
        values, order = np.moveaxis(split, packed + 1, -1), (*order, len(shape))
    return values.transpose(order).ravel()[: math.prod(shape)].reshape(shape)


def any_order(experiment: Experiment) -> Finding | None:
    """Report an unknown permutation: both sides have the same values once sorted, on another sample too."""
    others = (experiment.on(index) for index in experiment.peers.failing(experiment.comparison.sample)[:1])
    if (error := _sorted_error(experiment)) is None or any(each and _sorted_error(each) is None for each in others):
        return None
    text = f"The reference has the same values as our {experiment.tensor!r}, in another order."
    return Finding((Hint(HintKind.PATTERN, text, residual=error),), overrides_pass=True)


def _sorted_error(experiment: Experiment) -> float | None:
    """The error between the sorted values, or None if it could be chance.

    Many distinct values are needed, since any two one-hot rows are equal once sorted.
    """
    sides = [np.where(each < -MASK, 0, each).astype(np.float64) for each in (experiment.result, experiment.expected)]
    ours, theirs = (np.sort(experiment.seen(each), axis=None) for each in sides)
    if not (np.isfinite(theirs).all() and theirs.size):
        return None
    error = measure(ours - theirs.mean(), theirs - theirs.mean()).relative_l2
    distinct = np.count_nonzero(np.diff(theirs) > 4 * np.abs(ours - theirs).max())
    limit = (
        min(1 / math.sqrt(ours.size), measure(experiment.seen(sides[0]), experiment.seen(sides[1])).relative_l2)
        / _BEYOND_CHANCE
    )
    return error if distinct >= (4 if experiment.judge.step else 1) * FEWEST - 1 and error < limit else None
