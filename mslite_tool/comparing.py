"""The public `compare`, and its report."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from mslite_tool.backends.references import Reference
from mslite_tool.backends.user_code import imports_undone, named_function
from mslite_tool.diagnosis import PRECISIONS, Limits, Settings, Thresholds
from mslite_tool.errors import InputError
from mslite_tool.reports.data import as_json
from mslite_tool.reports.plain import PlainReport
from mslite_tool.reports.text import as_text
from mslite_tool.requests import python_request
from mslite_tool.runtime.model import Model
from mslite_tool.serialising import as_document
from mslite_tool.session import Session


@dataclass(frozen=True)
class Report(PlainReport):
    """What `compare` found. It is plain data, and prints as `calibration-diff` does."""

    verdict: str  # "pass", "fail" or "inconclusive"
    passed: bool
    summary: str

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
    target: str | None = None,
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
    if reference_precision is not None and reference_precision not in PRECISIONS:
        raise InputError(f"reference_precision must be one of {', '.join(PRECISIONS)}, not {reference_precision!r}")
    if reference is None or not all(0 <= (each or 0) <= 1 for each in (min_agreement, max_drop)):
        raise InputError(
            "it needs a reference" if reference is None else "min_agreement and max_drop are fractions, from 0 to 1"
        )
    if generate is not None and generate < 1:
        raise InputError("generate must be a number of tokens, from 1")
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
            target=target,
            command="compare again, with all of them as the reference.",
        )
        request = python_request(
            model, reference, inputs, settings, labels, preprocess, tokenizer, signature, threads, stream
        )
        found = (session := Session(request)).diagnose()
    session = session.behind(found)
    assert session.reference
    document = as_document(as_json(found, session.graph.path, session.reference.title))
    return Report(found.verdict.value, found.passed, found.summary, _text=as_text(found), _document=document)
