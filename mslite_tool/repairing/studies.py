"""A session's model, made ready for the experiments of a repair."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from mslite_tool.backends.other_model import OtherModel
from mslite_tool.diagnosis.comparisons import Comparisons
from mslite_tool.diagnosis.cost import SECOND
from mslite_tool.diagnosis.experiments.simulation import Simulation
from mslite_tool.diagnosis.experiments.study import Case, Study, unbatched
from mslite_tool.diagnosis.generation import written_texts
from mslite_tool.diagnosis.twins import cases_of, measured_tensors
from mslite_tool.errors import InputError
from mslite_tool.graph import Graph
from mslite_tool.quantisation.floating import quantised_activations
from mslite_tool.quantisation.probabilities import logits_behind
from mslite_tool.remedies.float16 import is_float16
from mslite_tool.runtime.trace import arrays
from mslite_tool.runtime.work import Work
from mslite_tool.session import Session
from mslite_tool.text import some

_MOST_SEARCHED = 64  # samples; the search runs each of them dozens of times
_MOST_CHECKED, _MOST_BYTES = 2000, 1 << 29
_CHECKING = 20 * SECOND  # for one run of them all; each is run about six times
_ODD, _MOST_ODD = 2, 4  # times the usual error or span; samples of each kind


def float_model(session: Session) -> OtherModel:
    if not isinstance(session.reference, OtherModel):
        raise InputError(f"{session.request.reference}: FLOAT must be a model")
    if (
        quantised_activations(source := session.reference.other)
        or _weight_bits(source) <= _weight_bits(session.graph) < 32
    ):
        hint = "give the quantised model first, and then the float model that it was made from"
        raise InputError(f"{source.path} is quantised; {hint}")
    return session.reference


def _weight_bits(graph: Graph) -> int:
    quants = ((each.quant, each.dtype) for each in graph.tensors.values())
    return min((quant.bits or 8 * dtype.itemsize for quant, dtype in quants if quant and dtype), default=32)


def comparisons_of(session: Session, work: Work) -> Comparisons:
    graph, samples, source, settings = session.graph, session.samples, float_model(session), session.request.settings
    if settings.generate:
        samples = samples.only(*written_texts(graph, samples, source, settings.generate, work))
    return Comparisons(graph, samples, source, settings, work)


class Drawn(NamedTuple):
    study: Study  # of the samples for the search
    spare: Sequence[Case]  # the others, which only check its result
    is_partial: bool  # some are in neither


def draw(comparisons: Comparisons, work: Work) -> Drawn:
    first, measured = comparisons.first, measured_tensors(comparisons.first)
    if not measured:
        raise InputError("the two models share no output of real numbers to measure the error on")
    logits = logits_behind(first.graph, measured)
    simulation = Simulation(first.constants, [*measured, *logits], work)
    if not simulation.quantisers and not is_float16(first.graph):
        lack = "it has no quantiser that can be undone, and no float16"
        raise InputError(f"{first.graph.path}: {lack}; give the quantised model first, or --precision fp16")
    # At random, since a folder's samples may be sorted by class.
    indices = np.random.default_rng(0).permutation(len(comparisons.samples)).tolist()
    taken = indices[: _affordable(Study(simulation, _cases(comparisons, measured, indices[:1]), work))]
    rows = unbatched(simulation, _cases(comparisons, measured, taken), _MOST_CHECKED + 1)
    kept = rows[: _affordable(Study(simulation, rows[:1], work))]
    # A copy of a sample must not count as held out.
    distinct = list({tuple(x.tobytes() for x in each.right.values()): each for each in kept}.values())
    cases = _odd_ones_first(Study(simulation, distinct, work)) if len(distinct) > _MOST_SEARCHED else distinct
    study = Study(simulation, cases[:_MOST_SEARCHED], work)
    runs = zip(study.cases, study.runs(logits, "running the float model"), strict=True) if logits else ()
    study = study.of([replace(case, logits=arrays(run)) for case, run in runs] or study.cases)
    return Drawn(study, cases[_MOST_SEARCHED:], len(taken) < len(indices) or len(kept) < len(rows))


def _cases(comparisons: Comparisons, measured: Mapping[str, str], indices: Sequence[int]) -> list[Case]:
    if len(cases := cases_of(comparisons, measured, indices)) < len(indices):
        raise InputError("the two models' outputs differ in shape on some samples; calibration-diff shows which")
    if random := next((each.sample.random for each in cases if each.sample.random), None):
        raise InputError(f"repair needs real samples, and no --input gives {some(random)}")
    for each in cases:
        if lost := [name for name, x in arrays(each.sample.values).items() if x.dtype == "f2" and np.isinf(x).any()]:
            raise InputError(
                f"{each.sample.name} is beyond the float16 of input {lost[0]!r}; convert with float32 inputs"
            )
    if spoilt := [each.sample.name for each in cases if any(np.isnan(x).any() for x in each.right.values())]:
        raise InputError(f"the float model gives NaN for {some(spoilt, 3)}; take those samples out")
    return cases


def _affordable(study: Study) -> int:
    """How many cases like its first."""
    size = sum(x.nbytes for x in (*arrays(study.cases[0].sample.values).values(), *study.cases[0].right.values()))
    return int(np.clip(min(_CHECKING / study.run_cost, _MOST_BYTES / max(size, 1)), _MOST_SEARCHED, _MOST_CHECKED))


def _odd_ones_first(study: Study) -> list[Case]:
    """Rare samples decide how wide a range must be, and may alone show a fault. A random draw would miss them."""
    with np.errstate(all="ignore"):
        leaders = [[at for at in np.argsort(-each)[:_MOST_ODD] if each[at] > _ODD] for each in study.oddities()]
    odd = (at for pair in zip_longest(*leaders) for at in pair if at is not None)
    return [study.cases[at] for at in dict.fromkeys((*odd, *range(len(study.cases))))]
