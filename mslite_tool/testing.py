"""Guard an export in a test suite."""

from __future__ import annotations

import os
import warnings
from typing import Any

from mslite_tool.backends.references import Reference
from mslite_tool.comparing import Report, compare
from mslite_tool.runtime.model import Model

__all__ = ["assert_matches"]


def assert_matches(
    model: str | os.PathLike[str] | Model, reference: Reference, inputs: Any = None, **options: Any
) -> Report:
    """`compare`, which raises `AssertionError` with the report unless it passes. With `strict=False`, doubt warns."""
    __tracebackhide__ = True  # pytest shows the caller's line instead
    report = compare(model, reference, inputs, **options)
    if not report.passed:
        raise AssertionError(str(report))
    if report.verdict != "pass":
        warnings.warn(str(report), stacklevel=2)
    return report
