"""Recover the constants that the reference computed with, by least squares, where its result shows them.

That takes a node whose result reaches the compared tensor element by element, and more values than unknowns.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from mslite_tool.diagnosis.causes.experiment import Experiment
from mslite_tool.diagnosis.causes.hints import HintKind, Hypothesis
from mslite_tool.diagnosis.causes.layer.changes import Change, Site, both, computing_sites, hypothesis, with_reals
from mslite_tool.diagnosis.causes.layer.differences import difference
from mslite_tool.diagnosis.comparison import computing
from mslite_tool.diagnosis.metrics import norm
from mslite_tool.errors import BAD_DATA
from mslite_tool.graph import Array, is_float
from mslite_tool.ops import Role, Trait, has
from mslite_tool.quantisation.constants import channel_axis_of
from mslite_tool.runtime.trace import arrays, run_unfused

# Only this many final nodes are examined: enough for a product, its normalisation, activation and quantisers.
_LAST = 8
_NEWTON_STEPS = 4
_SPARE = 1.5  # Each unknown needs at least this many equations, so that a wrong fit can fail.
_ENOUGH = 12  # More equations than this for each unknown only cost time.
_SLOWNESS = 4  # NumPy's float64 is about this many times slower than our kernels.


def recovered(experiment: Experiment) -> Iterator[Hypothesis]:
    """Hypotheses with recovered constants.

    Per-channel constants go first, since a product's weights can imitate them.
    """
    if experiment.is_misshapen or not is_float(experiment.result.dtype) or not math.isfinite(experiment.error):
        return
    ending = _Ending(experiment)
    for site in reversed(ending.sites):
        for index in range(len(site.node.inputs)):
            is_product = index == 1 and has(site.node, Trait.MULTIPLIES)
            if site.constant(index) is not None and site.is_real(index) and not is_product:
                yield from _described(experiment, site, ending.by_element(site, index))
    for site in (each for each in reversed(ending.sites) if has(each.node, Trait.MULTIPLIES)):
        yield from _described(experiment, site, ending.by_product(site))


def _described(experiment: Experiment, site: Site, found: Mapping[int, Array]) -> Iterator[Hypothesis]:
    """Two hypotheses: one with the simplest description of the difference, and one with the recovered values."""
    ours = {index: _real(site, index) for index in found}
    gaps = {index: norm(found[index] - ours[index]) / (norm(ours[index]) or 1) for index in found}
    changed = [index for index in found if gaps[index] > max(gaps.values()) / 30]
    accounts = {index: difference(ours[index], found[index]) for index in changed}
    for is_plain in (True, False) if changed else ():
        changes: list[Change] = []
        for index, account in accounts.items():
            name, what = site.node.inputs[index], site.term(index) if site.op.roles else "constant"
            label = f"its {what}" + f" {name!r}" * (name in site.layer.inputs)
            kind = HintKind.WEIGHTS if is_plain and account.is_mechanism else HintKind.PATTERN
            text, values = (account.text, account.values) if is_plain else (account.rough, found[index])
            changes.append(with_reals(kind, f"{label} {text}", name, values))
        change = changes[0] if len(changes) == 1 else both(*changes)
        if not is_plain:  # what was too small to mention still counts
            for index in found.keys() - accounts.keys():
                rest = with_reals(change.kind, "", site.node.inputs[index], found[index])
                change = replace(both(change, rest), text=change.text, general="")
        # The values act on a whole result, however few a sample has.
        made = replace(hypothesis([(site, change)], sum(each.size for each in found.values())), reach=None)
        # Any earlier offset looks like a different bias, so a recovered bias alone does not locate the fault.
        adds = site.node.op in ("add", "sub") or all(site.op.role(index) is Role.BIAS for index in changed)
        is_offset = change.kind is HintKind.PATTERN and adds
        yield replace(made, layers=()) if is_offset and len(computing(experiment.culprit.span)) > 1 else made


def _real(site: Site, index: int) -> Array:
    operand = site.operands[site.node.inputs[index]]
    return np.asarray(operand.quant.decode(operand.value) if operand.quant else operand.value, np.float64)


class _Ending:
    """The last nodes of the span, on real numbers and without rounding."""

    def __init__(self, experiment: Experiment) -> None:
        self._experiment, self.sites, wanted = experiment, list[Site](), {experiment.tensor}
        for site in reversed(computing_sites(experiment)):
            is_last = site.node.outputs[0] in wanted and len(self.sites) < _LAST
            if is_last and site.is_typed and site.shapes == [experiment.result.shape] and site.is_real(0):
                self.sites.insert(0, site)
                moves = site.op.raw and site.node.op != "identity"
                wanted.update(() if moves or has(site.node, Trait.SUMS | Trait.STANDALONE) else site.node.inputs)
        graph, names = experiment.source.graph, {name for site in self.sites for name in site.node.inputs if name}
        constants = {name: x for name in names if (x := experiment.survey.operands[name].data) is not None}
        raw = constants | arrays(
            run_unfused(graph, experiment.source.feeds, names - constants.keys(), experiment.comparison.work)
        )
        reals = ((name, graph.tensors[name].real(x)) for name, x in raw.items())
        self._values = {name: x.astype(np.float64) if is_float(x.dtype) else x for name, x in reals}
        self._is_telling = experiment.telling

    def _result(self, first: Site, changed: Mapping[str, Array]) -> Array:
        """Rerun from node `first`, or from the next one if the result of `first` is among the `changed` tensors."""
        values = {**self._values, **changed}
        for site in self.sites[self.sites.index(first) :]:
            node = site.node
            if node.outputs[0] not in changed:
                self._experiment.budget.left -= (
                    _SLOWNESS * self._experiment.survey.cost(site.layer).macs + 100 * self._experiment.result.size
                )
                values[node.outputs[0]] = site.op.reference(*map(values.get, node.inputs), **node.attrs)
        return values[self._experiment.tensor]

    def by_element(self, site: Site, index: int) -> dict[int, Array]:
        """Recover an element-wise constant, such as a bias or a gain: each result depends on just one of its values."""
        name, expected = site.node.inputs[index], self._experiment.expected
        values = self._values[name]
        if site.op.role(index) is Role.GEOMETRY or values.size < 2 or (owners := self._owners(site, name)) is None:
            return {}
        for _ in range(_NEWTON_STEPS):
            step = 1e-6 * (np.abs(values).max() or 1)
            now, moved = (self._result(site, {name: each}) for each in (values, values + step))
            slopes = np.nan_to_num((moved - now) / step * self._is_telling)
            pulls, weights = (
                np.bincount(owners.ravel(), each.ravel(), values.size)
                for each in (np.nan_to_num(slopes * (expected - now)), slopes**2)
            )
            values = values + (pulls / np.where(weights, weights, 1)).reshape(values.shape)
        return (
            {index: values}
            if self._experiment.error_of(self._result(site, {name: values})) < self._experiment.error / 2
            else {}
        )

    def _owners(self, site: Site, name: str) -> Array | None:
        """The place in the constant that each value of the node's result depends on."""
        values, shape, attrs = self._values[name], self._experiment.result.shape, site.node.attrs
        places = np.arange(values.size).reshape(values.shape)
        if "channels_last" in attrs or site.node.op == "batch_norm":
            axis = attrs.get("axis", -1 if attrs.get("channels_last") else 1) % len(shape)
            places = places.reshape(-1, *(1,) * (len(shape) - axis - 1))
        try:
            return None if site.op.raw else np.broadcast_to(places, shape)
        except ValueError:  # its values are spread in another way
            return None

    def by_product(self, site: Site) -> dict[int, Array]:
        """Recover each output channel's weights and bias, by regression on the patches of the input."""
        node, experiment = site.node, self._experiment
        operand = site.input(1)
        axis = channel_axis_of(node, 1, operand) if operand and operand.data is not None else None
        if axis is None or not site.is_real(1):
            return {}
        weights = np.moveaxis(self._values[node.inputs[1]], axis, 0)
        channels, count = len(weights), weights[0].size
        has_bias = site.constant(2) is not None and site.operands[node.inputs[2]].size == channels
        rows = experiment.result.size // channels
        groups = self._groups(site, weights)
        taken = min(rows, _ENOUGH * (count + 1) + 256)
        cost = _SLOWNESS * (rows * groups * count**2 + channels * taken * count**2)
        if rows < _SPARE * (count + has_bias) or cost > experiment.budget.left:
            return {}
        experiment.budget.left -= cost
        basis = np.tile(np.eye(count), (groups, 1)).reshape(-1, *weights.shape[1:])
        try:
            patches = site.op.reference(self._values[node.inputs[0]], np.moveaxis(basis, 0, axis), **node.attrs)
        except BAD_DATA:
            return {}
        own, wanted, is_known = self._before_the_ending(site)
        place = -1 if node.attrs.get("channels_last", True) else 1
        picks = np.random.default_rng(0).permutation(rows)[:taken]
        patches, gaps, is_known = (
            np.moveaxis(x, place, -1).reshape(rows, -1)[picks] for x in (patches, wanted - own, is_known)
        )
        moves = np.zeros((channels, count + has_bias))
        for channel, group in enumerate(np.arange(channels) // (channels // groups)):
            table = patches[is_known[:, channel], group * count : (group + 1) * count]
            table = np.column_stack([table, np.ones(len(table))]) if has_bias else table
            moves[channel] = _least_squares(table, gaps[is_known[:, channel], channel])
        found = {1: np.moveaxis(weights + moves[:, :count].reshape(weights.shape), 0, axis)}
        if has_bias:
            found[2] = (bias := self._values[node.inputs[2]]) + moves[:, -1].reshape(bias.shape)
        return found

    def _groups(self, site: Site, weights: Array) -> int:
        if site.node.op != "conv":
            return 1
        x = self._values[site.node.inputs[0]]
        return int(x.shape[-1 if site.node.attrs["channels_last"] else 1] // weights.shape[1])

    def _before_the_ending(self, site: Site) -> Sequence[Array]:
        """The node's result, the result that would give the reference's, and a mask of where the latter is known."""
        own = site.op.reference(*map(self._values.get, site.node.inputs), **site.node.attrs)
        # Where a ReLU has cut ours off and not the reference's, the slope is found at the reference's own value.
        (near, is_near), (far, is_far) = (
            self._inverted(site, start) for start in (own, self._experiment.expected * 1.0)
        )
        return own, np.where(is_near, near, far), (is_near | is_far) & self._is_telling

    def _inverted(self, site: Site, start: Array) -> tuple[Array, Array]:
        """Invert the nodes after `site` by Newton's method. Returns the values and a mask of where it converged."""
        expected, wanted, reach = self._experiment.expected, start.astype(np.float64), 2 * np.abs(start).mean() or 1
        for _ in range(_NEWTON_STEPS * 2):
            now, moved = (self._result(site, {site.node.outputs[0]: x}) for x in (wanted, wanted + 1e-6 * reach))
            slopes = np.nan_to_num((moved - now) / (1e-6 * reach))
            is_steep = np.abs(slopes) > np.abs(slopes).max() / 30
            is_there = np.isclose(now, expected, 1e-6, 1e-7 * np.abs(expected).max())
            wanted = wanted + np.where(is_steep, (expected - now) / slopes, 0).clip(-reach, reach)
            if is_there[is_steep].all():
                break
        return wanted, is_steep & is_there


def _least_squares(table: Array, targets: Array) -> Array:
    """Ridge regression with a tiny penalty, so that weights which the samples do not determine stay unchanged."""
    gram = table.T @ table
    return np.linalg.solve(gram + np.eye(len(gram)) * (1e-12 * gram.trace() + 1e-300), table.T @ targets)
