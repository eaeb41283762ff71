"""More bits, or float, for the quantisers that remove the most error for their price."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

from mslite_tool.diagnosis.experiments.simulation import Choices, Form, Recoded, Setting
from mslite_tool.diagnosis.outputs.error import GOOD
from mslite_tool.graph import Layer
from mslite_tool.ops import Role
from mslite_tool.quantisation.levels import Levels
from mslite_tool.quantisation.quantisers import Quantiser, Range
from mslite_tool.quantisation.ties import Tie, by_range
from mslite_tool.remedies.constraints import Constraints
from mslite_tool.remedies.costs import Costs, Widened
from mslite_tool.remedies.progress import NEGLIGIBLE, Progress
from mslite_tool.remedies.ranges import calibrated
from mslite_tool.remedies.rounding import present_grid
from mslite_tool.remedies.schemes import Mode
from mslite_tool.remedies.steps import HELPS, Kind

_LEFT = 1 / 4  # of the squared error: a round ends there, and what is left is ranked again
_WORTH = 0.97  # of the squared error at most must further moves leave, or they are not made
_WIDE = 2**16  # levels


@dataclass(frozen=True)
class Widening:
    kind: Kind  # WIDER or FLOAT
    budget: float
    costs: Costs
    constraints: Constraints
    ties: list[Tie]

    def next_round(self, progress: Progress, is_last: bool) -> tuple[Choices, Widened]:
        """New settings, and all that is then widened."""
        effects = progress.effects

        def left(widened: Widened) -> float:
            return sum(effect for each, effect in effects.items() if each not in widened.quantisers)

        # Cheap moves can use up the budget that the one which matters needs.
        thrifty, bold = (list(self._moves(progress, each)) for each in (True, False))
        if not (moves := bold if bold and left(bold[-1]) < HELPS**2 * left(thrifty[-1]) else thrifty):
            return {}, progress.widened
        now = left(progress.widened)
        goal = now * max(0 if is_last else _LEFT, (HELPS * GOOD / progress.steady) ** 2)
        if left(moves[-1]) > _WORTH * now:
            return {}, progress.widened
        widened = next(each for each in moves if left(each) <= max(goal, left(moves[-1]) / _WORTH))
        new = (each for each in effects if each in widened.quantisers and each not in progress.widened.quantisers)
        return {each: self._setting(progress, each) for each in new}, widened

    def _moves(self, progress: Progress, is_thrifty: bool) -> Iterator[Widened]:
        """Within the budget, always the move that removes the most error; if `is_thrifty`, for its price."""
        costs, effects, state, is_float = self.costs, progress.effects, progress.widened, self.kind is Kind.FLOAT
        file = self.constraints.file
        by_layers = self.constraints.is_recipe or bool(progress.simulation.dynamic) or bool(file and file.widens_layers)
        in_float = frozenset(layer for layer, scheme in costs.schemes.items() if scheme.mode is Mode.FLOAT)
        least = NEGLIGIBLE * min(sum(effects.values()), 1) / len(effects)
        allowed = {each for each in effects if each not in state.quantisers and self._is_possible(progress, each)}
        heavy = [each for each in effects if effects[each] > least]
        moves = [x for each in heavy for x in (costs.moves(each) if is_float else [(each,)])]
        moves = [(*x, *(z for y in x if isinstance(y, Range) for z in progress.echoes.get(y, ()))) for x in moves]
        moves = list(filter(allowed.issuperset, moves))
        needed = {x: costs.with_followers(y for each in x for y in costs.around[each] if by_layers) for x in moves}
        moves = [
            x for x in moves if not file or all(file.can_widen(layer, self.kind) for layer in needed[x] - in_float)
        ]
        while True:
            options, spent = [], costs.price(state)
            layers = state.float_layers | in_float if is_float else state.wide_layers
            for move in (each for each in moves if each[0] not in state.quantisers):
                along = costs.undone_with(layers | needed[move]) if by_layers else move
                gone = [each for each in along if each in allowed and each not in state.quantisers]
                after = state.with_more(self.kind, gone, needed[move] - in_float)
                price = costs.price(after)
                if move[0] in gone and costs.is_within(price, self.kind, self.budget) and costs.holds(after.undone):
                    room = sum(costs.share_of_weights(each) for each in gone)  # no budget bounds it, but it counts
                    cost = max(sum(price.shares) - sum(spent.shares) + room, 0.1 / len(effects))
                    options.append((sum(effects[each] for each in gone) / (cost if is_thrifty else 1), after))
            if not options:
                return
            yield (state := max(options, key=lambda option: option[0])[1])

    def _is_possible(self, progress: Progress, quantiser: Quantiser) -> bool:
        if progress.choices[quantiser] is Form.FLOAT or not self.constraints.allow(quantiser, self.kind):
            return False
        if isinstance(quantiser, Range):
            return self.kind is Kind.FLOAT or bool(
                quantiser in self._ties and self._ties[quantiser].levels.count <= 256
            )
        if self.kind is Kind.FLOAT:
            return any(each.exact is not None for each in quantiser.constants)
        weights = [each for each in quantiser.constants if each.role is not Role.BIAS]
        grids = [each.exact is not None and present_grid(progress.simulation, each, Form.AS_IS) for each in weights]
        return bool(grids) and all(each and each.bits <= 8 for each in grids)

    def _setting(self, progress: Progress, quantiser: Quantiser) -> Setting:
        simulation = progress.simulation
        if self.kind is Kind.FLOAT:
            return Form.FLOAT
        if isinstance(quantiser, Range):
            tie = self._ties[quantiser]
            is_symmetric = tie.levels.is_symmetric or bool(
                self.constraints.file and self.constraints.file.widens_layers
            )
            return calibrated(progress.fitting, tie, Levels.covering(-is_symmetric, 1, _WIDE, is_symmetric))
        weights = (each for each in quantiser.constants if each.role is not Role.BIAS)
        grids = {each: present_grid(simulation, each, progress.choices[quantiser]) for each in weights}
        return Recoded({each: grid.wider().nearest(simulation.exact(each)) for each, grid in grids.items() if grid})

    @cached_property
    def _ties(self) -> Mapping[Range, Tie]:
        return by_range(self.ties)


def hidden_culprit(progress: Progress) -> dict[Quantiser, float]:
    """The effect of a quantiser that does its harm only among the others, if the effects do not add up.

    The quantisers are put in force in running order, and bisection finds where the error jumps.
    """
    active = [each for each, setting in progress.choices.items() if setting is not Form.FLOAT]
    if not active or progress.steady**2 < 2 * sum(progress.effects[each] for each in active):
        return {}
    (low, below), (high, above) = (0, 0.0), (len(active), progress.probing.steady(progress.choices) ** 2)
    while high - low > 1:
        middle = (low + high) // 2
        error = progress.probing.steady(progress.now(active[:middle])) ** 2
        (low, below), (high, above) = (
            ((low, below), (middle, error)) if error - below > above - error else ((middle, error), (high, above))
        )
    jump = above - below if math.isfinite(above - below) else 1.0
    return {active[low]: jump} if jump > progress.effects[active[low]] else {}


def in_order(layers: frozenset[Layer], progress: Progress) -> tuple[Layer, ...]:
    return tuple(sorted(layers, key=progress.simulation.graph.positions.__getitem__))
