"""A step of a stream must know its position. An export can freeze that at 0, and an application can forget it."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from mslite_tool.diagnosis.causes.experiment import Experiment
from mslite_tool.diagnosis.causes.hints import HintKind, Hypothesis
from mslite_tool.diagnosis.causes.layer.changes import (
    Change,
    Edited,
    Site,
    after,
    hypothesis,
    with_constant,
    with_reals,
)
from mslite_tool.diagnosis.causes.samples.neighbours import has_neighbours
from mslite_tool.graph import Array
from mslite_tool.ops import OPS
from mslite_tool.tensorio.feeds import Sample

_LOOKUPS = ("gather", "slice", "strided_slice", "slice_by_size")
_BASES = sorted((first * 10**power for first in (1, 5) for power in range(2, 8)), key=lambda base: base != 10_000)

_Moving = Callable[[int, str], list[Edited]]  # the changes that advance the position by so much, with their words


def other_positions(experiment: Experiment) -> Iterator[Hypothesis]:
    graph, known = experiment.source.graph, experiment.survey.operands
    sites = [Site(layer, node, known, graph) for layer in graph.layers for node in layer.nodes if node.outputs]
    sites = [each for each in sites if each.is_typed]
    ways = [*_in_tables(sites), *_in_rotations(sites)]
    for (source, past), move in itertools.product(_pasts(experiment).items() if ways else (), ways):
        for sign, text in (
            (1, f"the position advanced by {source}: the model always starts from position 0"),
            (-1, f"the position not advanced by {source}: the reference always starts from position 0"),
        ):
            yield _hypothesis(
                experiment,
                lambda x, move=move, past=past, sign=sign, text=text: move(sign * past(x), text),  # type: ignore[misc]
            )


def _hypothesis(experiment: Experiment, changes: Callable[[Sample], list[Edited]]) -> Hypothesis:
    found = hypothesis(changes(experiment.comparison.sample))
    return replace(found, elsewhere=lambda other: hypothesis(changes(other.sample)).edit)


def _pasts(experiment: Experiment) -> dict[str, Callable[[Sample], int]]:
    """Ways to tell a sample's position in the stream: a dynamic extent of an input, or the number of the frame."""
    graph, sample = experiment.comparison.graph, experiment.comparison.sample
    shapes = {name: x.shape for name, x in sample.values.items() if isinstance(x, np.ndarray)}
    axes = [
        (name, at) for name in shapes for at, dim in enumerate(graph.tensors[name].shape or ()) if isinstance(dim, str)
    ]
    by_extent = {shapes[name][at]: (name, at) for name, at in reversed(axes) if at and shapes[name][at]}
    found: dict[str, Callable[[Sample], int]] = {
        f"the length of the past in {name!r}": partial(_extent, name, at)
        for name, at in by_extent.values()
        if len(shapes) > 1
    }
    steps = (
        {1, *(shape[1] for shape in shapes.values() if shape[1:])}
        if has_neighbours(experiment) and sample.index
        else ()
    )
    return found | {f"{step:,} for each frame before": partial(_counted, step) for step in sorted(steps)}


def _extent(name: str, axis: int, sample: Sample) -> int:
    return np.shape(sample.values[name])[axis]  # type: ignore[arg-type]


def _counted(step: int, sample: Sample) -> int:
    return step * sample.index


def _in_tables(sites: Sequence[Site]) -> Iterator[_Moving]:
    """Advance the position in constant table lookups and in ranges: all together, and then each alone."""

    def moved(site: Site, places: int, text: str) -> Edited:
        if site.node.op == "range":
            offset = np.array(places, site.operands[site.node.outputs[0]].dtype)
            return site, Change(HintKind.POSITION, text, after(("add", offset, {})))
        roll = partial(np.roll, shift=-places, axis=_table_axis(site))
        return site, with_constant(HintKind.POSITION, text, site.node.inputs[0], roll, site)

    lookups = [each for each in sites if each.node.op == "range" or _table_axis(each) is not None]
    for group in (*[lookups] * bool(lookups[1:]), *([each] for each in lookups)):
        yield lambda places, text, group=group: [moved(each, places, text) for each in group]  # type: ignore[misc]


def _table_axis(site: Site) -> int | None:
    if site.node.op not in _LOOKUPS or not site.is_real(0) or site.operands[site.node.outputs[0]].data is None:
        return None
    table = site.operands[site.node.inputs[0]].shape
    axis = next((at for at, (a, b) in enumerate(zip(table, site.shapes[0], strict=False)) if a != b), None)
    return (
        int(site.operands[site.node.inputs[2]].value.item()) if site.node.op == "gather" and axis is not None else axis
    )


def _in_rotations(sites: Sequence[Site]) -> Iterator[_Moving]:
    """A rotary embedding whose table has been folded into constants: a sum of products with cosines and with sines."""

    def factor(name: str) -> tuple[Site, int] | None:
        site = products.get(name)
        return next(((site, at) for at in (0, 1) if site and site.constant(at) is not None and site.is_real(at)), None)

    def moved(rates: Array, remark: str, places: int, text: str) -> list[Edited]:
        angles = np.arctan2(sines, cosines) + places * rates
        return [
            (
                _at_its_source(site, at),
                with_reals(HintKind.POSITION, text + remark, site.node.inputs[at], function(angles)),
            )
            for pair in pairs
            for (site, at), function in zip(pair, (np.cos, np.sin), strict=True)
        ]

    def constant(site: Site, at: int) -> Array:
        return site.operands[site.node.inputs[at]].value

    def is_a_turn(c: Array, s: Array) -> bool:
        return bool(c.shape == s.shape and c.size > 1 and c.flat[0] == 1 and np.allclose(c**2 + s**2, 1, atol=0.01))

    products = {each.node.outputs[0]: each for each in sites if each.node.op == "mul"}
    sums = (filter(None, map(factor, each.node.inputs)) for each in sites if each.node.op in ("add", "sub"))
    terms = (pair for each in sums for pair in itertools.permutations(each, 2))
    if not (pairs := [(a, b) for a, b in terms if is_a_turn(constant(*a), constant(*b))]):
        return
    cosines, sines = (constant(*each) for each in pairs[0])
    pairs = [pair for pair in pairs if np.array_equal(constant(*pair[0]), cosines)]
    rows = np.arctan2(sines, cosines).reshape(-1, width := cosines.shape[-1])
    if rows[1:2].any():  # the second position shows how fast each pair turns
        yield partial(moved, rows[1], "")
        return
    steps = np.arange(width)
    for base, places in itertools.product(_BASES, (steps % max(width // 2, 1) * 2, steps // 2 * 2, steps)):
        yield partial(moved, float(base) ** (-places / width), f", in a rotary embedding of base {base:,}")


def _at_its_source(site: Site, index: int) -> Site:
    """The layer to blame for a constant is the one that computes it, if the file has one."""
    graph, layer, name = site.graph, site.layer, site.node.inputs[index]
    while (maker := graph.producers.get(name)) and maker.inputs and maker is not layer:
        if not all(OPS[node.op].raw for node in maker.nodes):
            return replace(site, layer=maker)
        layer, name = maker, maker.inputs[0]
    return site
