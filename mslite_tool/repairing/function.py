"""The public `repair`, and its report."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mslite_tool.backends.user_code import imports_undone, named_function
from mslite_tool.diagnosis import Limits, Settings
from mslite_tool.errors import InputError
from mslite_tool.remedies.tools import Tool
from mslite_tool.repairing.job import Wanted, repair_session
from mslite_tool.reports.plain import PlainReport
from mslite_tool.reports.repair import repair_json, repair_text, summary
from mslite_tool.requests import python_request
from mslite_tool.runtime.model import Model
from mslite_tool.runtime.work import Work
from mslite_tool.serialising import as_document
from mslite_tool.session import Session
from mslite_tool.tensorio.guard import guarding_inputs


@dataclass(frozen=True)
class RepairReport(PlainReport):
    """What `repair` did. It is plain data, and prints as the command does."""

    outcome: str  # "good", "repaired", "improved" or "unhelped"
    succeeded: bool
    summary: str

    def __bool__(self) -> bool:
        return self.succeeded


def repair(
    model: str | os.PathLike[str] | Model,
    source: str | os.PathLike[str],
    inputs: Any,
    *,
    output: str | os.PathLike[str] | None = None,
    max_float: float | None = None,
    max_int16: float = 0.0,
    recipe: str | os.PathLike[str] | None = None,
    quantiser: str | None = None,
    labels: str | os.PathLike[str] | Iterable[Any] | None = None,
    metric: Callable[..., float] | str | None = None,
    preprocess: Callable[[str], Any] | str | None = None,
    tokenizer: str | os.PathLike[str] | None = None,
    generate: int | None = None,
    max_drop: float | None = None,
    target: str | None = None,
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
            limits=Limits(max_drop=max_drop),
            metric=named_function(metric, "metric"),
            generate=generate or 0,
            target=target,
        )
        request = python_request(
            model, Path(source), inputs, settings, labels, preprocess, tokenizer, signature, threads
        )
        found, warnings = repair_session(session := Session(request), wanted, Work(session.threads))
    document = as_document(repair_json(found, session.graph.path, Path(source), warnings))
    text = repair_text(found, warnings)
    return RepairReport(found.outcome.value, found.succeeded, summary(found)[1], _text=text, _document=document)
