"""Recurrent layers, as one op per direction."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, Literal

from mslite_tool.importers.onnx.site import Site
from mslite_tool.importers.onnx.table import MICROSOFT, translates
from mslite_tool.importers.site import integers
from mslite_tool.importers.unknown import unknown_value
from mslite_tool.ops.recurrent.onnx import Activation
from mslite_tool.ops.rules import require

_DIRECTIONS = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}
_USUAL = {"rnn": ("tanh",), "gru": ("sigmoid", "tanh"), "lstm": ("sigmoid", "tanh", "tanh")}
# The defaults of each activation's alpha and beta, for those that it takes.
_PARAMETERS: dict[str, tuple[float, ...]] = {
    **dict.fromkeys(("relu", "sigmoid", "softplus", "softsign", "tanh"), ()),
    "affine": (1.0, 0.0),
    "elu": (1.0,),
    "hardsigmoid": (0.2, 0.5),
    "leakyrelu": (0.01,),
    "scaledtanh": (1.0, 1.0),
    "thresholdedrelu": (1.0,),
}


def _activations(names: Sequence[str], alphas: Sequence[float], betas: Sequence[float]) -> list[Activation]:
    """Each activation that has an alpha or a beta takes the next one listed."""
    supplies = iter(alphas), iter(betas)
    found = []
    for name in map(str.lower, names):
        if name not in _PARAMETERS:
            raise unknown_value("activations", name)
        found.append(
            (name, tuple(next(supply, usual) for supply, usual in zip(supplies, _PARAMETERS[name], strict=False)))
        )
    return found


@translates("RNN", "GRU", "LSTM")
def recurrent(
    site: Site,
    x: str,
    w: str,
    r: str,
    bias: str | None = None,
    lengths: str | None = None,
    h: str | None = None,
    c: str | None = None,
    peepholes: str | None = None,
    *,
    hidden_size: int = 0,
    direction: Literal["forward", "reverse", "bidirectional"] = "forward",
    layout: bool = False,
    activations: Sequence[str] = (),
    activation_alpha: Sequence[float] = (),
    activation_beta: Sequence[float] = (),
    clip: float = math.inf,
    input_forget: bool = False,
    linear_before_reset: bool = False,
) -> list[str]:
    cell, directions = site.type.lower().removeprefix("dynamicquantize"), _DIRECTIONS[direction]
    count = len(_USUAL[cell])
    functions = _activations(activations or _USUAL[cell] * 2, activation_alpha, activation_beta)
    require(len(functions) >= count * len(directions), f"it needs {count} activations for each direction")
    options: dict[str, Any] = {
        "clip": clip,
        "coupled": input_forget,
        "reset_last": linear_before_reset,
        "quantized": site.type == "DynamicQuantizeLSTM",
    }
    if layout:
        x = site.emit("transpose", x, integers([1, 0, 2]))
        h, c = (state and site.emit("transpose", state, integers([1, 0, 2])) for state in (h, c))
    runs = []
    for index, backward in enumerate(directions):
        own = (p and site.emit("gather", p, integers(index), integers(0)) for p in (w, r, bias, h, c, peepholes))
        own_w, own_r, own_bias, own_h, own_c, own_peepholes = own
        biases, rest = own_bias and site.reshaped(own_bias, 2, -1), (own_h, own_c, lengths, own_peepholes)
        chosen = tuple(functions[index * count : (index + 1) * count])
        usual = tuple(name for name, _ in chosen) == _USUAL[cell] and clip == math.inf
        if site.type == "LSTM" and usual and not input_forget:
            total = biases and site.emit("reduce", biases, integers([0]), kind="sum")
            runs.append(site.emit_many("lstm", 3, x, own_w, own_r, total, *rest, backward=backward))
        else:
            attrs = {"cell": cell, "backward": backward, "activations": chosen, **options}
            runs.append(site.emit_many("onnx_recurrent", 3, x, own_w, own_r, biases, *rest, **attrs))
    results = list(zip(*runs, strict=True))[: len(site.outputs)]
    return [_joined(site, parts, is_sequence=index == 0, batch_first=layout) for index, parts in enumerate(results)]


def _joined(site: Site, parts: Sequence[str], is_sequence: bool, batch_first: bool) -> str:
    """One result of every direction, stacked on the axis for directions."""
    if is_sequence and batch_first:
        parts = [site.emit("transpose", part, integers([1, 0, 2])) for part in parts]
    axis = is_sequence + batch_first
    stacked = [site.emit("unsqueeze", part, integers([axis])) for part in parts]
    return site.emit("concat", *stacked, axis=axis) if len(stacked) > 1 else stacked[0]


@translates("DynamicQuantizeLSTM", domain=MICROSOFT, passes_to=(recurrent,))
def quantized_lstm(site: Site, x: str, w: str, r: str, *inputs: str | None, **attributes: Any) -> list[str]:
    """Its weights are transposed, with a scale per direction or per row."""
    *rest, w_scale, w_zero, r_scale, r_zero = inputs

    def weights(raw: str, *parameters: str | None) -> str:
        shape = integers([0, -1, 1])
        scale, zero = (site.emit("reshape", each, shape, zero_copies=True) for each in parameters)
        return site.emit("dequantize", site.emit("transpose", raw, integers([0, 2, 1])), scale, zero)

    return recurrent(site, x, weights(w, w_scale, w_zero), weights(r, r_scale, r_zero), *rest, **attributes)
