"""A repair of a session's model, from its samples to the files that are written."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mslite_tool.backends.other_model import OtherModel
from mslite_tool.diagnosis.numerics import hidden_bounds
from mslite_tool.diagnosis.pipeline import Comparisons
from mslite_tool.diagnosis.results import measure_results
from mslite_tool.errors import InputError
from mslite_tool.graph import Format
from mslite_tool.importers import read_model
from mslite_tool.quantisation.levels import Levels
from mslite_tool.quantisation.simulation import Form, Simulation
from mslite_tool.quantisation.study import Case
from mslite_tool.repair import recipes
from mslite_tool.repair.job import Repair, checked, repair
from mslite_tool.repair.tools import Tool
from mslite_tool.runtime.work import Work
from mslite_tool.session import Session
from mslite_tool.tensorio.writing import atomic_file, write_text
from mslite_tool.text import plural, some

_MOST_SAMPLES = 64  # spread over all; the search runs each of them dozens of times


@dataclass(frozen=True)
class Wanted:
    max_float: float
    output: Path | None = None
    recipe: Path | None = None
    tool: Tool | None = None


def repair_session(session: Session, wanted: Wanted, work: Work) -> tuple[Repair, list[str]]:
    """The repair, and warnings for the user."""
    graph, reference = session.graph, session.reference
    if not isinstance(reference, OtherModel):
        raise InputError(f"{session.request.reference}: FLOAT must be a model")
    if wanted.output:
        from mslite_tool.repair import onnx_file  # onnx is slow to import, and the other formats do without it

        onnx_file.check_can_write(graph)
    comparisons = Comparisons(graph, session.samples, reference, session.request.settings, work)
    whole_layers = bool(wanted.recipe) or graph.format is not Format.ONNX
    simulation = Simulation(graph, reference.other, hidden_bounds(comparisons.first), work)
    found = repair(simulation, _cases(comparisons, work), wanted.max_float, whole_layers, work)
    if found.steps and wanted.output:
        with atomic_file(wanted.output, session.sources) as file:
            file.write(onnx_file.repaired_model(found.simulation, found.choices))
    found = checked(found, read_model(wanted.output) if found.steps and wanted.output else None, work)
    return found, list(_write_recipe(session, comparisons, found, wanted)) if found.steps else []


def _cases(comparisons: Comparisons, work: Work) -> list[Case]:
    outputs = measure_results(iter([comparisons.first]), None).outputs
    if not outputs:
        raise InputError("the two models share no output of real numbers to measure the error on")
    # Drawn at random, since a folder's samples may be sorted by class.
    indices = np.random.default_rng(0).permutation(comparisons.count)[:_MOST_SAMPLES]
    cases = []
    for done, index in enumerate(indices.tolist()):
        work.report("running the float model", done, len(indices))
        each = comparisons.outputs(index)
        if not all(map(each.is_paired, outputs)):
            raise InputError(f"the two models' outputs differ in shape on sample {each.sample.name!r}")
        cases.append(Case(each.sample, {name: each.target(name).copy() for name in outputs}))
    return cases


def _write_recipe(session: Session, comparisons: Comparisons, found: Repair, wanted: Wanted) -> Iterator[str]:
    if not wanted.recipe or not (source := comparisons.first.dump.graph):
        return
    layers, lost = recipes.float_layers(comparisons.first, (layer for step in found.steps for layer in step.layers))
    settings = list(found.choices.values())
    tool = wanted.tool or recipes.usual_tool(session.graph.format)
    write_text(
        wanted.recipe, recipes.recipe(tool, layers, source.format, Form.PER_CHANNEL in settings), session.sources
    )
    if lost:
        yield f"The recipe lacks {some(layer.name for layer in lost)}, which the float model has no partner for."
    if count := sum(isinstance(each, Levels) for each in settings):
        yield f"A recipe cannot hold the {plural(count, 'new range')}. Calibrate on these samples to get the like."
    if Form.PER_CHANNEL in settings and tool in (Tool.TENSORFLOW, Tool.AI_EDGE):
        yield "Turn on per-channel weights in the quantiser too; the recipe only lists the layers to leave in float."
