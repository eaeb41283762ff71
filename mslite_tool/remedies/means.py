"""Which changes a repair may make."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

from mslite_tool.diagnosis.experiments.simulation import Setting
from mslite_tool.quantisation.quantisers import Quantiser

Rule: TypeAlias = Callable[[Quantiser, Setting], bool]  # whether the change can be carried out


@dataclass(frozen=True)
class Means:
    max_float: float
    # Only what a quantising tool can be told: to calibrate again, to go by channel, and to leave out whole layers.
    is_recipe: bool
    rules: tuple[Rule, ...] = ()

    def allow(self, quantiser: Quantiser, setting: Setting) -> bool:
        return all(rule(quantiser, setting) for rule in self.rules)
