"""Where both versions of a buffer are known, solve for the map between them: its type, strides, offset and end."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from mslite_tool.backends import Kind
from mslite_tool.diagnosis.causes.buffers.lattice import Lattice, lattice_of
from mslite_tool.diagnosis.causes.buffers.misreadings import TYPES
from mslite_tool.diagnosis.causes.contest import LUCK, independent
from mslite_tool.diagnosis.causes.experiment import FEWEST
from mslite_tool.diagnosis.causes.hints import Finding, Hint, HintKind
from mslite_tool.diagnosis.causes.peers import Peers
from mslite_tool.diagnosis.comparison import Comparison
from mslite_tool.diagnosis.layers import TensorCheck, Thresholds, Verdict
from mslite_tool.diagnosis.layers.checks import check_tensor
from mslite_tool.diagnosis.metrics import norm
from mslite_tool.diagnosis.rounding import FP16, Numerics, Source, describe
from mslite_tool.errors import ModelError
from mslite_tool.graph import Array
from mslite_tool.text import plural

# The buffer must hold this share of our values: as many as fit if 64-bit numbers are taken for bytes.
_LEAST_SHARE = 1 / 8
_NEAR = 1 / 4  # Values do not match if they differ by more than this share of their spread.
# Each pair has the hint's kind for an input and for an output.
_OF_TYPE = HintKind.INPUT_TYPE, HintKind.OUTPUT_TYPE
_OF_LENGTH = HintKind.INPUT_CUT_SHORT, HintKind.OUTPUT_CUT_SHORT
_OF_PLACE = HintKind.INPUT_LAYOUT, HintKind.ELEMENT_ORDER


@dataclass(frozen=True)
class _Map:
    kinds: tuple[HintKind, HintKind]
    text: str
    ours: Array  # Flat indices into our tensor; `theirs` has the reference's index for each.
    theirs: Array
    dtype: np.dtype[Any] | None = None  # The real type of the reference's bytes, if they were loaded as another.


def misread_buffer(comparison: Comparison, numerics: Numerics, check: TensorCheck, peers: Peers) -> Finding | None:
    """Find a map from the reference's buffer to our values that holds on another sample too.

    For an inner tensor, it is reported as a pattern, not a cause.
    """
    name, graph, is_stored = check.name, comparison.graph, comparison.dump.kind is Kind.STORED
    with suppress(ModelError):  # the reference's values may not suit the layers
        own = _Buffers(comparison, numerics, name)
        for found in filter(own.are_related_by, itertools.chain(own.types() if is_stored else (), own.strides(check))):
            others = (peers.whole(index) for index in peers.failing(comparison.sample)[:1] if not peers.hidden_state)
            again = (_Buffers(each, numerics, name) for each in others if name in each.present)
            if all(each.are_related_by(found) for each in again if each.sizes == own.sizes):
                is_input, is_output = name in graph.inputs, is_stored and name in graph.outputs
                kind = found.kinds[0] if is_input else found.kinds[1] if is_output else HintKind.PATTERN
                text = f"The reference has our values of {'input ' * is_input}{name!r}, but {found.text}."
                return Finding((Hint(kind, text),), overrides_pass=True)
    return None


class _Buffers:
    def __init__(self, comparison: Comparison, numerics: Numerics, name: str) -> None:
        self._comparison, self._numerics, self._name = comparison, numerics, name
        self._ours = comparison.plain(name) if (local := comparison.local(name)) is None else local
        self._stored = np.ascontiguousarray(comparison.dump.values[comparison.pairs[name].theirs]).ravel()
        self.sizes = self._ours.shape, self._stored.size

    def types(self) -> Iterator[_Map]:
        stored, size = self._stored.dtype, self._ours.size
        texts = {each: f"its bytes are {each} values that were read as {stored}" for each in TYPES if each != stored}
        texts |= {stored.newbyteorder(): "with its bytes in the other order"} if stored.itemsize > 1 else {}
        for dtype, text in texts.items():
            places = np.arange(count := min(size, self._stored.nbytes // dtype.itemsize))
            yield _Map(
                _OF_TYPE, text + f", and only {count:,} of {size:,} are there" * (count < size), places, places, dtype
            )

    def strides(self, check: TensorCheck) -> Iterator[_Map]:
        """Maps with other strides: our values were written into the reference's buffer with them, or read with them."""
        ours, theirs = (np.nan_to_num(each.astype(np.float64)) for each in (self._ours.ravel(), self._theirs(None)))
        if min(ours.size, theirs.size) < FEWEST:
            return
        quant, size = self._comparison.graph.tensors[self._name].quant, norm(ours) / math.sqrt(ours.size)
        tolerance = max(1.01 * max(quant.scales) if quant else 0, 4 * (check.allowed or 1e-4) * size)
        ways = ("written", "read")[: 1 + (ours.size == theirs.size)]
        maps = filter(None, (self._strided(ours, theirs, way, tolerance) for way in ways))
        yield from sorted(maps, key=lambda each: -len(each.ours))

    def _strided(self, ours: Array, theirs: Array, verb: str, tolerance: float) -> _Map | None:
        seen, memory = (ours, theirs) if verb == "written" else (theirs, ours)
        if (lattice := lattice_of(seen.reshape(self._ours.shape), memory, tolerance)) is None:
            return None
        inside = np.flatnonzero(((places := lattice.places) >= 0) & (places < memory.size))
        own, other = (inside, places[inside]) if verb == "written" else (places[inside], inside)
        kinds = _OF_PLACE if (texts := lattice.oddities(verb)) else _OF_LENGTH
        if inside.size < seen.size and self._is_like_a_layers(lattice):
            kinds = _OF_PLACE[0], HintKind.PATTERN
        end = int(np.flatnonzero(theirs != theirs[-1]).max(initial=0)) + 1  # beyond it, nothing may have been written
        has_tail = theirs.size - end > 1 or not theirs[-1]
        if has_tail and np.abs(ours[own] - theirs[other])[other >= end].max(initial=0) > tolerance:
            own, other = own[other < end], other[other < end]
            texts.append(f"cut off after {end:,} of {theirs.size:,} values")
        elif not texts and theirs.size < ours.size:
            texts.append(f"cut off after {theirs.size:,} of {ours.size:,} values")
        elif not texts and theirs.size > ours.size:
            kinds, texts = _OF_PLACE, [f"with {plural(theirs.size - ours.size, 'more value')} after them"]
        return _Map(kinds, ", and ".join(texts), own, other) if texts else None

    def _is_like_a_layers(self, lattice: Lattice) -> bool:
        """Whether a layer could be the cause: padding shifts whole rows, and reordered weights move whole channels."""
        has_windows = any("pads" in node.attrs for layer in self._comparison.span(self._name) for node in layer.nodes)
        is_by_rows = lattice.offset and not lattice.offset % lattice.shape[-1]
        return has_windows and bool(is_by_rows or lattice.strides.min() < 0)

    def are_related_by(self, found: _Map) -> bool:
        """Whether the map matches within rounding, and not by luck.

        Values that the buffer lacks are taken from ours.
        """
        comparison, name, numerics = self._comparison, self._name, self._numerics
        a, b = (
            each.astype(np.float64)
            for each in (self._ours.ravel()[found.ours], self._theirs(found.dtype)[found.theirs])
        )
        if a.size < max(_LEAST_SHARE * self._ours.size, 1) or not (np.isfinite(a - b).all() and norm(a - a.mean())):
            return False
        near = max(norm(a - b) / norm(a - a.mean()), 1 / len(np.unique(a)) ** 2)
        tried = len(TYPES) if found.dtype is not None else self._ours.size  # a stride or an offset can be any place
        if near > _NEAR or tried * near ** independent(int(np.count_nonzero(a != np.median(a)))) > LUCK:
            return False
        mended = np.array(self._ours, order="C")
        mended.ravel()[found.ours] = b
        patched = comparison.expecting(name, mended)
        flag = numerics.precision if numerics.source is Source.FLAG else FP16 if found.dtype == np.float16 else None
        return check_tensor(patched, describe(patched, flag), name, Thresholds()).verdict is Verdict.PASS

    def _theirs(self, dtype: np.dtype[Any] | None) -> Array:
        """The reference's values, flat and dequantised.

        With `dtype`, their bytes are first reinterpreted as that type.
        """
        comparison, pair, values = self._comparison, self._comparison.pairs[self._name], self._stored
        if comparison.dump.graph:
            return comparison.dump.real(pair.theirs).ravel()
        if dtype is not None:
            values = np.frombuffer(values, dtype, values.nbytes // dtype.itemsize)
        quant = pair.decoding if dtype is None and pair.arrangement else comparison.graph.tensors[self._name].quant
        return quant.decode(values) if quant and quant.axis is None and values.dtype.kind in "iu" else values
