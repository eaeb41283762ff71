"""What the experiments on one fault share: its span, ready to be rerun with changes, and a measure of the results."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from mslite_tool.diagnosis.causes.depth import Depth
from mslite_tool.diagnosis.causes.peers import Peers
from mslite_tool.diagnosis.comparison import Comparison, Trial
from mslite_tool.diagnosis.cost import Budget, cost_of_planning, cost_of_running
from mslite_tool.diagnosis.experiments.engine import Edit, Engine
from mslite_tool.diagnosis.layers import Culprit
from mslite_tool.diagnosis.metrics import absolute_error, measure, norm
from mslite_tool.diagnosis.rounding import OWN, Judge, Numerics, in_float, requantisations, unrounded
from mslite_tool.diagnosis.rounding.storage import storage_of
from mslite_tool.errors import BAD_DATA, Error
from mslite_tool.files import release_mapped_pages
from mslite_tool.graph import Array, Graph, Layer, Node, Value, is_float
from mslite_tool.quantisation.floating import floated
from mslite_tool.quantisation.probabilities import log_odds, probability_source
from mslite_tool.runtime.executor import Options
from mslite_tool.runtime.survey import Survey, survey
from mslite_tool.runtime.trace import Reals, trace

FEWEST = 8  # A fitted number or a pattern must account for at least this many values.
# The engine avoids keeping a tensor that is over _BULKY times the median size and over _SMALL bytes.
_BULKY, _SMALL = 3, 1 << 20


class Experiment:
    """Against a float twin the span runs without its quantisers, whose noise would blur every experiment."""

    def __init__(
        self, comparison: Comparison, numerics: Numerics, culprit: Culprit, peers: Peers, like: Experiment | None = None
    ) -> None:
        """With `like`, this experiment shares the other's node objects, so that one edit applies to both."""
        name, is_unrounded = culprit.check.name, culprit.check.is_unrounded
        # If the shapes differ, the model's result counts as zeros, and an edit must give the reference's shape too.
        self.is_misshapen = not comparison.is_paired(name)
        if self.is_misshapen:
            comparison = comparison.in_their_shape(name)
            numerics = replace(numerics, storage={**numerics.storage, name: storage_of(comparison, name)})
        self.comparison, self.numerics, self.culprit, self.peers = comparison, numerics, culprit, peers
        self.budget, self._others = Budget(math.inf), dict[int, "Experiment | None"]()
        # Edits are applied to this trial.
        source = unrounded(comparison, name) if is_unrounded else comparison.trial(name)
        self.source: Trial = (source := source.with_graph(like.source.graph) if like else source)
        self.tensor, self.trial = name, source if is_unrounded else numerics.computed(source)
        self._forms: list[Callable[[Graph], Graph]] = [numerics.arithmetic.apply]
        if numerics.hidden is not None and source.graph.layers and not is_unrounded:
            self.trial = in_float(comparison, source, numerics.hidden)
            self._forms = [partial(floated, bounds=numerics.hidden)]
        elif not numerics.is_twin and not numerics.exact_ops and numerics.arithmetic is OWN:
            self._forms += (each.apply for each in requantisations(source.graph))
        self._costs: dict[Graph, tuple[float, float]] = {}  # of running each stage, and of planning it
        self._engines: dict[int, tuple[Engine, Mapping[str, Value]]] = {}
        is_plain = self.trial.graph is source.graph and not (like or is_unrounded) and comparison.starts_afresh(source)
        self._is_plain, has_run = is_plain, is_plain or self.is_misshapen or not source.graph.layers
        result = comparison.plain(name) if has_run else comparison.run(self.trial)
        self.judge = Judge(comparison, numerics, self.trial, result)
        if is_unrounded:
            self.judge.narrow_to_our_range()
        self.result, self.expected = self.judge.comparable(result), self.judge.expected
        self._softmax = probability_source(source.graph, self.tensor) if _are_probabilities(self.expected) else None
        self.error = self.error_of(self.result)

    def on(self, index: int) -> Experiment | None:
        """The same span on another sample; None if the reference does not show it there."""
        if index not in self._others:
            self._others[index] = None
            with suppress(Error):  # the reference's values may not suit the layers
                other, name = self.peers.whole(index), self.tensor
                other = other.without([x for x in other.pairs if x != name and not self.comparison.is_paired(x)])
                if name in other.present and other.span(name) == self.culprit.check.span:
                    self._others[index] = Experiment(other, self.numerics, self.culprit, self.peers, self)
        return self._others[index]

    @property
    def arithmetics(self) -> int:
        """The number of arithmetics that the reference may have used. Index 0 is the likeliest."""
        return len(self._forms)

    @property
    def own_inputs(self) -> list[str]:
        """The model's inputs that the span reads, and that the reference may have had in another form."""
        comparison = self.comparison
        names = (name for name in self.source.feeds if name in comparison.graph.inputs and name in comparison.ours)
        return [name for name in names if name == self.tensor or not comparison.is_paired(name)]

    def nodes_of(self, layer: Layer) -> tuple[Node, ...]:
        """The layer's nodes in the graph that edits are applied to."""
        return self._layers.get(layer.name, layer).nodes

    @cached_property
    def _layers(self) -> dict[str, Layer]:
        return {layer.name: layer for layer in self.source.graph.layers}

    @cached_property
    def survey(self) -> Survey:
        return survey(self.source.graph, self.source.feeds)

    @cached_property
    def values(self) -> Mapping[str, Array]:
        """Every real tensor of the span."""
        comparison, graph = self.comparison, self.trial.graph
        if not self._is_plain or self.is_misshapen:
            return self.traced(graph)
        others = set(comparison.ours).difference(graph.inputs, graph.layer_outputs)
        return Reals(graph, comparison.ours.without(others))

    def traced(self, graph: Graph) -> Mapping[str, Array]:
        return Reals(graph, trace(graph, self.trial.feeds, self.comparison.work))

    def predict(self, edit: Edit, arithmetic: int = 0) -> Array | None:
        """What the reference would hold if the edit were the cause; None if the edit is impossible."""
        if not edit.nodes and not edit.inputs and not arithmetic:
            result: Array | None = self.result
        elif self._depth.rules_out(edit):
            return None
        else:
            result = self._rerun(edit, arithmetic)
            if result is not None and result.shape == self.result.shape and self._depth.wants(edit):
                self._depth.learn(self.change_in(result))
        if result is not None and edit.after:
            try:
                result = edit.after(result)
            except BAD_DATA:  # it was made for a result of another shape
                return None
            self.budget.left -= 100 * result.size
        if result is not None and self.is_misshapen and result.squeeze().shape == self.result.squeeze().shape:
            result = result.reshape(self.result.shape)
        if result is None or result.shape != self.result.shape:
            return None
        # The reference's boxes have been put in our order, and a true cause lists them in the reference's.
        options = (result, listed) if (listed := self.comparison.reordered(self.tensor, result)) is not result else ()
        return self.judge.comparable(min(options, key=self.error_of, default=result))

    def accepts(self, result: Array, edit: Edit | None = None) -> bool:
        """Whether rounding explains the error that is left. An edited model has a noise of its own."""
        if (
            edit and self.judge.is_chaotic and self.freedom < 4 * FEWEST
        ):  # among few values, that much noise would fit anything
            return measure(result, self.expected).max_abs <= 1.001 * self.judge.step
        if edit is None or not self.source.graph.layers:
            return self.judge.accepts(result)
        graph = self._forms[0](edit.applied(self.source.graph)) if edit.nodes else self.trial.graph
        trial = replace(self.trial, graph=_of_any_shape(graph), feeds={**self.trial.feeds, **self._feeds(edit)})
        judge = Judge(self.comparison, self.numerics, trial, result, after=edit.after)
        judge.narrow_to(self.judge.levels)
        return judge.accepts(result)

    def error_of(self, result: Array) -> float:
        """The L2 distance from the reference.

        Probabilities are compared as log-odds, or saturated ones would all match.
        """
        error = absolute_error(self.seen(result), self._expected_seen)
        return math.inf if np.isinf(error).any() else norm(error)

    @cached_property
    def floor(self) -> float:
        """Errors below this differ only by how floats were rounded."""
        return 0.0 if self.judge.step else self.judge.precision.unit * norm(self._expected_seen) / 4

    def change_in(self, result: Array) -> Array:
        """The flat difference from the unedited result. It is zero where either is not finite, as under a mask."""
        change = np.subtract(self.seen(result), self.seen(self.result), dtype=np.float64).ravel()
        return np.nan_to_num(change, nan=0, posinf=0, neginf=0)

    def residual(self, result: Array) -> float:
        return measure(result, self.expected).relative_l2

    @cached_property
    def freedom(self) -> int:
        """The degrees of freedom of the reference's values: how many of them could have come out otherwise."""
        telling = self.telling
        return int(telling.sum()) - bool(self._softmax and self._softmax.op == "softmax" and telling.all())

    @property
    def can_fit(self) -> bool:
        """Whether there are enough values to solve for a number.

        Noisy layers need more, as different gains fit alike.
        """
        is_noisy = self.judge.is_chaotic or self.judge.precision.integer_bits
        if is_noisy:
            return self.freedom >= 4 * FEWEST
        return self.freedom >= (1 if len(self.peers.failing(self.comparison.sample)) > 1 else FEWEST)

    @cached_property
    def grain(self) -> float:
        """The typical spacing of the values that a `telling` element can take, in the units of `error_of`."""
        values = self.expected[self.telling].astype(np.float64)
        gaps = self.judge.step + self.judge.precision.unit * np.abs(values) + (not is_float(self.expected.dtype))
        seen = np.abs(self.seen(values + gaps / 2) - self.seen(values - gaps / 2))
        logits = self.source.graph.tensors[self._softmax.inputs[0]].quant if self._softmax else None
        floor = logits.scales[0] if logits and not self.trial.is_floated else 0.0
        return float(np.sqrt(np.mean(np.maximum(seen, floor) ** 2))) if values.size else 0.0

    @cached_property
    def telling(self) -> Array:
        """A mask of the reference's informative values: those that are finite, unsaturated, and not 0 or ±1."""
        values, levels = self.expected, self.judge.levels
        inside = (values > levels.low + levels.step / 2) & (values < levels.high - levels.step / 2)
        return inside & np.isfinite(values) & (values != 0) & (np.abs(values) != 1)

    @cached_property
    def _depth(self) -> Depth:
        return Depth(self.source.graph, self.change_in(self.expected) * (not self.is_misshapen))

    @cached_property
    def _expected_seen(self) -> Array:
        return self.seen(self.expected)

    def seen(self, values: Array) -> Array:
        return log_odds(values, self.judge.step + self.judge.precision.underflow) if self._softmax else values

    def _feeds(self, edit: Edit) -> dict[str, Value]:
        tensors, feeds = self.trial.graph.tensors, self.trial.feeds
        reals = ((name, real) for name, real in edit.inputs.items() if name in feeds)
        return {name: tensors[name].stored(real, np.asarray(feeds[name]).dtype) for name, real in reals}

    def _rerun(self, edit: Edit, arithmetic: int) -> Array | None:
        if arithmetic not in self._engines:
            work = self.comparison.work
            graph, options = _of_any_shape(self.source.graph), Options(work.threads, fuse=False)
            sizes = {name: x.nbytes for name, x in self.survey.operands.items() if not graph.is_constant(name)}
            limit = max(_BULKY * np.median(list(sizes.values()) or 0), _SMALL)
            bulky = {name for name, size in sizes.items() if size > limit}
            engine = Engine(graph, self._forms[arithmetic], options, work, bulky=bulky)
            self._engines[arithmetic] = engine, engine.run(self.trial.feeds)
            release_mapped_pages()  # the plans have the weights now
            # Every family uses arithmetic 0, so none is charged for it.
            for stage in engine.stages if arithmetic else ():
                self._charge(stage, is_planned=True)
        engine, known = self._engines[arithmetic]
        self.comparison.work.report("testing explanations", 0, 0)
        try:
            result = engine.run(self._feeds(edit), [edit], known, self._charge)[self.tensor]
        except Error:
            return None
        return self.trial.graph.tensors[self.tensor].real(result) if isinstance(result, np.ndarray) else None

    def _charge(self, stage: Graph, is_planned: bool) -> None:
        if stage not in self._costs:
            self._costs[stage] = cost_of_running(self.survey, stage.layers), cost_of_planning(self.survey, stage.layers)
        self.budget.left -= self._costs[stage][0] + is_planned * self._costs[stage][1]


def _of_any_shape(graph: Graph) -> Graph:
    """An edit may change the shapes that the file declares."""
    free = {name: replace(each, shape=None) for name, each in graph.tensors.items() if each.data is None}
    return replace(graph, tensors={**graph.tensors, **free})


def _are_probabilities(values: Array) -> bool:
    return bool(values.size and values.min() >= 0 and values.max() <= 1.01)
