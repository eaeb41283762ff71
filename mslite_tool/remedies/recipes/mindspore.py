"""Lines for the configuration of MindSpore Lite's converter."""

from __future__ import annotations

from mslite_tool.errors import InputError
from mslite_tool.remedies.recipes.order import Order, Recipe, bits_of, type_of
from mslite_tool.remedies.schemes import Mode

# The model's `quant_type` is the first of these that a layer has.
_KINDS = {Mode.STATIC: "FULL_QUANT", Mode.DYNAMIC: "DYNAMIC_QUANT", Mode.WEIGHT_ONLY: "WEIGHT_QUANT"}


def recipe(order: Order) -> Recipe:
    """The converter quantises last, and so knows the layers by their names in its result."""
    names = [layer.name for layer in order.in_float]
    if unfit := [name for name in names if "," in name or not name.isprintable()]:
        raise InputError(f"the converter's configuration cannot hold the name {unfit[0]!r}")
    kind = next(each for mode, each in _KINDS.items() if mode in order.modes)
    lines = ["[common_quant_param]", f"quant_type={kind}"]
    widths = set(map(bits_of, order.weights.values()))
    lines += [f"bit_num={each}" for each in widths if len(widths) == 1]
    lines += [f"skip_quant_node={','.join(names)}"] * bool(names)
    if Mode.STATIC in order.modes and bool(order.by_channel) != bool(order.by_tensor):
        lines += ["[full_quant_param]", f"per_channel={'true' if order.by_channel else 'false'}"]
    types = sorted({type_of(each.activations) for each in order.schemes.values() if each.activations})
    shown = f", with what makes the activations {' and '.join(types)}" * bool(types)
    return Recipe("\n".join(lines) + "\n", [f"Keep the other lines of the configuration that made the model{shown}."])
