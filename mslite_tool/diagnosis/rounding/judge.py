"""Whether rounding explains the difference between a result and the reference."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import IntEnum, auto
from functools import cached_property

import numpy as np

from mslite_tool.diagnosis.comparison import Comparison, Trial
from mslite_tool.diagnosis.metrics import SMALLER, Metrics, absolute_error, measure, norm, table_axis
from mslite_tool.diagnosis.rounding.description import Numerics
from mslite_tool.diagnosis.rounding.gaps import Gaps
from mslite_tool.diagnosis.rounding.noise import noisy, rounding_integers
from mslite_tool.diagnosis.rounding.precision import Precision
from mslite_tool.diagnosis.rounding.storage import Storage
from mslite_tool.errors import ModelError
from mslite_tool.graph import Array, is_float
from mslite_tool.ops import OPS, Trait
from mslite_tool.ops.attention import MASK
from mslite_tool.quantisation.levels import Levels
from mslite_tool.quantisation.probabilities import log_odds, probability_source

NOT_FINITE = "NaN or infinity on one side only"

# Up to this many simulations are run, since a result with few independent values may get a quiet one by chance.
_SIMULATIONS = 12
_STEADY, _MANY = 3, 64  # Under 64 values the estimate of the noise is unstable, so take the median of three runs.
_INTEGER_SIMULATIONS = 24  # Integer simulations have no guard bits, so a healthy device exceeds all 24 one time in 25.
# Up to this many times the worst integer simulation is only doubtful; see "Integer noise" in docs/verdict.md.
_DOUBT = 1.75
# An error under 75% of the simulated noise is ordinary rounding. With guard bits, real rounding is 50% or less.
_USUAL = 0.75
_HOPELESS = 30  # If the error is this many times the noise, stop after two simulations.
_FAR, _ALIKE = 3, 1.5  # Also stop at _FAR times the noise, if three simulations agree within a factor of _ALIKE.
_TIES = 1 / 8  # Up to this share of the values may be a step apart. Known roundings differ in under 5% of them.


class Grade(IntEnum):
    """How far a result is from the reference, the nearest first."""

    EXACT = auto()
    ROUNDING = auto()
    LOOSE = auto()  # rounding could explain it, but so could a small fault
    DOUBTFUL = auto()  # beyond usual rounding, but not so far that a healthy device is ruled out
    WRONG = auto()


@dataclass(frozen=True)
class Assessment:
    grade: Grade
    reason: str = ""  # why it does not pass
    allowed: float | None = None  # relative L2 error
    excess: float = math.inf  # the error as a multiple of what rounding explains

    @property
    def passes(self) -> bool:
        return self.grade <= Grade.LOOSE


class Judge:
    """Grades results for the tensor of one trial. It keeps its simulations for later experiments."""

    def __init__(
        self,
        comparison: Comparison,
        numerics: Numerics,
        trial: Trial,
        result: Array,
        precision: Precision | None = None,
        after: Callable[[Array], Array] | None = None,
    ) -> None:
        """`result` is the trial's own result, and `after` is any function that has been applied to it since."""
        self._after = after
        self._comparison, self._numerics, self._trial, name = comparison, numerics, trial, trial.tensor
        self.precision = precision or numerics.precision_of(trial)
        storage = numerics.storage.get(name, Storage())
        self.levels = storage.theirs if trial.is_floated else storage.levels
        self.step = max(self.levels.step, self._picture_steps.get(name, 0.0))
        self.expected = self.levels.clamp(comparison.target(name))
        self._baseline = self.levels.clamp(result)
        self._simulated: list[Array] = []

    def narrow_to(self, levels: Levels) -> None:
        """Clamp both sides to the range of `levels` before comparing."""
        self.levels |= replace(levels, step=0.0)
        self.expected, self._baseline = map(self.levels.clamp, (self.expected, self._baseline))

    def narrow_to_our_range(self) -> None:
        """Clamp to our range. It may stand for a dropped activation, but not for a ReLU that the reference lacks."""
        name, levels = self._trial.tensor, self._numerics.storage[self._trial.tensor].ours
        is_false_relu = levels.starts_at_zero and name not in self._comparison.constants.hidden
        if is_false_relu and np.mean(self.expected < -2 * levels.step) > _TIES:
            levels = replace(levels, low=-math.inf)
        self.narrow_to(levels)

    def accepts(self, result: Array) -> bool:
        return result.shape == self.expected.shape and self.rule(result).passes

    def rule(self, result: Array, metrics: Metrics | None = None) -> Assessment:
        """`metrics`, if given, are those of `result` against the reference."""
        whole = self._as_a_whole(result, metrics)
        if whole.grade is Grade.EXACT or not whole.passes or (weights := self._column_weights) is None:
            return whole
        evened = self._by_simulation(self.comparable(result), self.precision.underflow, self.precision.unit, weights)
        return whole if evened.passes else replace(evened, reason=f"in its small columns, {evened.reason}")

    @cached_property
    def _column_weights(self) -> Array | None:
        """Weights that scale an output's small columns up to the rest, as for a table of boxes and scores; or None."""
        values, axis = self.expected, table_axis(self.expected.shape)
        is_output = self._trial.tensor in self._comparison.graph.outputs and self._trial.graph.layers
        if axis is None or self.step or not (is_output and is_float(values.dtype) and np.isfinite(values).all()):
            return None
        peaks = np.abs(values, dtype=np.float64).max(tuple(set(range(values.ndim)) - {axis}), keepdims=True)
        is_small = (peaks < peaks.max() / SMALLER) & (peaks > 0)
        return np.where(is_small, peaks.max() / peaks[is_small].max(), 1) if is_small.any() else None

    def _as_a_whole(self, result: Array, metrics: Metrics | None) -> Assessment:
        if (
            metrics is None
            or metrics.non_finite_mismatches
            or max(metrics.peak, metrics.reference_peak) > MASK
            or self.levels.step
        ):
            result = self.comparable(result)
            metrics = measure(result, self.expected)
        step = self.step * 1.001 + self.precision.underflow
        if metrics.non_finite_mismatches:
            return Assessment(Grade.WRONG, NOT_FINITE)
        if min(metrics.peak, metrics.reference_peak) == 0 and metrics.max_abs > step and result.size > 1:
            return Assessment(Grade.WRONG, "zeros on one side only")
        unit = self.precision.unit if is_float(result.dtype) else 0.0
        if metrics.max_abs <= self.levels.step / 1000:
            return Assessment(Grade.EXACT, "", unit, 0.0)
        if metrics.max_abs <= step:
            return self._within_a_step(result, max(unit, metrics.relative_l2))
        rounded = metrics.relative_l2 <= unit and metrics.max_abs <= 2 * unit * metrics.reference_peak
        if rounded and metrics.reference_peak < MASK:
            return Assessment(Grade.ROUNDING, "", unit, metrics.relative_l2 / unit)
        return self._by_simulation(result, step, unit)

    def comparable(self, result: Array) -> Array:
        """The result clamped to the range that both sides can hold.

        Masks such as -3e38, -65504 and -inf count as equal.
        """
        result = self.levels.clamp(result)
        if not is_float(result.dtype) or not result.size or not np.fmin.reduce(result, None, initial=0) < -MASK:
            return result
        masked = (np.maximum(result, self.expected) < -MASK) & (np.minimum(result, self.expected) < -(MASK**2))
        return np.where(masked, self.expected, result)

    @cached_property
    def is_chaotic(self) -> bool:
        """Whether one step's difference early in the trial can grow, as it does through layers of integers."""
        return not self.precision.integer_bits and rounding_integers(self._trial.graph) > 0

    def _within_a_step(self, result: Array, allowed: float) -> Assessment:
        """Grade errors of at most one step. Two roundings differ only near ties, so few values should be off."""
        numerics, trial = self._numerics, self._trial
        is_alone = numerics.storage[trial.tensor].same_steps and not self.precision.integer_bits and not self.is_chaotic
        can_tell = is_alone and trial.graph.layers and not self._picture_steps
        share = np.mean(absolute_error(result, self.expected) > self.levels.step / 2) if can_tell else 0
        if share <= _TIES + 2 / math.sqrt(result.size or 1):
            return Assessment(Grade.ROUNDING, "", allowed, 0.0)
        computing = {node.op for layer in trial.graph.layers for node in layer.nodes if not OPS[node.op].raw}
        if computing <= numerics.exact_ops and trial.has(Trait.MULTIPLIES):
            return Assessment(
                Grade.WRONG, f"{share:.0%} of its values are one step off, while similar layers are exact", 0, 2
            )
        return Assessment(Grade.LOOSE, "", allowed, 1.0)

    def _by_simulation(self, result: Array, step: float, unit: float, weights: Array | int = 1) -> Assessment:
        gaps = Gaps(result, self.expected, step, unit, weights)
        seen = np.array([gaps.beyond, gaps.largest, self._answers_apart(result, self.expected, step)])
        noise = np.array([unit * gaps.signal, 2 * unit * gaps.peak, 0])
        most = 0 if not self._trial.graph.layers else _INTEGER_SIMULATIONS if self.is_chaotic else _SIMULATIONS
        fewest = min(_STEADY, most) if seen.any() and gaps.count < _MANY and not self.is_chaotic else 0
        simulated_norms: list[float] = []
        for attempt in range(most + 1):
            ratios = [
                error / allowance if allowance else math.inf if error else 0.0
                for error, allowance in zip(seen, noise, strict=True)
            ]
            excess = float(max(ratios))
            agree = attempt >= _STEADY and gaps.count >= _MANY and max(simulated_norms) < _ALIKE * min(simulated_norms)
            is_far = (attempt >= 2 and excess > _HOPELESS) or (agree and ratios[0] > _FAR)
            is_hopeless = is_far and not self.is_chaotic
            if (excess <= 1 and (attempt >= fewest or not attempt)) or attempt == most or is_hopeless:
                break
            simulated = self._simulation(attempt)
            moved, furthest = gaps.between(simulated, self._baseline)
            apart = self._answers_apart(simulated, self._baseline, 0)
            noise = np.maximum(noise, [moved, 2 * furthest, apart])
            simulated_norms.append(moved)
        allowed = float(noise[0] + gaps.within) / gaps.signal if gaps.signal else None
        if excess <= 1:
            is_usual = excess <= _USUAL and (not simulated_norms or seen[0] <= _USUAL * np.median(simulated_norms))
            return Assessment(Grade.ROUNDING if is_usual and not self.is_chaotic else Grade.LOOSE, "", allowed, excess)
        where = " in a few elements" if ratios[1] == excess and ratios[0] <= 1 else ""
        grade = Grade.DOUBTFUL if self.is_chaotic and excess <= _DOUBT else Grade.WRONG
        return Assessment(grade, f"more error{where} than {self.precision.name} rounding explains", allowed, excess)

    def _answers_apart(self, a: Array, b: Array, step: float) -> float:
        """A distance for indices and for probabilities behind integer layers, where the plain error says little.

        Indices count by their mismatches. Probabilities count by their log-odds, or the large ones would hide the rest.
        """
        if not (is_float(a.dtype) or step > 0.5):
            return math.sqrt(np.count_nonzero(a != b))
        if not (self.is_chaotic and self.levels.step and probability_source(self._trial.graph, self._trial.tensor)):
            return 0.0
        nearer = a + np.clip(b - a, -step, step)
        return norm(log_odds(nearer, self.levels.step) - log_odds(b, self.levels.step))

    @cached_property
    def _picture_steps(self) -> dict[str, float]:
        """Resizing in bytes or in floats, and JPEG decoders, move a picture by a grey level or two."""
        comparison = self._comparison
        pictures = {} if comparison.dump.kind.is_model else comparison.sample.pictures
        own = (name for name in self._trial.feeds if name == self._trial.tensor or not comparison.is_paired(name))
        levels = {name: pictures[name].is_resized + 2 * pictures[name].is_lossy for name in own if name in pictures}
        return {name: count * pictures[name].level for name, count in levels.items() if count}

    def _simulation(self, seed: int) -> Array:
        if seed == len(self._simulated):
            self._simulated.append(self._simulate(seed))
        return self._simulated[seed]

    def _simulate(self, seed: int) -> Array:
        comparison, trial, storage = self._comparison, self._trial, self._numerics.storage
        steps = {name: comparison.input_levels(name).step for name in trial.feeds if self.precision.integer_bits}
        for name in (name for name in trial.feeds if name in storage and comparison.is_paired(name)):
            steps[name] = 0.0 if storage[name].same_steps else storage[name].theirs.step
        steps |= self._picture_steps | {trial.tensor: self.levels.step}
        graph = noisy(trial, self.precision, self._numerics.exact_ops, steps, seed)
        try:
            result = comparison.run(replace(trial, graph=graph))
        except ModelError:  # the noise reached a size or an index
            return self._baseline
        if result.shape != self._baseline.shape:
            return self._baseline
        return self.levels.clamp(self._after(result) if self._after else result)
