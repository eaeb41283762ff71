"""Pair the reference's weights with ours, through changes of layout, folding and quantisation."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mslite_tool.diagnosis.metrics import sketch
from mslite_tool.graph import Array, Graph, Shape, Tensor
from mslite_tool.graph.rewrite import NodeRule, rewrite_nodes
from mslite_tool.graph.spans import layers_behind
from mslite_tool.ops import Trait, has
from mslite_tool.ops.attention import MASK
from mslite_tool.planner.infer import infer_graph
from mslite_tool.quantisation.constants import Constant, computing_nodes, constants_in, overflowed, taking
from mslite_tool.quantisation.floating import hidden_bounds, with_real_activations
from mslite_tool.quantisation.levels import Levels

_RUN = 16  # Weights are judged in runs of this length, the smallest block that has a scale of its own.
# Rounding errs by half a step, and a float16 scale moves a weight of 127 steps by a sixteenth more.
_HALF_STEP = 0.5 + 1 / 16
# A run is wrong at this many times the median run's error. Methods such as GPTQ move weights less unevenly.
_OUTLIER = 4
_FITS = 4  # The factors of the input and output channels are fitted in turn, this many times.
_RELATED = 0.5  # Unrelated weights do not reach this cosine.


@dataclass(frozen=True, eq=False)
class Partner:
    """The reference's weights for one of our constants."""

    name: str
    original: Array  # in our layout
    values: Array  # `original` times the factor that was folded into each of our channels.
    is_rounded: bool  # ours are the nearest that their type can hold
    is_near: bool  # ours are within about a step of them
    wrong: Array | None  # A mask of the runs that differ far more than the others do.
    order: Shape = ()  # the order that gives its axes ours, when those of extent 1 are left out

    @property
    def is_folded(self) -> bool:
        return self.values is not self.original

    def in_their_layout(self, ours: Array | float, shape: Shape) -> Array:
        squeezed = np.broadcast_to(ours, self.original.shape).squeeze()
        return (squeezed.transpose(np.argsort(self.order)) if self.order else squeezed).reshape(shape)

    def is_related(self, ours: Array) -> bool:
        a, b = sketch(ours), sketch(self.original)
        return bool(a @ b > _RELATED * np.linalg.norm(a) * np.linalg.norm(b))


class Constants:
    """Our constants paired with the reference's. Nothing is computed until it is asked for."""

    def __init__(
        self,
        graph: Graph,
        theirs: Callable[[], Graph | Mapping[str, Array] | None] = lambda: None,
        other: Graph | None = None,
        pairs: Mapping[str, str] | None = None,
    ) -> None:
        """If the reference is an `other` model, `pairs` maps our tensors' names to its own."""
        self.graph, self._theirs, self._other, self._pairs = graph, theirs, other, pairs or {}

    @cached_property
    def hidden(self) -> dict[str, Levels]:
        """The clamps that stay when an activation's range is undone."""
        return hidden_bounds(self.graph, self._other, self._pairs)

    @cached_property
    def real(self) -> Graph:
        return with_real_activations(self.graph, self.hidden)

    @cached_property
    def partners(self) -> dict[Constant, Partner | None]:
        """The partner of each of our weights. Scalars are left to the layers' checks, unless they are quantised."""
        ours = [each for each in constants_in(self.real) if each.rounded.size > 1 or each.stored.quant]
        if (source := self._theirs()) is None:
            return dict.fromkeys(ours)
        graphs = [self.graph, source] if isinstance(source, Graph) else [self.graph]
        types = {each.dtype.name for graph in graphs for each in graph.tensors.values() if each.dtype is not None}
        unit = 2.0 ** -(8 if "bfloat16" in types else 11 if "float16" in types else 16)
        return dict(_paired(ours, _Candidates(_listed(source)), unit, self._opposite))

    def _opposite(self, constant: Constant) -> set[str]:
        """The names of the other model's layers that lead to the first paired tensor after the constant."""
        graph, other, pairs = self.graph, self._other, self._pairs
        layers = [each for each in graph.layers if each.name == constant.layers[0]]
        while other and layers and layers[0].outputs:
            if (theirs := pairs.get(layers[0].outputs[0])) and other.producers.get(theirs) in other.positions:
                return {each.name for each in layers_behind(other, [theirs], set(pairs.values()).__contains__)}
            layers = graph.consumers.get(layers[0].outputs[0], [])
        return set()

    @property
    def ours(self) -> list[Constant]:
        return list(self.partners)

    def unrounded(self, graph: Graph) -> Graph:
        """`graph`, a part of `real`, with each quantised weight replaced by the reference's original."""
        return rewrite_nodes(graph, self._unrounding)

    @cached_property
    def _unrounding(self) -> NodeRule:
        return taking({each: each.exact for each in self.partners if each.exact is not None})

    @cached_property
    def unrecovered(self) -> frozenset[str]:
        """The layers that `unrounded` cannot restore: they still round, or keep weights unlike the reference's."""
        known = infer_graph(self.real, {})
        codes = {name for name, x in known.items() if x.dtype.name in ("int8", "uint8") and x.size > 1 and not x.quant}
        found = {x.name for x, node in computing_nodes(self.real, known) if not codes.isdisjoint(node.inputs)}
        for layer, node in computing_nodes(self.real, {}):  # with those that compute from constants alone
            if has(node, Trait.RUN_TIME_SCALES) or (has(node, Trait.MULTIPLIES) and node.outputs[0] in known):
                found.add(layer.name)
        for each, partner in self.partners.items():
            is_lost = not each.rounded.any()  # Quantisation alone would not have zeroed a whole constant.
            is_undone = each.exact is not None or not np.any(each.step())
            if not (
                is_lost or (partner and partner.is_rounded and is_undone and not (each.is_raw or each.is_computed))
            ):
                found.update(each.layers)
        return frozenset(found)


def _listed(source: Graph | Mapping[str, Array]) -> list[Constant]:
    if isinstance(source, Graph):
        return constants_in(with_real_activations(source, {}))
    return [Constant(name, Tensor(name), x, (name.rpartition(".")[0],)) for name, x in source.items() if x.size]


class _Candidates:
    """The reference's constants in each layout that could be ours, with their sketches."""

    def __init__(self, constants: list[Constant]) -> None:
        self._by_name, self._by_extents = {each.name: each for each in constants}, dict[Shape, list[Constant]]()
        for each in constants:
            self._by_extents.setdefault(tuple(sorted(each.rounded.squeeze().shape)), []).append(each)
        self._by_shape: dict[Shape, tuple[list[tuple[Constant, Shape]], Array]] = {}

    def same_as(self, own: Constant) -> Constant | None:
        """The reference's constant of the same name, if ours is in float and the two are equal."""
        found = None if own.stored.quant else self._by_name.get(own.stored.name)
        return found if found and np.array_equal(found.rounded, own.rounded) else None

    def like(self, shape: Shape) -> tuple[list[tuple[Constant, Shape]], Array]:
        """The candidates, each with an order of axes that gives it the squeezed `shape`, and their sketches."""
        if shape not in self._by_shape:
            orders = list(itertools.permutations(range(len(shape)))) if len(shape) <= 5 else [range(len(shape))]
            found = [
                (each, tuple(order))
                for each in self._by_extents.get(tuple(sorted(shape)), ())
                for order in orders
                if each.rounded.squeeze().transpose(order).shape == shape
            ]
            sketches = [_finite(sketch(each.rounded.squeeze().transpose(order))) for each, order in found]
            self._by_shape[shape] = found, np.array(sketches)
        return self._by_shape[shape]


def _paired(
    ours: list[Constant], candidates: _Candidates, unit: float, opposite: Callable[[Constant], set[str]]
) -> Iterator[tuple[Constant, Partner | None]]:
    """Find each constant's partner.

    If several fit, as under a coarse step, prefer one from the layer that gave the partner of this layer's other
    constant.
    """
    beside: dict[str, tuple[str, ...]] = {}
    for own in ours:
        if same := candidates.same_as(own):  # This saves a search among all the constants of its shape.
            beside.setdefault(own.layers[0], same.layers)
            yield (
                own,
                Partner(same.name, (values := same.rounded.astype(np.float32, copy=False)), values, True, True, None),
            )
            continue
        options, sketches = candidates.like(own.rounded.squeeze().shape)
        if not options:
            yield own, None
            continue
        seen = _finite(sketch(own.rounded.squeeze()))
        gaps, lengths = np.abs(sketches - seen), np.linalg.norm(sketches, axis=1) * np.linalg.norm(seen)
        reach = (Levels.of(own.stored).step + unit * np.abs(seen).max()) * (not overflowed(own.stored).any())
        fits, cosines = gaps.max(1) <= reach, sketches @ seen / np.where(lengths, lengths, 1)
        is_beside = np.array([each.layers == beside.get(own.layers[0]) for each, _ in options])
        is_namesake = np.array([own.stored.name.startswith(each.name) for each, _ in options])
        is_alone = len({each for each, _ in options}) == 1 and own.rounded.squeeze().ndim > 1
        is_related = (cosines > _RELATED) & (own.rounded.size > _RUN)
        if not (fits | is_related | is_beside).any() and (own.rounded.squeeze().ndim > 1 or own.stored.quant):
            across = opposite(own)
            is_beside = np.array([each.layers[0] in across for each, _ in options])
            is_beside &= own.rounded.squeeze().ndim > 1 or is_beside.sum() == 1  # a norm has two vectors
        if not (likely := fits | is_related | is_beside | is_namesake | is_alone).any():
            yield own, None
            continue
        is_vouched = fits | ~is_related.any()
        ranks = np.where(fits, gaps.sum(1), -cosines), ~(is_namesake & is_vouched), ~(is_beside & is_vouched), ~fits
        theirs, order = options[np.lexsort((*ranks, ~likely))[0]]
        partner = _compared(own, theirs, order, unit)
        beside.setdefault(own.layers[0], theirs.layers)
        is_undoable = (
            own.stored.quant and partner.is_near and not (own.is_computed or partner.is_folded or theirs.stored.quant)
        )
        yield replace(own, exact=partner.values) if is_undoable else own, partner


def _compared(own: Constant, theirs: Constant, order: Shape, unit: float) -> Partner:
    def moved(values: Array | float) -> Array:
        return np.broadcast_to(values, theirs.rounded.shape).squeeze().transpose(order).reshape(own.rounded.shape)

    ours, values = own.rounded, moved(theirs.rounded).astype(np.float32, copy=False)
    original = folded = values
    if np.array_equal(ours, values):
        return Partner(theirs.name, values, values, True, True, None, order)
    if not (np.abs([ours.min(), ours.max(), values.min(), values.max()]) < MASK).all():
        ours, values = _finite(ours), np.where(np.maximum(ours, values) < -MASK, _finite(ours), _finite(values))
    # Overflowed values may have wrapped around, so they are ignored.
    if (lost := overflowed(own.stored)).size == ours.size:
        ours = np.where(lost.reshape(ours.shape), values, ours)
    step = _real_step(own) + moved(other) if np.any(other := _real_step(theirs)) else _real_step(own)
    if (factors := _folded_factors(own, ours, values, step, unit)) is not None:
        values, folded, step = values * factors, original * factors, step * np.maximum(np.abs(factors), 1)
    # Beside each value's own rounding, a converter may flush what is tiny to zero, or raise it.
    errors = np.abs(ours - values) / (step + 2 * unit * (np.abs(values) + unit * _peak(values)) + 1e-30)
    # The largest weight of a block may be clipped by up to a step.
    is_rounded = errors.max() <= 0.5 + _HALF_STEP and np.count_nonzero(errors > _HALF_STEP) <= errors.size / _RUN
    wrong = None if is_rounded or own.is_computed or theirs.is_computed else _wrong_runs(own, ours, values, errors)
    is_near = wrong is None and (is_rounded or np.mean(np.minimum(errors, 1e3) ** 2) <= 1)
    return Partner(theirs.name, original, folded, bool(is_rounded), bool(is_near), wrong, order)


def _real_step(constant: Constant) -> Array | float:
    """The constant's step. A channel of zeros may have any scale, such as 1, so it is capped by the others' largest."""
    step, values = constant.step(), constant.rounded
    if not values.any() and constant.stored.dtype is not None and constant.stored.dtype.itemsize == 1:
        return 0.0  # Bytes have their own scale, so no real step could have rounded them all to zero.
    if np.size(step) > 1 and np.max(step) > _peak(values) / 4:
        return np.minimum(step, np.where(values != 0, step, 0).max())
    return step


def _folded_factors(own: Constant, ours: Array, theirs: Array, step: Array | float, unit: float) -> Array | None:
    """A factor for each channel of a product's weights, or one for a whole table, if most channels need it.

    A quantiser that equalises or smooths leaves a factor for each of the product's input channels too.
    """
    if ours.squeeze().ndim < 2:
        return None
    gaps, steps = np.abs(sketch(ours) - sketch(theirs)), sketch(np.broadcast_to(step, ours.shape))
    if np.mean(gaps > steps + 2 * unit * np.abs(sketch(theirs))) < 1 / 4:
        return None
    axis, unclipped = own.channel_axis, theirs
    if axis is not None and own.stored.quant and ours.size > _RUN * ours.shape[axis]:
        sizes, others = np.abs(ours), tuple(each for each in range(ours.ndim) if each != axis)
        is_inner = sizes < sizes.max(others, keepdims=True)  # a quantiser may clip on purpose
        unclipped = theirs * (is_inner | ~(ours * is_inner).any(others, keepdims=True))
    factors = _best_factors(ours, unclipped, axis)

    def misfit(factors: Array) -> float:
        fitted = np.abs(sketch(ours) - sketch(theirs) * sketch(np.broadcast_to(factors, ours.shape)))
        return float(np.mean(fitted > steps + 2 * unit * np.abs(sketch(ours))))

    if axis is not None and own.stored.quant and misfit(factors) > 1 / _RUN:
        both = factors
        for each in (int(not axis), axis) * _FITS:
            both = both * _best_factors(ours, unclipped * both, each)
        factors = both if misfit(both) < misfit(factors) / 2 else factors
    is_real = np.median(np.abs(factors)) > 0 and misfit(factors) < 1 / 4
    return np.where(factors != 0, factors, 1) if is_real else None  # a channel of zeros is for a trial to judge


def _best_factors(ours: Array, theirs: Array, axis: int | None) -> Array:
    others = tuple(each for each in range(ours.ndim) if each != axis)
    energies = np.square(theirs).sum(others, np.float64, keepdims=True)
    return ((ours * theirs).sum(others, np.float64, keepdims=True) / np.where(energies, energies, 1)).astype("f")


def _wrong_runs(own: Constant, ours: Array, theirs: Array, errors: Array) -> Array | None:
    """A run is wrong if it is over a step off, and either far worse than the others or nothing like its partner."""
    axis = own.channel_axis or 0
    rows = len(np.moveaxis(np.atleast_1d(ours), axis, 0)) if ours.squeeze().ndim > 1 else 1

    def runs(values: Array) -> Array:
        table = np.moveaxis(np.atleast_1d(values), axis, 0).reshape(rows, -1)
        return np.pad(table, ((0, 0), (0, -table.shape[1] % _RUN))).reshape(rows, -1, _RUN)

    a, b = runs(ours), runs(theirs)
    is_end = (a == a.max(-1, keepdims=True)) | (a == a.min(-1, keepdims=True))
    is_kept = ~(is_end & (a * b > a * a) & bool(own.stored.quant))  # a quantiser may clip on purpose
    in_steps = np.sqrt(np.square(np.minimum(runs(errors), 1e9) * is_kept).mean(-1))
    apart, size = np.linalg.norm((a - b) * is_kept, axis=-1), np.linalg.norm(b, axis=-1)
    is_wrong = (in_steps > 1) & ((in_steps > _OUTLIER * np.median(in_steps)) | (apart > size / 2))
    if not is_wrong.any():
        return None
    moved = np.moveaxis(np.atleast_1d(ours), axis, 0).shape
    return np.moveaxis(is_wrong.repeat(_RUN, -1)[:, : ours.size // rows].reshape(moved), 0, axis).reshape(ours.shape)


def _peak(values: Array) -> float:
    return float(max(-values.min(), values.max()))


def _finite(values: Array) -> Array:
    """The values with every mask raised to -MASK, and NaN and infinity replaced by a huge number."""
    return np.clip(np.nan_to_num(values, nan=1e30), -MASK, 1e30)
