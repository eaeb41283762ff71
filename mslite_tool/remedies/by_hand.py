"""The changes that a user picks one by one, as steps of a repair."""

from __future__ import annotations

from dataclasses import dataclass, replace

from mslite_tool.diagnosis.experiments.simulation import Choices
from mslite_tool.errors import InputError
from mslite_tool.quantisation.levels import quantised_form
from mslite_tool.quantisation.quantisers import Quantiser, Range
from mslite_tool.quantisation.ties import Tie
from mslite_tool.remedies.constraints import Constraints
from mslite_tool.remedies.costs import Costs
from mslite_tool.remedies.progress import Progress
from mslite_tool.remedies.ranges import Room, calibrated, changeable_ties, recalibration, settings
from mslite_tool.remedies.steps import Change, Kind, Step
from mslite_tool.remedies.widening import Widening, in_order
from mslite_tool.text import plural

_TITLES = {Kind.RANGE: "{} calibrated again", Kind.WIDER: "more bits for {}", Kind.FLOAT: "{} in float"}
_REFUSALS = {
    Kind.RANGE: "{} has no range that can be calibrated again",
    Kind.WIDER: "{} has no quantiser that can get more bits here",
    Kind.FLOAT: "{} has no quantiser that can be undone here",
}


@dataclass(frozen=True)
class HandChange:
    """It applies to the layers' weights and results, or else to one tensor. With neither, to all ranges that misfit."""

    kind: Kind  # RANGE, WIDER or FLOAT
    layers: tuple[str, ...] = ()
    tensor: str = ""

    @property
    def place(self) -> str:
        if len(self.layers) > 1:
            return plural(len(self.layers), "layer")
        return "".join(self.layers) or self.tensor or "all ranges"

    @property
    def title(self) -> str:
        return _TITLES[self.kind].format(self.place)


def with_change(progress: Progress, change: HandChange, costs: Costs, constraints: Constraints) -> Progress:
    ties, widened = changeable_ties(progress.fitting, constraints), progress.widened
    if change.kind is Kind.RANGE:
        choices = _new_ranges(progress, change, ties, constraints)
    else:
        choices, widened = Widening(change.kind, 1, costs, constraints, ties).of(progress, _targets(progress, change))
    if not choices:
        is_whole = not (change.layers or change.tensor)
        raise InputError("the other ranges fit already" if is_whole else _REFUSALS[change.kind].format(change.place))
    after = replace(progress, choices={**progress.choices, **choices}, widened=widened)
    ((error, steady),) = after.fitting.both_errors([after.choices])
    gain = (progress.steady**2 - steady**2) / len(choices)
    changes = tuple(Change.of(change.kind, each, setting, gain) for each, setting in choices.items())
    layers = in_order(widened.float_layers - progress.widened.float_layers, after)
    step = Step(change.title, changes, costs.price(widened), error, choices, layers)
    return replace(after, error=error, steady=steady, steps=(*after.steps, step))


def _targets(progress: Progress, change: HandChange) -> list[Quantiser]:
    graph, names = progress.simulation.graph, set(change.layers)
    layers = {each for each in graph.layers if each.name in names}
    for each in progress.simulation.dynamic:  # its product is spelt as a few layers, and any of them stands for it
        between = {*graph.consumers.get(each.product.outputs[0], ()), *map(graph.producers.get, each.scaling.reads)}
        layers |= set() if layers.isdisjoint({each.scaling, *between}) else {each.product}
    tensors = {name for each in layers for name in each.outputs}
    tensors |= {change.tensor, quantised_form(graph, change.tensor)} if change.tensor else set()

    def is_meant(quantiser: Quantiser) -> bool:
        return quantiser.layer in layers or (isinstance(quantiser, Range) and not tensors.isdisjoint(quantiser.tensors))

    return list(filter(is_meant, progress.simulation.quantisers))


def _new_ranges(progress: Progress, change: HandChange, ties: list[Tie], constraints: Constraints) -> Choices:
    ties = [each for each in ties if progress.widened.quantisers.isdisjoint(each.ranges)]
    if constraints.is_recipe:
        return settings({tie: calibrated(progress, tie, room=Room.NONE) for tie in ties})
    if not (change.layers or change.tensor):
        return recalibration(progress, ties, constraints)
    targets = set(_targets(progress, change))
    return settings(
        {tie: calibrated(progress, tie, room=Room.MARGIN) for tie in ties if not targets.isdisjoint(tie.ranges)}
    )
