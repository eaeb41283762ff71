"""The public `compare`, and its report."""

from __future__ import annotations

import copy
import itertools
import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from mslite_tool.backends.references import Reference
from mslite_tool.backends.user_code import imports_undone, named_function
from mslite_tool.diagnosis import PRECISIONS, Limits, Settings, Thresholds
from mslite_tool.errors import InputError
from mslite_tool.graph import Graph
from mslite_tool.reports.data import as_json
from mslite_tool.reports.text import as_text
from mslite_tool.runtime.model import Model, load
from mslite_tool.session import Request, Session
from mslite_tool.tensorio.feeds import FeedSpec
from mslite_tool.tensorio.labels import Labels
from mslite_tool.tensorio.python_values import Spool, as_array, is_one_sample, named_inputs, texts_in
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
    labels: str | os.PathLike[str] | Iterable[Any] | None = None,
    metric: Callable[..., float] | str | None = None,
    preprocess: Callable[[str], Any] | str | None = None,
    tokenizer: str | os.PathLike[str] | None = None,
    generate: int | None = None,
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

    `inputs` is a sample, any iterable of samples or texts, or a path. A sample is an array, a tuple of arrays in the
    model's order or a mapping by name.
    The keywords are the flags of `calibration-diff`; shares are fractions.
    """
    loaded = model if isinstance(model, Model) else load(model, threads, signature=signature)
    if reference_precision is not None and reference_precision not in PRECISIONS:
        raise InputError(f"reference_precision must be one of {', '.join(PRECISIONS)}, not {reference_precision!r}")
    if reference is None or not all(0 <= (each or 0) <= 1 for each in (min_agreement, max_drop)):
        raise InputError(
            "it needs a reference" if reference is None else "min_agreement and max_drop are fractions, from 0 to 1"
        )
    if generate is not None and generate < 1:
        raise InputError("generate must be a number of tokens, from 1")
    graph = loaded._graph
    if signature and graph.signature and signature != graph.signature.name:
        raise InputError(f"the model was loaded with signature {graph.signature.name!r}, not {signature!r}")
    with imports_undone(reference), imports_undone(metric), imports_undone(preprocess):
        settings = Settings(
            PRECISIONS.get(reference_precision or ""),
            Thresholds(atol, rtol, min_cosine),
            Limits(min_agreement, max_drop),
            named_function(metric, "metric"),
            generate or 0,
            tuple(f"{ours}={theirs or ''}" for ours, theirs in (map or {}).items()),
            strict=strict,
            probes=probe,
            command="compare again, with all of them as the reference.",
        )
        spec, found_labels = _feed_spec(graph, inputs, bool(stream), bool(tokenizer))
        spec = replace(
            spec, preprocess=named_function(preprocess, "preprocess"), tokenizer=Path(tokenizer) if tokenizer else None
        )
        given = found_labels if labels is None else _labels(labels)
        request = Request(graph, spec, reference, settings, given, threads or loaded._threads)
        state = stream if isinstance(stream, Mapping) else {}
        session = Session(replace(request, signature=signature, stream=bool(stream), state=state))
        found = session.diagnose()
    assert session.reference
    document = as_document(as_json(found, graph.path, session.reference.title))
    return Report(found.verdict.value, found.passed, found.summary, as_text(found), document)


def _feed_spec(graph: Graph, inputs: Any, stream: bool, has_tokenizer: bool) -> tuple[FeedSpec, Labels | None]:
    """With the labels that came among the inputs."""
    if inputs is None or isinstance(inputs, str | os.PathLike):
        return FeedSpec(() if inputs is None else (os.fspath(inputs),)), None
    if is_one_sample(inputs):
        return FeedSpec(arrays=(named_inputs(graph, inputs, is_whole=not stream),)), None
    try:
        items = iter(inputs)
    except TypeError:
        raise InputError(
            f"inputs must be a sample, an iterable of them or a path, not {type(inputs).__name__}"
        ) from None
    head = list(itertools.islice(items, 1))
    if head and (isinstance(head[0], str) or (has_tokenizer and texts_in(head[0]))):
        texts, labels = zip(*(pair for item in (*head, *items) for pair in texts_in(item)), strict=True)
        return FeedSpec(texts=texts), _found([each for each in labels if each is not None])
    spool = Spool(graph, itertools.chain(head, items), is_whole=not stream)
    return FeedSpec(arrays=spool), _found(spool.labels)


def _found(labels: list[Any]) -> Labels | None:
    return replace(Labels.of_values(labels), found_in="the inputs") if labels else None


def _labels(labels: Any) -> Path | Labels:
    if isinstance(labels, str | os.PathLike):
        return Path(labels)
    return Labels.of_values(
        np.atleast_1d(as_array(labels)) if hasattr(labels, "shape") or np.isscalar(labels) else labels
    )
