"""The task's metric, for the model as it is and for each attempt to repair it."""

from __future__ import annotations

from collections.abc import Callable, Mapping

import numpy as np

from mslite_tool.diagnosis.comparisons import Comparisons
from mslite_tool.diagnosis.experiments.simulation import Choices, Simulation
from mslite_tool.diagnosis.outputs import measure_results
from mslite_tool.diagnosis.outputs.purpose import reference_outputs
from mslite_tool.diagnosis.outputs.scoring import Score, ScoreTally
from mslite_tool.diagnosis.settings import Settings
from mslite_tool.errors import InputError
from mslite_tool.graph import Array, Graph
from mslite_tool.runtime.executor import Executor, Options
from mslite_tool.runtime.trace import arrays
from mslite_tool.tensorio.feeds import Sample
from mslite_tool.tensorio.labels import Labels

_BLIND = "The float model scores no better than its own results in shuffled order."
_MOST_SAMPLES = 256  # At most this many samples are used, since each is run for every candidate repair.


class Judge:
    def __init__(self, comparisons: Comparisons, settings: Settings, labels: Labels | None, model: Graph) -> None:
        """`model` is the one that is to be repaired, in the form in which a device runs it."""
        results, self._work = (
            measure_results(comparisons.all_outputs(), labels, settings.metric),
            comparisons.first.work,
        )
        if (found := results.task.as_score) is None or found.is_blind:
            why = _BLIND if found else "Give --metric, --labels, or a folder for each class."
            raise InputError(f"repair has no task metric to go by. {results.task.note or why}")
        self._graph = comparisons.first.graph
        self._metric, self._samples, count = found.metric, comparisons.samples, len(comparisons.samples)
        self._indices, values = list(range(count)), found.labels
        if count > _MOST_SAMPLES and len(values) in (0, count):
            self._indices = sorted(np.random.default_rng(0).permutation(count)[:_MOST_SAMPLES].tolist())
            values = [values[index] for index in self._indices if values]
        self._labels, self._are_batches = Labels((), given=values) if values else None, results.rows > count
        self._right = [reference_outputs(comparisons.outputs(index)) for index in self._indices]
        self.before = self.of_model(model)
        self.is_users_limit = settings.limits.max_drop is not None
        self.limit = found.usual_limit if settings.limits.max_drop is None else settings.limits.max_drop

    def accepts(self, score: Score) -> bool:
        return score.drop <= self.limit + 1e-12

    def of_model(self, model: Graph) -> Score:
        executor = Executor(model, None, Options(self._work.threads))

        def run(sample: Sample) -> dict[str, Array]:
            values = arrays(executor.run(sample.fed_to(model, self._graph), self._work.cancel))
            return {name: model.tensors[name].real(each) for name, each in values.items()}

        return self._score(run)

    def of_choices(self, simulation: Simulation, choices: Choices) -> Score:
        return self._score(lambda sample: arrays(simulation.outputs(sample, choices)))

    def _score(self, run: Callable[[Sample], Mapping[str, Array]]) -> Score:
        tally = ScoreTally([self._metric], self._labels)
        for done, (index, right) in enumerate(zip(self._indices, self._right, strict=True)):
            self._work.report(f"measuring {self._metric.name}", done, len(self._indices))
            values = run(sample := self._samples[index])
            tally.add(sample, {name: values[name] for name in right}, right)
        return tally.score(self._are_batches)
