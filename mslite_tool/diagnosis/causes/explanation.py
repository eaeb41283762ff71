"""The result of the search for causes."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from mslite_tool.diagnosis.causes.hints import Hint, HintKind
from mslite_tool.diagnosis.layers import Culprit, LayerNoise


class Effect(NamedTuple):
    share: float  # of the outputs' squared error
    keep_float: bool


@dataclass(frozen=True)
class Explanation:
    culprits: tuple[Culprit, ...]  # moved to where the hints place them; the likeliest first
    hints: tuple[Hint, ...]
    repeats: int = 0  # culprits that only repeat the mistake of an earlier one
    effects: Mapping[str, Effect] = field(default_factory=dict)  # of quantising each layer, where results are bad

    def kinds_for(self, culprit: Culprit) -> set[HintKind]:
        return {hint.kind for hint in self.hints if hint.tensor == culprit.tensor}

    @property
    def has_cause(self) -> bool:
        """Whether a cause was confirmed for the likeliest fault."""
        return any(kind.is_cause for each in self.culprits[:1] for kind in self.kinds_for(each))

    def without_culprits(self) -> Explanation:
        return replace(self, culprits=(), repeats=0)

    def ranked(self, noises: tuple[LayerNoise, ...]) -> tuple[LayerNoise, ...]:
        if not self.effects:
            return noises
        found = ((each, self.effects.get(each.layer.name, Effect(0.0, False))) for each in noises)
        return tuple(replace(each, effect=effect.share, keep_float=effect.keep_float) for each, effect in found)
