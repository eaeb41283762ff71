"""Correct each bias by the mean error of its channel, with all the quantisers before it in force."""

from __future__ import annotations

import numpy as np

from mslite_tool.diagnosis.experiments.simulation import Choices, Form, Recoded
from mslite_tool.graph import Array, Node, Value
from mslite_tool.ops import Role
from mslite_tool.quantisation.constants import Constant
from mslite_tool.quantisation.grids import Grid
from mslite_tool.quantisation.quantisers import Quantiser, Weights
from mslite_tool.remedies.constraints import Constraints
from mslite_tool.remedies.progress import Progress
from mslite_tool.remedies.rounding import present_grid
from mslite_tool.remedies.steps import Kind

_MOST_SAMPLES = 32  # At most this many samples are used, since all their tensors are held at once.
_FEWEST_SAMPLES = 4  # With fewer samples, the uncertainty of a mean cannot be estimated.


def bias_correction(progress: Progress, constraints: Constraints) -> Choices:
    """New biases, found in running order since each shifts all later means. Each must help on the held-out samples."""
    simulation, fitted = progress.simulation, progress.fitting.cases[:_MOST_SAMPLES]
    study, count = progress.fitting.of([*fitted, *progress.held.cases[: _MOST_SAMPLES // 3]]), len(fitted)
    coded = (x for x in simulation.weights if progress.choices[x] is not Form.FLOAT and constraints.allow(x, Kind.BIAS))
    biases = {bias.nodes[0]: (each, bias) for each in coded if (bias := _bias_of(each))}
    samples = [each.sample for each in study.cases]
    if not biases or count < _FEWEST_SAMPLES:
        return {}
    right = {node: list[Array]() for node in biases}
    for run in study.runs((each.outputs[0] for each in biases), "measuring the means"):
        for node, found in right.items():
            found.append(_channel_means(node, run[node.outputs[0]]))
    choices, changed = dict(progress.choices), list[Quantiser]()
    for node, results in simulation.in_step(samples, choices, biases):
        (weights, bias), ours = biases[node], [_channel_means(node, each) for each in results]
        errors = np.subtract(right[node], ours)
        shift = _sure_mean(errors[:count])
        if np.linalg.norm(errors[count:] - shift) < np.linalg.norm(errors[count:]):
            kept = {x: y for x in weights.constants if (y := simulation.under(x, choices[weights])) is not None}
            now = simulation.real_values(bias, simulation.form(weights, choices))
            new, grid = now + shift.reshape(now.shape), present_grid(simulation, bias, choices[weights])
            choices[weights] = Recoded({**kept, bias: grid.nearest(new) if grid else new})
            changed.append(weights)
    return {each: choices[each] for each in changed}


def _bias_of(weights: Weights) -> Constant | None:
    """The layer's per-channel bias: a product's own, or the constant of an addition."""
    if (matrix := weights.matrix) is None:
        first, *others = weights.constants
        is_row = first.rounded.ndim == 1 < first.rounded.size and [node.op for node in first.nodes] == ["add"]
        return first if is_row and not others and Grid.of(first) else None
    biases = (x for x in weights.constants if x.role is Role.BIAS and x.nodes == matrix.nodes)
    count = matrix.rounded.shape[matrix.channel_axis or 0]
    return next((each for each in biases if each.rounded.shape[-1:] == (count,) == (each.rounded.size,)), None)


def _channel_means(node: Node, result: Value) -> Array:
    """Each channel's mean. Over tokens the median is used, since a few outlier tokens have errors of their own."""
    values = np.moveaxis(np.asarray(result), -1 if node.attrs.get("channels_last", True) else 1, -1)
    rows = values.reshape(-1, values.shape[-1])
    return rows.mean(0, np.float64) if "channels_last" in node.attrs else np.median(rows, 0)


def _sure_mean(errors: Array) -> Array:
    """The mean of the samples' errors, shrunk towards zero by its uncertainty."""
    mean, doubt = errors.mean(0), errors.var(0, ddof=1) / len(errors)
    return np.nan_to_num(mean * np.maximum(1 - doubt / mean**2, 0), posinf=0, neginf=0).astype(np.float32)
