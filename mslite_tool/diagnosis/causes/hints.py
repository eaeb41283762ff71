"""Hints about a difference, and the hypotheses and findings that they come from."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum

from mslite_tool.diagnosis.comparison import Comparison
from mslite_tool.diagnosis.experiments.engine import Edit
from mslite_tool.graph import Layer


class HintKind(StrEnum):
    """The values appear in reports, so they are public."""

    # Causes, each confirmed by an experiment. Around the model:
    INPUT_LAYOUT = "input-layout"
    INPUT_CHANNEL_ORDER = "input-channel-order"
    INPUT_SCALE = "input-scale"
    INPUT_TYPE = "input-type"
    INPUT_RESIZE = "input-resize"
    INPUT_ORIENTATION = "input-orientation"
    INPUT_MIX_UP = "input-mix-up"
    INPUT_CUT_SHORT = "input-cut-short"
    INPUT_CONTEXT = "input-context"
    SAMPLE_ORDER = "sample-order"
    OUTPUT_ORDER = "output-order"
    OUTPUT_FUNCTION = "output-function"
    OUTPUT_TYPE = "output-type"
    OUTPUT_CUT_SHORT = "output-cut-short"
    ELEMENT_ORDER = "element-order"
    STATE = "state"
    # In the model or its runtime:
    ATTRIBUTE = "attribute"
    WEIGHTS = "weights"
    WIRING = "wiring"
    MISSING_STEP = "missing-step"
    FROZEN = "frozen"
    POSITION = "position"
    FP16_OVERFLOW = "fp16-overflow"
    FP16_UNDERFLOW = "fp16-underflow"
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
    PATTERN = "pattern"
    # Advice:
    NEXT_STEP = "next-step"

    @property
    def is_cause(self) -> bool:
        return list(HintKind).index(self) < list(HintKind).index(HintKind.ALL_ZERO)


INPUT_KINDS = frozenset(kind for kind in HintKind if kind.name.startswith("INPUT_"))
QUANTISATION_KINDS = frozenset(
    {HintKind.CALIBRATION_RANGE, HintKind.WEIGHT_SCALE, HintKind.QUANTISED_MASK, HintKind.QUANTISER}
)
OUTPUT_KINDS = frozenset({HintKind.OUTPUT_FUNCTION, HintKind.OUTPUT_TYPE, HintKind.OUTPUT_CUT_SHORT})
OUTSIDE_KINDS = INPUT_KINDS | OUTPUT_KINDS | {HintKind.OUTPUT_ORDER, HintKind.SAMPLE_ORDER}  # no layer is at fault


@dataclass(frozen=True)
class Hint:
    kind: HintKind
    text: str
    tensor: str | None = None  # the `Culprit.tensor` that it explains, if any
    edit: Edit | None = None  # With this edit, the model gives the reference's result.
    residual: float | None = None  # The relative L2 error that remains after the edit.


@dataclass(frozen=True)
class Hypothesis:
    """A cause that is yet to be tested."""

    claims: tuple[tuple[HintKind, str], ...]  # each ends the sentence "The reference matches ..."
    edit: Edit
    layers: tuple[Layer, ...] = ()  # that it changes
    change: str = ""  # what it does to each of them
    particulars: str = ""  # the same, with the numbers that these layers have
    tensor: str | None = None  # The tensor in which the fault starts, if that is before the span.
    fitted: int = 0  # numbers in it that were solved for
    reach: int | None = None  # How many values the fitted numbers act on, if that may be fewer than the result has.
    is_usual: bool = False  # one of the handful of mistakes that people make most
    is_occasional: bool = False  # it may spare some samples
    # The same cause on another sample, if `edit` holds values of this one. It gives None where it cannot apply.
    elsewhere: Callable[[Comparison], Edit | None] | None = None

    @classmethod
    def of(cls, kind: HintKind, claim: str, edit: Edit) -> Hypothesis:
        return cls(((kind, claim),), edit)

    @classmethod
    def on_each(
        cls, kind: HintKind, claim: str, edit: Callable[[Comparison], Edit | None], first: Comparison
    ) -> Hypothesis:
        """A hypothesis whose edit is made anew for each sample."""
        return cls(((kind, claim),), edit(first) or Edit(), elsewhere=edit)

    def edit_for(self, other: Comparison) -> Edit | None:
        return self.elsewhere(other) if self.elsewhere else self.edit


@dataclass(frozen=True)
class Finding:
    """What the experiments on one fault have found."""

    hints: tuple[Hint, ...] = ()
    layers: tuple[Layer, ...] = ()  # The faulty layer, or several of which any may be at fault.
    tensor: str | None = None  # The tensor in which the fault starts, if not the one that shows it.
    cause: Hypothesis | None = None
    overrides_pass: bool = False  # it shows a fault even where rounding could explain the error
    is_between: bool = False  # The fault is a missing step between the layers, not in one of them.
    source: str = ""  # The line of the user's code at which the fault starts.
    module: str | None = None  # The PyTorch module that has the fault, if the file's layers do not tell.

    @property
    def names_a_cause(self) -> bool:
        return any(each.kind.is_cause for each in self.hints)
