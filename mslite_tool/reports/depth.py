"""The relative error of each checked tensor against its depth, on a logarithmic scale that fits the errors."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from rich.text import Text

from mslite_tool.diagnosis import Diagnosis, Metrics, TensorCheck, Verdict
from mslite_tool.diagnosis.rounding import Precision
from mslite_tool.reports.marks import Mark, check_mark

# The axis runs from below float32's rounding to above a wholly wrong tensor, in powers of ten.
_FLOOR, _CEILING = -8, 1
_ROWS = range(3, 8)
_FRAME = 3  # lines beside the rows: a gap, the title and the axis
_MARGIN = 8


def error_of(metrics: Metrics | None) -> float:
    """The relative L2 error. It is infinite if the shapes differ, or if only one side has a NaN or an Inf."""
    if not metrics or metrics.non_finite_mismatches or math.isnan(metrics.relative_l2):
        return math.inf
    return metrics.relative_l2


def output_error(diagnosis: Diagnosis) -> float | None:
    """The worst output's error: relative to its spread if there are several samples, otherwise relative L2."""
    if len(diagnosis.sample_names) > 1:
        return diagnosis.results.error if diagnosis.results.output else None
    checks = (diagnosis.checks.get(name) for name in diagnosis.comparison.graph.outputs)
    return max((error_of(each.accumulated) for each in checks if each and each.assessment), default=None)


def _plotted(diagnosis: Diagnosis) -> list[TensorCheck]:
    graph = diagnosis.comparison.graph
    return [check for check in diagnosis.tensors if check.layer and not graph.is_constant(check.name)]


@dataclass(frozen=True)
class ErrorAxis:
    """From one whole power of ten to another."""

    low: int
    high: int

    @classmethod
    def covering(cls, checks: Sequence[TensorCheck], precision: Precision) -> ErrorAxis:
        """An axis that covers the errors.

        For a quantised model it ends just under one step, even if some are smaller.
        """
        floor = math.floor(-precision.integer_bits * math.log10(2)) - 1 if precision.integer_bits else _FLOOR
        whole = cls(floor, _CEILING)
        powers = [p for x in checks for each in (x.accumulated, x.local) if (p := whole._power(each)) is not None]
        low = min(math.floor(min(powers, default=floor)), _CEILING - 1)
        return cls(low, max(math.ceil(max(powers, default=0)), low + 1))

    def height(self, metrics: Metrics | None) -> float | None:
        """From 0 to 1; None without an error."""
        power = self._power(metrics)
        return None if power is None else (power - self.low) / (self.high - self.low)

    def _power(self, metrics: Metrics | None) -> float | None:
        error = error_of(metrics) if metrics else 0
        return min(max(math.log10(error), self.low), self.high) if error else None


class DepthPoint(NamedTuple):
    """The heights are on an `ErrorAxis`."""

    mark: Mark
    own: float | None  # None if there is nothing to mark
    accumulated: float
    check: TensorCheck


def depth_points(diagnosis: Diagnosis, marks: Mapping[str, Mark]) -> tuple[ErrorAxis, list[DepthPoint]]:
    checks = _plotted(diagnosis)
    axis = ErrorAxis.covering(checks, diagnosis.numerics.precision)

    def point(check: TensorCheck) -> DepthPoint:
        if (mark := check_mark(check, marks)) is Mark.FAIL and not (check.local or check.accumulated):
            return DepthPoint(mark, 1, 1, check)  # its shape is wrong
        own = (axis.height(check.local or check.accumulated) or 0) if check.local or mark >= Mark.SUSPECT else None
        return DepthPoint(mark, own, axis.height(check.accumulated) or 0, check)

    return axis, list(map(point, checks))


def text_plot(diagnosis: Diagnosis, width: int, room: int | None) -> Iterator[Text]:
    """The plot's lines; none if there is too little to plot, or too few lines of `room`."""
    graph, checks = diagnosis.comparison.graph, _plotted(diagnosis)
    axis = ErrorAxis.covering(checks, diagnosis.numerics.precision)
    rows = _ROWS[-1] if room is None else min(room - _FRAME, _ROWS[-1])
    points = [
        (index, height, mark)
        for mark, failed in ((("·", "cyan"), None), (("•", "green"), False), (("x", "bold red"), True))
        for index, check in enumerate(checks)
        if failed in (None, check.verdict is Verdict.FAIL)
        and (height := axis.height(check.accumulated if failed is None else check.local)) is not None
    ]
    if sum(check.name not in graph.outputs for check in checks) < 2 or rows < _ROWS[0] or not points:
        return
    columns = max(min(width - _MARGIN - 1, 4 * len(checks) - 3), 2)
    cells = [[(" ", "")] * columns for _ in range(rows)]
    for index, height, mark in points:  # later marks cover earlier ones
        cells[round((1 - height) * (rows - 1))][index * (columns - 1) // (len(checks) - 1)] = mark
    yield Text()
    legend = (("· accumulated", "cyan"), "  ", ("• local", "green"), "  ", ("x failed", "bold red"))
    yield Text.assemble("Relative L2 error by depth   ", *legend)
    for row, marks in enumerate(cells):
        label = {0: f"1e{axis.high} ┤", rows - 1: f"1e{axis.low} ┤"}.get(row, "│")
        line = Text.assemble((label.rjust(_MARGIN), "dim"), *marks)
        line.rstrip()
        yield line
    yield Text("└".rjust(_MARGIN) + "─" * columns, "dim")
