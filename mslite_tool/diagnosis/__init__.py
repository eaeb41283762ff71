"""Compare a model with a reference. `gather` collects evidence, and `decide` reads it; see docs/architecture.md."""

from mslite_tool.diagnosis.align import channel_axis
from mslite_tool.diagnosis.causes import Hint, HintKind
from mslite_tool.diagnosis.evidence import Evidence
from mslite_tool.diagnosis.findings import Diagnosis
from mslite_tool.diagnosis.layers import Culprit, LayerNoise, TensorCheck, Thresholds, Verdict
from mslite_tool.diagnosis.metrics import Element, Metrics, error_by_channel, measure, worst_elements
from mslite_tool.diagnosis.pipeline import gather
from mslite_tool.diagnosis.rounding import PRECISIONS
from mslite_tool.diagnosis.settings import Limits, Settings
from mslite_tool.diagnosis.verdict import decide

__all__ = [
    "PRECISIONS", "Culprit", "Diagnosis", "Element", "Evidence", "Hint", "HintKind", "LayerNoise", "Limits", "Metrics",
    "Settings", "TensorCheck", "Thresholds", "Verdict", "channel_axis", "decide", "error_by_channel", "gather",
    "measure", "worst_elements",
]  # fmt: skip
