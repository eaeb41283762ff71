"""Solve for the numbers of an edit, so that the span gives the reference's result."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np

from mslite_tool.diagnosis.causes.experiment import Experiment
from mslite_tool.diagnosis.experiments.engine import Edit

_STEPS = 12
_FAR = 1000
_AS_GOOD = 1.5  # A shorter decimal is preferred if it leaves at most this many times the least error.


def solve(experiment: Experiment, start: Sequence[float], edit: Callable[..., Edit]) -> list[float] | None:
    """The shortest decimals that fit as well as any, by Broyden's method. For one number that is the secant method."""
    wanted, at = experiment.change_in(experiment.expected), np.array(start)
    steps, columns = np.maximum(np.abs(at) / 10, 1e-3), []
    for step in np.diag(steps):
        if experiment.budget.is_spent or (predicted := experiment.predict(edit(*(at + step)))) is None:
            return None
        columns.append(experiment.change_in(predicted) / step.sum())
    slopes, change, best, least = np.transpose(columns), 0 * wanted, at, experiment.error
    move = np.linalg.lstsq(slopes, wanted)[0]
    if (
        not np.linalg.norm(slopes @ move) > np.linalg.norm(wanted) / 2
    ):  # the numbers must move the result along the error
        return None
    for _ in range(_STEPS * len(start)):
        if experiment.budget.is_spent or (predicted := experiment.predict(edit(*(new := at + move)))) is None:
            break
        if not math.isfinite(error := experiment.error_of(predicted)):  # such as with a negative epsilon
            move = np.where((new < 0) & (at > 0), at / _FAR - at, move / 2)
            continue
        best, least = (new, error) if error < least else (best, least)
        reached = experiment.change_in(predicted)
        slopes += np.outer(reached - change - slopes @ move, move) / (move @ move)
        at, change, move = new, reached, np.linalg.lstsq(slopes, wanted - reached)[0]
        if not (np.abs(move) > 1e-6 * np.abs(at)).any():
            break
    return _shortest(experiment, best.tolist(), least, edit) if least < experiment.error / 2 else None


def _shortest(experiment: Experiment, best: list[float], least: float, edit: Callable[..., Edit]) -> list[float]:
    for digits in range(6):
        units = [10.0 ** (math.floor(math.log10(abs(each) or 1)) - digits) for each in best]
        ways = (round,) if best[1:] else (math.floor, math.ceil)
        options = ([float(f"{unit * way(x / unit):.7g}") for x, unit in zip(best, units, strict=True)] for way in ways)
        error, values = min((_least_error(experiment, edit(*each)), each) for each in options)
        if error <= max(_AS_GOOD * least, experiment.floor):
            return values
    return best


def is_only_a_bound(experiment: Experiment, start: float, value: float, edit: Callable[[float], Edit]) -> bool:
    """Whether a value far beyond fits as well, as with an epsilon that is too small to matter."""
    beyond = value * _FAR if abs(value) > abs(start) else value / _FAR
    if beyond == value:
        return False
    return _least_error(experiment, edit(beyond)) <= max(
        _AS_GOOD * _least_error(experiment, edit(value)), experiment.floor
    )


def _least_error(experiment: Experiment, edit: Edit) -> float:
    """The least error over all arithmetics, since the right number is exact only under the reference's own."""
    predictions = (experiment.predict(edit, arithmetic) for arithmetic in range(experiment.arithmetics))
    return min((experiment.error_of(each) for each in predictions if each is not None), default=math.inf)
