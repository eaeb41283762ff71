"""Channels of an output that vary in float, and are constant once quantised."""

from __future__ import annotations

import numpy as np

from mslite_tool.diagnosis.align import channel_axis
from mslite_tool.diagnosis.comparison import Comparison
from mslite_tool.diagnosis.rounding import Numerics
from mslite_tool.quantisation.probabilities import probability_source

_MANY = 32  # A channel needs this many elements, since fewer may be constant by chance.
_SMALLER = 8  # A collapsed channel spans this many times less than the whole tensor.


def collapsed_range(comparison: Comparison, numerics: Numerics, name: str) -> str | None:
    """A description of the output's collapsed channels; None if it has none."""
    storage, ours = numerics.storage[name], comparison.plain(name)
    if not storage.levels.step or storage.same_steps or not numerics.is_twin or ours.ndim < 2:
        return None
    sides = ours, comparison.target(name)
    exact, quantised = reversed(sides) if storage.ours.step == storage.levels.step else sides
    axis = channel_axis(comparison.graph, ours.ndim)
    if ours.ndim < 4:  # heads put their few channels on either side of their many anchors
        axis = min(range(1, ours.ndim), key=lambda each: (ours.shape[each] == 1, ours.shape[each], -each))
    if ours.size < _MANY * ours.shape[axis] or probability_source(comparison.graph, name):  # absent classes are flat
        return None
    others = tuple(each for each in range(ours.ndim) if each != axis)
    spread = np.ptp(exact.astype(np.float64), others)
    varies = (spread > numerics.precision.unit * np.abs(exact).max()) & (spread < np.ptp(exact) / _SMALLER)
    lost = np.flatnonzero(varies & (np.ptp(quantised, others) == 0))
    if not lost.size:
        return None
    listed = ", ".join(map(str, lost[:8])) + (", ..." if lost.size > 8 else "")
    return (
        f"{lost.size} of the {spread.size} channels of {name!r} ({listed} on axis {axis}) span at most "
        f"{spread[lost].max():.3g} in float, and are constant with a step of {storage.levels.step:.3g}. "
        "Give them an output of their own, or keep this one in float."
    )
