"""The one application layer, under the command line, the TUI and Python: a model, samples, a reference, settings."""

from __future__ import annotations

import os
import time
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from mslite_tool.backends import Backend, RunOptions
from mslite_tool.backends.command import Command
from mslite_tool.backends.decoding import for_decoding
from mslite_tool.backends.references import OpenedReference, Reference
from mslite_tool.diagnosis import Diagnosis, Evidence, Limits, Settings, decide, gather
from mslite_tool.diagnosis.outputs.scoring.metric import metric_parameters
from mslite_tool.diagnosis.pipeline import unrun
from mslite_tool.errors import InputError, blaming
from mslite_tool.graph import Graph
from mslite_tool.importers import importer_for, read_model
from mslite_tool.importers.plugins import load_plugin
from mslite_tool.runtime.half_precision import to_half_precision
from mslite_tool.runtime.model import default_threads
from mslite_tool.runtime.work import Work
from mslite_tool.targets import Fit, assess, runtime_of, with_fixed_shapes
from mslite_tool.targets.loading import Loading
from mslite_tool.tensorio.feeds import FeedSpec, Sample
from mslite_tool.tensorio.frames import Frames
from mslite_tool.tensorio.guard import protect
from mslite_tool.tensorio.input_files import split_name
from mslite_tool.tensorio.labels import Labels, read_labels
from mslite_tool.tensorio.reading import listing
from mslite_tool.tensorio.samples import Naming, Samples
from mslite_tool.tensorio.tensor_set import TensorSet


@dataclass(frozen=True)
class Request:
    """What to open."""

    model: Path | Graph
    inputs: FeedSpec = field(default_factory=FeedSpec)
    reference: Reference | Command | None = None
    settings: Settings = field(default_factory=Settings)
    labels: Path | Labels | None = None
    threads: int | None = None
    half_precision: bool = False
    plugins: tuple[Path, ...] = ()
    default_kernels: bool = False  # a runtime that is the reference uses its fast kernels, not its plain ones
    signature: str | None = None  # of a TFLite file; without it, a comparison covers all that it can
    stream: bool = False  # the samples are frames, and the model's state is carried across them
    state: Mapping[str, str] = field(default_factory=dict)  # in a stream, the output that each such input takes


class Session:
    """Opening one reads the model and the first sample, so bad input is told at once."""

    def __init__(self, request: Request, stored: tuple[TensorSet, ...] = ()) -> None:
        """`stored` are inputs that came with another reference."""
        _check(request)
        self.request, self.threads = request, request.threads or default_threads()
        self._opened = opened = None if request.reference is None else OpenedReference(request.reference)
        model, self.load_ms = _timed_graph(request)
        if opened and model.path and not request.signature and (shared := opened.shared_signature(model)):
            model, self.load_ms = _timed_graph(replace(request, model=model.path, signature=shared, plugins=()))
        if request.settings.generate and not request.signature:
            model = for_decoding(model)
        if opened and opened.model:
            model = _with_metadata_of(opened.model, model)
        if request.settings.target:
            model = with_fixed_shapes(request.settings.target, model)
        self._model = model
        self._fit: Fit | None = None
        self._stored = stored = stored or (opened.inputs if opened else ())
        self.samples: Samples
        if request.stream:
            self.samples = frames = Frames(model, request.inputs, stored, self.threads, request.state)
            self.graph = replace(frames.stream.graph, outputs=model.outputs)
        else:
            self.graph, self.samples = model, Samples(model, request.inputs, stored)
        options = RunOptions(self.threads, plain_kernels=not request.default_kernels)
        self.reference = opened.backend(model, self.graph, self.samples, options) if opened else None
        self.sample: Sample = self.samples.first
        protect((*self.samples.files, *(self.reference.files if self.reference else ())))
        protect(_label_files(request.labels))

    def notes(self, first_only: bool = False) -> tuple[str, ...]:
        """The conversions and defaults, for the user."""
        taken = [f"took the first of {len(self.samples):,} samples"] if first_only and len(self.samples) > 1 else []
        return (*taken, *self.sample.notes, *(self.reference.notes if self.reference else ()))

    def diagnose(self, work: Work | None = None) -> Diagnosis:
        work = work or Work(self.threads)
        found = self.all_evidence(work)
        work.finish()
        return decide(found)

    def all_evidence(self, work: Work) -> list[Evidence]:
        """Of the open signature first, then of the others and of the target."""
        if self.request.settings.target:
            return self._with_target(self.request.settings.target, work)
        return [self.evidence(self.graph, work), *self.other_signatures(work)]

    def fit(self, work: Work) -> Fit | None:
        """What the target makes of the model, if there is one."""
        if (name := self.request.settings.target) and not self._fit:
            self._fit = assess(name, self._model, {each: self.sample.values[each] for each in self._model.inputs}, work)
        return self._fit

    def check_apart(self, path: Path) -> None:
        """Tensors must not be written into a folder that samples or results are read from."""
        given, reference = [split_name(self.graph, x)[1] for x in self.request.inputs.files], self.request.reference
        for folder in (*given, *([Path(reference)] if isinstance(reference, str | Path) else ())):
            if os.path.isdir(folder) and path.resolve().is_relative_to(folder.resolve()):  # noqa: PTH112  (never raises)
                raise InputError(f"will not write into {folder}, where new files would count as samples or results")

    def behind(self, diagnosis: Diagnosis) -> Session:
        """The one whose reference the diagnosis speaks of."""
        return self._of_target if diagnosis.evidence[0].is_of_target else self

    def _with_target(self, name: str, work: Work) -> list[Evidence]:
        """The target is compared with the file's own arithmetic, and then its results with the reference's."""
        request, fit = self.request, self.fit(work)
        assert fit
        if request.reference == name and not fit.runs:
            return [replace(unrun(self.graph, self.samples, request.settings, work), loading=Loading.of(fit))]
        on_target, target = list[Evidence](), None
        if fit.runs and runtime_of(name) and request.reference != name:
            other = self._of_target
            found = other.evidence(other.graph, work), *other.other_signatures(work)
            on_target = [replace(each, is_of_target=True) for each in found]
            if any(each.examination.explanation.culprits for each in on_target):
                return on_target
            target = None if request.stream or request.settings.generate else other.reference
        own = replace(self.evidence(self.graph, work, target), loading=Loading.of(fit), has_run_there=fit.runs)
        return [own, *self.other_signatures(work), *on_target]

    @cached_property
    def _of_target(self) -> Session:
        request = self.request
        settings = replace(request.settings, limits=Limits(), metric=None, pairs=(), precision=None)
        request = replace(request, model=self._model, reference=settings.target, settings=settings, labels=None)
        return Session(replace(request, plugins=()), self._stored)

    def other_signatures(self, work: Work) -> list[Evidence]:
        found = []
        for name in self._shared_signatures():
            with blaming(f"signature {name!r}"):
                found.append((other := self._other(name)).evidence(other.graph, work))
        return found

    def diagnose_sample(self, sample: Sample, graph: Graph, work: Work, only_layers: bool = False) -> Diagnosis:
        """Of one sample alone, on the model or a changed copy. `only_layers` leaves out ranges and weights."""
        assert self.reference
        settings = replace(self.request.settings, limits=Limits(), metric=None, generate=0, probes=False)
        found = gather(graph, self.samples.only(sample), self.reference, settings, work, only_layers=only_layers)
        work.finish()
        return decide([found])

    def evidence(self, graph: Graph, work: Work, target: Backend | None = None) -> Evidence:
        """Over all the samples, on the model or a changed copy of it."""
        assert self.reference
        request = self.request
        settings = replace(request.settings, seed=request.inputs.seed, has_signature=bool(request.signature))
        return gather(graph, self.samples, self.reference, settings, work, self.labels, target)

    @cached_property
    def labels(self) -> Labels | None:
        given, names, are_files = self.request.labels, self.samples.names, self.samples.naming is Naming.FILES
        if isinstance(given, Path):
            return read_labels(given, names, are_files)
        return given.in_order_of(names if are_files else ()) if given else self.samples.labels

    def _shared_signatures(self) -> list[str]:
        """Beside our own. Tensors and layers that the user has named belong to that one."""
        request, reference = self.request, self.reference
        if not (reference and self._opened and self._opened.has_signatures) or request.stream:
            return []
        if request.signature or not self.graph.signature or request.settings.pairs or request.settings.layers:
            return []
        theirs = reference.signatures
        return [each.name for each in self.graph.signatures if each is not self.graph.signature and each.name in theirs]

    def _other(self, signature: str) -> Session:
        """On the user's inputs if they fit it, and else on random ones."""
        assert self.graph.path
        settings = replace(self.request.settings, limits=Limits(), metric=None, generate=0)
        request = replace(self.request, model=self.graph.path, signature=signature, settings=settings, labels=None)
        try:
            return Session(replace(request, plugins=()))
        except InputError:
            return Session(replace(request, plugins=(), inputs=FeedSpec(seed=request.inputs.seed)))


def _check(request: Request) -> None:
    settings = request.settings
    if settings.metric:
        metric_parameters(settings.metric)
    if settings.target and request.half_precision:
        raise InputError("--precision cannot change the file that a target gets")
    if settings.generate and (settings.metric or request.labels or request.stream):
        raise InputError("--generate judges by the reference's own tokens, and takes no --metric, --labels or --stream")


def _label_files(labels: Path | Labels | None) -> list[Path]:
    return [] if not isinstance(labels, Path) else listing(labels) if labels.is_dir() else [labels]


def _with_metadata_of(source: Graph, model: Graph) -> Graph:
    """Converters drop the metadata, and it holds for what they make too, as far as the inputs and outputs are plain."""
    own, theirs = model.metadata, source.metadata
    if not own.normalisations and len(model.inputs) == len(source.inputs) == 1:
        own = replace(own, normalisations=dict(zip(model.inputs, theirs.normalisations.values(), strict=False)))
    if not own.class_names and len(model.outputs) == len(source.outputs) == 1:
        own = replace(own, class_names=dict(zip(model.outputs, theirs.class_names.values(), strict=False)))
    return model if own == model.metadata else replace(model, metadata=own)


def _timed_graph(request: Request) -> tuple[Graph, float]:
    for plugin in request.plugins:
        load_plugin(plugin)
    if isinstance(request.model, Graph):
        return request.model, 0.0
    importer_for(request.model)  # loading our own code is no part of the model's time
    start = time.perf_counter()
    graph = read_model(request.model, request.signature)
    load_ms = (time.perf_counter() - start) * 1e3
    return to_half_precision(graph) if request.half_precision else graph, load_ms
