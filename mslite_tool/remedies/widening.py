"""More bits, or float, for the quantisers that remove the most error for their price."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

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
from mslite_tool.remedies.steps import HELPS, Kind

_LEFT = 1 / 4  # a round ends when this share of the squared error is left, and the rest is ranked again
_WORTH = 0.97  # further moves are not made if they would leave more than this share of the squared error
_WIDE = 2**16  # levels

_Move: TypeAlias = tuple[Quantiser, ...]  # a quantiser, and those that must change with it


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

    def of(self, progress: Progress, quantisers: Iterable[Quantiser]) -> tuple[Choices, Widened]:
        """As `next_round`, but for these quantisers and all that must change with them, whatever the budget."""
        allowed, state = self._allowed(progress), progress.widened
        wanted = allowed.intersection(quantisers)
        if self.kind is Kind.FLOAT and not self._is_by_layers(progress):  # and the inputs that their layers alone read
            wanted |= allowed.intersection(self.costs.undone_with(frozenset(x.layer for x in wanted if x.layer)))
        moves = self._feasible(progress, (each for each in progress.choices if each in wanted), allowed)
        for move in sorted(moves, key=lambda move: len(set(move) - wanted)):  # those that take the least along
            if move[0] not in state.quantisers:
                state = self._after(progress, state, move, moves[move], allowed)
        new = (each for each in progress.choices if each in state.quantisers - progress.widened.quantisers)
        return {each: self._setting(progress, each) for each in new}, state

    def _moves(self, progress: Progress, is_thrifty: bool) -> Iterator[Widened]:
        """Within the budget, always the move that removes the most error; if `is_thrifty`, for its price."""
        costs, effects, state = self.costs, progress.effects, progress.widened
        least = NEGLIGIBLE * min(sum(effects.values()), 1) / len(effects)
        allowed = self._allowed(progress)
        moves = self._feasible(progress, (each for each in effects if effects[each] > least), allowed)
        while True:
            options, spent = [], costs.price(state)
            for move in (each for each in moves if each[0] not in state.quantisers):
                after = self._after(progress, state, move, moves[move], allowed)
                gone, price = after.quantisers - state.quantisers, costs.price(after)
                if move[0] in gone and costs.is_within(price, self.kind, self.budget) and costs.holds(after.undone):
                    room = math.fsum(map(costs.share_of_weights, gone))  # no budget bounds it, but it counts
                    cost = max(sum(price.shares) - sum(spent.shares) + room, 0.1 / len(effects))
                    options.append((math.fsum(effects[each] for each in gone) / (cost if is_thrifty else 1), after))
            if not options:
                return
            yield (state := max(options, key=lambda option: option[0])[1])

    def _allowed(self, progress: Progress) -> set[Quantiser]:
        return {x for x in progress.choices if x not in progress.widened.quantisers and self._is_possible(progress, x)}

    def _feasible(
        self, progress: Progress, quantisers: Iterable[Quantiser], allowed: set[Quantiser]
    ) -> dict[_Move, frozenset[Layer]]:
        """The moves that widen them, each with the layers that must then change as a whole."""
        costs, file, by_layers = self.costs, self.constraints.file, self._is_by_layers(progress)
        moves = [x for each in quantisers for x in (costs.moves(each) if self.kind is Kind.FLOAT else [(each,)])]
        moves = [(*x, *(z for y in x if isinstance(y, Range) for z in progress.echoes.get(y, ()))) for x in moves]
        found = {}
        for move in filter(allowed.issuperset, moves):
            layers = costs.with_followers(x for each in move for x in costs.around[each] if by_layers)
            if not file or all(file.can_widen(each, self.kind) for each in layers - self.costs.in_float):
                found[move] = layers
        return found

    def _after(
        self, progress: Progress, state: Widened, move: _Move, layers: frozenset[Layer], allowed: set[Quantiser]
    ) -> Widened:
        done = state.float_layers | self.costs.in_float if self.kind is Kind.FLOAT else state.wide_layers
        along = self.costs.undone_with(done | layers) if self._is_by_layers(progress) else move
        return state.with_more(self.kind, allowed.intersection(along), layers - self.costs.in_float)

    def _is_by_layers(self, progress: Progress) -> bool:
        """Whether a quantiser can change only with all the layers around it."""
        file = self.constraints.file
        return self.constraints.is_recipe or bool(progress.simulation.dynamic) or bool(file and file.widens_layers)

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
            return calibrated(progress, tie, Levels.covering(-is_symmetric, 1, _WIDE, is_symmetric))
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
