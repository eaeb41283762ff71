"""Turn dequantise, product or sum, quantise into the integer op that it stands for."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from mslite_tool.graph import Array, Rounding
from mslite_tool.ops import Operand
from mslite_tool.ops.quantized.operands import dialect, quant_of
from mslite_tool.planner.unit import Unit, merged

_LARGEST_BIAS = 2**30  # which leaves half of an int32 to the sums


def to_integer_ops(
    units: list[Unit],
    operands: dict[str, Operand],
    dequantized: Mapping[str, Operand],
    is_wanted: Callable[[str], bool],
) -> list[Unit]:
    """Each result is within a step of the float one. The integer weights and biases are added to `operands`."""
    makers = {name: unit for unit in units for name in unit.node.outputs}
    uses = Counter(name for unit in units for name in unit.reads)
    result = {unit: unit for unit in units}
    for store in units:
        inner = makers.get(y := store.node.inputs[0]) if _converts(store, to_integers=True) else None
        if not inner or inner.op not in ("conv", "matmul", "add") or uses[y] > 1 or is_wanted(y):
            continue
        real = inner.node.inputs[: 1 + (inner.op == "add")]
        loads = [load for name in real if (load := makers.get(name)) and _converts(load, to_integers=False)]
        after = inner.activation
        if len(loads) < len(real) or inner.addend or (after.kind, after.scale, after.shift) != ("clip", 1, 0):
            continue
        constants = {}
        if inner.op != "add":
            weights = dequantized.get(inner.node.inputs[1])
            if not (found := weights and _integer_parameters(inner, loads[0].operand(0), weights, store.y)):
                continue
            constants = dict(zip((f"{y}#integer weights", f"{y}#integer bias"), found, strict=True))
        operands.update(constants)
        uses.subtract(real)
        spent = [makers[name] for name in dict.fromkeys(real) if not uses[name] and not is_wanted(name)]
        inputs = (*(load.node.inputs[0] for load in loads), *constants)
        result[store] = Unit(
            replace(inner.node, inputs=inputs, outputs=store.node.outputs),
            merged([inner, store, *spent])[0],
            (*(load.operand(0) for load in loads), *constants.values()),
            store.results,
            activation=after,
            parts=merged([*dict.fromkeys(loads), inner, store])[1],
        )
        for unit in (inner, *spent):
            del result[unit]
    return list(result.values())


def _converts(unit: Unit, to_integers: bool) -> bool:
    if unit.op != "convert":
        return False
    real, stored = (unit.operand(0), unit.y) if to_integers else (unit.y, unit.operand(0))
    return real.dtype == np.float32 and stored.dtype.itemsize == 1 and dialect(stored) is Rounding.ONNX


def _integer_parameters(product: Unit, x: Operand, w: Operand, y: Operand) -> tuple[Operand, Operand] | None:
    """The weights, and the bias in steps of the sums. None if the product does something that an integer one cannot."""
    if (product.scale is not None and (product.scale != 1).any()) or w.ndim < 2:
        return None
    channels, given = product.y.shape[1 if product.op == "conv" else -1], (*product.operands, None)[2]
    if given and (given.data is None or given.size not in (1, channels) or max(given.shape[:-1], default=1) > 1):
        return None
    step = quant_of(x).scale * np.array(quant_of(w).scales)
    if step.size not in (1, channels) or not (step > 0).all() or step.max() > quant_of(y).scale:
        return None
    real = np.zeros(channels) + (given.value.ravel() if given else 0) + (0 if product.shift is None else product.shift)
    # A quantiser gives a dead channel the finest scale with which its bias fits an int32, and the sums then would not.
    is_dead = (np.abs(real / step) >= _LARGEST_BIAS) & (step * 255 * w.size / channels < quant_of(y).scale / 64)
    if is_dead.any() and step.size == channels and not any(quant_of(w).zero_points):
        w = _coarser(w, np.where(is_dead, 4, 1))
    steps = np.rint(real / (quant_of(x).scale * np.array(quant_of(w).scales)))
    return (w, Operand.holding(steps.astype(np.int32))) if (np.abs(steps) < _LARGEST_BIAS).all() else None


def _coarser(w: Operand, factors: Array) -> Operand:
    """Each channel's scale times its factor. A weight moves by up to 2 steps, and so a result by 1/32 of one."""
    quant, values = quant_of(w), w.value.copy()
    by_channel, chosen = np.moveaxis(values, quant.axis or 0, -1), factors > 1
    by_channel[..., chosen] = np.rint(by_channel[..., chosen] / factors[chosen])
    return Operand.holding(values, replace(quant, scales=tuple((factors * quant.scales).tolist())))
