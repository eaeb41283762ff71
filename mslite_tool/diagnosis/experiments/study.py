"""Measure what quantisers do to a model's outputs, and what values their ranges meet."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import TypeAlias

import numpy as np

from mslite_tool.diagnosis.comparison import computing
from mslite_tool.diagnosis.cost import cost_of_running
from mslite_tool.diagnosis.experiments.simulation import Choices, Simulation
from mslite_tool.diagnosis.outputs.error import ErrorSum, OutputErrors
from mslite_tool.diagnosis.outputs.likeness import Likeness
from mslite_tool.diagnosis.outputs.masks import filled
from mslite_tool.errors import ModelError
from mslite_tool.graph import Array, Graph, Value
from mslite_tool.quantisation.levels import Levels
from mslite_tool.quantisation.quantisers import Range
from mslite_tool.runtime.executor import Executor, Options
from mslite_tool.runtime.survey import survey
from mslite_tool.runtime.trace import arrays
from mslite_tool.runtime.work import Work
from mslite_tool.tensorio.feeds import Sample

STRETCHED = 4  # A range this many times too wide was calibrated wrongly. Samples often fill only half of a good one.
_KEPT = 4096  # At most this many values of a tensor are kept from each sample.
# A new range gets a margin of _MARGIN standard errors of the samples' extremes, less if a sample has over _FEW_VALUES.
_MARGIN, _FEW_VALUES = 6, 16
_GRAVEST = 1e6  # Infinite effects are capped at this, so that they can be added up.
# Beside logits, the probabilities' own error gets this weight, since it rests on the few undecided samples.
_BESIDE_LOGITS = 1 / 4
_SAME = 1e-3  # Outputs within this error are the same: a different order of summation stays far below it.

_Values: TypeAlias = Mapping[str, Value]


@dataclass(frozen=True)
class Case:
    """A sample, and the right real values of the outputs that are judged."""

    sample: Sample
    right: Mapping[str, Array]
    # The logits behind the outputs, if they are a steadier guide.
    logits: Mapping[str, Array] = field(default_factory=dict)

    @property
    def shapes(self) -> object:
        """The shapes of the inputs. Each distinct set needs a plan of its own."""
        return tuple(np.shape(each) for each in self.sample.values.values() if isinstance(each, np.ndarray))

    def rows(self, rows: slice) -> Case:
        def part(values: Mapping[str, Value]) -> dict[str, Array]:
            return {name: np.ascontiguousarray(np.asarray(each)[rows]) for name, each in values.items()}

        sample = replace(self.sample, values={**part(self.sample.values)}, unquantised=part(self.sample.unquantised))
        return Case(sample, part(self.right))


def unbatched(simulation: Simulation, cases: Sequence[Case], most: int) -> list[Case]:
    """A case for each row of the batches, or for `most` drawn at random. Cases that are no batches stay whole."""
    counts = [_batch_size(simulation, each) for each in cases]
    batch = next((each for each, count in zip(cases, counts, strict=True) if count > 1), None)
    if batch is None or not all(counts) or not _has_separate_rows(simulation, batch):
        return list(cases)
    rows = [(each, row) for each, count in zip(cases, counts, strict=True) for row in range(count)]
    drawn = (rows[index] for index in np.random.default_rng(0).permutation(len(rows))[:most])
    return [each.rows(slice(row, row + 1)) for each, row in drawn]


def _batch_size(simulation: Simulation, case: Case) -> int:
    """The batch size; 0 unless the inputs' first axis is dynamic and the outputs share it."""
    graph, values = simulation.graph, (*case.sample.values.values(), *case.right.values())
    is_open = all(isinstance((graph.tensors[name].shape or (1,))[0], str) for name in graph.inputs)
    firsts = {len(each) if isinstance(each, np.ndarray) and each.ndim else 0 for each in values}
    return firsts.pop() if is_open and len(firsts) == 1 else 0


def _has_separate_rows(simulation: Simulation, batch: Case) -> bool:
    """Whether rows are computed independently, which they are not if the first axis is time."""
    try:
        pair, alone = (simulation.outputs(batch.rows(slice(start, 2)).sample, {}) for start in (0, 1))
    except ModelError:
        return False
    sums = {name: ErrorSum() for name in batch.right}
    for name, each in sums.items():
        each.add(np.asarray(alone[name])[-1:], np.asarray(pair[name])[-1:])
    return all(each.error < _SAME for each in sums.values())


def of_usual_shapes(cases: Sequence[Case], count: int) -> list[Case]:
    usual = dict(Counter(each.shapes for each in cases).most_common(count))
    return [each for each in cases if each.shapes in usual]


@dataclass(frozen=True)
class Spread:
    """The values that a range meets when nothing before it is rounded. Masks are left out."""

    low: float
    high: float
    some: Array
    margins: tuple[float, float] = (0.0, 0.0)  # The room to leave below and above, for unseen samples.
    doubts: tuple[float, float] = (0.0, 0.0)  # The standard errors of the logarithms of the samples' extremes.

    @classmethod
    def of(cls, ends: Array, some: Array) -> Spread:
        """`ends` has each sample's extremes. The more values a sample has, the less it harms to clip one."""
        weight = min(_FEW_VALUES * len(ends) / max(some.size, 1), 1)
        below, above = (_MARGIN * ends.std(0) * np.sqrt(weight / len(ends))).tolist()
        scatters = (min(np.log(x[x > 0]).std(), 1) if np.count_nonzero(x) > 1 else 1 for x in np.abs(ends).T)
        lower, higher = (each / math.sqrt(len(ends)) for each in scatters)
        return cls(float(ends.min()), float(ends.max()), some, (below, above), (lower, higher))

    def is_stretched(self, levels: Levels, times: float) -> bool:
        return levels.step > times * fitted(levels, self).step and self.high > self.low

    def is_clipped(self, levels: Levels, times: float) -> bool:
        return self.high - self.low > times * (min(levels.high, self.high) - max(levels.low, self.low))

    def misfits(self, levels: Levels) -> bool:
        """Whether recalibrating is worth a try: the levels waste a bit, or clip a fifth of the values' range."""
        return self.is_stretched(levels, 2) or self.is_clipped(levels, 1.25)


class Study:
    def __init__(self, simulation: Simulation, cases: Sequence[Case], work: Work) -> None:
        self.simulation, self.cases, self.work = simulation, cases, work
        self._is_varied = Likeness(each.sample for each in cases).differ

    def of(self, cases: Sequence[Case]) -> Study:
        return Study(self.simulation, cases, self.work)

    def on(self, simulation: Simulation) -> Study:
        return self if simulation is self.simulation else Study(simulation, self.cases, self.work)

    def runs(self, names: Iterable[str], task: str) -> Iterator[_Values]:
        """The named tensors on each sample, with no quantiser in force."""
        observe = self.simulation.observer(names)
        for index, case in enumerate(self.cases):
            self.work.report(task, index, len(self.cases))
            yield observe(case.sample)

    def errors(self, options: Sequence[Choices]) -> list[float]:
        """The worst output's error under each of `options`, relative to its spread."""
        return [error for error, _ in self.both_errors(options)]

    def both_errors(self, options: Sequence[Choices]) -> list[tuple[float, float]]:
        """For each option, its error and a steadier one for ranking, which uses log-odds or logits."""

        def runs(case: Case) -> Iterator[_Values]:
            yield {**case.right, **case.logits}
            yield from (self.simulation.outputs(case.sample, each) for each in options)

        scores = self._scores("trying the changes", self.cases, runs, len(options), (False, True))
        return [(plain.error, max(self._steady_errors(steady))) for plain, steady in scores]

    def steady(self, choices: Choices) -> float:
        return self.both_errors([choices])[0][1]

    @property
    def doubt(self) -> float:
        """The relative standard error of the errors measured here. It is large if the outputs have few values."""
        return math.sqrt(2 / max(sum(x.size for each in self.cases for x in each.right.values()), 2))

    def oddities(self) -> tuple[Array, Array]:
        """Each case's error, and its widest range in any quantised tensor, as multiples of the cases' median."""
        graph, names = self.simulation.graph, [each.tensors[0] for each in self.simulation.ranges]
        executor, errors, spans = Executor(graph, self.cases[0].right, Options(self.work.threads)), [], []
        for case, run in zip(self.cases, self.runs(names, "looking through the samples"), strict=True):
            values = executor.run(case.sample.values, self.work.cancel)
            reals = {name: graph.tensors[name].real(np.asarray(each)) for name, each in values.items()}
            errors.append([self.error_between(case, reals, case.right)])
            spans.append([np.ptp(x) if x.size else 0 for x in (*arrays(run).values(), *case.right.values())])
        return _over_usual(np.array(errors)), _over_usual(np.array(spans))

    def error_of(self, model: Graph) -> float:
        """The error of a real model, run on our executor."""
        executor = Executor(model, self.cases[0].right, Options(self.work.threads))
        return self.error_from(model, lambda feeds: executor.run(feeds, self.work.cancel))

    def error_from(self, model: Graph, run: Callable[[_Values], _Values]) -> float:
        """The error of a real model, run by `run` on any runtime."""

        def runs(case: Case) -> Iterator[_Values]:
            yield case.right
            values = run(case.sample.fed_to(model, self.simulation.graph))
            yield {name: model.tensors[name].real(np.asarray(values[name])) for name in case.right}

        return self._scores("running the model", self.cases, runs, 1, (False,))[0][0].error

    def error_between(self, case: Case, values: _Values, right: _Values) -> float:
        return self._scores("", [case], lambda _: iter((right, values)), 1, (False,))[0][0].error

    def effects(self, trials: Sequence[Choices], samples: int) -> list[float]:
        """The squared error that each adds to the outputs when all the others are undone.

        Rounding errors are independent, so these add up to the total. Undoing just one quantiser would mostly measure
        chance changes in the later roundings. Only the first `samples` cases are used.
        """
        cases, runs = (
            self.cases[: samples if trials else 0],
            lambda case: self.simulation.each_alone(case.sample, trials),
        )
        scores = self._scores("measuring the quantisers", cases, runs, len(trials), (True,))
        return [min(sum(each**2 for each in self._steady_errors(steady)), _GRAVEST) for (steady,) in scores]

    def affordable(self, trials: int, budget: float) -> int:
        """How many samples fit in `budget` multiply-adds with so many trials.

        A trial runs half the model, on average.
        """
        return min(max(int(budget / (self.run_cost * max(trials, 1) / 2)), 1), len(self.cases))

    def _scores(
        self,
        task: str,
        cases: Sequence[Case],
        runs: Callable[[Case], Iterator[_Values]],
        count: int,
        are_steady: Sequence[bool],
    ) -> list[list[OutputErrors]]:
        """The one loop over samples. For each, `runs` gives the right values, and then those of `count` experiments."""
        graph, first = self.simulation.graph, self.cases[0]
        kinds = [([*first.right, *(first.logits if each else ())], each and not first.logits) for each in are_steady]
        scores = [
            [OutputErrors(graph, names, self._is_varied, by_odds) for names, by_odds in kinds] for _ in range(count)
        ]
        for done, case in enumerate(cases):
            right = next(results := runs(case))
            for index, values in enumerate(results):
                self.work.report(task, done * count + index, len(cases) * count)
                for score, name in ((each, name) for each in scores[index] for name in each.sums):
                    sides = (np.asarray(each[name]) for each in (values, right))
                    score.add(case.sample, name, *(map(self._margins[name], sides) if name in case.logits else sides))
        return scores

    @cached_property
    def _margins(self) -> dict[str, Callable[[Array], Array]]:
        """For each tensor of logits, a function that gives their gaps to the best.

        The gaps are capped at the usual largest one, since clipping beyond that does no harm.
        """

        def margins(name: str, logits: Array, most: float = np.inf) -> Array:
            nodes = (node for layer in self.simulation.graph.consumers[name] for node in layer.nodes)
            axis = next(node.attrs["axis"] for node in nodes if node.op == "softmax")
            return np.minimum(logits.max(min(axis, logits.ndim - 1), keepdims=True) - logits, most)

        peaks = {x: np.median([margins(x, each.logits[x]).max() for each in self.cases]) for x in self.cases[0].logits}
        return {name: partial(margins, name, most=float(peak)) for name, peak in peaks.items()}

    def _steady_errors(self, errors: OutputErrors) -> list[float]:
        has_logits = bool(self.cases[0].logits)
        return [x.error * (_BESIDE_LOGITS if has_logits and x.is_probability else 1) for x in errors.sums.values()]

    @cached_property
    def run_cost(self) -> float:
        """The cost of one run, without the quantisers' own layers, which the simulation drops."""
        graph = self.simulation.graph
        return cost_of_running(survey(graph, self.cases[0].sample.values), computing(graph.layers))

    @cached_property
    def spreads(self) -> dict[Range, Spread]:
        """The spread of the values in each range that has fixed levels."""
        ranges = [each for each in self.simulation.quantisers if isinstance(each, Range) and each.levels]
        parts, random = {each: list[Array]() for each in ranges}, np.random.default_rng(0)
        ends = {each: list[tuple[float, float]]() for each in ranges}
        for run in self.runs([each.tensors[0] for each in ranges], "measuring the ranges") if ranges else ():
            for each in ranges:
                values = np.asarray(run[each.tensors[0]]).ravel("K")
                values = values if (fill := filled(values)) is None else values[~fill]
                values = values if np.isfinite(values.sum()) else values[np.isfinite(values)]
                ends[each].append((float(values.min(initial=0)), float(values.max(initial=0))))
                parts[each].append(
                    values.copy() if values.size <= _KEPT else values[random.integers(values.size, size=_KEPT)]
                )
        return {each: Spread.of(np.array(ends[each]), np.concatenate(parts[each])) for each in ranges}


def _over_usual(table: Array) -> Array:
    """The greatest of each row, as a multiple of its column's median."""
    table = np.nan_to_num(table, nan=np.inf, posinf=np.inf)
    return np.nan_to_num(table / np.median(table, 0), nan=1).max(1)


def fitted(levels: Levels, spread: Spread) -> Levels:
    """The same number of levels, fitted to the values' range."""
    return levels.refitted(spread.low, spread.high)
