"""A session's model, made ready for the experiments of a repair."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from mslite_tool.backends.other_model import OtherModel
from mslite_tool.diagnosis.comparisons import Comparisons
from mslite_tool.diagnosis.experiments.simulation import Simulation
from mslite_tool.diagnosis.experiments.study import Study, unbatched
from mslite_tool.diagnosis.generation import written_texts
from mslite_tool.diagnosis.twins import cases_of, measured_tensors
from mslite_tool.errors import InputError
from mslite_tool.quantisation.probabilities import logits_behind
from mslite_tool.remedies.float16 import is_float16
from mslite_tool.runtime.trace import arrays
from mslite_tool.runtime.work import Work
from mslite_tool.session import Session
from mslite_tool.text import some

_MOST_SAMPLES = 64  # spread over all; the search runs each of them dozens of times


def study_of(session: Session, work: Work) -> Study:
    """The model's quantisers, with its samples and the float model's results for them."""
    return study_from(comparisons_of(session, work), work)


def float_model(session: Session) -> OtherModel:
    if not isinstance(session.reference, OtherModel):
        raise InputError(f"{session.request.reference}: FLOAT must be a model")
    return session.reference


def comparisons_of(session: Session, work: Work) -> Comparisons:
    graph, samples, source, settings = session.graph, session.samples, float_model(session), session.request.settings
    if settings.generate:
        samples = samples.only(*written_texts(graph, samples, source, settings.generate, work))
    return Comparisons(graph, samples, source, settings, work)


def study_from(comparisons: Comparisons, work: Work) -> Study:
    first, measured = comparisons.first, measured_tensors(comparisons.first)
    if not measured:
        raise InputError("the two models share no output of real numbers to measure the error on")
    logits = logits_behind(first.graph, measured)
    simulation = Simulation(first.constants, [*measured, *logits], work)
    if not simulation.quantisers and not is_float16(first.graph):
        lack = "it has no quantiser that can be undone, and no float16"
        raise InputError(f"{first.graph.path}: {lack}; give the quantised model first")
    # Drawn at random, since a folder's samples may be sorted by class.
    indices = np.random.default_rng(0).permutation(len(comparisons.samples))[:_MOST_SAMPLES].tolist()
    if len(cases := cases_of(comparisons, measured, indices)) < len(indices):
        raise InputError("the two models' outputs differ in shape on some samples; calibration-diff shows which")
    if random := next((each.sample.random for each in cases if each.sample.random), None):
        raise InputError(f"repair needs real samples, and no --input gives {some(random)}")
    if spoilt := [each.sample.name for each in cases if any(np.isnan(x).any() for x in each.right.values())]:
        raise InputError(f"the float model gives NaN for {some(spoilt, 3)}; take those samples out")
    # A copy of a sample must not count as held out.
    distinct = {
        tuple(x.tobytes() for x in each.right.values()): each for each in unbatched(simulation, cases, _MOST_SAMPLES)
    }
    study = Study(simulation, list(distinct.values()), work)
    runs = zip(study.cases, study.runs(logits, "running the float model"), strict=True) if logits else ()
    return study.of([replace(case, logits=arrays(run)) for case, run in runs] or study.cases)
