"""The constants of a layer: misread from the file, cut off, or recovered from the reference's result."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from mslite_tool.diagnosis.causes.buffers.misreadings import Misreading, cut_short, reorderings, restridings
from mslite_tool.diagnosis.causes.experiment import Experiment
from mslite_tool.diagnosis.causes.hints import HintKind, Hypothesis
from mslite_tool.diagnosis.causes.layer.changes import Edited, Site, hypothesis, sites_of, with_constant
from mslite_tool.graph import Array
from mslite_tool.ops import Operand, Role
from mslite_tool.quantisation.schemes import SCHEMES

_Readers = list[Site]  # the nodes of one layer that take a constant as the file has it


def misread_weights(experiment: Experiment) -> list[Iterator[list[Edited]]]:
    """A queue of changes for each constant."""
    return [
        map(partial(_changed, name, sites), _misreadings(sites[0].operands[name]))
        for name, sites in _constants(experiment)
    ]


def cut_weights(experiment: Experiment) -> Iterator[Hypothesis]:
    """Hypotheses that a constant is cut off, as when a file or a buffer is too short."""
    for name, sites in () if experiment.is_misshapen else _constants(experiment):
        changed, shape = partial(_changed, name, sites), sites[0].operands[name].shape
        if experiment.budget.is_spent:
            return
        if cut := cut_short(experiment, shape, lambda each, own=changed: hypothesis(own(each)).edit):  # type: ignore[misc]
            yield hypothesis(changed(cut), fitted=1)


def _constants(experiment: Experiment) -> list[tuple[str, _Readers]]:
    found: dict[tuple[str, str], _Readers] = {}
    for site in sites_of(experiment):
        for index, name in enumerate(site.node.inputs):
            is_stored = name in site.layer.reads and site.graph.is_constant(name) and site.is_real(index)
            if is_stored and site.operands[name].size > 1 and site.op.role(index) is not Role.GEOMETRY:
                found.setdefault((name, site.layer.name), []).append(site)
    return [(name, sites) for (name, _), sites in found.items()]


def _changed(name: str, sites: _Readers, misreading: Misreading) -> list[Edited]:
    site, shape = sites[0], sites[0].operands[name].shape
    what = site.term(site.node.inputs.index(name)) if site.op.roles else "weights" if shape[1:] else "constant"
    text, general = f"its {what} {name!r} {misreading.text}", f"its {what} {misreading.text}"
    change = with_constant(HintKind.WEIGHTS, text, name, misreading.apply, site)
    return [(each, replace(change, general=general)) for each in sites]


def _misreadings(constant: Operand) -> Iterator[Misreading]:
    yield from itertools.islice(others := reorderings(constant.shape), constant.ndim + 2)
    yield Misreading("all zeros", np.zeros_like)
    if constant.quant and constant.dtype.itemsize == 1:
        yield Misreading("with signed and unsigned bytes confused", lambda x: (x.view(np.uint8) ^ 128).view(x.dtype))
        for bits in range(7, 2, -1):
            yield Misreading(f"cut down to their {bits} highest bits", partial(_highest, bits))
    yield Misreading("negated", np.negative)
    yield from others
    for scheme in () if constant.quant else SCHEMES:
        axes = (0, constant.ndim - 1)[: min(constant.ndim, 2)] if scheme.is_by_channel else (0,)
        if scheme.bits in (4, 8) or not scheme.is_integer:
            yield from (Misreading(f"rounded to {scheme.name}", partial(scheme.round, axis=axis)) for axis in axes)
    yield from itertools.islice(restridings(constant.shape, constant.dtype.itemsize), 8)


def _highest(bits: int, x: Array) -> Array:
    return x >> 8 - bits << 8 - bits
