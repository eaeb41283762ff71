"""What a repair is made of."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import StrEnum

from mslite_tool.diagnosis.experiments.simulation import Choices
from mslite_tool.graph import Layer

HELPS = 0.9  # of the error at most is left; less of a gain is within what other samples would change


class Kind(StrEnum):
    """Of a change to one quantiser. Reports show the values."""

    RANGE = "range"
    PER_CHANNEL = "per-channel"
    EQUALISED = "equalised"
    ROUNDING = "rounding"
    BIAS = "bias"
    WIDER = "wider"
    FLOAT = "float"


@dataclass(frozen=True)
class Price:
    macs: float  # the share of all that runs in float, with those that did before
    quantisers: float  # the share of the activations' quantisers that is gone
    # If not, all the MACs are in float whatever is done, and `macs` is the share in layers that lose a quantiser.
    has_integer_kernels: bool = True
    wide_macs: float = 0.0  # the share of which an operand has got more bits
    wide_quantisers: float = 0.0

    @property
    def macs_title(self) -> str:
        return "MACs in float" if self.has_integer_kernels else "MACs that lose a quantiser"

    def __str__(self) -> str:
        text = f"{self.macs:.0%} of the MACs in float"
        if not self.has_integer_kernels:
            text = f"all MACs in float as before ({self.macs:.0%} lose a quantiser)"
        wide = f"; more bits for {self.wide_macs:.0%} of the MACs and {self.wide_quantisers:.0%} of the quantisers"
        return f"{text}, and {self.quantisers:.0%} of the quantisers gone" + wide * self.is_wide

    @property
    def shares(self) -> tuple[float, ...]:
        return self.macs, self.quantisers, self.wide_macs, self.wide_quantisers

    @property
    def is_wide(self) -> bool:
        return bool(self.wide_macs or self.wide_quantisers)


@dataclass(frozen=True)
class Change:
    kind: Kind
    layer: Layer | None  # None for an input of the model
    tensor: str | None  # None for the layer's weights
    place: str  # in the user's terms
    detail: str  # what it gets
    gain: float = 0.0  # the squared error that it removes
    ends: tuple[float, float] | None = None  # of a new range


@dataclass(frozen=True)
class Step:
    remedy: str
    changes: tuple[Change, ...]  # the greatest gain first
    price: Price  # of this step and all before it
    error: float  # after it, on the samples of the search
    choices: Choices = field(default_factory=dict)
    layers: tuple[Layer, ...] = ()  # that it leaves in float as a whole
