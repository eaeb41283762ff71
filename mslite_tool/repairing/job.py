"""A repair of a session's model, from its samples to the files that are written."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from mslite_tool.errors import InputError
from mslite_tool.graph import Format
from mslite_tool.quantisation.quantisers import Quantiser
from mslite_tool.remedies import recipes
from mslite_tool.remedies.by_hand import HandChange, with_change
from mslite_tool.remedies.constraints import Constraints
from mslite_tool.remedies.costs import Costs, Widened
from mslite_tool.remedies.files import file_of
from mslite_tool.remedies.files.base import ModelFile
from mslite_tool.remedies.float16 import Float16
from mslite_tool.remedies.job import Repair, ending_at, proved, repair_float16, repair_quantisers, unrepaired
from mslite_tool.remedies.judge import Judge
from mslite_tool.remedies.on_runtime import spoilt_on_runtime
from mslite_tool.remedies.progress import Progress
from mslite_tool.remedies.recipes.order import Order
from mslite_tool.remedies.steps import Kind
from mslite_tool.remedies.tools import Tool
from mslite_tool.repairing.checking import TargetGuard, read_back
from mslite_tool.repairing.studies import comparisons_of, draw, float_model
from mslite_tool.repairing.warnings import of_loading, of_new_scales, of_runtime, of_search
from mslite_tool.runtime.work import Work
from mslite_tool.session import Session
from mslite_tool.targets import has_float_unit
from mslite_tool.tensorio.guard import protect
from mslite_tool.tensorio.writing import atomic_file, check_writable, write_text

MAX_FLOAT = 0.25


@dataclass(frozen=True)
class Wanted:
    max_float: float | None = None  # by default, `usual_max_float`
    max_int16: float = 0.0
    output: Path | None = None
    recipe: Path | None = None
    tool: Tool | None = None


def usual_max_float(target: str | None) -> float:
    return MAX_FLOAT if not target or has_float_unit(target) else 0


def repair_session(session: Session, wanted: Wanted, work: Work) -> tuple[Repair, list[str]]:
    """The repair, and warnings for the user."""
    _check(session, wanted)
    return Repairer(session, work).search(wanted)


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


class Repairer:
    """It keeps the samples and the simulation, so that one change after another can be tried."""

    def __init__(self, session: Session, work: Work) -> None:
        self._session, self._graph, self._target = session, session.graph, session.request.settings.target
        self._comparisons = comparisons_of(session, work)
        self._drawn = drawn = draw(self._comparisons, work)
        self._is_float16 = not drawn.study.simulation.quantisers
        self._study = drawn.study.of([*drawn.study.cases, *drawn.spare]) if self._is_float16 else drawn.study

    @np.errstate(all="ignore")
    def search(self, wanted: Wanted) -> tuple[Repair, list[str]]:
        """It writes the files that are wanted, if the changes help."""
        found, warnings = (self._search_float16 if self._is_float16 else self._search_quantisers)(wanted)
        if wanted.recipe and found.is_written:
            warnings += self.write_recipe(found, wanted.recipe, wanted.tool)
        if self._drawn.is_partial:
            count = len(self._drawn.study.cases) + len(self._drawn.spare)
            warnings.append(f"Only {count:,} samples were used, drawn at random. Run calibration-diff on all of them.")
        is_unloaded = wanted.output and not found.on_runtime and not self._target
        return found, [*(of_loading(self._graph) if is_unloaded else ()), *warnings]

    @np.errstate(all="ignore")
    def by_hand(self, start: Repair | None, changes: Sequence[HandChange], for_recipe: bool = False) -> Repair:
        """`start`, or else the model as it is, with these changes too."""
        if self._is_float16:
            raise InputError("the model has no quantiser; X searches for the layers to keep in float32")
        found, progress = (start, start.progress) if start and start.progress else self._unrepaired
        constraints = Constraints(1, 1, None, self._can_ask) if for_recipe else Constraints(1, 1, self._file)
        if for_recipe:  # a quantising tool can only calibrate all the ranges at once
            changes = list(dict.fromkeys(HandChange(Kind.RANGE) if x.kind is Kind.RANGE else x for x in changes))
        for each in changes:
            progress = with_change(progress, each, self._costs, constraints)
        return ending_at(replace(found, with_int16=None, with_8_bits=None), progress)

    @np.errstate(all="ignore")
    def write_model(self, found: Repair, path: Path) -> tuple[Repair, list[str]]:
        """Whether the changes help or not. The figures that it returns are of the file."""
        content, warnings = self._content(found)
        if guard := TargetGuard.of(self._session, self._study):
            guard.require_runs(content)
        found = self._proved(found, content)
        _write(path, content)
        return found, [*warnings, *of_runtime(found, found.on_runtime)]

    def write_recipe(self, found: Repair, path: Path, tool: Tool | None = None) -> list[str]:
        """Returns what the user must do beside it."""
        if self._is_float16:
            text, remarks = recipes.for_float16(self._graph, float_model(self._session).other, found.float_layers)
        else:
            order = Order(self._comparisons.first, self._study.simulation, self._costs.schemes, found.steps)
            text, remarks = recipes.recipe(self._tool(tool), order)
        write_text(path, text)
        return remarks

    def _search_quantisers(self, wanted: Wanted) -> tuple[Repair, list[str]]:
        study, costs, guard = self._study, self._costs, TargetGuard.of(self._session, self._study)
        if for_recipe := bool(wanted.recipe):
            self._tool(wanted.tool)  # it may refuse, and that is told before the long search
        max_float = usual_max_float(self._target) if wanted.max_float is None else wanted.max_float
        spoilt = spoilt_on_runtime(study, self._target)
        is_own_fault = spoilt and not spoilt.caveat and costs.requantised(frozenset())  # and not just this machine's
        ran = spoilt if self._target or is_own_fault else None
        needs_file = wanted.output or guard or (spoilt and not for_recipe)
        file = self._file if needs_file or not for_recipe else None
        constraints = Constraints(max_float, wanted.max_int16, file, self._can_ask if for_recipe else None)
        if needs_file:
            self._file.check_size()
        while True:
            found = repair_quantisers(study, self._drawn.spare, costs, constraints, self._judge, ran)
            warnings = list(of_search(found, study.simulation, costs, file))
            if not (needs_file and (found.is_written or (spoilt and found.steps))):
                break
            content, of_scales = self._content(found)
            if guard and found.progress and (barred := guard.objections(content, found.progress, costs)):
                constraints = replace(constraints, file=self._file, barred=constraints.barred | barred)
                continue
            if (found := self._proved(found, content)).is_written:
                _write(wanted.output, content)
                warnings += of_scales
            break
        return found, [*warnings, *(guard.warnings if guard else ()), *of_runtime(found, found.on_runtime or spoilt)]

    def _search_float16(self, wanted: Wanted) -> tuple[Repair, list[str]]:
        outputs = ((name, x) for each in self._study.cases for name, x in each.right.items())
        for name, values in ((name, x) for name, x in outputs if self._graph.tensors[name].dtype == np.float16):
            if np.isinf(values.astype(np.float16)[np.isfinite(values)]).any():
                peak = np.abs(values[np.isfinite(values)]).max()
                raise InputError(
                    f"output {name!r} reaches {peak:.3g}, beyond its float16; convert with float32 outputs"
                )
        if wanted.output:
            self._require_typed_layers()
        guard, max_float = TargetGuard.of(self._session, self._study), wanted.max_float
        found = repair_float16(self._study, self._float16, MAX_FLOAT if max_float is None else max_float, self._judge)
        if wanted.output and found.is_written:
            content, _ = self._content(found)
            if guard:
                guard.require_runs(content)
            if (found := self._proved(found, content)).is_written:
                _write(wanted.output, content)
        return found, []

    def _content(self, found: Repair) -> tuple[bytes, list[str]]:
        """The bytes of the changed model, and warnings about the scales of its inputs and outputs."""
        if self._is_float16:
            from mslite_tool.remedies.files.onnx_float16 import with_float32_layers  # onnx is slow to import

            self._require_typed_layers()
            model = self._float16
            return with_float32_layers(model.graph, found.float_layers, model.halves, model.originals), []
        simulation, done, file = self._study.simulation, found.progress, self._file
        del self._file  # writing uses it up
        file.check_size()
        patch = file.patch(*((done.simulation, done.choices, done.widened) if done else (simulation, {}, Widened())))
        return file.written(patch), list(of_new_scales(self._graph, patch))

    def _proved(self, found: Repair, content: bytes) -> Repair:
        """A model is written only after a copy of it has been read back and run."""
        with read_back(content, self._study.simulation.graph) as written:
            return proved(found, self._study, written, self._target)

    def _require_typed_layers(self) -> None:
        if not (self._graph.format is Format.ONNX and self._float16.is_typed):
            raise InputError("this file does not say which layers compute in float16, so only a recipe can list them")

    def _tool(self, asked: Tool | None) -> Tool:
        recipes.check_request(self._graph.format, float_model(self._session).other, asked)
        return recipes.tool_for(self._graph.format, self._costs.schemes, asked)

    def _can_ask(self, quantiser: Quantiser, kind: Kind) -> bool:
        return recipes.can_ask(self._graph, quantiser, kind)

    @cached_property
    def _costs(self) -> Costs:
        return Costs(self._study)

    @cached_property
    def _file(self) -> ModelFile:
        return file_of(self._study.simulation)

    @cached_property
    def _float16(self) -> Float16:
        return Float16(self._study, float_model(self._session).other)

    @cached_property
    def _unrepaired(self) -> tuple[Repair, Progress]:
        return unrepaired(self._study, self._drawn.spare, self._costs.as_is, self._judge)

    @cached_property
    def _judge(self) -> Judge | None:
        request, model = self._session.request, self._float16.keeping(frozenset()) if self._is_float16 else self._graph
        is_judged = request.settings.metric or request.labels or request.settings.limits.max_drop is not None
        return Judge(self._comparisons, request.settings, self._session.labels, model) if is_judged else None


def _write(path: Path | None, content: bytes) -> None:
    if path:
        with atomic_file(path) as file:
            file.write(content)
