"""Does the reference have the same values in another order?"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from functools import partial

import numpy as np

from mslite_tool.backends import Kind
from mslite_tool.diagnosis.align import channel_axis
from mslite_tool.diagnosis.align.layouts import Arrangement, paddings
from mslite_tool.diagnosis.causes.hints import Finding, Hint, HintKind, Hypothesis
from mslite_tool.diagnosis.causes.lab import FEWEST, Lab
from mslite_tool.diagnosis.experiments.engine import Edit
from mslite_tool.diagnosis.metrics import measure
from mslite_tool.graph import Array
from mslite_tool.ops.attention import MASK

_MOST_AXES = 4  # whose orders are all tried
_BEYOND_CHANCE = 50  # times nearer, once sorted, than two samples of one distribution are


def reorderings(lab: Lab) -> Iterator[Hypothesis]:
    """Those that have a name. A buffer in another order was taken for one in ours."""

    def claim(text: str, after: partial[Array]) -> Hypothesis:
        return Hypothesis.of(
            HintKind.ELEMENT_ORDER, f"our values of {lab.tensor!r} in another order: {text}", Edit(after=after)
        )

    shape = lab.result.shape
    if not lab.culprit.span:  # an input has orders of its own
        return
    axes = [axis for axis, extent in enumerate(shape) if extent > 1]
    for moved in itertools.islice(itertools.permutations(axes), 1, None) if len(axes) <= _MOST_AXES else ():
        order = [dict(zip(axes, moved, strict=True)).get(axis, axis) for axis in range(len(shape))]
        yield claim(f"its buffer has the axes transposed as {order}", partial(_stored, Arrangement(tuple(order))))
    is_a_buffer = lab.comparison.dump.kind is Kind.STORED
    for each in paddings(shape, channel_axis(lab.comparison.graph, len(shape))) if is_a_buffer else ():
        yield claim(f"its buffer has {each.label}", partial(_stored, each))
    for axis in axes:
        yield claim(f"axis {axis} is reversed", partial(np.flip, axis=axis))


def _stored(arrangement: Arrangement, values: Array) -> Array:
    """The start of such a buffer, read as if it had our layout."""
    shape, order, packed, block = values.shape, arrangement.order, arrangement.packed, arrangement.block
    if block:
        padded = np.pad(values, [(0, -extent % block * (axis == packed)) for axis, extent in enumerate(shape)])
        split = padded.reshape(*shape[:packed], -1, block, *shape[packed + 1 :])
        values, order = np.moveaxis(split, packed + 1, -1), (*order, len(shape))
    return values.transpose(order).ravel()[: math.prod(shape)].reshape(shape)


def any_order(lab: Lab) -> Finding | None:
    """The general test: the values are the same once they are sorted."""
    sides = [np.where(each < -MASK, 0, lab.seen(each)).astype(np.float64) for each in (lab.result, lab.expected)]
    ours, theirs = (np.sort(each, axis=None) for each in sides)
    if np.count_nonzero(np.diff(theirs)) < (4 if lab.judge.step else 1) * FEWEST - 1 or not np.isfinite(theirs).all():
        return None
    error = measure(ours - theirs.mean(), theirs - theirs.mean()).relative_l2
    if not error < min(1 / math.sqrt(ours.size), measure(sides[0], sides[1]).relative_l2) / _BEYOND_CHANCE:
        return None
    text = f"The reference has the same values as our {lab.tensor!r}, in another order."
    return Finding((Hint(HintKind.ELEMENT_ORDER, text, residual=error),), is_proof=True)
