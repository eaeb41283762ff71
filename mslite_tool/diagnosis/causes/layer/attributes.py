"""The other values of a node's attributes and integer constants, by the types in its op's signature."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin

import numpy as np

from mslite_tool.diagnosis.causes.hints import HintKind
from mslite_tool.diagnosis.causes.layer.changes import Change, Site, both, with_attrs, with_integers
from mslite_tool.graph import Array, Node, Shape
from mslite_tool.graph.rewrite import Draft
from mslite_tool.ops import make_node
from mslite_tool.ops.window import Pads, sliding, split_image
from mslite_tool.text import show

_LONGEST = 8  # An integer constant of up to this many values is taken for axes, sizes or bounds rather than data.


def ignored(site: Site) -> Iterator[Change]:
    """Each attribute reset to its default, as if a converter or a kernel had ignored it."""
    for key, default in site.op.defaults.items():
        value, kind = site.node.attrs[key], site.op.attributes[key]
        default = (1,) * len(value) if kind == Shape and not default else default  # empty stands for ones
        if kind != Pads and isinstance(value, int | float | str | tuple) and value != default:
            general = f"its {site.op.terms.get(key, key)} ignored"
            yield from (replace(each, general=general) for each in _settings(site, key, default))


def other_choices(site: Site) -> Iterator[Change]:
    """Flags, named modes, axes and paddings."""
    node = site.node
    for key, kind in site.op.attributes.items():
        yield from (with_attrs(node, **{key: each}) for each in _choices(kind, site, key) if each != node.attrs[key])
    yield from _paddings(site, {})


def other_numbers(site: Site) -> Iterator[Change]:
    """Whole numbers near the node's own."""
    for key, kind in site.op.attributes.items():
        value = site.node.attrs[key]
        if kind == Shape:
            value = value or (1,) * (site.operands[site.node.inputs[0]].ndim - 2)
            alike = [tuple(2 * n for n in value), *(tuple(n + step for n in value) for step in (1, -1, 2, -2))]
            options: list[Any] = [*alike, *((n,) * len(value) for n in value), *_neighbours(value)]
        else:
            options = [value + 1, value - 1, 2 * value, value // 2] if type(value) is int else []
        yield from (x for each in dict.fromkeys(options) if each != value for x in _settings(site, key, each))
    yield from itertools.chain(*_other_integers(site))


def combinations(site: Site) -> Iterator[Change]:
    """Named modes that differ together, and integers that move together, such as the two ends of a slice."""
    modes = {key: get_args(kind) for key, kind in site.op.attributes.items() if get_origin(kind) is Literal}
    settings = [dict(zip(modes, each, strict=True)) for each in itertools.product(*modes.values())]
    counts = [sum(site.node.attrs[key] != value for key, value in each.items()) for each in settings]
    yield from (with_attrs(site.node, **settings[at]) for at in np.argsort(counts, kind="stable") if counts[at] > 1)
    for some, others in itertools.combinations(_other_integers(site), 2):
        yield from itertools.starmap(both, zip(some, others, strict=False))


def _settings(site: Site, key: str, value: object) -> Iterator[Change]:
    """Changes that set the attribute. If that changes the result's size, padding or cropping is tried to restore it."""
    yield (change := with_attrs(site.node, **{key: value}))
    if site.op.attributes[key] == Shape and (shapes := site.shapes_after(change)) and shapes != site.shapes:
        yield from (both(change, each) for each in _paddings(site, {key: value}))
        if shapes[0] > site.shapes[0]:
            ends = np.array(site.shapes[0])

            def cropped(node: Node, draft: Draft) -> list[Node]:
                own, bounds = draft.like(node.outputs[0], shape=None), map(draft.constant, (0 * ends, ends))
                return [replace(node, outputs=(own,)), make_node("slice", [own, *bounds], node.outputs[0])]

            yield both(change, Change(HintKind.ATTRIBUTE, "its result cut to the same size", cropped))


def _paddings(site: Site, changed: Mapping[str, object]) -> Iterator[Change]:
    """The ways to pad a window that has the `changed` attributes."""
    node, attrs = site.node, {**site.node.attrs, **changed}
    if site.op.attributes.get("pads") != Pads:
        return
    options: dict[str, Any] = {"the extra one at the end": "same", "the extra one first": "same_lower", "none": ()}
    try:
        image = split_image(site.operands[node.inputs[0]].shape, attrs.get("channels_last", False))[1]
        weights = {} if "kernel" in attrs else {"kernel": site.operands[node.inputs[1]].shape[2:]}
        own = sliding(image, **{**node.attrs, **weights})
        new = sliding(image, **{**attrs, **weights, "pads": "same"})
    except (ValueError, TypeError):  # its window does not slide, as a transposed convolution's does not
        yield from (with_attrs(node, pads=each) for each in options.values() if each != node.attrs["pads"])
        return
    old, reaches = (np.subtract(each.kernel, 1) * each.dilations for each in (own, new))
    totals = np.maximum(np.sum(own.pads, 1) + reaches - old, 0).tolist()
    options |= {
        "all at the end": tuple((0, n) for n in totals),
        "all at the start": tuple((n, 0) for n in totals),
        "equal on both sides": tuple((n // 2,) * 2 for n in reaches.tolist()),
        "the axes exchanged": own.pads[::-1],
        "start and end exchanged": tuple(pair[::-1] for pair in own.pads),
    }
    seen = set() if changed else {(own.result, *(before for before, _ in own.pads))}
    for general, option in options.items():
        with suppress(ValueError):
            other = sliding(image, **{**attrs, **weights, "pads": option})
            if (key := (other.result, *(before for before, _ in other.pads))) not in seen:
                seen.add(key)
                text = f"padding {show(other.pads)} instead of {show(own.pads)} (before and after, by axis)"
                yield replace(with_attrs(node, pads=option), text=text, general=f"another padding: {general}")


def _choices(kind: Any, site: Site, key: str) -> Iterator[object]:
    if get_origin(kind) in (Union, UnionType) and kind != Pads:
        yield from (each for part in get_args(kind) for each in _choices(part, site, key))
    elif kind is bool or get_origin(kind) is Literal:
        yield from get_args(kind) or (False, True)
    elif kind is int and key.endswith("axis") and (x := site.input(0)):
        own = site.node.attrs[key]
        yield from (axis for axis in range(x.ndim) if own is None or axis != own % x.ndim)


def _neighbours(values: Shape) -> Iterator[Shape]:
    """With one number off by one, or with two exchanged."""
    for at, step in itertools.product(range(len(values)), (1, -1)):
        yield (*values[:at], values[at] + step, *values[at + 1 :])
    for a, b in itertools.combinations(range(len(values)), 2):
        yield tuple(values[{a: b, b: a}.get(at, at)] for at in range(len(values)))


def _other_integers(site: Site) -> list[list[Change]]:
    """A list of changes for each constant input that gives axes, sizes or bounds."""
    found, ndim = [], site.operands[site.node.inputs[0]].ndim
    for index in range(1, len(site.node.inputs)):
        data = site.constant(index)
        if data is not None and data.dtype.kind == "i" and 0 < data.size <= _LONGEST and not site.is_real(index):
            options = (np.array(each, data.dtype).reshape(data.shape) for each in _near(data, ndim))
            found.append([with_integers(site, index, each) for each in options])
    return found


def _near(data: Array, ndim: int) -> list[Shape]:
    own = tuple(data.ravel().tolist())
    options = [tuple(n + 1 for n in own), tuple(n - 1 for n in own), *_neighbours(own)]
    if data.shape[1:] == (2,):  # an amount before and one after, for each axis
        totals = data.sum(1, keepdims=True)
        options[:0] = (tuple(each.ravel().tolist()) for each in (data[:, ::-1], totals * [0, 1], totals * [1, 0]))
    options += itertools.permutations(own) if sorted(own) == list(range(ndim)) and ndim <= 4 else ()
    options += [(axis,) for axis in range(ndim)] if len(own) == 1 else ()
    bounds = np.iinfo(data.dtype)
    return [
        each for each in dict.fromkeys(options) if each != own and bounds.min <= min(each) <= max(each) <= bounds.max
    ]
