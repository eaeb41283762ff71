"""Rank the layers of a quantised twin by the local noise that each adds."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass

from mslite_tool.diagnosis.comparison import computing
from mslite_tool.diagnosis.layers.checks import TensorCheck
from mslite_tool.graph import Layer
from mslite_tool.ops import OPS, multiplies


@dataclass(frozen=True)
class LayerNoise:
    """What quantising one layer costs."""

    layer: Layer
    tensor: str
    sqnr_db: float  # of the local error, clipping included
    share: float  # of the relative noise power that all layers add
    clipped: float  # the share of the float values that lie outside the quantised range
    effect: float | None = None  # its share of the outputs' squared error, where that was measured
    keep_float: bool = False


def ranking(checks: Iterable[TensorCheck]) -> tuple[LayerNoise, ...]:
    """The noisiest first."""
    noisy = [
        (check, check.local)
        for check in checks
        if check.local and 0 < check.local.relative_l2 < math.inf
        if any(not OPS[node.op].raw for layer in check.span for node in layer.nodes)
    ]
    whole = sum(local.relative_l2**2 for _, local in noisy)
    found = (
        LayerNoise(heaviest(check.span), check.name, local.sqnr_db, local.relative_l2**2 / whole, check.clipped)
        for check, local in (noisy if whole else ())
    )
    return tuple(sorted(found, key=lambda each: -each.share))


def heaviest(span: tuple[Layer, ...]) -> Layer:
    """The layer that a span stands for: the last with weights, not the activation or conversion after it."""
    weighted = [layer for layer in span if multiplies(layer)]
    return (weighted or computing(span))[-1]
