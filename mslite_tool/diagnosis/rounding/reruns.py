"""Infer the reference's arithmetic by rerunning a few layers. A coarser one is assumed only on evidence."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, cached_property

import numpy as np

from mslite_tool.backends import Kind
from mslite_tool.diagnosis.comparison import Comparison, Trial
from mslite_tool.diagnosis.cost import SECOND, cost_of_running
from mslite_tool.diagnosis.metrics import measure, norm
from mslite_tool.diagnosis.rounding import arithmetic
from mslite_tool.diagnosis.rounding.arithmetic import OWN, Arithmetic
from mslite_tool.diagnosis.rounding.description import Numerics
from mslite_tool.diagnosis.rounding.judge import Judge
from mslite_tool.diagnosis.rounding.noise import summed_terms
from mslite_tool.diagnosis.rounding.precision import FP16, INT8, TF32, Precision, Source
from mslite_tool.errors import ModelError
from mslite_tool.graph import Array, Layer, is_float
from mslite_tool.ops import OPS, Trait, multiplies
from mslite_tool.ops.attention import MASK
from mslite_tool.quantisation.probabilities import log_odds, probability_source
from mslite_tool.quantisation.schemes import SCHEMES
from mslite_tool.runtime.survey import survey
from mslite_tool.runtime.trace import run_unfused

_RERUNS = 8  # This many layers are rerun, spread over the model, so that a few faults leave most of them correct.
# This many equal results prove an op exact, since two roundings differ at least once in a few hundred values.
_PROOF = 256
_FEW_LEVELS = 9  # Weights with this few distinct values may be lossless, as are -1, 0 and 1 packed two to a byte.
_SAMPLE = 2**16  # This many weights are enough to count their distinct values.
# With a larger error or fewer bits than these, weights are ruined and not just rounded.
_COARSEST, _FEWEST_BITS = 1.0, 4
_LEFT = 1 / 2  # The right scheme leaves under half of the error. A wrong one leaves nearly all of it.
_GROSS = 0.1  # An error above this is not simulated for float32 or TF32, since neither could explain it.
_ENOUGH_VALUES = 24  # An error needs this many values to tell the right scheme from chance.
_FAINT = 1e-6  # Text or float16 may lose a probability below this.
_CHANCE = 1e-3  # An arithmetic is accepted if the chance that it lines up with the error by accident is below this.
# The budget for whole runs under the schemes, and the fewest runs that are made anyway.
_SCHEME_WORK, _FEWEST_RUNS = SECOND / 2, 3
_TAIL = 6  # On a large model, schemes are first screened on the last sixth of its products.


@dataclass(eq=False)
class _Rerun:
    comparison: Comparison
    trial: Trial
    result: Array
    expected: Array
    others: tuple[_Rerun, ...] = ()  # The same rerun on more samples, which add to the evidence.
    _changes: dict[Arithmetic, Array] = field(default_factory=dict)

    @cached_property
    def error(self) -> float:
        return self.error_of(self.result)

    def error_of(self, result: Array) -> float:
        """The relative error without masked values, beside which any result would seem exact."""
        is_real = ~(self.expected < -MASK)
        return measure(result[is_real], self.expected[is_real]).relative_l2

    def under(self, other: Arithmetic) -> Array:
        if other is OWN:
            return self.result
        return self.comparison.run(self.trial.with_graph((other.apply_once or other.apply)(self.trial.graph)))

    def passes(self, numerics: Numerics, precision: Precision | None = None) -> bool:
        return Judge(self.comparison, numerics, self.trial, self.result, precision).accepts(self.result)

    def shows(self, other: Arithmetic) -> bool:
        """Whether the change that the arithmetic makes lines up with the error, beyond chance.

        Deep in a model, roundings flip at random and it explains only the part that comes from the weights.
        """
        free = min(int(np.count_nonzero(self.deviation)), 64) - 1  # errors are not independent across a large tensor
        return self.unexplained(other) ** (free / 2) < _CHANCE

    def is_given_by(self, other: Arithmetic, tried: int) -> bool:
        """Whether the arithmetic explains most of the error, beyond the chance that one of the `tried` ones would.

        One large value may dominate the error, so the effective number of values is estimated from its moments. Their
        ratio is 1 for a single value, and a third of the count for normally distributed values.
        """
        moments = np.vdot(self.deviation, self.deviation) ** 2 / np.sum(self.deviation**4)
        counting = min(3 * moments - 2, np.count_nonzero(self.deviation), 64)
        left = norm(self.change(other) - self.deviation) / norm(self.deviation)
        return bool(left < _LEFT and tried * left ** (counting - 1) < _CHANCE)

    def unexplained(self, other: Arithmetic) -> float:
        """The share of the squared error that the arithmetic does not explain; 1 if its effect has another size."""
        change, error = self.change(other), self.deviation
        energies = np.vdot(change, change), np.vdot(error, error)
        if not all(energies) or not 1 / 9 < energies[0] / energies[1] < 9 or np.vdot(change, error) <= 0:
            return 1.0
        return float(max(1 - np.vdot(change, error) ** 2 / math.prod(energies), 0))

    def change(self, other: Arithmetic) -> Array:
        if other not in self._changes:
            self._changes[other] = np.concatenate([x._from_ours(x.under(other)) for x in (self, *self.others)])
        return self._changes[other]

    @cached_property
    def deviation(self) -> Array:
        """The error itself, flat."""
        return np.concatenate([each._from_ours(each.expected) for each in (self, *self.others)])

    def _from_ours(self, values: Array) -> Array:
        if probability_source(self.trial.graph, self.trial.tensor) and self.result.min() >= 0:
            return np.nan_to_num(log_odds(values, _FAINT) - log_odds(self.result, _FAINT)).ravel()
        return np.nan_to_num(values.astype(np.float64) - self.result).ravel()

    def is_scaled(self) -> bool:
        """Whether a gain explains most of the error, beyond chance.

        With few effective values, rounding looks like a gain.
        """
        ours, error = np.nan_to_num(self.result.astype(np.float64)), np.nan_to_num(self.expected - self.result)
        if not (ours.any() and error.any()):
            return False
        energy = np.vdot(ours, ours)
        unexplained = max(1 - np.vdot(ours, error) ** 2 / (energy * np.vdot(error, error)), 0)
        counting = energy**2 / np.sum(ours**4)
        return bool(unexplained < 1 / 2 and unexplained ** ((counting - 1) / 2) < _CHANCE)


def _has_matrices(layer: Layer) -> bool:
    return multiplies(layer) or any("time" in OPS[node.op].axes for node in layer.nodes)


def _reruns(comparison: Comparison, names: list[str], counts: Callable[[Layer], bool] = multiplies) -> Iterator[_Rerun]:
    """Reruns of a few spans, spread over the model, that have a layer for which `counts` holds."""
    weighted = [n for n in names if any(map(counts, comparison.span(n)))]
    for index in dict.fromkeys(np.linspace(0, len(weighted) - 1, min(_RERUNS, len(weighted))).round().astype(int)):
        with suppress(ModelError):  # the reference's values may not suit the layers
            trial = comparison.trial(name := weighted[index])
            result = comparison.plain(name) if comparison.starts_afresh(trial) else comparison.run(trial)
            if result.shape == (expected := comparison.target(name)).shape and is_float(result.dtype) and result.size:
                yield _Rerun(comparison, trial, result, expected)


def with_requantisation(comparison: Comparison, numerics: Numerics) -> Numerics:
    """Pick the kernels' rounding under which most integer layers are bit-exact, and record the ops that are."""
    reruns = list(_reruns(comparison, [name for name, each in numerics.storage.items() if each.same_steps]))

    def exact(under: Arithmetic) -> list[_Rerun]:
        steps = (numerics.storage[each.trial.tensor].ours.step for each in reruns)
        return [
            p for p, step in zip(reruns, steps, strict=True) if measure(p.under(under), p.expected).max_abs < step / 2
        ]

    best, matched = OWN, exact(OWN)
    for other in arithmetic.requantisations(comparison.graph):
        if len(matched) < len(reruns) and len(found := exact(other)) > len(matched):
            best, matched = other, found
    large = [each for each in reruns if each.result.size >= _PROOF]
    proofs = [each for each in large if each in matched]
    ops = {node.op for each in proofs for layer in each.trial.graph.layers for node in layer.nodes}
    is_known = len(proofs) > max(len(large) / 2, 1)
    return replace(numerics, arithmetic=best, exact_ops=frozenset(ops if is_known else ()))


def with_own_quantisation(comparison: Comparison, numerics: Numerics) -> Numerics:
    """A dump is assumed to come from the float model, unless it matches the quantised model's own layers."""
    precision = numerics.precision
    levels = {each: _levels(each.trial) for each in _reruns(comparison, list(numerics.storage)) if each.result.any()}
    # Weights that only pick, average or mask may lose nothing, so that the float model gives the same results.
    reruns = [each for each in levels if levels[each] > _FEW_LEVELS] or [each for each in levels if levels[each]]
    bits = min(precision.integer_bits or 8, precision.weight_bits)
    exact = min(4 * precision.unit, 2.0 ** -(bits + 5))  # a tenth of quantisation's least noise
    errors = (each.error_of(each.under(numerics.arithmetic)) for each in reruns)
    if reruns and sum(error < exact for error in errors) >= len(reruns) / 2:  # one of two may be the fault
        return replace(numerics, precision=replace(precision, integer_bits=None), hidden=None)
    # A hybrid layer rounds its input to eight bits as it runs, which is far less noise than narrower weights make.
    hybrid = replace(precision, name="int8", integer_bits=8, same_weights=True)
    is_hybrid = bits < 8 and any(each.trial.has(Trait.RUN_TIME_SCALES) for each in reruns)
    if is_hybrid and sum(each.passes(numerics, hybrid) for each in reruns) > len(reruns) / 2:
        return replace(numerics, precision=hybrid, source=Source.RERUNS)
    return numerics


def _levels(trial: Trial) -> int:
    """The most distinct values in any of the trial's integer weights. Integers of over 16 bits are indices."""
    matrices = (each.data for each in trial.graph.tensors.values() if each.data is not None and each.data.ndim > 1)
    weights = (
        data for data in matrices if not is_float(data.dtype) and data.dtype != bool and data.dtype.itemsize <= 2
    )
    return max((np.unique(data.flat[:_SAMPLE]).size for data in weights), default=0)


def with_int8_activations(comparison: Comparison, numerics: Numerics) -> Numerics:
    """ONNX Runtime may ignore what a layer asks for, on a processor for which it has no such kernel."""
    names = [n for n in numerics.storage if arithmetic.has_int8_activations(comparison.graph.cut(comparison.span(n)))]
    reruns = list(_reruns(comparison, names))
    shown = sum(each.shows(arithmetic.INT8_ACTIVATIONS) for each in reruns)
    if shown > len(reruns) / 2:
        return replace(numerics, arithmetic=arithmetic.INT8_ACTIVATIONS, source=Source.RERUNS)
    return numerics


def with_short_products(comparison: Comparison, numerics: Numerics, others: Iterable[Comparison]) -> Numerics:
    """Tensors that are stored as float32 may have been computed in TF32 or float16, or from coarser weights.

    Where they have too few values to tell which, the samples in `others` are added.
    """
    failing: list[_Rerun] = []
    sound = 0
    for rerun in _reruns(comparison, list(numerics.storage), _has_matrices):
        if rerun.error > _GROSS or not rerun.passes(numerics):
            failing.append(rerun)
        elif rerun.error and (sound := sound + 1) > 1 and not failing:
            return numerics
    if (
        failing
        and comparison.dump.kind is Kind.STORED
        and (coarse := _with_stored_weights(comparison, numerics, _pooled(failing, others)))
    ):
        return coarse
    shown = [each for each in failing if each.error <= _GROSS and each.shows(arithmetic.TENSOR_FLOAT)]
    if len(shown) > len(failing) / 2:  # a library may use it in convolutions only
        return replace(numerics, precision=TF32, source=Source.RERUNS)
    return numerics if sound or any(each.is_scaled() for each in failing) else replace(numerics, coarser=FP16)


def _pooled(reruns: list[_Rerun], others: Iterable[Comparison]) -> list[_Rerun]:
    more = list(itertools.islice(others, (_ENOUGH_VALUES - 1) // max(each.result.size for each in reruns)))

    def again(name: str) -> Iterator[_Rerun]:
        return (
            x for each in more if name in each.present and each.is_paired(name) for x in _reruns(each, [name], bool)
        )

    return [replace(each, others=tuple(again(each.trial.tensor)), _changes={}) for each in reruns]


def _with_stored_weights(comparison: Comparison, numerics: Numerics, failing: list[_Rerun]) -> Numerics | None:
    """Detect coarsely stored weights.

    The error's size suggests the bits, and a scheme must then reproduce the error in half of the layers.
    """
    graph, first = comparison.graph, min(failing, key=lambda each: (each.deviation.size < _ENOUGH_VALUES, each.error))
    if not 0 < first.error < _COARSEST:
        return None

    @cache
    def bits(is_by_channel: bool) -> float:
        gauge = next(each for each in SCHEMES if each.is_integer and each.is_by_channel == is_by_channel)
        usual = norm(first.change(arithmetic.with_stored_weights(graph, gauge)))
        return gauge.bits - math.log2(norm(first.deviation) / usual or 1) if usual else math.inf

    likely = (
        each
        for each in SCHEMES
        if abs(each.bits - bits(each.is_by_channel or not each.is_integer)) < (1 if each.is_integer else 3)
        and each.bits >= _FEWEST_BITS
    )
    options = {way: each for each in likely for way in arithmetic.ways_to_store(graph, each)}
    for best in (tried := _worth_a_run(first, list(options))):
        if first.unexplained(best) < _LEFT**8:
            break
    else:
        best = min([arithmetic.TENSOR_FLOAT] * (first.error <= _GROSS) + tried, key=first.unexplained, default=OWN)
    shown = [each for each in failing if best in options and each.is_given_by(best, len(options))]
    if not shown or len(shown) < sum(each.deviation.size >= _ENOUGH_VALUES for each in failing) / 2:
        return None
    # A weight near a tie may have gone the other way, and a converter may spare some layers.
    scheme = options[best]
    coarser = (
        replace(INT8, name=f"{scheme.bits}-bit weights", weight_bits=scheme.bits) if scheme.bits < FP16.bits else None
    )
    # If the scheme explains only some layers, the tolerance is not widened, or a fault could pass in the others.
    precision, coarser = (TF32, coarser) if len(shown) > len(failing) / 2 else (numerics.precision, coarser or TF32)
    numerics = replace(numerics, precision=replace(precision, name=best.name), source=Source.RERUNS)
    return replace(numerics, arithmetic=best, coarser=coarser, has_stored_weights=True)


def _worth_a_run(rerun: _Rerun, options: list[Arithmetic]) -> list[Arithmetic]:
    """The options to try. On a large model, only those whose effect on the last products best matches the error."""
    trial, graph = rerun.trial, rerun.trial.graph
    affordable = max(int(_SCHEME_WORK / cost_of_running(survey(graph, trial.feeds), graph.layers)), _FEWEST_RUNS)
    places = [at for at, layer in enumerate(graph.layers) if _has_matrices(layer)]
    if affordable >= len(options) / 2 or rerun.result.size < _PROOF or len(places) < _TAIL:
        return options
    tail = graph.cut(graph.layers[places[-len(places) // _TAIL] :], graph.outputs).trimmed()
    feeds = run_unfused(graph, trial.feeds, tail.inputs, rerun.comparison.work)
    last = replace(rerun, trial=replace(trial, graph=tail, feeds=feeds), others=(), _changes={})
    agreements = {x: float(last.change(x) @ last.deviation) / (norm(last.change(x)) or 1) for x in options}
    return sorted(options, key=agreements.__getitem__, reverse=True)[:affordable]


def with_narrow_sums(comparison: Comparison, numerics: Numerics) -> Numerics:
    """Detect a device that accumulates in float16: its longest sums fail, with an error that has no pattern."""
    narrow = numerics.precision.with_narrow_sums()
    terms = {name: _longest_sum(comparison, name) for name in numerics.storage}
    longest = max(terms.values(), default=0)
    reruns = list(_reruns(comparison, [name for name in terms if terms[name] >= longest / 4]))
    patternless = [each for each in reruns if not (each.error and each.is_scaled())]
    shown = [each for each in patternless if not each.passes(numerics) and each.passes(numerics, narrow)]
    if len(shown) <= 0.75 * len(patternless):
        return numerics
    return (
        replace(numerics, precision=narrow) if len(shown) > 1 else replace(numerics, coarser=narrow)
    )  # A single failing layer may be a fault instead.


def _longest_sum(comparison: Comparison, name: str) -> int:
    if not any(map(multiplies, comparison.span(name))):
        return 0
    return max(summed_terms(comparison.trial(name)).values(), default=0)
