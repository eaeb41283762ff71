"""Round weights so that their errors cancel on the inputs that they meet.

The method is GPTQ (Frantar et al., 2022), in the form of LDLQ (Chee et al., 2023), which needs no inverse.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

import numpy as np

from mslite_tool.diagnosis.experiments.simulation import Choices, Form, Recoded, Setting, Simulation
from mslite_tool.diagnosis.experiments.study import Study
from mslite_tool.diagnosis.outputs.error import SLIGHT
from mslite_tool.graph import Array, Node
from mslite_tool.ops.window import sliding, to_channels_last
from mslite_tool.quantisation.constants import Constant
from mslite_tool.quantisation.grids import Code, Grid
from mslite_tool.quantisation.quantisers import Quantiser, Weights
from mslite_tool.remedies.constraints import Constraints
from mslite_tool.remedies.progress import NEGLIGIBLE, Progress
from mslite_tool.remedies.steps import HELPS, Kind

_KEPT_BYTES = 2**29  # The memory for the inputs of all the layers together.
_MOST_ROWS = 2**14  # for one layer
_DAMPING = 0.01  # This share of the mean power is added to each input's, so that none is ignored.
_MOST_COLUMNS = 2048  # At most this many columns compensate for one another, since the cost is cubic.
_FURTHEST = 0.5  # A weight moves at most half a step before rounding, so that it stays right for other inputs.
_BATCH = 64  # columns whose errors are handed on in one product


def present_grid(simulation: Simulation, constant: Constant, setting: Setting) -> Grid | None:
    return found.grid if isinstance(found := simulation.under(constant, setting), Code) else Grid.of(constant)


def by_channel(progress: Progress, constraints: Constraints) -> Choices:
    """Quantise the harmful weights per channel.

    A recipe does so for all, since a tool has one switch for all layers.
    """
    possible = (x for x in progress.simulation.weights if x.can_split and constraints.allow(x, Kind.PER_CHANNEL))
    plain = (each for each in possible if progress.choices[each] is Form.AS_IS)
    return {x: Form.PER_CHANNEL for x in plain if constraints.is_recipe or progress.effects[x] > _least(progress)}


def rerounding(progress: Progress, constraints: Constraints) -> Choices:
    """Round the harmful weights that have not had it yet."""
    least, done = _least(progress), progress.has_had(Kind.ROUNDING) | progress.has_had(Kind.EQUALISED)
    heavy = (each for each in progress.simulation.weights if each not in done and progress.effects[each] > least)
    return rounded_again(progress, heavy, constraints)


def rounded_again(progress: Progress, wanted: Iterable[Weights], constraints: Constraints) -> Choices:
    """New codes, wherever they improve the layer's own results on the held-out samples."""
    simulation, found = progress.simulation, dict[Quantiser, Setting]()
    allowed = (each for each in wanted if constraints.allow(each, Kind.ROUNDING))
    matrices = {x: x.matrix for x in allowed if x.matrix and x.matrix.exact is not None and _takes_rows(x.matrix)}
    fitting, held = (_inputs(each, matrices.values()) for each in (progress.fitting, progress.held))
    for done, (weights, matrix) in enumerate(matrices.items()):
        progress.fitting.work.report("rounding the weights", done, len(matrices))
        setting, exact = progress.choices[weights], simulation.exact(matrix)
        rows, others = fitting.pop(matrix), held.pop(matrix)
        if not (grid := present_grid(simulation, matrix, setting)) or not (rows.any() and np.isfinite(rows).all()):
            continue
        code = cancelling(grid, exact, rows)
        old, new = (grid.matrix(each - exact) for each in (simulation.real_values(matrix, setting), code.real))
        if np.linalg.norm(_results(new, others)) < HELPS * np.linalg.norm(_results(old, others)):
            found[weights] = Recoded({**(setting.values if isinstance(setting, Recoded) else {}), matrix: code})
    return found


def cancelling(grid: Grid, values: Array, rows: Array) -> Code:
    """`rows` are inputs of the product: [groups, rows, columns]."""
    groups, _, columns = rows.shape
    power = np.square(rows).mean(1)
    power += _DAMPING * (power.mean(1, keepdims=True) + _DAMPING * power.mean())
    matrix = grid.matrix(values)
    start = grid.nearest(values, power.repeat(len(matrix) // groups, 0))

    def by_column(each: Array) -> Array:
        return np.broadcast_to(each, matrix.shape).reshape(groups, -1, columns).transpose(2, 0, 1)

    parts = by_column(matrix), *(by_column(grid.spread(each, columns)) for each in (start.scales, start.zeros))
    whole = np.empty(parts[0].shape, grid.dtype)
    for run in np.array_split(np.arange(columns), math.ceil(columns / _MOST_COLUMNS)):
        order = run[np.argsort(-power[:, run].sum(0), kind="stable")]  # the weakest inputs are left the most error
        feedback = _feedback(rows[..., order], power[:, order])
        whole[order] = _in_turn(grid, feedback, *(each[order] for each in parts))
    return replace(start, whole=whole.transpose(1, 2, 0).reshape(matrix.shape))


def _feedback(rows: Array, power: Array) -> Array:
    """For each column, the share of each earlier one's error that it must make up for."""
    _, count, columns = rows.shape
    trust = 1 - columns / (columns + count) / 2  # few rows show correlations that are not there
    moments = rows.mT @ rows * (trust / count)
    moments[:, np.arange(columns), np.arange(columns)] = power
    upper = np.linalg.cholesky(moments[:, ::-1, ::-1])[:, ::-1, ::-1]
    return np.ascontiguousarray((upper / np.diagonal(upper, 0, 1, 2)[:, None]).mT)


def _in_turn(grid: Grid, feedback: Array, weights: Array, steps: Array, zeros: Array) -> Array:
    """Round column by column, passing each error on.

    The last three arguments and the result are [columns, groups, channels].
    """
    whole, errors, (low, high) = np.empty_like(weights), np.zeros_like(weights.swapaxes(0, 1), order="C"), grid.bounds
    for start in range(0, len(weights), _BATCH):
        stop = min(start + _BATCH, len(weights))
        owed = feedback[:, start:stop, :start] @ errors[:, :start]
        for at in range(start, stop):
            due = owed[:, at - start] + (feedback[:, at, None, start:at] @ errors[:, start:at])[:, 0]
            moved = np.minimum(np.maximum(due / steps[at], -_FURTHEST), _FURTHEST)
            whole[at] = np.minimum(np.maximum(np.rint(weights[at] / steps[at] + moved) + zeros[at], low), high)
            errors[:, at] = weights[at] - (whole[at] - zeros[at]) * steps[at]
    return whole


def _results(matrix: Array, rows: Array) -> Array:
    """The products of the matrix and the input rows, as [channels, rows]."""
    return (matrix.reshape(len(rows), -1, matrix.shape[1]) @ rows.mT).reshape(len(matrix), -1)


def _least(progress: Progress) -> float:
    return NEGLIGIBLE * min(sum(progress.effects.values()), SLIGHT**2) / len(progress.effects)


def _takes_rows(matrix: Constant) -> bool:
    node, *others = matrix.nodes
    return not others and node.op in ("conv", "dense", "matmul") and not node.attrs.get("transpose_a")


def _inputs(study: Study, matrices: Iterable[Constant]) -> dict[Constant, Array]:
    """Rows of each product's input, drawn from all the samples."""
    parts, random = {each: list[Array]() for each in matrices}, np.random.default_rng(0)
    columns = sum(each.rounded.size // each.rounded.shape[each.channel_axis or 0] for each in parts)
    count = math.ceil(min(_MOST_ROWS, _KEPT_BYTES / 4 / max(columns, 1)) / len(study.cases))
    runs: Iterator[Mapping[str, object]] = study.runs((x.nodes[0].inputs[0] for x in parts), "gathering the inputs")
    for run in runs if parts else ():
        for each, found in parts.items():
            found.append(_rows(each.nodes[0], np.asarray(run[each.nodes[0].inputs[0]]), each, count, random))
    return {each: np.concatenate(parts.pop(each), 1, dtype=np.float32) for each in list(parts)}


def _rows(node: Node, x: Array, matrix: Constant, most: int, random: np.random.Generator) -> Array:
    """[groups, rows, columns]. The rows of a convolution are its windows."""
    shape = matrix.rounded.shape
    if node.op != "conv":
        rows = x.reshape(-1, shape[1 - (matrix.channel_axis or 0)])
        return rows[None, random.permutation(len(rows))[:most]]
    x = to_channels_last(x, node.attrs["channels_last"])
    window, groups = sliding(x.shape[1:-1], shape[2:], **node.attrs), x.shape[-1] // shape[1]
    extents = len(x), *window.result
    places = np.unravel_index(random.permutation(math.prod(extents))[: math.ceil(most / math.sqrt(groups))], extents)
    padded = window.padded(x, 0)
    taps = np.stack([padded[:, *region][places] for _, region in window.taps(window.result)], -1)
    return taps.reshape(len(taps), groups, -1).swapaxes(0, 1)
