"""What the user should know, whatever the verdict."""

from __future__ import annotations

from collections.abc import Iterator

from mslite_tool.diagnosis.layers import Verdict
from mslite_tool.diagnosis.verdict.examination import Examination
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
