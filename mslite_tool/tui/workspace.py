"""One model under the debugger, with all that has been found out about it."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from mslite_tool.diagnosis import Diagnosis, Hint, measure
from mslite_tool.diagnosis.experiments.modules import ModuleEffect, most_harmful_layers
from mslite_tool.diagnosis.generation import step_of
from mslite_tool.errors import InputError, ModelError, blaming
from mslite_tool.graph import Layer
from mslite_tool.profiling import benchmark
from mslite_tool.profiling.device import read_profile
from mslite_tool.profiling.report import Timing, shapes_of
from mslite_tool.remedies.by_hand import HandChange
from mslite_tool.repairing.job import Wanted
from mslite_tool.reports.depth import error_of
from mslite_tool.reports.marks import Mark
from mslite_tool.reports.samples import SampleRow
from mslite_tool.reports.viewing.numbers import is_numeric
from mslite_tool.runtime.breakpoints import Breakpoints, Stop
from mslite_tool.runtime.debugger import Debugger
from mslite_tool.runtime.executor import Executor, Options
from mslite_tool.runtime.liveness import liveness
from mslite_tool.runtime.survey import survey
from mslite_tool.runtime.work import Work
from mslite_tool.session import Session
from mslite_tool.targets import Fit
from mslite_tool.tensorio.feeds import Sample
from mslite_tool.tensorio.fitting import fit
from mslite_tool.tensorio.reading import read_tensors
from mslite_tool.text import some
from mslite_tool.tui.edits import Edits
from mslite_tool.tui.jobs import Job
from mslite_tool.tui.judging import Judge, Judgement
from mslite_tool.tui.remedies import Remedies
from mslite_tool.tui.state import Sizes, State, Written


class Workspace:
    """Only jobs change it, one at a time. Between them, the screen takes its `state`."""

    def __init__(self, session: Session) -> None:
        self.session, self.graph = session, (graph := session.graph)
        if not graph.layers:
            raise InputError("the model has no layers to debug")
        self.reference, self.threads = session.reference, session.threads
        self.edits = Edits(graph, session.sample)
        self.debugger = Debugger(graph, self.sample.values, Options(self.threads))
        self.timings: list[Timing] = []  # the first is shown
        self.remedies = Remedies(session)
        self.written: Written | None = None
        self._changed: list[Debugger | Edits | Remedies] = []  # each has its own history, and this is their order
        self._fit: Fit | None = None
        self._harmful: tuple[Diagnosis, list[tuple[ModuleEffect, ModuleEffect]]] | None = None
        self._layers = {layer.name: layer for layer in graph.walk()}
        self._op_types = {layer.type for layer in self._layers.values()}
        self._sizes: Sizes | None = None
        self._listed = [] if self.reference else [SampleRow(*each) for each in enumerate(session.samples.names)]
        self.judge = Judge(session)

    @property
    def sample(self) -> Sample:
        return self.edits.sample

    @property
    def notes(self) -> tuple[str, ...]:
        """With the inputs' files by their names alone, as the status line is short."""
        notes = self.sample.notes
        for file in self.sample.files:
            notes = tuple(each.replace(str(file), file.name) for each in notes)
        return (*notes, *(self.reference.notes if self.reference else ()))

    @property
    def is_about_one_sample(self) -> bool:
        """Whether a change is in force that the other samples cannot share. A frame has the unedited model's state."""
        edits_stream = self.edits.hints and self.session.request.stream
        return bool(self.debugger.what_if.replacements or self.edits.changes_inputs or edits_stream)

    def state(self) -> State:
        debugger = self.debugger
        return State(
            self.graph,
            self._layers,
            self._op_types,
            self.session.samples,
            self.sample,
            self.judge.rows(debugger, self.is_about_one_sample) or self._listed,
            debugger.value,
            debugger.position,
            debugger.last,
            debugger.entered,
            frozenset(debugger.seconds),
            debugger.what_if,
            self.edits.hints,
            self.edits.graph,
            self.remedies.current,
            self._sizes,
            self._reference_name(),
            self.judge.runs_our_file,
            self.judge.known(debugger, self.is_about_one_sample),
            self.timings[0] if self.timings else None,
            self._fit,
            self.notes,
            self.written,
        )

    def _reference_name(self) -> str | None:
        """With its folder, if it would read as the model's own."""
        if not self.reference:
            return None
        path = Path(self.reference.title)
        return str(Path(*path.parts[-2:])) if self.graph.path and path.name == self.graph.path.name else path.name

    # Running.

    def settle_shapes(self, job: Job) -> None:
        found = survey(self.graph, self.sample.values)
        self._sizes = Sizes(
            found, {name: found.cost(each).macs for name, each in self._layers.items()}, liveness(found)
        )

    def ask_target(self, job: Job) -> None:
        self._fit = self.session.fit(self.work(job))

    def load_sample(self, job: Job, index: int, token: int = 0) -> None:
        """Of a generated text, the step at which that token is chosen."""
        if writing := (state := self.state()).writing:
            self._load(job, step_of(self.graph, writing.texts[index], index, token, self.work(job)))
        else:
            self._load(job, state.sample_at(index))

    def _load(self, job: Job, sample: Sample) -> None:
        """What was replaced in the last one is dropped."""
        shapes = shapes_of(self.sample.values)
        hints = len(self.edits.hints)
        self.edits.load(sample)
        for _ in range(hints - len(self.edits.hints)):
            self._changed.remove(self.edits)
        self._restart()
        if shapes != shapes_of(self.sample.values):
            self._sizes = None
            with suppress(ModelError):  # running the sample tells where it fails
                self.settle_shapes(job)

    def _restart(self) -> None:
        half = self.debugger.what_if.half_precision
        self._changed = [each for each in self._changed if each is not self.debugger]
        self.debugger = Debugger(self.edits.graph, self.sample.values, Options(self.threads))
        if half:
            self.set_half_precision(True)

    def run(self, job: Job, until: int | None = None, breakpoints: Breakpoints | None = None) -> Stop:
        job.begin("Running")
        return self.debugger.run(until, breakpoints, job.cancel, job.advance)

    def run_through(self, job: Job, layer: str) -> Stop:
        return self.run(job, self.debugger.position_after(layer))

    # Comparing.

    def work(self, job: Job, is_shown: bool = True) -> Work:
        """Unless it `is_shown`, it is about another model, and must not mark this one's layers."""

        def report(task: str, done: int, total: int) -> None:
            job.begin(task[:1].upper() + task[1:])
            job.advance(done, total)

        def narrowed(layers: Sequence[Layer]) -> None:
            if (names := frozenset(each.name for each in layers)) not in job.suspects:
                job.suspects += (names,)

        return Work(self.threads, job.cancel, report, narrowed=narrowed if is_shown else None)

    def compare_all(self, job: Job) -> Diagnosis:
        """Over all the samples. The one whose layers that examines is loaded, even if it is a probe."""
        self._require_reference()
        if self.is_about_one_sample:
            raise InputError("a change to this sample alone is in force; u undoes it")
        if not (examined := self.judge.of_all(self.debugger, self.work(job)).comparison.sample).is_same(self.sample):
            self._load(job, examined)
        return self.diagnose(job)

    def judgement(self, job: Job) -> Judgement:
        self._require_reference()
        return self.judge.judge(self.debugger, self.sample, self.is_about_one_sample, lambda: self.work(job))

    def diagnose(self, job: Job) -> Diagnosis:
        """The headline for the model as it is now."""
        headline = self.judgement(job).headline
        assert headline
        return headline

    def _require_reference(self) -> None:
        if not self.reference:
            raise InputError("there is no reference to compare with; R opens one")

    def _own_diagnosis(self, job: Job) -> Diagnosis:
        if not (own := self.judgement(job).diagnosis):
            raise InputError("the model cannot run this probe; c stops at the layer that fails")
        return own

    def file_diagnosis(self, job: Job) -> Diagnosis:
        self._require_reference()
        found = self.judge.of_file(self.work(job))
        self.judgement(job)
        return found

    def harmful_layers(self, job: Job) -> list[tuple[ModuleEffect, ModuleEffect]]:
        """For a generated text against the float model: the layers whose weights move its tokens most."""
        own = self.judgement(job).diagnosis
        if not (own and self.sample.written and own.numerics.is_twin) or own.culprits:
            return []
        if not self._harmful or self._harmful[0] is not own:
            with own.comparison.work.as_part_of(self.work(job)):
                self._harmful = own, most_harmful_layers(own.comparison, self.sample.written.logits)
        return self._harmful[1]

    def failing_layers(self, job: Job) -> frozenset[str]:
        return frozenset(name for name, mark in self.judgement(job).marks.items() if mark is Mark.FAIL)

    def output_errors(self, job: Job) -> dict[str, float]:
        """Each output's relative L2 error on the loaded sample: against the reference, or else the unchanged model."""
        if self.reference:
            checks = self._own_diagnosis(job).checks
            return {name: error_of(checks[name].accumulated) for name in self.graph.outputs if name in checks}
        self.run(job)
        errors: dict[str, float] = {}
        for name, plain in Executor(self.graph, options=self.debugger.options).run(self.sample.values).items():
            ours, real = self.debugger.value(name), self.graph.tensors[name].real
            if isinstance(ours, np.ndarray) and isinstance(plain, np.ndarray) and is_numeric(plain):
                errors |= {name: error_of(measure(real(ours), real(plain)))} if ours.shape == plain.shape else {}
        return errors

    # Timing.

    def benchmark(self, job: Job) -> Timing:
        settings = benchmark.Regimen(threads=(self.threads,))
        report = benchmark.benchmark(
            self.graph, [self.sample.values], settings, lambda done, *_: job.advance(done, 1), job.cancel
        )
        return self._show(report.timings[0])

    def read_profile(self, path: Path) -> Timing:
        return self._show(read_profile(path, self.graph, self.sample.values))

    def _show(self, timing: Timing) -> Timing:
        self.timings = [timing, *(other for other in self.timings if other.runtime != timing.runtime)]
        return timing

    # What if.

    def set_half_precision(self, on: bool) -> None:
        self.debugger.set_half_precision(on)
        self._changed.append(self.debugger)

    def change_quantisers(self, job: Job, change: HandChange | Wanted) -> None:
        """By hand, or by a search within a budget."""
        if isinstance(change, Wanted):
            self.remedies.search(change, self.work(job))
        else:
            self.remedies.toggle(change, self.work(job))
        self._changed.append(self.remedies)

    def replace_from_reference(self, job: Job, names: Iterable[str]) -> None:
        comparison, values = self._own_diagnosis(job).comparison, {}
        for name in names:
            if not comparison.is_paired(name):
                raise InputError(f"the reference has no partner for {name!r}")
            values[name] = comparison.stored(name)
        self.run(job)
        self.debugger.replace_outputs(values)
        self._changed.append(self.debugger)

    def replace_from_file(self, job: Job, name: str, path: Path) -> None:
        entries = read_tensors(path).entries
        if name not in entries and len(entries) > 1:
            raise InputError(f"{path} has no tensor {name!r}; it has {some(entries)}")
        entry = entries.get(name) or next(iter(entries.values()))
        self.run(job)
        current = self.debugger.replaceable(name)
        given = entry.typed(current.dtype, current.shape) if entry.untyped else entry.load()
        with blaming(str(path), InputError):
            value, _ = fit(given, replace(self.graph.tensors[name], dtype=current.dtype, shape=current.shape))
        self.debugger.replace_outputs({name: value.copy()})  # the file may be mapped, and may change
        self._changed.append(self.debugger)

    def apply_hint(self, job: Job, tensors: Collection[str]) -> Hint:
        """The hint about one of the tensors if it has an edit, else the first that has."""
        headline, own = self.diagnose(job), self._own_diagnosis(job)
        hints = [each for each in own.hints if each.edit]
        hints += (each for each in headline.hints if each.edit and not each.edit.inputs)  # those suit one sample
        if not hints:
            raise InputError("no hint has an edit to apply" + "; X tries a repair" * bool(headline.quantisation))
        if self.debugger.what_if.half_precision or self.debugger.what_if.replacements:
            raise InputError("an edit needs the model without replaced outputs or fp16; u undoes those")
        hint = next((each for each in hints if each.tensor in tensors), hints[0])
        assert self.reference
        self.edits.apply(hint, can_change_inputs=not self.reference.computes)
        self._changed.append(self.edits)
        self._restart()
        return hint

    @property
    def is_remedy_last(self) -> bool:
        return self._changed[-1:] == [self.remedies]

    def undo(self) -> None:
        if not self._changed:
            raise InputError("there is no change to undo")
        (last := self._changed.pop()).undo()
        if last is self.edits:
            self._restart()
