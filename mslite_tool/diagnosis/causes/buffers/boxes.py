"""Does the reference list the same boxes, written in another way?"""

from __future__ import annotations

import itertools
from collections.abc import Iterator

import numpy as np

from mslite_tool.diagnosis.causes.hints import Hint, HintKind
from mslite_tool.diagnosis.detections import Columns, Detections
from mslite_tool.diagnosis.layers import LayerChecks
from mslite_tool.graph import Array

_FEWEST = 3  # Three boxes give twelve coordinates, enough to confirm a format and two scales.
_NEAR = 0.01  # 8-bit rounding can move a box by this share of the picture.
_NEARER = 10  # The simplest rewriting wins if its gap is within this factor of the best one's.
_FORMS = {
    "": lambda low, high: (low, high),
    "as a corner and a size": lambda low, high: (low, high - low),
    "as a centre and a size": lambda low, high: ((low + high) / 2, high - low),
}


def box_format(layers: LayerChecks) -> Hint | None:
    comparison = layers.comparison
    if any(each.tensor not in comparison.detections for each in layers.culprits):
        return None
    ours, theirs = comparison.detected()
    if ours.boxes.shape != theirs.boxes.shape or len(ours.boxes) < _FEWEST:
        return None
    gaps = {texts: Detections(table).gaps(theirs)[0] for texts, table in _rewritings(ours.boxes, theirs.boxes)}
    least = max(min(gaps.values()), np.finfo(np.float32).eps)
    simplest = min((texts for texts, gap in gaps.items() if gap < _NEARER * least), key=len)
    if not simplest or gaps[simplest] > _NEAR:
        return None
    text = f"The reference matches our boxes {', and '.join(simplest)}."
    return Hint(HintKind.OUTPUT_FUNCTION, text, layers.culprits[0].tensor, residual=float(gaps[simplest]))


def _rewritings(ours: Array, theirs: Array) -> Iterator[tuple[tuple[str, ...], Array]]:
    """Our table of boxes in each format, the unchanged one first, with a description of what was changed."""
    columns = Columns(ours)
    shifts = [(0, 0), *itertools.product(columns.classes, (1, -1))]
    for form, is_swapped, is_scaled, (column, shift) in itertools.product(_FORMS, (False, True), (False, True), shifts):
        table, corners = ours.copy(), ours[:, columns.corners].reshape(-1, 2, 2)
        points = np.stack(_FORMS[form](corners[:, 0], corners[:, 1]), 1)[..., :: -1 if is_swapped else 1]
        scales = np.abs(theirs[:, columns.corners].reshape(-1, 2)).sum(0) / np.abs(points).sum((0, 1))
        table[:, columns.corners] = np.nan_to_num(points * scales if is_scaled else points).reshape(-1, 4)
        table[:, column] += shift
        texts = (
            form,
            "with x and y exchanged" * is_swapped,
            f"scaled by {scales[0]:.4g} and {scales[1]:.4g}" * is_scaled,
            f"with their classes numbered one {'higher' if shift > 0 else 'lower'}" * bool(shift),
        )
        yield tuple(filter(None, texts)), table
