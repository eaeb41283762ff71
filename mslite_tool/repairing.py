"""A repair of a session's model, from its samples to the files that are written."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

import numpy as np

from mslite_tool.backends.other_model import OtherModel
from mslite_tool.diagnosis.comparisons import Comparisons
from mslite_tool.diagnosis.experiments.simulation import Form, Simulation
from mslite_tool.diagnosis.experiments.study import Study, unbatched
from mslite_tool.diagnosis.generation import written_texts
from mslite_tool.diagnosis.twins import cases_of, measured_tensors
from mslite_tool.errors import InputError, ModelError
from mslite_tool.graph import Format, Graph
from mslite_tool.importers import read_model
from mslite_tool.remedies import recipes
from mslite_tool.remedies.costs import Costs
from mslite_tool.remedies.job import Outcome, Repair, checked, repair
from mslite_tool.remedies.judge import Judge
from mslite_tool.remedies.means import Means, Rule
from mslite_tool.remedies.recipes.order import Order
from mslite_tool.remedies.tools import Tool
from mslite_tool.runtime.work import Work
from mslite_tool.session import Session
from mslite_tool.tensorio.writing import atomic_file, write_text
from mslite_tool.text import some

if TYPE_CHECKING:
    from mslite_tool.remedies.onnx_file import OnnxFile

_MOST_SAMPLES = 64  # spread over all; the search runs each of them dozens of times


@dataclass(frozen=True)
class Wanted:
    max_float: float
    output: Path | None = None
    recipe: Path | None = None
    tool: Tool | None = None


def study_of(session: Session, work: Work) -> Study:
    """The model's quantisers, with its samples and the float model's results for them."""
    return _study(_comparisons(session, work), work)


def repair_session(session: Session, wanted: Wanted, work: Work) -> tuple[Repair, list[str]]:
    """The repair, and warnings for the user."""
    graph = session.graph
    is_writable = _is_writable(graph)
    if wanted.output and not is_writable:
        raise InputError(
            "--output writes ONNX models in QDQ form or with dynamic quantisation; for this one, use --recipe"
        )
    if wanted.recipe:
        recipes.check_request(graph.format, _float_model(session).other, wanted.tool)
    comparisons = _comparisons(session, work)
    study = _study(comparisons, work)
    costs = Costs(study)
    tool = recipes.tool_for(graph.format, costs.schemes, wanted.tool) if wanted.recipe else None
    is_recipe = bool(tool) or not is_writable
    file = _onnx_file(study.simulation) if wanted.output or not is_recipe else None
    rules: list[Rule] = [partial(recipes.can_ask, graph)] if is_recipe else []
    means = Means(wanted.max_float, is_recipe, (*rules, file.can_write) if file else tuple(rules))
    if file and wanted.output:
        file.check_size()  # before the long search
    settings = session.request.settings
    is_judged = settings.metric or session.request.labels or settings.limits.max_drop is not None
    judge = Judge(comparisons, settings, session.labels) if is_judged else None
    found = repair(study.simulation, study.cases, costs, means, work, judge)
    if file and wanted.output and found.is_written:
        found = _write_checked(wanted.output, file.repaired(found.choices), found, work)
    else:
        found = checked(found, None, work)
    warnings = list(_warnings(found, costs, file))
    if tool and wanted.recipe and found.is_written:
        text, remarks = recipes.recipe(tool, Order(comparisons.first, study.simulation, costs.schemes, found.steps))
        write_text(wanted.recipe, text)
        warnings += remarks
    return found, warnings


def _write_checked(path: Path, content: bytes, found: Repair, work: Work) -> Repair:
    """The model reaches `path` only after a copy of it has been read back and run."""
    with TemporaryDirectory() as folder:
        with atomic_file(copy := Path(folder, "repaired.onnx")) as file:
            file.write(content)
        try:
            found = checked(found, read_model(copy), work)
        except ModelError as error:
            cause = str(error).removeprefix(f"{copy}: ")
            raise ModelError(f"the repaired model does not run, so {path} was not written: {cause}") from error
    with atomic_file(path) as file:
        file.write(content)
    return found


def _is_writable(graph: Graph) -> bool:
    if graph.format is not Format.ONNX:
        return False
    from mslite_tool.remedies.onnx_file import is_writable  # onnx is slow to import, and other formats do without it

    return is_writable(graph)


def _onnx_file(simulation: Simulation) -> OnnxFile:
    from mslite_tool.remedies.onnx_file import OnnxFile

    return OnnxFile(simulation)


def _float_model(session: Session) -> OtherModel:
    if not isinstance(session.reference, OtherModel):
        raise InputError(f"{session.request.reference}: FLOAT must be a model")
    return session.reference


def _comparisons(session: Session, work: Work) -> Comparisons:
    graph, samples, source, settings = session.graph, session.samples, _float_model(session), session.request.settings
    if settings.generate:
        samples = samples.only(*written_texts(graph, samples, source, settings.generate, work))
    return Comparisons(graph, samples, source, settings, work)


def _study(comparisons: Comparisons, work: Work) -> Study:
    first, measured = comparisons.first, measured_tensors(comparisons.first)
    if not measured:
        raise InputError("the two models share no output of real numbers to measure the error on")
    simulation = Simulation(first.constants, measured, work)
    if not simulation.quantisers:
        raise InputError(f"{first.graph.path}: it has no quantiser that can be undone; give the quantised model first")
    # Drawn at random, since a folder's samples may be sorted by class.
    indices = np.random.default_rng(0).permutation(len(comparisons.samples))[:_MOST_SAMPLES].tolist()
    if len(cases := cases_of(comparisons, measured, indices)) < len(indices):
        raise InputError("the two models' outputs differ in shape on some samples; calibration-diff shows which")
    if random := next((each.sample.random for each in cases if each.sample.random), None):
        raise InputError(f"repair needs real samples, and no --input gives {some(random)}")
    return Study(simulation, unbatched(simulation, cases, _MOST_SAMPLES), work)


def _warnings(found: Repair, costs: Costs, file: OnnxFile | None) -> Iterator[str]:
    """What the errors leave out, and what the search could not try."""
    simulation = found.simulation
    if layers := costs.requantised({each for each, setting in found.choices.items() if setting is Form.FLOAT}):
        yield (
            f"ONNX Runtime's default session quantises the float weights of {some((x.name for x in layers), 3)}, which "
            "lie between two quantisers. The errors here are without that."
        )
    if found.outcome is Outcome.GOOD:
        return
    if strange := [each.layer.name for each in simulation.weights if each.constants[0].exact is None]:
        yield (
            f"The weights of {some(strange, 3)} stay as they are, since none of the float model's were found to match. "
            "If that has batch norms, give the form of it that was quantised, in which they are folded."
        )
    if file and not file.has_axis and not simulation.dynamic and any(x.can_split for x in simulation.weights):
        yield "A weight scale for each channel needs opset 13, so that was not tried. Convert the models to it."
