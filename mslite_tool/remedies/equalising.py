"""Move scale between neighbouring layers, so that the channels of a tensor fill its one range more evenly.

A layer's channels are multiplied by gains, and the next layers' weights are divided by them. In float nothing changes.
Equalisation (Nagel et al., 2019) and smoothing (Xiao et al., 2022) are both special cases.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from mslite_tool.diagnosis.experiments.simulation import Choices, Recoded, Setting
from mslite_tool.graph import Array
from mslite_tool.ops import Role
from mslite_tool.quantisation.channels import Channels, channels_in
from mslite_tool.quantisation.constants import Constant
from mslite_tool.quantisation.quantisers import Quantiser, Range, Weights
from mslite_tool.quantisation.ties import Tie, by_range
from mslite_tool.remedies.constraints import Constraints
from mslite_tool.remedies.progress import Progress
from mslite_tool.remedies.ranges import calibrated, settings
from mslite_tool.remedies.rounding import present_grid, rounded_again
from mslite_tool.remedies.steps import Kind
from mslite_tool.runtime.survey import survey

# Each pair of exponents says how far the gains even out the activations, and how far the weights that read them.
_STRENGTHS = ((0.25, 0.0), (0.5, 0.0), (0.75, 0.0), (0.75, 0.25), (0.5, 0.5), (0.25, 0.25), (0.25, 0.75), (0.0, 0.5))
_FAINTEST = 2.0**-10  # A channel counts as at least this share of the largest.
_RISK = 0.1  # The odds that any channel of a tensor is larger than it is taken to be.
_GAIN = 0.9  # The gains must cut the effects of the quantisers around a tensor by at least 10%.


@dataclass(frozen=True)
class _Seen:
    """A tensor's values, for each channel."""

    low: Array
    high: Array
    power: Array
    samples: Array  # on which it is not all zero

    @property
    def sizes(self) -> Array:
        """As large as they may be: by chance, n values all stay within a share s of their range with odds of s^n."""
        seen = np.maximum(-self.low, self.high)
        most = seen * (len(seen) / _RISK) ** (1 / np.maximum(self.samples, 1))
        return np.where(self.samples, np.minimum(most, seen.max()), seen.max())


def equalisation(progress: Progress, ties: list[Tie], constraints: Constraints) -> tuple[Progress, Choices]:
    """The progress on the rescaled model, and new settings for all the quantisers that the gains affect."""
    simulation, ranges = progress.simulation, {name: x for x in progress.simulation.ranges for name in x.tensors}
    owners = {constant: each for each in simulation.weights for constant in each.constants}
    ends = {*simulation.model.inputs, *simulation.model.outputs}
    tie_of = by_range(tie for tie in ties if ends.isdisjoint(tie.tensors))

    def quantisers(group: Channels) -> set[Quantiser]:
        return {*filter(None, map(ranges.get, group.axes)), *filter(None, map(owners.get, group.constants))}

    def is_possible(group: Channels) -> bool:
        own = quantisers(group)
        has_fixed_range = any(isinstance(each, Range) and each.levels and each not in tie_of for each in own)
        coded = [each for each in group.constants if each in owners]
        return (
            own <= progress.effects.keys()
            and sum(progress.effects[each] for each in own) > progress.least
            and not has_fixed_range
            and all(each.exact is not None and constraints.allow(owners[each], Kind.EQUALISED) for each in coded)
            and all(x.role is Role.BIAS or present_grid(simulation, x, progress.choices[owners[x]]) for x in coded)
            and bool(constraints.file and all(map(constraints.file.can_replace, group.constants)))
        )

    shapes = survey(simulation.real, simulation.feeds(progress.fitting.cases[0].sample)).operands
    groups = (
        []
        if constraints.is_recipe
        else list(filter(is_possible, channels_in(simulation.real, simulation.constants, shapes)))
    )
    watched = {name: group.axes[name] for group in groups for name in _watched(group, ranges)}
    seen, gains, reached = _seen(progress, watched), dict[Constant, Array](), set[Quantiser]()
    for group in groups:
        if (own := _Noise(progress, group, seen, ranges, owners, gains).best_gains()) is not None:
            gains |= {each: gains.get(each, 1) * factor for each, factor in group.factors(own).items()}
            reached |= quantisers(group)
    if not gains:
        return progress, {}
    rescaled = progress.on(simulation.rescaled(gains))
    touched = {tie_of[each] for each in reached if each in tie_of}
    weights = [each for each in simulation.weights if each in reached]
    found = {**settings({tie: calibrated(rescaled, tie) for tie in touched})}
    found |= {each: _recoded(rescaled, each) for each in weights}
    found |= rounded_again(replace(rescaled, choices={**rescaled.choices, **found}), weights, constraints)
    # Dynamic quantisers fit their own ranges at run time.
    found |= {each: progress.choices[each] for each in reached if each not in found}
    return rescaled, {each: found[each] for each in simulation.quantisers if each in found}


def _watched(group: Channels, ranges: Mapping[str, Range]) -> Iterable[str]:
    leaders = (name for name in group.axes if name in ranges)
    return (*leaders, *(each.nodes[0].inputs[0] for each in group.readers))


def _seen(progress: Progress, axes: Mapping[str, int]) -> dict[str, _Seen]:
    parts = {name: list[tuple[Array, Array, Array]]() for name in axes}
    for run in progress.fitting.runs(axes, "measuring the channels") if axes else ():
        for name, axis in axes.items():
            x = np.nan_to_num(np.asarray(run[name]), copy=True, posinf=0, neginf=0)
            others = tuple(each for each in range(x.ndim) if each != axis)
            parts[name].append((x.min(others, initial=0), x.max(others, initial=0), np.square(x).mean(others)))
    stacks: dict[str, Array] = {name: np.array(each) for name, each in parts.items()}
    return {
        name: _Seen(x[:, 0].min(0), x[:, 1].max(0), x[:, 2].mean(0), (x[:, 2] > 0).sum(0)) for name, x in stacks.items()
    }


def _recoded(progress: Progress, weights: Weights) -> Setting:
    simulation, setting = progress.simulation, progress.choices[weights]
    grids = {x: present_grid(simulation, x, setting) for x in weights.constants if x in simulation.gains}
    own = {x: grid.nearest(simulation.exact(x)) for x, grid in grids.items() if grid and x.role is not Role.BIAS}
    others = {
        x: found for x in weights.constants if x not in own and (found := simulation.under(x, setting)) is not None
    }
    return Recoded({**others, **own})


class _Noise:
    """How the effect of each quantiser around some channels changes with their gains."""

    def __init__(
        self,
        progress: Progress,
        group: Channels,
        seen: Mapping[str, _Seen],
        ranges: Mapping[str, Range],
        owners: Mapping[Constant, Weights],
        earlier: Mapping[Constant, Array],
    ) -> None:
        simulation, self._effects = progress.simulation, progress.effects
        values = {each: simulation.exact(each) * earlier.get(each, 1) for each in group.constants}
        grids = {
            each: present_grid(simulation, each, progress.choices[owners[each]])
            for each in group.constants
            if each in owners and each.role is not Role.BIAS
        }
        blocks = {each: group.by_input(each, values[each]) for each in group.readers}
        energies = [np.square(each).sum((1, 3)).ravel() for each in blocks.values()]
        self._importance = sum(each / (each.sum() or 1) for each in energies)
        self._peaks = {each: np.abs(block).max(3) for each, block in blocks.items()}
        # These share one scale across the channels: the activations, and the constants that produce them.
        self._shared: list[tuple[Quantiser, Array, Array]] = [
            (ranges[name], seen[name].low, seen[name].high) for name in group.axes if name in ranges
        ]
        for each, axis in group.makers.items():
            if (grid := grids.get(each)) and not grid.is_by_channel:
                peaks = np.abs(np.moveaxis(values[each], axis, 0)).reshape(group.count, -1).max(1)
                self._shared.append((owners[each], -peaks, peaks))
        inputs = {each: seen[each.nodes[0].inputs[0]] for each in group.readers}
        self._readers = [(owners[x], x, grid, inputs[x].power) for x in group.readers if (grid := grids.get(x))]
        self._sizes = np.max([each.sizes for each in inputs.values()], 0)

    def best_gains(self) -> Array | None:
        weights = np.max([each.max(1).ravel() / (each.max() or 1) for each in self._peaks.values()], 0)
        sizes, weights = (np.maximum(each / (each.max() or 1), _FAINTEST) for each in (self._sizes, weights))
        options = [weights**b / sizes**a for a, b in _STRENGTHS]
        plain = self._noises(np.ones_like(sizes))
        left = [
            sum(self._effects[x] * noise / (plain[x] or 1) for x, noise in self._noises(gains).items())
            for gains in options
        ]
        if not min(left) < _GAIN * sum(self._effects[each] for each in plain):
            return None
        best = options[int(np.argmin(left))]
        return (best / np.max(best * sizes)).astype(np.float32)

    def _noises(self, gains: Array) -> dict[Quantiser, float]:
        found: dict[Quantiser, float] = {}
        for quantiser, low, high in self._shared:
            found[quantiser] = (np.max(high * gains) - np.min(low * gains)) ** 2 * np.sum(self._importance / gains**2)
        for weights, constant, grid, power in self._readers:
            peaks = self._peaks[constant]
            by_group = gains.reshape(len(peaks), 1, -1)
            steps = (peaks / by_group).max(2 if grid.is_by_channel else None, keepdims=True)
            found[weights] = np.sum(steps**2 * (power.reshape(by_group.shape) * by_group**2).sum(2, keepdims=True))
        return found
