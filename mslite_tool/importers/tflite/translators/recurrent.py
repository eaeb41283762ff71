"""LSTMs, plain RNNs and SVDF. Their state tensors are constants, so every run starts afresh: see `runtime.state`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mslite_tool.errors import ModelError, UnsupportedError
from mslite_tool.importers.tflite.site import Site, int32, translates
from mslite_tool.importers.tflite.translators.elementwise import CLIPS, activate
from mslite_tool.importers.tflite.translators.products import fully_connected, is_hybrid, real_weights
from mslite_tool.ops.recurrent.tflite import LstmWeights


@dataclass(frozen=True)
class _Cell:
    """The options that all these operators share."""

    activation: str
    asymmetric: bool
    cell_clip: float = 0.0
    projection_clip: float = 0.0

    def attrs(self, site: Site, x: str, w: str, backward: bool) -> dict[str, Any]:
        if self.activation not in ("NONE", "TANH", *CLIPS):
            raise UnsupportedError(f"its activation is {self.activation}")
        symmetric = not self.asymmetric if is_hybrid(site, x, w) else None
        activation = "tanh" if self.activation == "TANH" else CLIPS.get(self.activation, (-math.inf, math.inf))
        return {"activation": activation, "symmetric": symmetric, "backward": backward}

    def lstm(self, site: Site, x: str, inputs: Sequence[str], backward: bool = False) -> str:
        """`x` is time-major, and `inputs` are those that follow it in UNIDIRECTIONAL_SEQUENCE_LSTM."""
        if len(inputs) not in (19, 23):
            raise ModelError(f"it has {len(inputs) + 1} inputs, not 20 or 24")
        weights = LstmWeights.of(inputs)
        attrs, state = self.attrs(site, x, weights.input[1], backward), (weights.h, weights.c)
        cell_clip, projection_clip = (clip if clip > 0 else math.inf for clip in (self.cell_clip, self.projection_clip))
        extras = (*weights.peepholes, *weights.norms, weights.projection, site.tensor(weights.input[1]).quant)
        if all(weights.input) and not any(extras) and self.activation == "TANH":
            w, r, bias = (
                site.emit("concat", *(site.tensor(gate).name for gate in (i, o, f, c)), axis=0)
                for i, f, c, o in (weights.input, weights.recurrent, weights.biases)
            )
            return site.recurrent("lstm", state, x, w, r, bias, *state, backward=backward, cell_clip=cell_clip)
        if attrs["symmetric"] is not None:
            inputs = [name and real_weights(site, name) for name in inputs]
        hidden = site.intermediates[4] if len(site.intermediates) > 4 else None
        if site.tensor(x).quant and (len(site.intermediates) != 5 or site.tensor(x).dtype != np.int8):
            raise UnsupportedError("of the integer LSTMs, only int8 with a 16-bit cell state is implemented")
        scales = {"gate_quants": tuple(site.intermediates[:4]), "hidden_quant": hidden}
        return site.recurrent(
            "tflite_lstm", state, x, *inputs, cell_clip=cell_clip, projection_clip=projection_clip, **scales, **attrs
        )

    def rnn(self, site: Site, x: str, inputs: Sequence[str], backward: bool = False) -> str:
        w, r, bias, h = inputs
        attrs = self.attrs(site, x, w, backward)
        return site.recurrent("tflite_rnn", [h], x, real_weights(site, w), real_weights(site, r), bias, h, **attrs)


def _swapped(site: Site, x: str, time_major: bool) -> str:
    """To or from time-major order."""
    return x if time_major else site.emit("transpose", x, int32([1, 0, 2]))


@translates("UNIDIRECTIONAL_SEQUENCE_LSTM")
def sequence_lstm(
    site: Site,
    x: str,
    *inputs: str,
    fused_activation_function: str,
    cell_clip: float,
    proj_clip: float,
    time_major: bool,
    asymmetric_quantize_inputs: bool,
    diagonal_recurrent_tensors: bool,
) -> str:
    if diagonal_recurrent_tensors:
        raise UnsupportedError("its recurrent weights are diagonal")
    cell = _Cell(fused_activation_function, asymmetric_quantize_inputs, cell_clip, proj_clip)
    return _swapped(site, cell.lstm(site, _swapped(site, x, time_major), inputs), time_major)


@translates("LSTM")
def lstm(
    site: Site,
    x: str,
    *inputs: str,
    fused_activation_function: str,
    cell_clip: float,
    proj_clip: float,
    kernel_type: str,
    asymmetric_quantize_inputs: bool,
) -> str:
    if kernel_type != "FULL":
        raise UnsupportedError(f"its kernel type is {kernel_type}")
    cell = _Cell(fused_activation_function, asymmetric_quantize_inputs, cell_clip, proj_clip)
    return site.emit("squeeze", cell.lstm(site, site.emit("unsqueeze", x, int32([0])), inputs), int32([0]))


def _both_ways(site: Site, sequences: list[str], time_major: bool, merge: bool) -> list[str]:
    sequences = [_swapped(site, each, time_major) for each in sequences]
    return [site.result("concat", *sequences, axis=2)] if merge else sequences


@translates("BIDIRECTIONAL_SEQUENCE_LSTM")
def bidirectional_lstm(
    site: Site,
    x: str,
    *inputs: str,
    fused_activation_function: str,
    cell_clip: float,
    proj_clip: float,
    merge_outputs: bool,
    time_major: bool,
    asymmetric_quantize_inputs: bool,
) -> list[str]:
    if any(inputs[38:]):
        raise UnsupportedError("it has an auxiliary input")
    cell = _Cell(fused_activation_function, asymmetric_quantize_inputs, cell_clip, proj_clip)
    x = _swapped(site, x, time_major)
    forward = cell.lstm(site, x, (*inputs[:17], *inputs[34:36]))
    backward = cell.lstm(site, x, (*inputs[17:34], *inputs[36:38]), backward=True)
    return _both_ways(site, [forward, backward], time_major, merge_outputs)


@translates("RNN")
def rnn(site: Site, x: str, *inputs: str, fused_activation_function: str, asymmetric_quantize_inputs: bool) -> str:
    cell = _Cell(fused_activation_function, asymmetric_quantize_inputs)
    return site.emit("squeeze", cell.rnn(site, site.emit("unsqueeze", x, int32([0])), inputs), int32([0]))


@translates("UNIDIRECTIONAL_SEQUENCE_RNN")
def sequence_rnn(
    site: Site, x: str, *inputs: str, fused_activation_function: str, time_major: bool, asymmetric_quantize_inputs: bool
) -> str:
    cell = _Cell(fused_activation_function, asymmetric_quantize_inputs)
    return _swapped(site, cell.rnn(site, _swapped(site, x, time_major), inputs), time_major)


@translates("BIDIRECTIONAL_SEQUENCE_RNN")
def bidirectional_rnn(
    site: Site,
    x: str,
    *inputs: str,
    fused_activation_function: str,
    time_major: bool,
    merge_outputs: bool,
    asymmetric_quantize_inputs: bool,
) -> list[str]:
    if any(inputs[8:]):
        raise UnsupportedError("it has an auxiliary input")
    cell, x = _Cell(fused_activation_function, asymmetric_quantize_inputs), _swapped(site, x, time_major)
    sequences = [cell.rnn(site, x, inputs[:4]), cell.rnn(site, x, inputs[4:8], backward=True)]
    return _both_ways(site, sequences, time_major, merge_outputs)


@translates("SVDF")
def svdf(
    site: Site,
    x: str,
    features: str,
    times: str,
    bias: str,
    state: str,
    *,
    rank: int,
    fused_activation_function: str,
    asymmetric_quantize_inputs: bool,
) -> str:
    """Each filter's newest feature pushes the oldest out of its memory, which a grouped convolution then weighs."""
    filters, length = site.extents(times, 2)
    if rank < 1 or filters % rank:
        raise ModelError(f"{filters} filters do not split by a rank of {rank}")
    if site.tensor(x).quant:
        no_bias = int32([0])  # its type says that the sums are scaled as 32-bit ones, though the result has 16
        newest = site.emit("matmul", x, features, no_bias, transpose_b=True, like=site.tensor(state))
    else:
        newest = fully_connected(site, x, features, asymmetric_quantize_inputs=asymmetric_quantize_inputs)
        times = real_weights(site, times)
    older = site.emit("slice_by_size", site.reshaped(state, -1, filters, length), int32([0, 0, 1]), int32([-1] * 3))
    memory = site.emit("concat", older, site.reshaped(newest, -1, filters, 1), axis=2, like=site.tensor(state))
    site.overwrite(state, site.reshaped(memory, -1, filters * length))
    memory, weights = site.reshaped(memory, -1, 1, filters * length), site.reshaped(times, -1, rank * length, 1)
    mixed = site.result("conv", memory, weights, bias, channels_last=True)
    mixed = site.emit("squeeze", mixed, int32([1]))
    return (
        mixed if site.tensor(x).quant else activate(site, mixed, fused_activation_function)
    )  # the integer kernel has none
