"""Variants of a sample, with other shapes and values."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from mslite_tool.diagnosis.cost import SECOND, cost_of_running
from mslite_tool.graph import Array, Graph, is_float
from mslite_tool.ops import OPS, Role, Trait, downstream_of
from mslite_tool.runtime.survey import Survey
from mslite_tool.tensorio.feeds import Sample
from mslite_tool.tensorio.tokens.inputs import TextInputs
from mslite_tool.tensorio.tokens.roles import Role as TextRole

_LARGE = 30  # Values this many times the sample's reach the cap of a ReLU6 or a clip.
ENLARGED = f"values {_LARGE} times as large"
# The budget for all the runs over an index's range, and the least that one is charged.
_INDEX_WORK, _LEAST_RUN = 0.1 * SECOND, 0.002 * SECOND
_FEW_TOKENS = 8
_SMALL = 100  # With values this many times smaller, the epsilon of a normalisation matters.

_Axis = tuple[str, int]  # of an input


def probe_of(graph: Graph, sample: Sample, name: str, reals: Mapping[str, Array]) -> Sample:
    stored = {key: graph.tensors[key].stored(x, np.asarray(sample.values[key]).dtype) for key, x in reals.items()}
    stored = {key: np.asarray(each, order="C") for key, each in stored.items()}
    unquantised = {key: reals.get(key, each) for key, each in sample.unquantised.items()}
    return Sample({**sample.values, **stored}, unquantised=unquantised, name=name, index=sample.index, is_probe=True)


def _numeric(graph: Graph, sample: Sample) -> dict[str, Array]:
    names = (name for name, x in sample.values.items() if isinstance(x, np.ndarray) and x.dtype.kind not in "OUS")
    return {name: sample.real(graph.tensors[name]) for name in names}


def other_shapes(graph: Graph, sample: Sample) -> Iterator[Sample]:
    """Probes with each dynamic axis at 1, at an odd extent, and doubled, which suits a model that halves its input."""
    for group, (_, old) in extents_of(graph, sample).items():
        extents = dict.fromkeys(each for each in (1, old // 2 | 1, max(2 * old, 3)) if each != old)
        yield from (with_extent(graph, sample, group, extent) for extent in extents)


def extents_of(graph: Graph, sample: Sample) -> dict[tuple[_Axis, ...], tuple[str, int]]:
    """For each group of dynamic axes that can change by itself, its name for the user and its extent."""
    values, found = _numeric(graph, sample), {}
    groups, sums = _axis_groups(graph, values)
    for group in (each for each in groups if each not in sums):
        name, axis = group[0]
        dim = (graph.tensors[name].shape or ())[axis]
        found[group] = f"axis {axis} of {name!r}" + f" ({dim!r})" * (dim != "?"), values[name].shape[axis]
    return found


def with_extent(graph: Graph, sample: Sample, group: tuple[_Axis, ...], extent: int) -> Sample:
    changed, (place, old) = _numeric(graph, sample), extents_of(graph, sample)[group]
    groups, sums = _axis_groups(graph, changed)
    grown = [each for total, parts in sums.items() if group in parts for each in total]
    if not (old or grown):  # a mask is as long as the tokens while the cache is empty
        dynamic = (each for group in groups for each in group)
        grown = [
            (name, axis) for name, axis in dynamic if 0 < axis == changed[name].ndim - 1 and _is_mask(changed[name])
        ]
    for key, along in dict.fromkeys((*group, *grown)):
        changed[key] = _stretched(changed[key], along, changed[key].shape[along] + extent - old)
    return probe_of(graph, sample, f"{place} at {extent:,} and not {old:,}", changed)


def _axis_groups(
    graph: Graph, values: Mapping[str, Array]
) -> tuple[list[tuple[_Axis, ...]], dict[tuple[_Axis, ...], tuple[tuple[_Axis, ...], ...]]]:
    """The dynamic axes that change together, and those that are the sum of two others, as a decoder's mask is.

    Exporters often give one axis several names, so axes of one place and extent go together too.
    """
    keys: dict[object, int] = {}
    members: dict[int, list[_Axis]] = {}
    for name, value in values.items():
        for axis, dim in enumerate(graph.tensors[name].shape or ()):
            if isinstance(dim, str):
                own = [(axis, value.shape[axis]), *[(dim, value.shape[axis])] * (dim != "?")]
                number = next((keys[key] for key in reversed(own) if key in keys), len(members))
                keys |= {key: number for key in own if key not in keys}
                members.setdefault(number, []).append((name, axis))
    extents = {tuple(each): values[each[0][0]].shape[each[0][1]] for each in members.values()}
    sums: dict[tuple[_Axis, ...], tuple[tuple[_Axis, ...], ...]] = {}
    for total, a, b in itertools.permutations([each for each in extents if each[0][1]][:8], 3):
        are_apart = len({total[0][0], a[0][0], b[0][0]}) == 3
        if are_apart and extents[total] == extents[a] + extents[b]:
            sums[total] = a, b
    return list(extents), sums


def _stretched(values: Array, axis: int, extent: int) -> Array:
    """Cut or repeat the values to `extent`.

    Repeats are shifted and scaled, so that mixing them up shows as an error.
    """
    if not values.size:
        shape = (*values.shape[:axis], extent, *values.shape[axis + 1 :])
        return np.random.default_rng(0).standard_normal(shape, np.float32) if is_float(values.dtype) else np.ones(shape)
    others = [each for each in range(values.ndim) if each != axis]
    longest = max(others, key=values.shape.__getitem__, default=axis)

    def repeat(number: int) -> Array:
        shifted = np.roll(values, number * (1 + values.shape[longest] // 3), longest)
        return values if _is_mask(values) else shifted / (1 + number) if is_float(values.dtype) else shifted

    parts = map(repeat, range(math.ceil(extent / values.shape[axis])))
    return np.concatenate(list(parts), axis).take(range(extent), axis)


def _is_mask(values: Array) -> bool:
    return bool(((values == 0) | (values == 1) | (values < -1e3)).all())


def _without_sizes(graph: Graph, sample: Sample) -> dict[str, Array]:
    nodes = [node for layer in graph.layers for node in layer.nodes]
    sizes = {name for node in nodes for at, name in enumerate(node.inputs) if OPS[node.op].role(at) is Role.GEOMETRY}
    return {name: x for name, x in _numeric(graph, sample).items() if name not in sizes}


def real_inputs(graph: Graph, sample: Sample) -> dict[str, Array]:
    """The float inputs, except for sizes, masks and scalars."""
    reals = ((name, x) for name, x in _without_sizes(graph, sample).items() if is_float(x.dtype))
    return {name: x for name, x in reals if x.size > 1 and not (_is_mask(x) and x.any())}


def scrambled(graph: Graph, sample: Sample) -> Sample:
    """The sample with random values in the same range. Sizes, text and lists are kept, and `random` names the rest."""
    random, noise = np.random.default_rng(0), dict[str, Array]()
    for name, x in _without_sizes(graph, sample).items():
        # The range of one or two values would give them away.
        finite = x[np.isfinite(x)] if x.size > 2 else np.arange(2)
        drawn = random.uniform(float(finite.min(initial=0)), float(finite.max(initial=0)), x.shape)
        if _is_mask(x) and x.size > 2:
            drawn = random.choice(np.unique(x), x.shape)
        noise[name] = np.asarray(drawn if is_float(x.dtype) else np.rint(drawn)).astype(x.dtype)
    return replace(probe_of(graph, sample, sample.name, noise), is_probe=sample.is_probe, random=tuple(noise))


def other_values(graph: Graph, sample: Sample, has_range: bool, random: np.random.Generator) -> Iterator[Sample]:
    """Probes with other values. Very small ones need `has_range`, since a low precision would lose them."""
    if not (data := real_inputs(graph, sample)):
        return
    names, peaks = " and ".join(map(repr, list(data)[:2])), {key: np.nanmax(np.abs(x)) or 1 for key, x in data.items()}
    scales = {f"values of both signs in {names}": 1 / 2, f"{ENLARGED} in {names}": _LARGE / 2}
    if not downstream_of(graph, Trait.SELECTS):  # Tiny values and zeros would make all the candidates tie.
        scales |= {f"values {_SMALL} times as small in {names}": 1 / _SMALL / 2} if has_range else {}
        scales[f"zeros in {names}"] = 0
    for text, scale in scales.items():
        noise = {key: random.standard_normal(x.shape, np.float32) * (scale * peaks[key]) + 0 for key, x in data.items()}
        yield probe_of(graph, sample, text, noise)


def other_integers(found: Survey, sample: Sample, random: np.random.Generator) -> Iterator[Sample]:
    """A probe of the inputs on which the model does only integer arithmetic. That excludes masks, tokens and sizes."""
    graph, known, noise = found.graph, found.operands, dict[str, Array]()
    for name, x in _without_sizes(graph, sample).items():
        if x.dtype.kind != "i":
            continue
        reached = {name}
        for layer in graph.layers:
            reached.update(layer.outputs if not reached.isdisjoint(layer.reads) else ())
        if all(each in known and known[each].dtype.kind in "ib" and not known[each].quant for each in reached):
            # Zero is avoided, since it could be a divisor.
            noise[name] = random.integers(1, _LARGE, x.shape) * random.choice((-1, 1), x.shape)
    if noise:
        yield probe_of(graph, sample, f"integers of both signs in {' and '.join(map(repr, list(noise)[:2]))}", noise)


def other_text_inputs(graph: Graph, sample: Sample) -> Iterator[Sample]:
    """Probes with padding and with a second segment. One plain text cannot show that an export lost those inputs."""
    inputs = TextInputs.guessed(graph)
    if inputs is None or inputs.caches:
        return
    for group, (_, extent) in extents_of(graph, sample).items():
        if extent < _FEW_TOKENS and (inputs.tokens, np.asarray(sample.values[inputs.tokens]).ndim - 1) in group:
            sample = with_extent(graph, sample, group, _FEW_TOKENS)
            break
    if (ids := np.asarray(sample.values[inputs.tokens])).shape[-1] < 3:
        return
    is_late = np.broadcast_to(np.arange(ids.shape[-1]) >= ids.shape[-1] // 2, ids.shape)
    for name, role in inputs.roles.items():
        if (own := np.asarray(sample.values[name])).shape != ids.shape:
            continue
        if role is TextRole.MASK and "attention_mask" in name and own.all():
            yield probe_of(graph, sample, f"padding in {name!r}", {name: ~is_late, inputs.tokens: ids * ~is_late})
        elif role is TextRole.SEGMENTS and not own.any():
            yield probe_of(
                graph,
                sample,
                f"a second segment in {name!r}",
                {name: np.broadcast_to(np.arange(ids.shape[-1]) > 0, ids.shape)},
            )


def other_indices(found: Survey, sample: Sample, is_slow: bool, random: np.random.Generator) -> Iterator[Sample]:
    """Indices from all over each table that an input looks up: every one, if that takes few runs."""
    graph = found.graph
    for name, rows in _table_sizes(found).items():
        value = np.asarray(sample.values[name])
        affordable = 1 if is_slow else max(int(_INDEX_WORK / max(cost_of_running(found, graph.layers), _LEAST_RUN)), 1)
        count = min(math.ceil(rows / value.size), affordable)
        indices = random.permutation(np.linspace(rows - 1, 0, count * value.size).round()).reshape(count, *value.shape)
        for each in indices:
            yield probe_of(
                graph, sample, f"indices from {each.min():,.0f} to {each.max():,.0f} in {name!r}", {name: each}
            )


def _table_sizes(found: Survey) -> dict[str, int]:
    """For each input of indices, the rows of the smallest table in which it is looked up."""
    graph, known, sizes = found.graph, found.operands, dict[str, int]()
    sources = {
        name: name for name in graph.inputs if name in known and known[name].dtype.kind in "iu" and known[name].size
    }
    for node in (node for layer in graph.layers for node in layer.nodes if node.inputs and node.outputs):
        table, name = known.get(node.inputs[0]), sources.get(node.inputs[1]) if len(node.inputs) > 2 else None
        if node.op == "gather" and name and table and table.data is not None and (axis := known.get(node.inputs[2])):
            rows = min(table.shape[axis.value.item()], int(np.iinfo(known[name].dtype).max))
            sizes[name] = min(rows, sizes.get(name, rows))
        elif node.inputs[0] in sources and node.op in (
            "cast",
            "reshape",
            "identity",
            "squeeze",
            "unsqueeze",
            "flatten",
        ):
            sources[node.outputs[0]] = sources[node.inputs[0]]
    return sizes
