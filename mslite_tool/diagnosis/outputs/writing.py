"""How far a language model's next tokens are from the reference's, over the places that the reference generated."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mslite_tool.errors import InputError
from mslite_tool.graph import Array

_WHOLE = 1.1  # the most that probabilities add up to, once they are rounded
_LEAST_CHANCE = 1e-12


def log_probabilities(logits: Array) -> Array:
    """A model may end in a softmax of its own. Logits are never all that small and positive."""
    if logits.min() >= 0 and logits.sum(dtype=np.float64) <= _WHOLE:
        logits = np.log(np.maximum(logits.astype(np.float64), _LEAST_CHANCE))
    shifted = logits.astype(np.float64) - logits.max()
    return shifted - np.log(np.exp(shifted).sum())


def divergences(ours: Array, right: Array) -> Array:
    """KL(right ‖ ours) in nats, for the last rows of logits that both have. NaN on our side makes it infinite."""
    if ours.shape[1] != right.shape[1]:
        raise InputError(f"the model scores {ours.shape[1]:,} tokens, and the reference {right.shape[1]:,}")

    def divergence(own: Array, other: Array) -> float:
        found = float(np.sum(np.exp(other) * (other - own), where=other > -np.inf))
        return math.inf if np.isnan(found) else max(found, 0.0)

    count = min(len(ours), len(right))
    return np.array(list(map(divergence, *(map(log_probabilities, each[-count:]) for each in (ours, right)))))


@dataclass(frozen=True)
class Text:
    """What the reference has written after one prompt, and how the model would have gone on at each token."""

    name: str
    prompt: str
    tokens: tuple[str, ...]  # the reference's
    choices: tuple[str, ...]  # the model's best one at each of those places
    agrees: tuple[bool, ...]
    divergences: tuple[float, ...]
    surprise: float  # the model's negative log-likelihood of the tokens, less the reference's
    reference_text: str
    ids: tuple[int, ...]  # of the prompt's tokens, and then of the reference's
    own_text: str | None = None  # what the model writes by itself, where that was tried

    @property
    def kl(self) -> float:
        return float(np.mean(self.divergences))

    @property
    def parting(self) -> int | None:
        """The first place at which the model chooses another token."""
        return next((place for place, agrees in enumerate(self.agrees) if not agrees), None)


@dataclass(frozen=True)
class Drift:
    """Where a model's decoding step by step is furthest from its own one pass over the same text."""

    kl: float
    text: str  # its name
    place: int
    is_shared: bool  # the reference's two ways differ too

    def __str__(self) -> str:
        return f"from token {self.place + 1:,} after {self.text!r}, by a KL of up to {self.kl:.2g}"


@dataclass(frozen=True)
class Writing:
    texts: tuple[Text, ...]
    logits: str  # the output
    excuse: str  # why its steps could not be held against one pass; empty if they were
    drift: Drift | None = None  # if it is more than rounding

    @cached_property
    def worst_first(self) -> list[Text]:
        return sorted(self.texts, key=lambda each: -each.kl)

    @property
    def places(self) -> int:
        return sum(len(each.tokens) for each in self.texts)

    @property
    def agreement(self) -> float:
        return sum(sum(each.agrees) for each in self.texts) / self.places

    @property
    def kl(self) -> float:
        return float(np.mean([each.kl for each in self.texts]))

    @property
    def kl_99(self) -> float:
        return float(np.percentile([x for each in self.texts for x in each.divergences], 99, method="higher"))

    @property
    def perplexity_ratio(self) -> float:
        """Ours over the reference's, on the reference's tokens."""
        return float(np.nan_to_num(np.exp(sum(each.surprise for each in self.texts) / self.places), nan=math.inf))
