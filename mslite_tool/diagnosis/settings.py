"""What the user may ask of a diagnosis."""

from __future__ import annotations

from dataclasses import dataclass, field

from mslite_tool.diagnosis.layers import Thresholds
from mslite_tool.diagnosis.numerics import Precision
from mslite_tool.diagnosis.results import Limits


@dataclass(frozen=True)
class Settings:
    precision: Precision | None = None  # the reference's; found out if None
    thresholds: Thresholds = field(default_factory=Thresholds)
    limits: Limits = field(default_factory=Limits)
    pairs: tuple[str, ...] = ()  # each is OURS=THEIRS, or OURS= for no partner
    layers: tuple[str, ...] = ()  # patterns of the only layers or tensors to check
    strict: bool = False  # an inconclusive comparison does not pass
    command: str = "mslite-tool calibration-diff MODEL dump.npz"  # for advice: how to compare with that file instead
