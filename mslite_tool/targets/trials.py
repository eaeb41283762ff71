"""Run a model on a runtime and, if that goes wrong, ever smaller parts of it, down to each layer that is to blame.

A runtime names only the first layer that it refuses, and may crash instead, or run on with nonsense.
"""

from __future__ import annotations

import math
import re
import tempfile
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from mslite_tool.backends import Backend, Crash, RunOptions, open_runtime, runtime_class
from mslite_tool.backends.apart import Apart
from mslite_tool.errors import ModelError, UnsupportedError
from mslite_tool.graph import Array, Graph, Layer, Tensor, Value, is_float
from mslite_tool.importers import read_model
from mslite_tool.ops import Operand, Trait, has
from mslite_tool.planner.infer import infer_graph
from mslite_tool.runtime.trace import arrays, run_unfused
from mslite_tool.runtime.work import Work
from mslite_tool.targets.fit import Kind, Problem
from mslite_tool.text import plural, some
from mslite_tool.writers import Cutter, cutter_of

VARIABLE_OPS = ("CALL_ONCE", "VAR_HANDLE", "READ_VARIABLE", "ASSIGN_VARIABLE")  # they cannot run apart
_GROSS = 0.1  # of a tensor's size: no precision and no approximation is so far off in one layer
_BEYOND_NOISE = 0.5  # of an output: through many layers of integers, other roundings can add up to less
_STEPS = 4  # of a quantised result: kernels differ by one or two
_CHATTER = re.compile(r"INFO|Node \w+ \(number|Failed to get registration|\[RecordingMicro")
_PLACES = re.compile(
    r"\S*/\S+\.(?:cc|cpp|h|hpp)\b[:\d]*|\[ONNXRuntimeError\] : \d+ : \w+ :|Node number \d+ .*|\[[\d:]{8}\] :\d+:"
)
_LONGEST = 300  # characters of a runtime's words


class _Failure(NamedTuple):
    kind: Kind
    text: str
    words: str = ""  # all that the runtime has said
    error: float = math.inf


def opened(runtime: str, path: Path, signature: str | None, threads: int) -> Backend:
    """As an application gets it."""
    return open_runtime(runtime, read_model(path, signature), RunOptions(threads))


def _title(*model: Any) -> str:
    return opened(*model).title


def _outputs(inputs: Sequence[Value], *model: Any) -> list[Value]:
    backend = opened(*model)
    results = backend.show(dict(zip(backend.graph.inputs, inputs, strict=True)), None, Work())
    return [results.get(name) for name in backend.graph.outputs]


class Trials:
    def __init__(self, runtime: str, graph: Graph, feeds: Mapping[str, Value], work: Work) -> None:
        assert graph.path
        self.runtime, self.graph, self.path, self.feeds, self.work = runtime, graph, graph.path.absolute(), feeds, work
        self.model = runtime, self.path, graph.signature.name if graph.signature else None, work.threads
        self.apart, self._folder, self._untried = Apart(), tempfile.TemporaryDirectory(), list[str]()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        self.apart.close()
        self._folder.cleanup()

    @cached_property
    def title(self) -> str:
        try:
            return self.apart.call(self.work, _title, *self.model)
        except ModelError:
            return self.runtime

    @property
    def notes(self) -> tuple[str, ...]:
        text = f"{plural(len(self._untried), 'layer')} could not be tried alone: {some(self._untried, 3)}."
        return (text,) * bool(self._untried)

    def problems(self) -> tuple[Problem, ...]:
        graph = self.graph
        self.work.report(f"running it on {self.title}", 0, 0)
        whole = self._failure(self.model, [self.feeds[name] for name in graph.inputs], graph.outputs)
        found = self.among(graph.layers) if whole else ()
        if whole and whole.kind is Kind.REFUSED and all(each.kind is not Kind.REFUSED for each in found):
            named = _named(graph.layers, whole.words)
            blamed: Sequence[Layer | None] = [each for each in named if each.name in self._untried] or (None,)
            return *(Problem.of(whole.kind, each, whole.text) for each in blamed), *found
        if whole and not found and not any(map(_may_differ, graph.layers)):
            is_noisy = graph.has_quantised_tensors and whole.error < _BEYOND_NOISE
            text = f"{whole.text}, though no layer alone is far off; calibration-diff --target looks further"
            return (Problem.of(Kind.RISK if is_noisy else Kind.WRONG, None, text),)
        return found

    def among(self, layers: Collection[Layer]) -> tuple[Problem, ...]:
        """Each gets the inputs that our executor has for it."""
        graph = self.graph
        varying = [x for x in graph.layers if x in layers and not all(map(self._is_settled, x.outputs))]
        try:
            return tuple(dict.fromkeys(self._halved([each for each in varying if each.type not in VARIABLE_OPS])))
        except UnsupportedError:  # the file cannot be cut
            self._untried += (each.name for each in varying)
            return ()

    def _halved(self, layers: list[Layer]) -> Iterator[Problem]:
        if not layers:
            return
        self.work.report(f"trying parts of it on {self.title}", self.graph.positions[layers[0]], len(self.graph.layers))
        helpers = self._helpers(layers)
        read = dict.fromkeys(name for x in (*layers, *helpers) for name in x.reads if not self._is_settled(name))
        inner = dict.fromkeys(name for layer in layers for name in layer.outputs)
        made, given = list(filter(self._can_cut_at, inner)), [name for name in read if name not in inner]
        can_try = bool(made) and all(name in self._values and self._can_cut_at(name) for name in given)
        failure = self._part_failure(given, made) if can_try else None
        is_shown = all(self._can_cut_at(name) or name in read for name in inner if name in self._cutter.keys)
        if len(layers) > 1 and (failure or not can_try or not is_shown):
            yield from self._halved(layers[: len(layers) // 2])
            yield from self._halved(layers[len(layers) // 2 :])
        elif not can_try:
            self._untried.append(layers[0].name)
        elif failure and (failure.kind is Kind.REFUSED or not _may_differ(layers[0])):
            named = _named((*layers, *helpers), failure.words)
            blamed = layers if layers[0] in named or not named else named
            yield from (Problem.of(failure.kind, each, failure.text) for each in blamed)

    def _can_cut_at(self, name: str) -> bool:
        is_inner = name not in (*self.graph.inputs, *self.graph.outputs) and name in self._values
        return name in self._cutter.keys and (
            not is_inner or runtime_class(self.runtime).can_cut_at(self._values[name])
        )

    def _is_settled(self, name: str) -> bool:
        """By the weights and the shapes. A runtime may fold what makes it, so that goes along with its readers."""
        is_known = name in self._operands and self._operands[name].data is not None
        return self.graph.is_constant(name) or (is_known and name in self.graph.producers)

    def _helpers(self, layers: list[Layer]) -> list[Layer]:
        found, makers = dict.fromkeys(layers), self.graph.producers
        wanted = [name for layer in layers for name in layer.reads]
        for name in wanted:  # grows while it is read
            if name in makers and self._is_settled(name) and makers[name] not in found:
                found[makers[name]] = None
                wanted += makers[name].reads
        return list(found)[len(layers) :]

    @cached_property
    def _operands(self) -> Mapping[str, Operand]:
        return infer_graph(self.graph, self.feeds)

    def _part_failure(self, given: list[str], made: list[str]) -> _Failure | None:
        values = self._values
        cut = self._cutter.cut(given, made, {name: values[name] for name in (*given, *made) if name in values})
        (path := Path(self._folder.name, f"part{self.graph.format.suffix}")).write_bytes(cut.content)
        model = self.runtime, path, None, self.work.threads
        return self._failure(model, [values[name] for name in cut.inputs], tuple(cut.outputs))

    def _failure(self, model: tuple[Any, ...], inputs: list[Value], outputs: Sequence[str]) -> _Failure | None:
        try:
            results = self.apart.call(self.work, _outputs, inputs, *model)
        except ModelError as error:
            printed = self.apart.printed
            return _Failure(Kind.REFUSED, _reason(error, self.title, printed), f"{error} {printed}")
        for name, theirs in zip(outputs, results, strict=False):
            if name in self._computed and isinstance(theirs, np.ndarray):  # noqa: SIM102
                if failure := _gross_difference(self.graph.tensors[name], self._computed[name], theirs):
                    return failure
        return None

    @cached_property
    def _cutter(self) -> Cutter[Any]:
        return cutter_of(replace(self.graph, state={}))  # or every part would have all the layers

    @cached_property
    def _computed(self) -> dict[str, Array]:
        """What our executor can reach."""
        graph, blocked = self.graph, set[str]()
        for layer in graph.layers:
            inner = (each for body in layer.bodies for each in body.walk())
            if any(each.unsupported for each in (layer, *inner)) or not blocked.isdisjoint(layer.reads):
                blocked.update(layer.outputs)
        made = (name for layer in graph.layers for name in layer.outputs)
        names = [name for name in made if name not in blocked and not graph.is_constant(name)]
        return arrays(run_unfused(graph, self.feeds, names, self.work))

    @cached_property
    def _values(self) -> dict[str, Array]:
        """Beyond a layer that we cannot run, zeros of the types that the file declares."""
        tensors = (self.graph.tensors[name] for layer in self.graph.layers for name in layer.outputs)
        unknown = (x for x in tensors if x.name not in self._computed and x.dtype is not None and x.shape is not None)
        zeros = {x.name: np.zeros([n if isinstance(n, int) else 1 for n in x.shape or ()], x.dtype) for x in unknown}
        return zeros | self._computed | arrays(self.feeds)


def _named(layers: Iterable[Layer], words: str) -> list[Layer]:
    return [each for each in layers if re.search(rf"\b{re.escape(each.type)}\b", words)]


def _may_differ(layer: Layer) -> bool:
    """By chance, or in how it breaks ties."""
    nodes = (node for each in (layer, *(x for body in layer.bodies for x in body.walk())) for node in each.nodes)
    return any(has(node, Trait.RANDOM) or has(node, Trait.SELECTS) for node in nodes)


def _gross_difference(tensor: Tensor, ours: Array, theirs: Array) -> _Failure | None:
    if ours.size != theirs.size:
        return _Failure(Kind.WRONG, f"it gives {plural(theirs.size, 'value')}, and not {ours.size:,}")
    if theirs.dtype.kind not in "biuf" or not (is_float(ours.dtype) or ours.dtype.kind in "biu"):
        return None
    right, given = (tensor.real(each.reshape(ours.shape)).astype(np.float64) for each in (ours, theirs))
    counted = np.isfinite(right)
    with np.errstate(all="ignore"):
        gaps, size = np.abs(given[counted] - right[counted]), np.linalg.norm(right[counted])
        error = float(np.linalg.norm(gaps) / size) if size else float(gaps.max(initial=0))
    floor = _STEPS * max(tensor.quant.scales) if tensor.quant else np.finfo(np.float16).eps
    if error <= _GROSS or gaps.max(initial=0) <= floor:
        return None
    text = f"its result is off by {error:.2g} of its size" if np.isfinite(error) else "its result is not finite"
    return _Failure(Kind.WRONG, text, error=error)


def _reason(error: ModelError, title: str, printed: str) -> str:
    """Some runtimes print the reason, and raise only that they failed."""
    lines = [line for line in printed.splitlines() if line.strip() and not _CHATTER.match(line)]
    said = str(error).removeprefix(title).removeprefix(" cannot run this model").removeprefix(": ")
    if lines:
        said = f"{said}: {lines[-1]}" if isinstance(error, Crash) else lines[-1]
    words = " ".join(_PLACES.sub("", said).split()).rstrip(".")
    return words if len(words) <= _LONGEST else f"{words[: _LONGEST // 3]} ... {words[-2 * _LONGEST // 3 :]}"
