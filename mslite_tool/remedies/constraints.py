"""Which changes a repair may make."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

from mslite_tool.quantisation.quantisers import Quantiser
from mslite_tool.remedies.files.base import ModelFile
from mslite_tool.remedies.steps import Kind

Rule: TypeAlias = Callable[[Quantiser, Kind], bool]


@dataclass(frozen=True)
class Constraints:
    max_float: float
    max_int16: float
    file: ModelFile | None  # The file that must be able to hold each change.
    can_ask: Rule | None = None  # set for a recipe, which holds only what a quantising tool can be told
    barred: frozenset[tuple[Kind, Quantiser]] = frozenset()  # changes that the target does not run

    @property
    def is_recipe(self) -> bool:
        return self.can_ask is not None

    def allow(self, quantiser: Quantiser, kind: Kind) -> bool:
        can_ask = self.can_ask is None or self.can_ask(quantiser, kind)
        can_hold = self.file is None or self.file.can_hold(quantiser, kind)
        return can_ask and can_hold and (kind, quantiser) not in self.barred
