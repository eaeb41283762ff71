"""Tell from a tensor's values how it was stored: rounding leaves them on a grid."""

from __future__ import annotations

import functools
import math
import random
from dataclasses import dataclass

import numpy as np

from mslite_tool.graph import Array, Graph, Layer, Tensor

_SAMPLE = 512
_SLACK = 6e-6  # relative: a grid still shows after its values were written with six digits


@dataclass(frozen=True)
class Levels:
    """Evenly spaced values, `step` apart from `low` to `high`. The default is no limit at all."""

    step: float = 0.0
    low: float = -math.inf
    high: float = math.inf

    def __or__(self, other: Levels) -> Levels:
        """What is left of values that pass through both."""
        return Levels(max(self.step, other.step), max(self.low, other.low), min(self.high, other.high))

    def clamp(self, values: Array) -> Array:
        return values if math.isinf(self.low) and math.isinf(self.high) else np.clip(values, self.low, self.high)

    def mirror(self, values: Array) -> Array:
        """Values beyond the ends, reflected as far inside them. The end at zero is a ReLU, and only clamps."""
        clamped = self.clamp(values)
        return np.where(clamped == 0, clamped, self.clamp(2 * clamped - values))


def declared_levels(graph: Graph, name: str) -> Levels:
    """Those of a quantised tensor, or of the one that a float tensor is only converted to or from."""
    tensor = graph.tensors[name]
    if not tensor.quant:
        maker, readers = graph.producers.get(name), graph.consumers.get(name, [])
        if maker and _only_converts(maker):
            tensor = graph.tensors[maker.nodes[-1].inputs[0]]
        if not tensor.quant and name not in graph.outputs and len(readers) == 1 and _only_converts(readers[0]):
            tensor = graph.tensors[readers[0].outputs[0]]
    return _levels_of(tensor)


def _only_converts(layer: Layer) -> bool:
    return [node.op for node in layer.nodes if node.op != "identity"] == ["convert"]


def _levels_of(tensor: Tensor) -> Levels:
    if not tensor.quant:
        return Levels()
    scales, zeros = np.array(tensor.quant.scales), np.array(tensor.quant.zero_points)
    if tensor.dtype is None or tensor.dtype.kind not in "iu":
        return Levels(float(scales.max()))
    info = np.iinfo(tensor.dtype)
    low, high = (info.min - zeros) * scales, (info.max - zeros) * scales
    return Levels(float(scales.max()), float(low.min()), float(high.max()))


@functools.lru_cache(maxsize=256)
def _positions(shape: tuple[int, ...]) -> tuple[Array, ...]:
    size = math.prod(shape)
    flat = range(size) if size <= _SAMPLE else sorted(random.Random(0).choices(range(size), k=_SAMPLE))
    return np.unravel_index(flat, shape)


def sample(values: Array) -> Array:
    """A few hundred elements as float64, from the same places in all tensors of one shape."""
    values = np.atleast_1d(values)
    return values[_positions(values.shape)].astype(np.float64) if values.size else np.zeros(0)


def magnitudes(values: Array) -> Array:
    """The distinct magnitudes in a sample, ascending, without those that lie on every grid."""
    found = np.sort(np.abs(sample(values)))
    found = found[np.isfinite(found)]
    return found[np.diff(found, prepend=0) > 0]


def has_bits(found: Array, bits: int) -> bool:
    """Whether `bits` significant bits hold each of the magnitudes `found`."""
    mantissas = np.frexp(found)[0] * 2.0**bits
    return bool(np.all(np.abs(mantissas - np.rint(mantissas)) <= _SLACK * mantissas))


def has_step(found: Array, step: float | Array) -> Array:
    counts = found / step
    return np.all(np.abs(counts - np.rint(counts)) <= _SLACK * counts + 2e-4, axis=-1)


def has_decimals(found: Array, decimals: Array) -> Array:
    """For each of `decimals`, whether that many hold all the magnitudes `found`."""
    counts = found * 10.0 ** decimals[:, None]
    return np.all(np.abs(np.rint(counts) - counts) <= 1.2e-7 * counts, axis=-1)


def has_digits(found: Array, digits: Array) -> Array:
    return has_decimals(found / 10.0 ** np.floor(np.log10(found)), digits - 1)


def byte_levels(values: Array, found: Array) -> Levels:
    """The 8-bit grid of `values`, whose magnitudes are `found`. Its ends are known only if all of it is used."""
    if not 3 <= found.size <= 255:
        return Levels()
    steps = found[-1] / np.arange(found.size, 256)
    fitting = steps[has_step(found, steps[:, None]) & (steps < 1.5 * found[0])]
    if not fitting.size:
        return Levels()
    step, low, high = float(fitting[0]), float(values.min()), float(values.max())
    return Levels(step, low, high) if high - low > 253.5 * step else Levels(step)


def fine_step(found: Array) -> float:
    """The step of a grid with too many levels for `byte_levels`, as of 16-bit integers; 0 if there is none."""
    if found.size < 64 or (step := float(np.diff(found).min())) < found[-1] * 2.0**-16:
        return 0.0
    for value in found:  # each multiple fixes the step well enough to count the next
        step = value / max(round(value / step), 1)
    return step if has_step(found, step) else 0.0
