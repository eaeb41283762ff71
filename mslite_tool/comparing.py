"""The public `compare`, and its report."""

from __future__ import annotations

import copy
import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike

from mslite_tool.backends.function import as_array, public_inputs
from mslite_tool.backends.references import Reference
from mslite_tool.backends.user_code import imports_undone
from mslite_tool.diagnosis import PRECISIONS, Limits, Settings, Thresholds
from mslite_tool.errors import InputError
from mslite_tool.graph import Array, Graph
from mslite_tool.reports.data import as_json
from mslite_tool.reports.text import as_text
from mslite_tool.runtime.model import Model, load
from mslite_tool.session import Request, Session
from mslite_tool.tensorio.feeds import FeedSpec
from mslite_tool.tensorio.labels import Labels
from mslite_tool.tensorio.reports import as_document


@dataclass(frozen=True)
class Report:
    """What `compare` found. It is plain data, and prints as `calibration-diff` does."""

    verdict: str  # "pass", "fail" or "inconclusive"
    passed: bool
    summary: str
    _text: str = field(repr=False)
    _document: dict[str, Any] = field(repr=False)

    def to_dict(self) -> dict[str, Any]:
        """What `--json` writes."""
        return copy.deepcopy(self._document)

    def __str__(self) -> str:
        return self._text

    def __bool__(self) -> bool:
        """So that `assert compare(...)` cannot pass by mistake."""
        return self.passed


def compare(
    model: str | os.PathLike[str] | Model,
    reference: Reference,
    inputs: Any = None,
    *,
    labels: str | os.PathLike[str] | ArrayLike | None = None,
    reference_precision: str | None = None,
    atol: float | None = None,
    rtol: float | None = None,
    min_cosine: float | None = None,
    min_agreement: float | None = None,
    max_drop: float | None = None,
    map: Mapping[str, str | None] | None = None,
    probe: bool = True,
    strict: bool = True,
    signature: str | None = None,
    stream: bool | Mapping[str, str] = False,
    threads: int | None = None,
) -> Report:
    """Compare a model with a reference, and name the layer that is wrong and why. Raises `Error` on bad input.

    `inputs` is a sample, a list of samples or a path. A sample is an array, a tuple of arrays in the model's order or
    a mapping by name. The keywords are the flags of `calibration-diff`; shares are fractions.
    """
    loaded = model if isinstance(model, Model) else load(model, threads, signature=signature)
    if reference_precision is not None and reference_precision not in PRECISIONS:
        raise InputError(f"reference_precision must be one of {', '.join(PRECISIONS)}, not {reference_precision!r}")
    if reference is None or not all(0 <= (each or 0) <= 1 for each in (min_agreement, max_drop)):
        raise InputError(
            "it needs a reference" if reference is None else "min_agreement and max_drop are fractions, from 0 to 1"
        )
    settings = Settings(
        PRECISIONS.get(reference_precision or ""),
        Thresholds(atol, rtol, min_cosine),
        Limits(min_agreement, max_drop),
        tuple(f"{ours}={theirs or ''}" for ours, theirs in (map or {}).items()),
        strict=strict,
        probes=probe,
        command="compare again, with all of them as the reference.",
    )
    given = (
        None
        if labels is None
        else Path(labels)
        if isinstance(labels, str | os.PathLike)
        else Labels.of_array(as_array(labels))
    )
    graph = loaded._graph
    if signature and graph.signature and signature != graph.signature.name:
        raise InputError(f"the model was loaded with signature {graph.signature.name!r}, not {signature!r}")
    request = Request(
        graph, _feed_spec(graph, inputs, bool(stream)), reference, settings, given, threads or loaded._threads
    )
    state = stream if isinstance(stream, Mapping) else {}
    with imports_undone(reference):
        session = Session(replace(request, signature=signature, stream=bool(stream), state=state))
        found = session.diagnose()
    assert session.reference
    document = as_document(as_json(found, graph.path, session.reference.title))
    return Report(found.verdict.value, found.passed, found.summary, as_text(found), document)


def _feed_spec(graph: Graph, inputs: Any, stream: bool) -> FeedSpec:
    if inputs is None or isinstance(inputs, str | os.PathLike):
        return FeedSpec(() if inputs is None else (os.fspath(inputs),))
    if isinstance(inputs, list) and not (
        inputs and all(isinstance(each, Mapping | tuple) or hasattr(each, "shape") for each in inputs)
    ):
        raise InputError("a list of inputs must hold samples: arrays, tuples of arrays or mappings")
    return FeedSpec(
        arrays=tuple(_named(graph, each, stream) for each in (inputs if isinstance(inputs, list) else [inputs]))
    )


def _named(graph: Graph, sample: Any, stream: bool) -> dict[str, Array]:
    """A frame of a stream leaves out the inputs that are state."""
    public = public_inputs(graph)
    if not isinstance(sample, Mapping):
        values = sample if isinstance(sample, tuple) else (sample,)
        if len(values) > len(public) or (len(values) < len(public) and not stream):
            raise InputError(f"the model takes inputs {list(public)}, but a sample has {len(values)}")
        sample = dict(zip(public.values(), values, strict=False))
    named = {public.get(key, key): as_array(value) for key, value in sample.items()}
    if not set(named) <= set(graph.inputs) or (len(named) < len(public) and not stream):
        raise InputError(f"the model takes inputs {list(public)}, but got {list(sample)}")
    return named
