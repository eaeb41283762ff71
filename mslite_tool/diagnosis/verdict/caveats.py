"""What the user should know, whatever the verdict."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterator

import numpy as np

from mslite_tool.diagnosis.align import Match
from mslite_tool.diagnosis.comparison import Comparison
from mslite_tool.diagnosis.layers import Verdict
from mslite_tool.diagnosis.numerics import FP32
from mslite_tool.diagnosis.verdict.examination import Examination
from mslite_tool.graph import is_float
from mslite_tool.text import plural, some


def warnings_of(found: Examination) -> Iterator[str]:
    comparison = found.comparison
    if found.probe:
        yield found.probe.warning
    if names := found.layers.contradicted:
        cause = (
            "The two models compute them differently, to the same end, or they are paired wrongly."
            if comparison.dump.graph or comparison.dump.calls
            else "Their memory was probably reused before they were dumped (LiteRT needs "
            "experimental_preserve_all_tensors), or they are paired wrongly."
        )
        left = f"{plural(len(names), 'tensor')} left unchecked: {some(names, 3)}."
        yield f"{left} The reference's later tensors contradict them. {cause}"
    yield from _assumptions(found)
    yield from _passed_over(comparison)
    yield from _short_numbers(found)
    for name, pair in comparison.pairs.items():
        if pair.arrangement and pair.arrangement.block and name in comparison.graph.outputs:
            yield f"The reference stores {name!r} with {pair.arrangement.label}. Code that reads it must unpack it."
        elif pair.arrangement and pair.arrangement.label and pair.theirs in comparison.dump.outputs:
            yield f"The module returns {name!r} with its {pair.arrangement.label}, and the model does not."
    if comparison.detection_order is not None and not found.explanation.culprits:
        yield "The reference lists the detected boxes in another order, so they are compared as a set."


def _assumptions(found: Examination) -> Iterator[str]:
    """What was read from the reference's values, and would hide a fault if it were one."""
    numerics, passed = found.numerics, [each for each in found.layers.checks if each.verdict is Verdict.PASS]
    if fitted := [each.name for each in passed if each.pair.is_fitted]:
        yield f"A scale was fitted to the reference's integers for {some(fitted, 3)}, so a wrong gain would not show."
    grids = ((each.name, numerics.storage[each.name].grid) for each in passed if each.name in numerics.storage)
    if not numerics.is_twin and (stepped := [name for name, grid in grids if grid and grid.integer_bits]):
        yield f"The reference's values for {some(stepped, 3)} lie on a grid, which was taken for quantisation."


def _passed_over(comparison: Comparison) -> Iterator[str]:
    """The exact name wins, but in `y` and `y_device` it may well be the host's own result."""
    dump, paired = comparison.dump, {pair.theirs for pair in comparison.pairs.values()}
    spare = [] if dump.graph else [name for name in dump.entries if name not in paired and name in dump.values]
    for name in filter(comparison.is_paired, comparison.graph.outputs):
        if (pair := comparison.pairs[name]).match is not Match.NAME:
            continue
        variant, taken = re.compile(rf"(?<![^\W_]){re.escape(pair.theirs)}(?![^\W_])"), dump.values[pair.theirs]
        for other in filter(variant.search, spare):
            values = dump.values[other]
            is_alike = (values.dtype.kind, values.shape) == (taken.dtype.kind, taken.shape)
            if is_alike and not np.allclose(values, taken, FP32.unit * is_float(taken.dtype), 0, equal_nan=True):
                yield (
                    f"The reference's {other!r} differs from its {pair.theirs!r}, and was not compared. "
                    f"If it is the result to check, give {shlex.join(['--map', f'{name}={other}'])}."
                )
                break


def _short_numbers(found: Examination) -> Iterator[str]:
    """A text with under two decimals is taken as exact, since people write 0.5 and 3.0 when they mean just that."""
    if not found.explanation.culprits:
        return
    comparison, check = found.comparison, found.explanation.culprits[0].check
    entry = comparison.dump.entries.get(check.pair.theirs)
    is_short = entry and entry.precision and (entry.precision.decimals or 0) < 2
    if not (is_short and comparison.is_paired(check.name) and is_float((ours := comparison.plain(check.name)).dtype)):
        return
    for places, text in ((1, "one decimal"), (0, "whole numbers")):
        if np.allclose(ours.round(places), comparison.target(check.name), rtol=1e-6, atol=0, equal_nan=True):
            yield f"The reference has our {check.name!r} rounded to {text}. If it was only printed so, use %g."
            return
