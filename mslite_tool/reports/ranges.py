"""How the values that a quantised tensor should hold fit the range that its scale covers."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from mslite_tool.diagnosis import Diagnosis, channel_axis
from mslite_tool.diagnosis.comparison import Comparison
from mslite_tool.graph import Array, Graph, Tensor
from mslite_tool.ops.attention import MASK
from mslite_tool.quantisation.levels import Levels, quantised_form
from mslite_tool.reports.counterpart import their_weights

_MOST = 1 << 20  # A histogram is made from at most this many values.


@dataclass(frozen=True, eq=False)
class RangeUse:
    tensor: Tensor
    levels: Levels  # with a scale for each channel, the widest
    count: int  # of the levels
    used: int
    values: Array  # some of the real ones, without masks
    is_unrounded: bool  # True if they come from a float twin or the given input, and False if they are ours.
    low: float
    high: float
    clipped: float | None  # the share of them beyond the range; None if that cannot be seen
    channels: Array  # the share of the levels that each channel spans

    @property
    def is_wide(self) -> bool:
        """Whether it has over 16 bits, as a bias does, and so is not meant to fill its range."""
        return self.count > 2**16

    @property
    def extent(self) -> tuple[float, float]:
        """What a histogram must cover, to show both the values and the range."""
        if self.is_wide:
            return self.low, self.high
        return min(self.low, self.levels.low), max(self.high, self.levels.high)

    def covers(self, edges: Array) -> Array:
        """Whether the range reaches into each bin."""
        levels = self.levels
        return (edges[1:] >= levels.low - levels.step / 2) & (edges[:-1] <= levels.high + levels.step / 2)

    def histogram(self, low: float, high: float, bins: int) -> Array:
        return np.histogram(self.values, bins, (low, high if high > low else low + 1))[0]


def range_use(graph: Graph, tensor: Tensor, stored: Array, diagnosis: Diagnosis | None) -> RangeUse:
    """`stored` is our value of the tensor, which is of quantised integers."""
    quant, levels = tensor.quant, Levels.of(tensor)
    assert quant
    least, most = quant.bounds(stored.dtype)
    unrounded = _unrounded(diagnosis, tensor) if diagnosis else None
    real = np.asarray(tensor.real(stored) if unrounded is None else unrounded)
    values = real[np.isfinite(real) & (real > -MASK)] if (real > -MASK).any() else real[np.isfinite(real)]
    low, high = (float(values.min()), float(values.max())) if values.size else (0.0, 0.0)
    if values.size > _MOST:
        values = values[np.random.default_rng(0).integers(values.size, size=_MOST)]
    clipped = None
    if unrounded is not None and quant.axis is None and values.size:
        clipped = float(np.mean((values < levels.low - levels.step / 2) | (values > levels.high + levels.step / 2)))
    # Count the levels that the correct values would use, and not what earlier layers' errors leave of them.
    raw = stored if unrounded is None or tensor.data is not None else tensor.stored(real, stored.dtype)
    used = len(np.unique(raw))
    channels = np.zeros(0)
    if raw.ndim > 1:
        axis = quant.axis if quant.axis is not None else 0 if tensor.data is not None else channel_axis(graph, raw.ndim)
        rows = np.moveaxis(raw, axis, 0).reshape(raw.shape[axis], -1)
        if rows.shape[1] > 1:
            channels = (rows.max(1).astype(float) - rows.min(1).astype(float) + 1) / (most - least + 1)
    return RangeUse(tensor, levels, most - least + 1, used, values, unrounded is not None, low, high, clipped, channels)


def _unrounded(diagnosis: Diagnosis, tensor: Tensor) -> Array | None:
    comparison = diagnosis.comparison
    if tensor.data is not None:
        return their_weights(comparison, tensor) if diagnosis.numerics.is_twin else None
    for name in _forms(comparison, tensor.name):
        if name in comparison.graph.inputs and (name != tensor.name or name in comparison.sample.unquantised):
            return comparison.sample.real(comparison.graph.tensors[name])
        if diagnosis.numerics.is_twin and comparison.is_paired(name) and not _is_rounded(comparison, name):
            return comparison.target(name)
    return None


def _is_rounded(comparison: Comparison, name: str) -> bool:
    other, theirs = comparison.dump.graph, comparison.pairs[name]
    return bool(theirs.decoding or (other and other.tensors[quantised_form(other, theirs.theirs)].quant))


def _forms(comparison: Comparison, name: str) -> list[str]:
    """The quantised tensor, and the float ones that it is converted from and to."""
    graph = comparison.graph
    before = graph.producers[name].reads if name in graph.producers else ()
    after = (each for layer in graph.consumers.get(name, ()) for each in layer.outputs)
    return [each for each in (*before, name, *after) if quantised_form(graph, each) == name]
