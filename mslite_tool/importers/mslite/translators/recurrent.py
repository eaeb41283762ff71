"""LSTM and GRU. Parameters and results have an axis for the direction, as in ONNX."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from mslite_tool.errors import UnsupportedError
from mslite_tool.importers.mslite.site import Site, translates
from mslite_tool.importers.site import integers

_GRU: dict[str, Any] = {"cell": "gru", "activations": (("sigmoid", ()), ("tanh", ()))}


@translates("GRU")
def gru(
    site: Site, x: str, w: str, r: str, bias: str, h: str, length: str | None = None, *, bidirectional: bool
) -> list[str]:
    lengths = length and site.emit("expand", site.reshaped(length, -1), site.shape_of(x, 1, 2))
    results = []
    for backward, (w_, r_, bias_, h_) in enumerate(_by_direction(site, (w, r, bias, h), 1 + bidirectional)):
        inputs = x, w_, r_, site.reshaped(bias_, 2, -1), h_, None, lengths
        results.append(site.emit_many("onnx_recurrent", 2, *inputs, backward=bool(backward), **_GRU))
    return _joined(site, results)


@translates("LSTM")
def lstm(site: Site, x: str, *rest: str, bidirectional: bool, num_layers: int, proj_size: int) -> list[str]:
    if num_layers > 1 or proj_size or len(rest) not in (3, 5):
        raise UnsupportedError("an LSTM with several layers, a projection or sequence lengths")
    directions = 1 + bidirectional
    if len(rest) == 5:
        return _lstm(site, x, rest, directions)
    # A model from MindSpore itself has its weights in one flat tensor, and the directions side by side.
    h, c, flat = rest
    y, h, c = _lstm(site, x, [*_unpacked(site, flat, directions), h, c], directions)
    y = site.emit("reshape", site.emit("transpose", y, integers([0, 2, 1, 3])), integers([0, 0, -1]), zero_copies=True)
    scratch = site.builder.constant([0], "float32")
    return [y, h, c, scratch, scratch]


def _lstm(site: Site, x: str, parameters: Sequence[str], directions: int) -> list[str]:
    results = []
    for backward, (w, r, biases, h, c) in enumerate(_by_direction(site, parameters, directions)):
        bias = site.emit("reduce", site.emit("reshape", biases, _rows_of(site, w)), integers([0]), kind="sum")
        results.append(site.emit_many("lstm", 3, x, w, r, bias, h, c, backward=bool(backward)))
    return _joined(site, results)


def _rows_of(site: Site, w: str) -> str:
    """The shape of any number of biases for `w`."""
    return site.emit("concat", integers([-1]), site.shape_of(w, 0, 1), axis=0)


def _unpacked(site: Site, flat: str, directions: int) -> list[str]:
    """w, r and the biases. `flat` has the gates as input, forget, cell, output."""
    hidden, features = (site.options[key] for key in ("hidden_size", "input_size"))
    gates = 4 * hidden

    def cut(x: str, rows: int, *sizes: int) -> list[str]:
        return site.emit_many(
            "split", len(sizes), site.reshaped(x, rows, -1), integers(1), integers(sizes), count=len(sizes)
        )

    def reordered(part: str, width: int, *row: int) -> str:
        by_gate = site.emit("gather", site.reshaped(part, -1, 4, width), integers([0, 3, 1, 2]), integers(1))
        return site.reshaped(by_gate, directions, -1, *row)

    weight_count = directions * gates * (features + hidden)
    bias_count = math.prod(site.dims(3)) - weight_count
    weights, biases = cut(flat, 1, weight_count, bias_count)
    # With one bias per gate, all of w comes before r. Otherwise each direction's two are together.
    rows = 1 if bias_count == directions * gates else directions
    w, r = cut(weights, rows, directions // rows * gates * features, directions // rows * gates * hidden)
    if not bias_count:
        biases = site.emit("fill", integers([directions * gates]), site.builder.constant(0, "float32"))
    return [reordered(w, hidden * features, features), reordered(r, hidden * hidden, hidden), reordered(biases, hidden)]


def _by_direction(site: Site, parameters: Sequence[str], directions: int) -> list[tuple[str, ...]]:
    return list(zip(*(site.emit_many("unstack", directions, each, axis=0) for each in parameters), strict=True))


def _joined(site: Site, results: Sequence[Sequence[str]]) -> list[str]:
    """The sequence has its direction axis after the time axis, and the states have it first."""
    joined = []
    for position, parts in enumerate(zip(*results, strict=True)):
        axis = 1 if position == 0 else 0
        joined.append(site.emit("concat", *(site.emit("unsqueeze", x, integers([axis])) for x in parts), axis=axis))
    return joined
