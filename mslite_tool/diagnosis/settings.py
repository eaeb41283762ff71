"""What the user may ask of a diagnosis."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from mslite_tool.diagnosis.layers import Thresholds
from mslite_tool.diagnosis.rounding import Precision


@dataclass(frozen=True)
class Limits:
    """The user's own limits, as fractions. Each replaces only our default limit on the same figure."""

    min_agreement: float | None = None
    max_drop: float | None = None


@dataclass(frozen=True)
class Settings:
    precision: Precision | None = None  # the reference's; found out if None
    thresholds: Thresholds = field(default_factory=Thresholds)
    limits: Limits = field(default_factory=Limits)
    metric: Callable[..., Any] | None = None  # of `outputs`, `inputs` and `labels`; higher is better
    generate: int = 0  # tokens after each prompt
    pairs: tuple[str, ...] = ()  # each is OURS=THEIRS, or NAME= to leave a tensor of either side out
    layers: tuple[str, ...] = ()  # patterns of the only layers or tensors to check
    strict: bool = True  # an inconclusive comparison does not pass
    probes: bool = True  # other inputs are tried too, and so is the format's runtime
    target: str | None = None  # The runtime or device that replaces the format's, and whose results are judged.
    seed: int = 0  # The seed of the probes.
    has_signature: bool = False  # The user chose a signature, so the others are not reported as unchecked.
    command: str = "mslite-tool calibration-diff MODEL dump.npz"  # for advice: how to compare with that file instead
