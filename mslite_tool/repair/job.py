"""From samples to a repair that is checked on others."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from mslite_tool.errors import InputError
from mslite_tool.graph import Graph
from mslite_tool.quantisation.error import ErrorSum, unpadded
from mslite_tool.quantisation.probabilities import probability_source
from mslite_tool.quantisation.simulation import Choices, Simulation
from mslite_tool.quantisation.study import Case, Study, of_usual_shapes
from mslite_tool.repair.search import GOOD, HELPS, Step, find_steps
from mslite_tool.runtime.executor import Executor, Options
from mslite_tool.runtime.work import Work

_HELD_OUT = 4  # one sample in so many is kept out of the search
_SHAPES = 5  # among the samples of the search: each must be planned for


@dataclass(frozen=True)
class Repair:
    simulation: Simulation
    steps: tuple[Step, ...]  # none if the model is good as it is, or if nothing helps
    before: float  # the outputs' error on the samples of the search
    floor: float  # and with every quantiser undone
    searched: int  # samples
    held_out: tuple[Case, ...]
    held_before: float | None  # the error on those; None if there are none
    held_after: float | None
    is_proved_on_file: bool = False  # the held-out figures are of the written model, and not of the simulation

    @property
    def choices(self) -> Choices:
        return self.simulation.as_is | {key: value for step in self.steps for key, value in step.choices.items()}

    @property
    def after(self) -> float:
        return (self.steps[-1].error if self.steps else None) or self.before

    @property
    def helps(self) -> bool:
        holds = (
            self.held_before is None or self.held_after is None or self.held_after < max(HELPS * self.held_before, GOOD)
        )
        return bool(self.steps) and holds


def repair(simulation: Simulation, cases: list[Case], max_float: float, whole_layers: bool, work: Work) -> Repair:
    """With `whole_layers`, only what a quantiser's list of layers to leave out can say is undone."""
    if not simulation.quantisers:
        raise InputError(
            f"{simulation.graph.path}: it has no quantiser that can be undone; give the quantised model first"
        )
    held = cases[_HELD_OUT - 1 :: _HELD_OUT]
    study = Study(
        simulation, of_usual_shapes([each for n, each in enumerate(cases, 1) if n % _HELD_OUT], _SHAPES), work
    )
    with np.errstate(all="ignore"):
        (before, steady), (floor, _) = study.both_errors([simulation.as_is, {}])
        can_gain = before > GOOD and floor < HELPS * before
        steps = find_steps(study, steady, max_float, whole_layers or bool(simulation.dynamic)) if can_gain else []
        return Repair(simulation, tuple(steps), before, floor, len(study.cases), tuple(held), None, None)


def checked(found: Repair, written: Graph | None, work: Work) -> Repair:
    """With the errors on the held-out samples: of the written model, or else of the simulation."""
    if not (held := found.held_out) or not found.steps:
        return found
    with np.errstate(all="ignore"):
        if written:
            before, after = (_measured(each, held, work) for each in (found.simulation.graph, written))
        else:
            before, after = Study(found.simulation, held, work).errors([found.simulation.as_is, found.choices])
    return replace(found, held_before=before, held_after=after, is_proved_on_file=bool(written))


def _measured(graph: Graph, cases: tuple[Case, ...], work: Work) -> float:
    """The error of a real model, on our executor."""
    executor = Executor(graph, options=Options(work.threads))
    sums = {name: ErrorSum(bool(probability_source(graph, name))) for name in cases[0].right}
    for index, case in enumerate(cases):
        work.report("running the repaired model", index, len(cases))
        values = executor.run(case.sample.values, work.cancel)
        for name, right in case.right.items():
            ours = graph.tensors[name].real(np.asarray(values[name]))
            sums[name].add(unpadded(case.sample, ours), unpadded(case.sample, right))
    return max(each.error for each in sums.values())
