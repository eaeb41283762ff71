"""A quantised model and its float twin, made ready for experiments on the quantisers."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from mslite_tool.backends.other_model import OtherModel
from mslite_tool.diagnosis.align.constants import Constants
from mslite_tool.diagnosis.comparison import Comparison
from mslite_tool.diagnosis.comparisons import Comparisons
from mslite_tool.diagnosis.experiments.simulation import Simulation
from mslite_tool.diagnosis.experiments.study import Case, Study, of_usual_shapes, unbatched
from mslite_tool.diagnosis.outputs.rows import is_index
from mslite_tool.errors import ModelError
from mslite_tool.graph import is_float
from mslite_tool.ops import Trait, downstream_of
from mslite_tool.quantisation.floating import quantised_activations
from mslite_tool.quantisation.levels import quantised_form, reads_values

_STUDIED = 8  # This many samples are studied, spread from the worst to the best.
_SHAPES = 3  # They may have at most this many shapes, since each needs its own plan.
_ROWS = 16  # At most this many rows are drawn from batches.


def measured_tensors(comparison: Comparison) -> dict[str, str]:
    """The outputs of real numbers; and for classes and detected boxes, the last paired scores that they come from.

    Each is named as the model goes on with it, after any quantiser, and maps to its name among the pairs.
    """
    graph, found = comparison.graph, dict[str, str]()
    by_chance = downstream_of(graph, Trait.RANDOM)
    listed = downstream_of(graph, Trait.SELECTS) if comparison.detections else set()
    wanted = [name for name in graph.outputs if name in comparison.pairs and name not in by_chance]
    if written := comparison.sample.written:
        wanted = [name for name in wanted if name == written.logits]
    seen = set(wanted)
    for name in wanted:  # grows while it is read
        if comparison.is_paired(name) and name not in listed and not is_index(comparison, name):
            found[name if name in graph.outputs else quantised_form(graph, name)] = name
        elif layer := graph.producers.get(name):
            sources = [each for each in layer.reads if each not in seen and reads_values(layer, each)]
            wanted += [each for each in sources if each in graph.producers and not graph.is_constant(each)]
            seen.update(sources)
    return found


def cases_of(comparisons: Comparisons, measured: Mapping[str, str], indices: Iterable[int]) -> list[Case]:
    """A case for each sample, except those on which the reference's tensors do not fit ours."""
    first, indices, cases = comparisons.first, list(indices), list[Case]()
    compared = comparisons.outputs if set(first.graph.outputs).issuperset(measured) else comparisons.whole
    for done, each in enumerate(map(compared, indices)):
        first.work.report("running the float model", done, len(indices))
        if all(map(each.is_paired, measured.values())):
            cases.append(Case(each.sample, {name: each.target(paired).copy() for name, paired in measured.items()}))
    return cases


def study_of_twins(comparisons: Comparisons, examined: Comparison, furthest_first: Sequence[int]) -> Study | None:
    """A study of the model's quantisers, or of the reference's if only it has ranges. None if none can be undone."""
    indices = [
        furthest_first[at] for at in np.unique(np.linspace(0, len(furthest_first) - 1, _STUDIED).round().astype(int))
    ]
    reference, work = comparisons.reference, examined.work
    try:
        if (
            isinstance(reference, OtherModel)
            and not quantised_activations(examined.graph)
            and quantised_activations(reference.other)
        ):
            simulation = Simulation(Constants(reference.other, lambda: examined.graph), (), work)
            samples = [reference.converted(comparisons.samples[index]) for index in indices]
            runs = ({name: np.asarray(x) for name, x in simulation.outputs(each, {}).items()} for each in samples)
            reals = ({name: run[name] for name in reference.other.outputs if is_float(run[name].dtype)} for run in runs)
            cases = list(map(Case, samples, reals))
        else:
            simulation = Simulation(examined.constants, measured := measured_tensors(examined), work)
            cases = cases_of(comparisons, measured, indices)
        if not (cases and cases[0].right and simulation.quantisers):
            return None
        return Study(simulation, of_usual_shapes(unbatched(simulation, cases, _ROWS), _SHAPES), work)
    except ModelError:  # such as a layer that has no float form
        return None
