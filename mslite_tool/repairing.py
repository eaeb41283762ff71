"""A repair of a session's model, from its samples to the files that are written; and the public `repair`."""

from __future__ import annotations

import copy
import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from mslite_tool.backends.other_model import OtherModel
from mslite_tool.backends.user_code import imports_undone, named_function
from mslite_tool.diagnosis import Limits, Settings
from mslite_tool.diagnosis.comparisons import Comparisons
from mslite_tool.diagnosis.experiments.simulation import Simulation
from mslite_tool.diagnosis.experiments.study import Study, unbatched
from mslite_tool.diagnosis.generation import written_texts
from mslite_tool.diagnosis.twins import cases_of, measured_tensors
from mslite_tool.errors import InputError, ModelError
from mslite_tool.graph import Format, Graph
from mslite_tool.importers import read_model
from mslite_tool.quantisation.probabilities import logits_behind
from mslite_tool.remedies import recipes
from mslite_tool.remedies.costs import Costs, Widened
from mslite_tool.remedies.files import file_of
from mslite_tool.remedies.files.base import ModelFile
from mslite_tool.remedies.files.patch import Patch
from mslite_tool.remedies.float16 import Float16, is_float16
from mslite_tool.remedies.job import Outcome, Repair, proved, repair_float16, repair_quantisers
from mslite_tool.remedies.judge import Judge
from mslite_tool.remedies.means import Means
from mslite_tool.remedies.recipes.order import Order, as_json
from mslite_tool.remedies.tools import Tool
from mslite_tool.reports.repair import repair_json, repair_text, summary
from mslite_tool.requests import python_request
from mslite_tool.runtime.model import Model
from mslite_tool.runtime.trace import arrays
from mslite_tool.runtime.work import Work
from mslite_tool.session import Session
from mslite_tool.tensorio.guard import guarding_inputs, protect
from mslite_tool.tensorio.reports import as_document
from mslite_tool.tensorio.writing import atomic_file, check_writable, write_text
from mslite_tool.text import some

MAX_FLOAT = 0.25
_MOST_SAMPLES = 64  # spread over all; the search runs each of them dozens of times


@dataclass(frozen=True)
class Wanted:
    max_float: float = MAX_FLOAT
    max_int16: float = 0.0
    output: Path | None = None
    recipe: Path | None = None
    tool: Tool | None = None


@dataclass(frozen=True)
class RepairReport:
    """What `repair` did. It is plain data, and prints as the command does."""

    outcome: str  # "good", "repaired", "improved" or "unhelped"
    succeeded: bool
    summary: str
    _text: str = field(repr=False)
    _document: dict[str, Any] = field(repr=False)

    def to_dict(self) -> dict[str, Any]:
        """What `--json` writes."""
        return copy.deepcopy(self._document)

    def __str__(self) -> str:
        return self._text

    def __bool__(self) -> bool:
        return self.succeeded


def repair(
    model: str | os.PathLike[str] | Model,
    source: str | os.PathLike[str],
    inputs: Any,
    *,
    output: str | os.PathLike[str] | None = None,
    max_float: float = MAX_FLOAT,
    max_int16: float = 0.0,
    recipe: str | os.PathLike[str] | None = None,
    quantiser: str | None = None,
    labels: str | os.PathLike[str] | Iterable[Any] | None = None,
    metric: Callable[..., float] | str | None = None,
    preprocess: Callable[[str], Any] | str | None = None,
    tokenizer: str | os.PathLike[str] | None = None,
    generate: int | None = None,
    max_drop: float | None = None,
    signature: str | None = None,
    threads: int | None = None,
) -> RepairReport:
    """Find the cheapest changes that bring a model's outputs back to its float source's. Raises `Error` on bad input.

    `inputs` are as for `compare`. The keywords are the flags of the command; shares are fractions.
    """
    if not all(0 <= (each or 0) <= 1 for each in (max_float, max_int16, max_drop)):
        raise InputError("max_float, max_int16 and max_drop are fractions, from 0 to 1")
    if quantiser not in (None, *Tool):
        raise InputError(f"quantiser must be one of {', '.join(Tool)}, not {quantiser!r}")
    paths = (None if each is None else Path(each) for each in (output, recipe))
    wanted = Wanted(max_float, max_int16, next(paths), next(paths), Tool(quantiser) if quantiser else None)
    with guarding_inputs(), imports_undone(metric), imports_undone(preprocess):
        settings = Settings(
            limits=Limits(max_drop=max_drop), metric=named_function(metric, "metric"), generate=generate or 0
        )
        request = python_request(
            model, Path(source), inputs, settings, labels, preprocess, tokenizer, signature, threads
        )
        found, warnings = repair_session(session := Session(request), wanted, Work(session.threads))
    document = as_document(repair_json(found, session.graph.path, Path(source), warnings))
    return RepairReport(found.outcome.value, found.succeeded, summary(found)[1], repair_text(found, warnings), document)


def study_of(session: Session, work: Work) -> Study:
    """The model's quantisers, with its samples and the float model's results for them."""
    return _study(_comparisons(session, work), work)


def repair_session(session: Session, wanted: Wanted, work: Work) -> tuple[Repair, list[str]]:
    """The repair, and warnings for the user."""
    _check(session, wanted)
    comparisons = _comparisons(session, work)
    study = _study(comparisons, work)
    with np.errstate(all="ignore"):
        return (_of_quantisers if study.simulation.quantisers else _of_float16)(session, wanted, comparisons, study)


def _check(session: Session, wanted: Wanted) -> None:
    settings, source = session.request.settings, _float_model(session).other
    if settings.generate and settings.limits.max_drop is not None:
        raise InputError("with --generate, repair goes by the KL divergence, and takes no --max-drop")
    if wanted.tool and not wanted.recipe:
        raise InputError("--quantiser needs --recipe")
    if wanted.recipe and wanted.max_int16:
        raise InputError("a recipe holds no widths: give --max-int16 with --output alone")
    if wanted.output and wanted.recipe and wanted.output.resolve() == wanted.recipe.resolve():
        raise InputError("--output and --recipe each need a file of their own")
    protect(path for each in (session.graph, source) for path in (each.path, *each.weight_files) if path)
    for path in filter(None, (wanted.output, wanted.recipe)):
        check_writable(path)
    if wanted.recipe:
        recipes.check_request(session.graph.format, source, wanted.tool)


def _of_quantisers(
    session: Session, wanted: Wanted, comparisons: Comparisons, study: Study
) -> tuple[Repair, list[str]]:
    graph, costs = session.graph, Costs(study)
    tool = recipes.tool_for(graph.format, costs.schemes, wanted.tool) if wanted.recipe else None
    file = file_of(study.simulation) if wanted.output or not tool else None
    if file and wanted.output:
        file.check_size()  # before the long search
    means = Means(wanted.max_float, wanted.max_int16, file, partial(recipes.can_ask, graph) if tool else None)
    found = repair_quantisers(study, costs, means, _judge(session, comparisons, graph))
    warnings = list(_warnings(found, study.simulation, costs, file))
    if file and wanted.output and found.is_written:
        done = found.found and found.found.progress
        patch = file.patch(
            *((done.simulation, done.choices, done.widened) if done else (study.simulation, {}, Widened()))
        )
        found = _write_proved(wanted.output, file.written(patch), found, study)
        warnings += _of_new_scales(graph, patch)
    if tool and wanted.recipe and found.is_written:
        text, remarks = recipes.recipe(tool, Order(comparisons.first, study.simulation, costs.schemes, found.steps))
        write_text(wanted.recipe, text)
        warnings += remarks
    return found, warnings


def _of_float16(session: Session, wanted: Wanted, comparisons: Comparisons, study: Study) -> tuple[Repair, list[str]]:
    model, is_onnx = Float16(study, _float_model(session).other), session.graph.format is Format.ONNX
    if wanted.output and not (is_onnx and model.is_typed):
        raise InputError(
            "this file does not say which layers compute in float16, so --output cannot; --recipe lists them"
        )
    judge = _judge(session, comparisons, model.keeping(frozenset()))
    found = repair_float16(study, model, wanted.max_float, judge)
    layers = [layer for step in found.steps for layer in step.layers]
    if wanted.output and found.is_written:
        from mslite_tool.remedies.files.onnx_float16 import with_float32_layers  # onnx is slow to import

        content = with_float32_layers(model.graph, layers, model.halves, model.originals)
        found = _write_proved(wanted.output, content, found, study)
    if wanted.recipe and found.is_written:
        write_text(wanted.recipe, as_json({"node_block_list": [layer.name for layer in layers]}))
    return found, []


def _judge(session: Session, comparisons: Comparisons, model: Graph) -> Judge | None:
    settings = session.request.settings
    is_judged = settings.metric or session.request.labels or settings.limits.max_drop is not None
    return Judge(comparisons, settings, session.labels, model) if is_judged else None


def _write_proved(path: Path, content: bytes, found: Repair, study: Study) -> Repair:
    """The model reaches `path` only after a copy of it has been read back and run."""
    graph = study.simulation.graph
    with TemporaryDirectory() as folder:
        with atomic_file(copy := Path(folder, "repaired").with_suffix(graph.format.suffix)) as file:
            file.write(content)
        try:
            found = proved(found, study, read_model(copy, graph.signature.name if graph.signature else None))
        except ModelError as error:
            cause = str(error).removeprefix(f"{copy}: ")
            raise ModelError(f"the repaired model does not run, so {path} was not written: {cause}") from error
    with atomic_file(path) as file:
        file.write(content)
    return found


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
    study = Study(simulation, unbatched(simulation, cases, _MOST_SAMPLES), work)
    runs = zip(study.cases, study.runs(logits, "running the float model"), strict=True) if logits else ()
    return study.of([replace(case, logits=arrays(run)) for case, run in runs] or study.cases)


def _warnings(found: Repair, simulation: Simulation, costs: Costs, file: ModelFile | None) -> Iterator[str]:
    """What the errors leave out, and what the search could not try."""
    if layers := costs.requantised(found.found.progress.widened.undone if found.found else frozenset()):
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
    is_onnx = simulation.graph.format is Format.ONNX
    if file and is_onnx and any(each.can_split and not file.can_split(each) for each in simulation.weights):
        yield "A weight scale for each channel needs opset 13, so that was not tried. Convert the models to it."


def _of_new_scales(graph: Graph, patch: Patch) -> Iterator[str]:
    for role, names in (("Input", graph.inputs), ("Output", graph.outputs)):
        for new in filter(None, map(patch.activations.get, names)):
            yield (
                f"{role} {new.name!r} now has {new.quant}, and not {graph.tensors[new.name].quant}. If your "
                "application has its own copy of those numbers, change it."
            )
