"""A whole recipe for ai-edge-quantizer: an entry for all the layers, and then one for each that differs from it."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from mslite_tool.graph import Layer, Tensor
from mslite_tool.ops import Role, multiplies
from mslite_tool.remedies.recipes.names import lacking, originals
from mslite_tool.remedies.recipes.order import (
    Order,
    Recipe,
    as_json,
    bits_of,
    is_signed,
    is_symmetric,
    quant_of,
    type_of,
)
from mslite_tool.remedies.schemes import Mode, Scheme
from mslite_tool.text import some

BY_EXTREMES = (
    "Quantizer.calibrate averages the extremes, which gives larger errors. Use calibrator.Calibrator(float_model, "
    "qsv_update_func=qsv_utils.min_max_update) in its place."
)
_Config = dict[str, Any]
_USUAL_WEIGHTS = {"num_bits": 8, "symmetric": True, "granularity": "CHANNELWISE", "dtype": "INT"}  # every op takes them


def obstacle(schemes: Mapping[Layer, Scheme]) -> str | None:
    for layer, scheme in schemes.items():
        if scheme.weights and multiplies(layer) and not is_signed(scheme.weights):
            return f"ai-edge-quantizer cannot make the {type_of(scheme.weights)} weights that {layer.label} has"
    return None


def recipe(order: Order) -> Recipe:
    quantised = {layer: scheme for layer, scheme in order.schemes.items() if scheme.mode is not Mode.FLOAT}
    static = [each for each in quantised.values() if each.mode is Mode.STATIC]
    forms = [(x.mode, x.activations and type_of(x.activations)) for x in static or quantised.values()]
    commonest = (static or list(quantised.values()))[forms.index(Counter(forms).most_common(1)[0][0])]
    usual = _config(order, commonest)
    configs = {layer: _config(order, scheme, layer) for layer, scheme in quantised.items()}
    configs |= {layer: {} for layer in order.in_float}
    others = originals(order, (layer for layer, config in configs.items() if config != usual))
    entries = [_entry(".*", "*", usual)]
    for layer, theirs in others.items():
        entries += [_entry(f"^{re.escape(';'.join(x.outputs))};?$", "*", configs[layer]) for x in theirs]
    if static:  # these come last, since the entry of a last layer matches the model's output too
        entries += _ends(order)
    remarks = lacking(layer for layer, theirs in others.items() if not theirs)
    if clipped := list(_not_by_min_and_max(order)):
        remarks.append(f"The weights of {some(clipped, 3)} were clipped: set algorithm_key to the one that you used.")
    return Recipe(as_json(entries), remarks)


def _ends(order: Order) -> Iterator[_Config]:
    graph = order.comparison.graph
    for operation, names in (("INPUT", graph.inputs), ("OUTPUT", graph.outputs)):
        end = next((graph.tensors[name] for name in names if graph.tensors[name].quant), None)
        yield _entry("^", operation, _config(order, Scheme(Mode.STATIC, end)) if end else {})


def _entry(regex: str, operation: str, config: _Config) -> _Config:
    algorithm = "min_max_uniform_quantize" if config else "no_quantize"
    return {"regex": regex, "operation": operation, "algorithm_key": algorithm, "op_config": config}


def _config(order: Order, scheme: Scheme, layer: Layer | None = None) -> _Config:
    weights, is_weight_only = _USUAL_WEIGHTS, scheme.mode is Mode.WEIGHT_ONLY
    if layer in order.weights:
        stored = order.weights[layer]
        granularity = "CHANNELWISE" if layer in order.by_channel else "TENSORWISE"
        granularity = f"BLOCKWISE_{block}" if (block := quant_of(stored).block) else granularity
        weights = _numbers(stored, is_symmetric(stored), granularity)
    config = {
        "weight_tensor_config": weights,
        "compute_precision": "FLOAT" if is_weight_only else "INTEGER",
        "explicit_dequantize": is_weight_only,
    }
    if activations := scheme.activations:
        symmetric = bits_of(activations) > 8 or order.has_symmetric_ranges
        config["activation_tensor_config"] = _numbers(activations, symmetric, "TENSORWISE")
    return config


def _numbers(tensor: Tensor, symmetric: bool, granularity: str) -> _Config:
    dtype = "INT" if is_signed(tensor) else "UINT"
    return {"num_bits": bits_of(tensor), "symmetric": symmetric, "granularity": granularity, "dtype": dtype}


def _not_by_min_and_max(order: Order) -> Iterator[str]:
    """The layers with a weight that is further than a step from its original."""
    for each in (x for x in order.simulation.weights if x.layer in order.weights and x.layer not in order.in_float):
        for constant in (x for x in each.constants if x.role is not Role.BIAS and x.exact is not None):
            if np.abs(constant.rounded - constant.exact).max(initial=0) > max(quant_of(constant.stored).scales):
                yield each.layer.name
