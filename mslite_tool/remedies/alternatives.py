"""Options that the user did not ask for but might prefer: wider integers, or plain 8-bit weights."""

from __future__ import annotations

from dataclasses import replace

from mslite_tool.diagnosis.experiments.simulation import Form, Recoded, Setting
from mslite_tool.diagnosis.outputs.error import GOOD
from mslite_tool.quantisation.grids import Grid
from mslite_tool.quantisation.quantisers import Quantiser
from mslite_tool.remedies.constraints import Constraints
from mslite_tool.remedies.costs import Costs
from mslite_tool.remedies.progress import Progress
from mslite_tool.remedies.ranges import changeable_ties
from mslite_tool.remedies.rounding import present_grid
from mslite_tool.remedies.steps import HELPS, Kind
from mslite_tool.remedies.widening import Widening

OFFERED_INT16 = 0.25  # A user who gave no --max-int16 is told what this budget would gain.


def with_int16(free: Progress, best: Progress, costs: Costs, constraints: Constraints) -> float | None:
    """The error with the `OFFERED_INT16` budget after the `free` remedies.

    None unless that is a large gain, and about as good as the `best` repair.
    """
    if constraints.max_int16 or constraints.is_recipe or free.error <= GOOD:
        return None
    widening = Widening(Kind.WIDER, OFFERED_INT16, costs, constraints, changeable_ties(free.fitting, constraints))
    choices, _ = widening.next_round(free, is_last=True)
    error = free.fitting.errors([{**free.choices, **choices}])[0] if choices else free.error
    return error if error < min(HELPS**3 * free.error, max(best.error / HELPS, GOOD)) else None


def with_8_bits(start: Progress, best: Progress) -> float | None:
    """The error with all narrower weights at 8 bits. None unless that is better than the repair, and no larger."""
    simulation, plain, more_bits = start.simulation, dict[Quantiser, Setting](), 0.0
    for weights in simulation.weights:
        if (matrix := weights.matrix) and (grid := Grid.of(matrix)) and grid.bits < 8:
            setting, size = best.choices[weights], matrix.rounded.size
            now = present_grid(best.simulation, matrix, setting) or grid
            more_bits += size * ((32 if setting is Form.FLOAT else now.bits + 32 / (now.block or size)) - 8)
            eight = replace(grid, bits=8, block=0, is_by_channel=False, has_signed_scales=False).by_channel()
            plain[weights] = Recoded({matrix: eight.nearest(simulation.exact(matrix))})
    if not plain or more_bits < 0:
        return None
    (error,) = start.fitting.errors([{**start.choices, **plain}])
    return error if error < best.error else None
