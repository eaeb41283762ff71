"""What the rounding of each module's weights does to the outputs, when all other weights are the reference's."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from mslite_tool.diagnosis.comparison import Comparison
from mslite_tool.diagnosis.experiments.engine import stages_of
from mslite_tool.diagnosis.outputs.error import OutputErrors
from mslite_tool.graph import Graph, Layer, Value
from mslite_tool.runtime.executor import Executor, Options

_MOST_GROUPS = 48  # each costs half a run, on average
_BLOCK = re.compile(r".*?(?<![^._])\d+(?![^._])")  # up to the first number that is a part of its own


@dataclass(frozen=True)
class ModuleEffect:
    name: str
    layers: tuple[Layer, ...]  # those with rounded weights
    effect: float  # the squared error that it makes alone: for a language model, the divergence


def module_of(comparison: Comparison, layer: Layer) -> str:
    """Its numbered block, or else its own module. Quantisers drop what the reference's file still tells."""
    other, pair = comparison.dump.other_model, comparison.pairs.get(layer.outputs[0])
    partner = other.producers.get(pair.theirs) if other and pair else None
    module = layer.origin.module or (partner.origin.module if partner else "")
    return found[0] if (found := _BLOCK.match(module)) else module


def by_module(comparison: Comparison, effects: Mapping[Layer, float]) -> list[ModuleEffect]:
    found = _named(comparison, sorted(effects, key=comparison.graph.positions.__getitem__))
    return [ModuleEffect(name, tuple(layers), sum(map(effects.__getitem__, layers))) for name, layers in found]


def effects_of_weights(comparison: Comparison, output: str) -> list[ModuleEffect]:
    return _effects(comparison, output, _named(comparison, _with_rounded_weights(comparison)))


def most_harmful_layers(comparison: Comparison, output: str) -> list[tuple[ModuleEffect, ModuleEffect]]:
    """Each layer of the module whose weights do the most harm, with that module; the most harmful first."""
    if not (module := max(effects_of_weights(comparison, output), key=lambda each: each.effect, default=None)):
        return []
    layers = _with_rounded_weights(comparison)
    start, end = layers.index(module.layers[0]), layers.index(module.layers[-1]) + 1
    groups = [("", layers[:start]), *((each.name, [each]) for each in module.layers), ("", layers[end:])]
    found = _effects(comparison, output, [each for each in groups if each[1]])
    return [(each, module) for each in sorted(found, key=lambda each: -each.effect) if each.name]


def _with_rounded_weights(comparison: Comparison) -> list[Layer]:
    rounded = {name for each in comparison.constants.ours if each.exact is not None for name in each.layers}
    return [layer for layer in comparison.constants.real.layers if layer.name in rounded]


def _effects(comparison: Comparison, output: str, groups: Sequence[tuple[str, Sequence[Layer]]]) -> list[ModuleEffect]:
    """All the trials go through one group before the next, so only its weights are ever packed in memory."""
    constants, sample, work = comparison.constants, comparison.sample, comparison.work
    graph = constants.real
    if not groups:
        return []
    starts = [0, *(graph.positions[layers[0]] for _, layers in groups[1:]), len(graph.layers)]
    parts = [[x for x in graph.layers[a:b] if graph.varies(x)] for a, b in itertools.pairwise(starts)]
    known, trials = dict(sample.values), list[dict[str, Value]]()
    *stages, last = stages_of(graph, parts, [output])

    def through(stage: Graph) -> Iterator[dict[str, Value]]:
        """What each earlier trial has changed, and then what this stage's own rounding does."""
        feeds = {name: known[name] for name in stage.inputs}
        own = Executor(stage, None, Options(work.threads, once=True)).run(feeds, work.cancel)
        own = {name: np.array(each) if isinstance(each, np.ndarray) else each for name, each in own.items()}
        exact = Executor(constants.unrounded(stage), None, Options(work.threads))
        known.update(exact.run(feeds, work.cancel))
        yield from (each | exact.run({x: each.get(x, feeds[x]) for x in feeds}, work.cancel) for each in trials)
        yield own

    def effect(values: Mapping[str, Value]) -> float:
        errors = OutputErrors(graph, [output], has_varied_inputs=False)
        errors.add(sample, output, np.asarray(values.get(output, known[output])), np.asarray(known[output]))
        return errors.error**2

    for done, stage in enumerate(stages):
        work.report("measuring the modules", done, len(stages))
        needed = {output, *(name for later in (*stages[done + 1 :], last) for name in later.inputs)}
        trials = [{name: value for name, value in each.items() if name in needed} for each in through(stage)]
    return [ModuleEffect(name, tuple(own), effect(x)) for (name, own), x in zip(groups, through(last), strict=True)]


def _named(comparison: Comparison, layers: Iterable[Layer]) -> list[tuple[str, Sequence[Layer]]]:
    """Runs of layers in one module. Where there are too many, neighbours go together."""
    runs = [(x, list(own)) for x, own in itertools.groupby(layers, lambda x: module_of(comparison, x) or x.name)]
    size = -(-len(runs) // _MOST_GROUPS) or 1
    merged = (runs[start : start + size] for start in range(0, len(runs), size))
    return [
        (" to ".join(dict.fromkeys((each[0][0], each[-1][0]))), [layer for _, own in each for layer in own])
        for each in merged
    ]
