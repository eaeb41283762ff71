"""How alike two tensors are, judged by a few hundred of their elements."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mslite_tool.backends import Dump, Kind
from mslite_tool.diagnosis.align.layouts import Arrangement, arrangements, channel_axis, paddings
from mslite_tool.diagnosis.align.pairs import Match, Pair
from mslite_tool.diagnosis.metrics import sketch
from mslite_tool.graph import Array, Graph, Quant, Rounding, is_float
from mslite_tool.quantisation.levels import declared_levels
from mslite_tool.runtime.trace import Tensors

# Two independent normal tensors are 1.41 apart, and 1.17 after a ReLU. With an offset of twice their spread, 0.63.
RELATED = 0.6
CLOSE = 0.25  # This is above the noise of any working quantisation, and far below the distance of unrelated tensors.
SAME = 0.01  # This is above float16's noise, and below the least change that a layer makes.
# Layouts within this factor of the best are tied, since the distances of unrelated sketches vary by about 5%.
_BY_CHANCE = 1.25
# Tensors with this share of equal values count as close whatever the rest holds: a few channels may be dead.
_MOSTLY = 0.7


def distance(ours: Array, theirs: Array) -> Array:
    """Between sketches along the last axis: 0 if they are equal, about 1 if they are unrelated."""
    size = np.maximum(np.linalg.norm(ours, axis=-1), np.linalg.norm(theirs, axis=-1))
    error = np.abs(ours - theirs)
    whole = np.linalg.norm(error, axis=-1) / np.maximum(size, 1e-300)
    equal, in_use = (error < SAME * np.abs(ours)).sum(-1), ((ours != 0) | (theirs != 0)).sum(-1)
    return np.where(equal > _MOSTLY * in_use, np.minimum(whole, 0.8 * CLOSE), whole)


def _finite(values: Array) -> Array:
    return np.clip(np.nan_to_num(values), -1e30, 1e30)


class Sketches:
    """Our tensors beside the reference's."""

    def __init__(self, graph: Graph, ours: Tensors, dump: Dump) -> None:
        self.graph, self.ours, self.dump = graph, ours, dump
        self.copies: dict[str, str] = {}  # the original of each of their tensors that only repeats another
        self._ours: dict[str, tuple[Array, np.dtype[np.generic]]] = {}
        self._theirs: dict[object, tuple[Array, np.dtype[np.generic]]] = {}

    def beside(self, ours: Tensors) -> Sketches:
        """The same sketches of the reference, beside another run of our model."""
        other = Sketches(self.graph, ours, self.dump)
        other._theirs, other.copies = self._theirs, self.copies
        return other

    def arrangements(self, name: str, theirs: str) -> tuple[Arrangement, ...]:
        return arrangements(self.ours.shape(name), self.dump.values.shape(theirs))

    def is_real(self, name: str) -> bool:
        return bool(self.graph.tensors[name].quant) or is_float(self._our_sketch(name)[1])

    def is_their_real(self, theirs: str) -> bool:
        shape = self.dump.values.shape(theirs)
        return is_float(self._their_sketch(theirs, shape, Arrangement(tuple(range(len(shape)))))[1])

    def kind(self, name: str) -> object:
        """A key for grouping: tensors with the same key can be compared with a partner in one batch."""
        return self.ours.shape(name), self._our_sketch(name)[1], bool(self.graph.tensors[name].quant)

    def distances(self, names: Sequence[str], others: Sequence[str]) -> Array:
        """From each of `names`, which are of one kind, to each of theirs. Infinite where the shapes differ."""
        found = np.full((len(names), len(others)), np.inf)
        stack = np.stack([self._our_sketch(name)[0] for name in names])
        for column, theirs in enumerate(others):
            for each in self.arrangements(names[0], theirs):
                found[:, column] = np.minimum(found[:, column], self._distances(names, stack, theirs, each))
        return found

    def distance(self, name: str, theirs: str) -> float:
        return self.distances([name], [theirs]).item() if self.arrangements(name, theirs) else math.inf

    def pair(self, name: str, theirs: str, match: Match, layouts: Sequence[Arrangement] | None = None) -> Pair:
        """A pair in the first of `layouts`, which by default are the layouts that the values allow."""
        chosen = next(iter(self.layouts(name, theirs) if layouts is None else layouts), None)
        if chosen is None or self.dump.kind is Kind.SAME_MODEL:
            return Pair(theirs, match, chosen)
        return Pair(theirs, match, chosen, *self._decoding(name, theirs, chosen))

    def layouts(self, name: str, theirs: str, may_transpose: bool = True) -> list[Arrangement]:
        """The layouts that no other clearly beats.

        Without `may_transpose`, only the plainest and padded ones are tried.
        """
        options = self.arrangements(name, theirs)
        if self.dump.kind is Kind.SAME_MODEL:
            return list(options[:1])
        candidates = [*(options if may_transpose else options[:1]), *self.paddings(name, theirs)]
        if len(candidates) < 2:
            return candidates
        gaps = [self._distances([name], self._our_sketch(name)[0][None], theirs, each)[0] for each in candidates]
        return [each for each, gap in zip(candidates, gaps, strict=True) if gap <= _BY_CHANCE * min(gaps)]

    def paddings(self, name: str, theirs: str) -> list[Arrangement]:
        """The padded layouts that the values confirm.

        A buffer of our own shape has none: it would have been misread.
        """
        shape, stored = self.ours.shape(name), self.dump.values.shape(theirs)
        if self.dump.other_model or shape == stored or not math.prod(shape):
            return []
        fitting = [each for each in paddings(shape, channel_axis(self.graph, len(shape))) if each.fits(shape, stored)]
        stack = self._our_sketch(name)[0][None]
        return [each for each in fitting if self._distances([name], stack, theirs, each)[0] < CLOSE]

    def _our_sketch(self, name: str) -> tuple[Array, np.dtype[np.generic]]:
        """Two rows: the real values, and the same clamped to the range that they are about to be quantised to."""
        if name not in self._ours:
            value, tensor = self.ours[name], self.graph.tensors[name]
            per_tensor = not tensor.quant or tensor.quant.axis is None
            plain = _finite(tensor.real(sketch(value)) if per_tensor else sketch(tensor.real(value)))
            self._ours[name] = np.stack([plain, declared_levels(self.graph, name).clamp(plain)]), value.dtype
        return self._ours[name]

    def _their_sketch(
        self, theirs: str, shape: tuple[int, ...], arrangement: Arrangement
    ) -> tuple[Array, np.dtype[np.generic]]:
        if (key := (theirs, shape, arrangement)) not in self._theirs:
            value = self.dump.real(theirs)
            self._theirs[key] = _finite(sketch(arrangement.apply(value, shape))), value.dtype
        return self._theirs[key]

    def _distances(self, names: Sequence[str], stack: Array, theirs: str, arrangement: Arrangement) -> Array:
        values, dtype = self._their_sketch(theirs, self.ours.shape(names[0]), arrangement)
        scales = self._scales(names, stack[:, 1], theirs, values, dtype)
        if scales is None:
            return distance(stack, values).min(1)
        decoded = distance(stack, ((values - scales[1][:, None]) * scales[0][:, None])[:, None]).min(1)
        is_text = self.dump.entries[theirs].precision
        return np.minimum(decoded, distance(stack, values).min(1)) if is_text else decoded

    def _scales(
        self, names: Sequence[str], real: Array, theirs: str, raw: Array, dtype: np.dtype[np.generic]
    ) -> tuple[Array, Array] | None:
        """The scales and zero points that would make real values of a file's raw integers, for each of `names`.

        A quantised tensor gives its own. For a float tensor they are fitted, unless the reference is a module.
        """
        entry, own = self.dump.entries.get(theirs), self._our_sketch(names[0])[1]
        if entry is None or not raw.size or not (entry.precision or dtype.kind in "iu"):  # text has no type
            return None
        if all(quants := [self.graph.tensors[name].quant for name in names]):
            shift = 0 if entry.precision else _sign_shift(dtype, own)
            scales, zeros = np.array([(each.scales[0], each.zero_points[0]) for each in quants if each]).T
            return scales, zeros + shift
        if not is_float(own) or dtype.itemsize > 2 or entry.precision or self.dump.kind is Kind.MODULE or not raw.var():
            return None
        scales = np.mean((raw - raw.mean()) * real, axis=1) / raw.var()
        is_fitted = (scales > 0) & (real != np.rint(real)).any(1)
        scales = np.where(is_fitted, scales, 1)
        return scales, np.where(is_fitted, np.rint(raw.mean() - real.mean(1) / scales), 0)

    def _decoding(self, name: str, theirs: str, arrangement: Arrangement) -> tuple[Quant | None, bool]:
        if theirs not in self.dump.entries:
            return None, False
        (rows, own), quant = self._our_sketch(name), self.graph.tensors[name].quant
        raw, dtype = self._their_sketch(theirs, self.ours.shape(name), arrangement)
        if (scales := self._scales([name], rows[1:], theirs, raw, dtype)) is None:
            return None, False
        scale, zero = (each.item() for each in scales)
        if quant is None:
            return (None, False) if (scale, zero) == (1, 0) else (Quant.of(scale, zero, Rounding.ONNX), True)
        if not self.dump.entries[theirs].precision:
            return replace(
                quant, zero_points=tuple(each + _sign_shift(dtype, own) for each in quant.zero_points)
            ), False
        is_raw = (raw == np.rint(raw)).all() and distance(sketch(self.ours[name]), raw) < distance(rows[1], raw)
        return quant if is_raw else None, False


def _sign_shift(stored: np.dtype[np.generic], own: np.dtype[np.generic]) -> int:
    """Runtimes turn int8 tensors into uint8 ones, and back, by moving the zero point."""
    return 128 * ((stored == np.uint8 and own == np.int8) - (stored == np.int8 and own == np.uint8))
