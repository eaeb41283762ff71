"""Products that ONNX Runtime's optimiser has joined with the activation after them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from mslite_tool.importers.onnx.site import Site
from mslite_tool.importers.onnx.table import MICROSOFT, TRANSLATORS, Unusual, translates
from mslite_tool.importers.onnx.translators.products import gemm
from mslite_tool.importers.onnx.translators.windows import CONVOLUTION, conv

# Each activation's attributes, in the order of `activation_params`.
_PARAMETERS = {
    **dict.fromkeys(("Relu", "Sigmoid", "Tanh", "Softplus", "Softsign", "HardSwish"), ()),
    **dict.fromkeys(("LeakyRelu", "Elu", "Celu", "ThresholdedRelu"), ("alpha",)),
    "Clip": ("min", "max"),
    "HardSigmoid": ("alpha", "beta"),
    "Selu": ("alpha", "gamma"),
}


def _activated(site: Site, x: str, activation: str, given: dict[str, float | None]) -> str:
    if not activation:
        return x
    if activation not in _PARAMETERS:
        raise Unusual(f"its activation is {activation}")
    attributes = {key: given[key] for key in _PARAMETERS[activation] if given.get(key) is not None}
    return str(TRANSLATORS["", activation].function(replace(site, type=activation), x, **attributes))


@translates("FusedConv", domain=MICROSOFT, passes_to=CONVOLUTION)
def fused_conv(
    site: Site,
    x: str,
    w: str,
    bias: str | None = None,
    addend: str | None = None,
    *,
    activation: str = "",
    activation_params: Sequence[float] = (),
    **attributes: Any,
) -> str:
    y = conv(site, x, w, bias, **attributes)
    given = zip(_PARAMETERS.get(activation, ()), map(float, activation_params), strict=False)
    return _activated(site, site.emit("add", y, addend) if addend else y, activation, dict(given))


@translates("FusedGemm", domain=MICROSOFT, passes_to=(gemm,))
def fused_gemm(
    site: Site,
    a: str,
    b: str,
    c: str | None = None,
    *,
    activation: str = "",
    activation_alpha: float | None = None,
    activation_beta: float | None = None,
    activation_gamma: float | None = None,
    **attributes: Any,
) -> str:
    given = {"alpha": activation_alpha, "beta": activation_beta, "gamma": activation_gamma}
    return _activated(site, gemm(site, a, b, c, **attributes), activation, given)
