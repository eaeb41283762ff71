"""Compare a model with a reference: is the result still good, does each layer do what it should, and if not, why?

align      which tensor is which
results    the outputs' error and the task's figures, over all the samples
numerics   what arithmetic each side used
layers     each layer's own error, against what that arithmetic explains
explain    causes, tested by experiment
verdict    pass, fail or inconclusive
pipeline   runs them in that order
"""

from mslite_tool.diagnosis.align import channel_axis
from mslite_tool.diagnosis.explain import Hint, HintKind
from mslite_tool.diagnosis.findings import Diagnosis
from mslite_tool.diagnosis.layers import Culprit, LayerNoise, TensorCheck, Thresholds, Verdict
from mslite_tool.diagnosis.metrics import Element, Metrics, error_by_channel, measure, worst_elements
from mslite_tool.diagnosis.numerics import PRECISIONS
from mslite_tool.diagnosis.pipeline import diagnose
from mslite_tool.diagnosis.results import Limits
from mslite_tool.diagnosis.settings import Settings

__all__ = [
    "PRECISIONS",
    "Culprit",
    "Diagnosis",
    "Element",
    "Hint",
    "HintKind",
    "LayerNoise",
    "Limits",
    "Metrics",
    "Settings",
    "TensorCheck",
    "Thresholds",
    "Verdict",
    "channel_axis",
    "diagnose",
    "error_by_channel",
    "measure",
    "worst_elements",
]
