"""What is said about a difference, and the change that bears it out."""

from __future__ import annotations

from dataclasses import dataclass
from enum import StrEnum

from mslite_tool.diagnosis.experiments.engine import Edit
from mslite_tool.graph import Layer


class HintKind(StrEnum):
    """Reports show the values."""

    # Causes, each confirmed by an experiment. Around the model:
    INPUT_LAYOUT = "input-layout"
    INPUT_CHANNEL_ORDER = "input-channel-order"
    INPUT_SCALE = "input-scale"
    INPUT_TYPE = "input-type"
    INPUT_RESIZE = "input-resize"
    INPUT_ORIENTATION = "input-orientation"
    INPUT_MIX_UP = "input-mix-up"
    OUTPUT_ORDER = "output-order"
    OUTPUT_FUNCTION = "output-function"
    OUTPUT_TYPE = "output-type"
    ELEMENT_ORDER = "element-order"
    STATE = "state"
    # In the model or its runtime:
    ATTRIBUTE = "attribute"
    WEIGHTS = "weights"
    WIRING = "wiring"
    MISSING_STEP = "missing-step"
    FP16_OVERFLOW = "fp16-overflow"
    SATURATION = "saturation"
    FUSION = "fusion"
    # In its quantisation:
    COLLAPSED_RANGE = "collapsed-range"
    CALIBRATION_RANGE = "calibration-range"
    WEIGHT_SCALE = "weight-scale"
    QUANTISED_MASK = "quantised-mask"
    QUANTISER = "quantiser"
    # What was observed, without a cause:
    ALL_ZERO = "all-zero"
    NON_FINITE = "non-finite"
    FACTOR = "factor"
    OFFSET = "offset"
    CLIPPING = "clipping"
    CHANNELS = "channels"
    BORDER = "border"
    # Advice:
    NEXT_STEP = "next-step"


INPUT_KINDS = frozenset(kind for kind in HintKind if kind.name.startswith("INPUT_"))
QUANTISATION_KINDS = frozenset(
    {HintKind.CALIBRATION_RANGE, HintKind.WEIGHT_SCALE, HintKind.QUANTISED_MASK, HintKind.QUANTISER}
)
OUTPUT_KINDS = frozenset({HintKind.OUTPUT_FUNCTION, HintKind.OUTPUT_TYPE})
OUTSIDE_KINDS = INPUT_KINDS | OUTPUT_KINDS | {HintKind.OUTPUT_ORDER}  # no layer is at fault


@dataclass(frozen=True)
class Hint:
    kind: HintKind
    text: str
    tensor: str | None = None  # the `Culprit.tensor` that it explains, if any
    edit: Edit | None = None  # with which the model gives the reference's result
    residual: float | None = None  # the relative L2 error that is then left


@dataclass(frozen=True)
class Hypothesis:
    """A cause that is yet to be tested."""

    claims: tuple[tuple[HintKind, str], ...]  # each ends the sentence "The reference matches ..."
    edit: Edit
    layers: tuple[Layer, ...] = ()  # that it changes
    change: str = ""  # what it does to each of them
    tensor: str | None = None  # where the fault is born, if before the span
    fitted: int = 0  # numbers in it that were solved for
    is_usual: bool = False  # one of the handful of mistakes that people make most

    @classmethod
    def of(cls, kind: HintKind, claim: str, edit: Edit) -> Hypothesis:
        return cls(((kind, claim),), edit)


@dataclass(frozen=True)
class Finding:
    """What the experiments on one fault have found."""

    hints: tuple[Hint, ...] = ()
    layers: tuple[Layer, ...] = ()  # where they place it: in the only one, or in any of several
    tensor: str | None = None  # where it is born, if not in the tensor that shows it
    cause: Hypothesis | None = None
    is_proof: bool = False  # it shows a fault even where rounding could explain the error
