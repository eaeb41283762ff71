"""A repair of a session's model, from its samples to the files that are written."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from mslite_tool.diagnosis.comparisons import Comparisons
from mslite_tool.diagnosis.experiments.study import Study
from mslite_tool.errors import InputError
from mslite_tool.graph import Format, Graph
from mslite_tool.remedies import recipes
from mslite_tool.remedies.constraints import Constraints
from mslite_tool.remedies.costs import Costs, Widened
from mslite_tool.remedies.files import file_of
from mslite_tool.remedies.float16 import Float16
from mslite_tool.remedies.job import Repair, proved, repair_float16, repair_quantisers
from mslite_tool.remedies.judge import Judge
from mslite_tool.remedies.on_runtime import spoilt_on_runtime
from mslite_tool.remedies.recipes.order import Order, as_json
from mslite_tool.remedies.tools import Tool
from mslite_tool.repairing.checking import TargetGuard, read_back
from mslite_tool.repairing.studies import Drawn, comparisons_of, draw, float_model
from mslite_tool.repairing.warnings import of_loading, of_new_scales, of_runtime, of_search
from mslite_tool.runtime.work import Work
from mslite_tool.session import Session
from mslite_tool.tensorio.guard import protect
from mslite_tool.tensorio.writing import atomic_file, check_writable, write_text

MAX_FLOAT = 0.25


@dataclass(frozen=True)
class Wanted:
    max_float: float | None = None  # by default `MAX_FLOAT`, or none for a target without a float unit
    max_int16: float = 0.0
    output: Path | None = None
    recipe: Path | None = None
    tool: Tool | None = None


def repair_session(session: Session, wanted: Wanted, work: Work) -> tuple[Repair, list[str]]:
    """The repair, and warnings for the user."""
    _check(session, wanted)
    target = session.request.settings.target
    comparisons = comparisons_of(session, work)
    drawn = draw(comparisons, work)
    with np.errstate(all="ignore"):
        job = _of_quantisers if drawn.study.simulation.quantisers else _of_float16
        found, warnings = job(session, wanted, comparisons, drawn)
    if drawn.is_partial:
        count = len(drawn.study.cases) + len(drawn.spare)
        warnings.append(f"Only {count:,} samples were used, drawn at random. Run calibration-diff on all of them.")
    return found, [
        *(of_loading(session.graph) if wanted.output and not found.on_runtime and not target else ()),
        *warnings,
    ]


def _check(session: Session, wanted: Wanted) -> None:
    settings, source = session.request.settings, float_model(session).other
    if settings.generate and settings.limits.max_drop is not None:
        raise InputError("with --generate, repair goes by the KL divergence, and takes no --max-drop")
    if wanted.tool and not wanted.recipe:
        raise InputError("--quantiser needs --recipe")
    if wanted.recipe and wanted.max_int16:
        raise InputError("a recipe holds no widths: give --max-int16 with --output alone")
    if wanted.output and wanted.recipe and wanted.output.resolve() == wanted.recipe.resolve():
        raise InputError("--output and --recipe each need a file of their own")
    if wanted.output and wanted.output.suffix in {each.suffix for each in Format if each is not session.graph.format}:
        raise InputError(f"{wanted.output}: repair does not convert, so name it {session.graph.format.suffix}")
    protect(path for each in (session.graph, source) for path in (each.path, *each.weight_files) if path)
    for path in filter(None, (wanted.output, wanted.recipe)):
        check_writable(path)
    if wanted.recipe:
        recipes.check_request(session.graph.format, source, wanted.tool)


def _of_quantisers(
    session: Session, wanted: Wanted, comparisons: Comparisons, drawn: Drawn
) -> tuple[Repair, list[str]]:
    graph, study, costs, target = session.graph, drawn.study, Costs(drawn.study), session.request.settings.target
    tool = recipes.tool_for(graph.format, costs.schemes, wanted.tool) if wanted.recipe else None
    guard, judge = TargetGuard.of(session, study), _judge(session, comparisons, graph)
    max_float = (
        (MAX_FLOAT if not guard or guard.has_float_unit else 0) if wanted.max_float is None else wanted.max_float
    )
    constraints = Constraints(max_float, wanted.max_int16, None, partial(recipes.can_ask, graph) if tool else None)
    spoilt = spoilt_on_runtime(study, target)
    is_own_fault = spoilt and not spoilt.caveat and costs.requantised(frozenset())  # and not just this machine's
    ran = spoilt if target or is_own_fault else None
    needs_file = wanted.output or guard or (spoilt and not tool)
    while True:
        file = file_of(study.simulation) if needs_file or not tool else None
        if file and needs_file:
            file.check_size()  # before the long search
        found = repair_quantisers(study, drawn.spare, costs, constraints := replace(constraints, file=file), judge, ran)
        warnings, done = list(of_search(found, study.simulation, costs, file)), found.progress
        if not (file and needs_file and (found.is_written or (spoilt and found.steps))):
            break
        state = (done.simulation, done.choices, done.widened) if done else (study.simulation, {}, Widened())
        content = file.written(patch := file.patch(*state))
        if guard and done and (barred := guard.objections(content, done, costs)):
            constraints = replace(constraints, barred=constraints.barred | barred)
            continue
        found = _write_proved(wanted.output, content, found, study, session)
        warnings += of_new_scales(graph, patch) if found.is_written else ()
        break
    warnings += (*(guard.warnings if guard else ()), *of_runtime(found, found.on_runtime or spoilt))
    if tool and wanted.recipe and found.is_written:
        text, remarks = recipes.recipe(tool, Order(comparisons.first, study.simulation, costs.schemes, found.steps))
        write_text(wanted.recipe, text)
        warnings += remarks
    return found, warnings


def _of_float16(session: Session, wanted: Wanted, comparisons: Comparisons, drawn: Drawn) -> tuple[Repair, list[str]]:
    study = drawn.study.of([*drawn.study.cases, *drawn.spare])
    outputs = ((name, x) for each in study.cases for name, x in each.right.items())
    for name, values in ((name, x) for name, x in outputs if session.graph.tensors[name].dtype == np.float16):
        if np.isinf(values.astype(np.float16)[np.isfinite(values)]).any():
            peak = np.abs(values[np.isfinite(values)]).max()
            raise InputError(f"output {name!r} reaches {peak:.3g}, beyond its float16; convert with float32 outputs")
    model, is_onnx = Float16(study, float_model(session).other), session.graph.format is Format.ONNX
    if wanted.output and not (is_onnx and model.is_typed):
        raise InputError(
            "this file does not say which layers compute in float16, so --output cannot; --recipe lists them"
        )
    guard, judge = TargetGuard.of(session, study), _judge(session, comparisons, model.keeping(frozenset()))
    found = repair_float16(study, model, MAX_FLOAT if wanted.max_float is None else wanted.max_float, judge)
    layers = [layer for step in found.steps for layer in step.layers]
    if wanted.output and found.is_written:
        from mslite_tool.remedies.files.onnx_float16 import with_float32_layers  # onnx is slow to import

        content = with_float32_layers(model.graph, layers, model.halves, model.originals)
        if guard:
            guard.require_runs(content)
        found = _write_proved(wanted.output, content, found, study, session)
    if wanted.recipe and found.is_written:
        write_text(wanted.recipe, as_json({"node_block_list": [layer.name for layer in layers]}))
    return found, []


def _judge(session: Session, comparisons: Comparisons, model: Graph) -> Judge | None:
    settings = session.request.settings
    is_judged = settings.metric or session.request.labels or settings.limits.max_drop is not None
    return Judge(comparisons, settings, session.labels, model) if is_judged else None


def _write_proved(path: Path | None, content: bytes, found: Repair, study: Study, session: Session) -> Repair:
    """The model reaches `path` only after a copy of it has been read back, run and seen to be better."""
    with read_back(content, study.simulation.graph) as written:
        found = proved(found, study, written, session.request.settings.target)
    if path and found.is_written:
        with atomic_file(path) as file:
            file.write(content)
    return found
