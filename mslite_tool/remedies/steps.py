"""What a repair is made of."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import StrEnum

from mslite_tool.diagnosis.experiments.simulation import Choices, Form, Recoded, Setting
from mslite_tool.graph import Layer
from mslite_tool.quantisation.grids import Code
from mslite_tool.quantisation.levels import Levels
from mslite_tool.quantisation.quantisers import Quantiser, Range, place

HELPS = 0.9  # A change helps if it cuts the error by 10%. A smaller gain is within the variation between samples.


class Kind(StrEnum):
    """The kind of change to one quantiser. The values appear in reports."""

    RANGE = "range"
    PER_CHANNEL = "per-channel"
    EQUALISED = "equalised"
    ROUNDING = "rounding"
    BIAS = "bias"
    WIDER = "wider"
    FLOAT = "float"


_DETAILS = {Kind.PER_CHANNEL: Form.PER_CHANNEL.value, Kind.ROUNDING: "rounded again", Kind.BIAS: "bias corrected"}


@dataclass(frozen=True)
class Price:
    macs: float  # The share of the MACs that runs in float, including those that did before.
    quantisers: float  # the share of the activations' quantisers that is gone
    # If False, all the MACs are in float anyway, and `macs` is the share in layers that lose a quantiser.
    has_integer_kernels: bool = True
    wide_macs: float = 0.0  # The share of the MACs with an operand that got more bits.
    wide_quantisers: float = 0.0

    @property
    def macs_title(self) -> str:
        return "MACs in float" if self.has_integer_kernels else "MACs that lose a quantiser"

    def __str__(self) -> str:
        text = f"{self.macs:.0%} of the MACs in float"
        if not self.has_integer_kernels:
            text = f"a quantiser less for {self.macs:.0%} of the MACs (all ran in float before)"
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

    @classmethod
    def of(cls, kind: Kind, quantiser: Quantiser, setting: Setting, gain: float) -> Change:
        tensor = quantiser.tensors[0] if isinstance(quantiser, Range) else None
        detail, ends = _DETAILS.get(kind, kind.value), None
        if isinstance(setting, Levels) and isinstance(quantiser, Range) and (old := quantiser.levels):
            ends = setting.low, setting.high
            moved = f"range {setting.low:.3g} to {setting.high:.3g}, not {old.low:.3g} to {old.high:.3g}"
            detail = {Kind.RANGE: moved, Kind.WIDER: "16 bits"}.get(kind, detail)
        elif kind is Kind.WIDER and isinstance(setting, Recoded):
            detail = f"{max(each.grid.bits for each in setting.values.values() if isinstance(each, Code))} bits"
        return cls(kind, quantiser.layer, tensor, place(quantiser), detail, gain, ends)


@dataclass(frozen=True)
class Step:
    remedy: str
    changes: tuple[Change, ...]  # the greatest gain first
    price: Price  # of this step and all before it
    error: float  # after it, on the samples of the search
    choices: Choices = field(default_factory=dict)
    layers: tuple[Layer, ...] = ()  # The layers that it leaves wholly in float.
