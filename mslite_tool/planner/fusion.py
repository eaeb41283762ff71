"""Fold scales, shifts, sums and activations into the unit that feeds them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from kernels_cy.parameters import ACTIVATIONS, IDENTITY, Activation
from mslite_tool.graph import Array
from mslite_tool.ops import OPS, Trait, has
from mslite_tool.planner.unit import Unit, merged

_MOST_PARTS = 64  # each fusion copies the list of them, so an endless chain would take quadratic time


def as_activation(unit: Unit) -> Activation | None:
    """The unit's own op, if it is a function of its first input that the kernels have."""
    power = unit.constant(1) if unit.op == "pow" and unit.operand(0).shape == unit.y.shape else None
    if power is not None and power.size == 1:
        return Activation("square") if power.item() == 2 else Activation("power", power.item())
    if unit.op == "gelu" and unit.attrs["approximate"]:
        return Activation("gelu_tanh")
    if unit.op in ACTIVATIONS:
        return Activation(unit.op, *(unit.attrs[key] for key in OPS[unit.op].numbers))
    return None


def as_affine(unit: Unit, index: int = 0) -> tuple[Array, Array] | None:
    """The unit as x * scale + shift of its input `index`; both broadcast against x."""
    scale: Array
    if unit.op == "batch_norm":
        if index or any(x and x.data is None for x in unit.operands[1:]):
            return None
        gain, bias, mean, variance = (x and x.value.astype(np.float64).ravel() for x in unit.operands[1:])
        assert mean is not None and variance is not None
        with np.errstate(all="ignore"):
            scale = (1 if gain is None else gain) / np.sqrt(variance + unit.attrs["epsilon"])
            shift = (0 if bias is None else bias) - mean * scale
        shape = (-1,) + (1,) * (unit.y.ndim - 1 - unit.attrs["axis"] % unit.y.ndim)
        scale, shift = scale.reshape(shape), shift.reshape(shape)
    elif has(unit.node, Trait.ARITHMETIC) and (constant := unit.constant(1 - index)) is not None:
        value, one, zero = constant.astype(np.float64), np.ones(()), np.zeros(())
        if unit.op == "div":
            if index or not value.all():
                return None
            scale, shift = 1 / value, zero
        else:
            sub = (-one, value) if index else (one, -value)
            scale, shift = {"add": (one, value), "sub": sub, "mul": (value, zero)}[unit.op]
    else:
        return None
    return (scale, shift) if _is_tame(scale, shift) else None


def _is_tame(scale: ArrayLike, shift: ArrayLike) -> bool:
    """So that folding overflows nothing."""
    return bool((np.abs(scale) < 1e30).all() and (np.abs(shift) < 1e30).all())


def _channel_axis(host: Unit) -> int:
    return host.y.ndim - 1 if host.attrs.get("channels_last", True) else 1


def _channels(host: Unit) -> int:
    return host.y.shape[_channel_axis(host)] if host.y.ndim else 0


def _per_channel(host: Unit, values: Array) -> Array | None:
    """`values` as a vector, if they vary along nothing but the host's channels."""
    shape, axis = host.y.shape, _channel_axis(host)
    extents = (1,) * (len(shape) - values.ndim) + values.shape
    return values.ravel() if shape and extents[axis] == values.size else None


def _with_affine(host: Unit, guest: Unit, scale: Array, shift: Array) -> Unit | None:
    in_weights = has(host.node, Trait.MULTIPLIES) or (host.op in ("layer_norm", "rms_norm") and len(host.operands) == 1)
    if in_weights and host.activation == IDENTITY and not host.addend:
        gain, offset = _per_channel(host, scale), _per_channel(host, shift)
        if gain is None or offset is None:
            return None
        if host.scale is not None and host.shift is not None:
            gain, offset = host.scale * gain, host.shift * gain + offset
        return replace(host, scale=gain, shift=offset) if _is_tame(gain, offset) else None
    # Multiplying by a reciprocal could move a quotient off a whole number, which a floor would then show.
    if scale.size == shift.size == 1 and guest.op != "div" and (has(host.node, Trait.HOSTS) or as_activation(host)):
        after = host.activation
        if after.shift == 0 or scale.item() == 1:  # (x + a) * b must not become x * b + a * b, which can cancel
            after = after._replace(scale=after.scale * scale.item(), shift=after.shift + shift.item())
            return replace(host, activation=after) if _is_tame(after.scale, after.shift) else None
    return None


def _absorbing(host: Unit, guest: Unit, index: int) -> Unit | None:
    """`host`, also doing the work of `guest`, whose input `index` it makes."""
    if (host.y.dtype, host.y.shape, host.y.quant) != (guest.y.dtype, guest.y.shape, guest.y.quant):
        return None
    if len(host.parts) >= _MOST_PARTS:
        return None
    is_open = has(host.node, Trait.HOSTS) and host.activation == IDENTITY
    activation = as_activation(guest) if is_open and index == 0 else None
    if host.y.quant:
        return replace(host, activation=activation) if activation and activation.kind == "clip" else None
    if not guest.is_float32 or any(x and x.quant and x.data is None for x in host.operands):
        return None
    if activation:
        # A product applies it to a row at a time, which would leave most of each vector empty.
        is_narrow = has(host.node, Trait.MULTIPLIES) and 0 < _channels(host) < 8 and activation.kind != "clip"
        return None if is_narrow else replace(host, activation=activation)
    if (affine := as_affine(guest, index)) and (fused := _with_affine(host, guest, *affine)):
        return fused
    is_depthwise = host.op == "conv" and host.operand(1).shape[1] == 1
    if guest.op == "add" and is_open and not host.addend and not is_depthwise and host.op != "batch_norm":
        return replace(host, addend=guest.node.inputs[1 - index])
    return None


def fuse(units: list[Unit], is_wanted: Callable[[str], bool], across_layers: bool) -> list[Unit]:
    """A fused unit runs in the place of its last part, by when all that it reads exists."""
    uses = Counter(name for unit in units for name in unit.reads)
    result: list[Unit | None] = []
    slots: dict[str, int] = {}
    for guest in units:
        for index, name in enumerate(guest.node.inputs[:2]):
            host = result[slots[name]] if name in slots and uses[name] == 1 and not is_wanted(name) else None
            if host and (across_layers or host.layers == guest.layers) and (fused := _absorbing(host, guest, index)):
                result[slots[name]] = None
                layers, parts = merged([host, guest])
                guest = replace(fused, node=replace(host.node, outputs=guest.node.outputs), layers=layers, parts=parts)
                break
        if len(guest.results) == 1:
            slots[guest.node.outputs[0]] = len(result)
        result.append(guest)
    return [unit for unit in result if unit]
