"""From the arguments of the public functions to a session's request."""

from __future__ import annotations

import itertools
import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np

from mslite_tool.backends.references import Reference
from mslite_tool.backends.user_code import named_function
from mslite_tool.diagnosis import Settings
from mslite_tool.errors import InputError
from mslite_tool.graph import Graph
from mslite_tool.runtime.model import Model, load
from mslite_tool.session import Request
from mslite_tool.tensorio.feeds import FeedSpec
from mslite_tool.tensorio.labels import Labels
from mslite_tool.tensorio.python_values import Spool, as_array, is_one_sample, named_inputs, texts_in


def python_request(
    model: str | os.PathLike[str] | Model,
    reference: Reference | None,
    inputs: Any,
    settings: Settings,
    labels: str | os.PathLike[str] | Iterable[Any] | None,
    preprocess: Callable[[str], Any] | str | None,
    tokenizer: str | os.PathLike[str] | None,
    signature: str | None,
    threads: int | None,
    stream: bool | Mapping[str, str] = False,
) -> Request:
    if threads is not None and not (isinstance(threads, Integral) and threads > 0):
        raise InputError(f"threads must be a number from 1, not {threads!r}")
    loaded = model if isinstance(model, Model) else load(model, threads, signature=signature)
    graph = loaded._graph
    if signature and graph.signature and signature != graph.signature.name:
        raise InputError(f"the model was loaded with signature {graph.signature.name!r}, not {signature!r}")
    if settings.generate < 0:
        raise InputError("generate must be a number of tokens, from 1")
    spec, found_labels = _feed_spec(graph, inputs, bool(stream), bool(tokenizer))
    spec = replace(
        spec, preprocess=named_function(preprocess, "preprocess"), tokenizer=Path(tokenizer) if tokenizer else None
    )
    request = Request(graph, spec, reference, settings, found_labels if labels is None else _labels(labels))
    state = stream if isinstance(stream, Mapping) else {}
    return replace(request, threads=threads or loaded._threads, signature=signature, stream=bool(stream), state=state)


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
