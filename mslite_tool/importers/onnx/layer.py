"""Turns one node into our ops: by its translator, by its definition, or else through `onnx.reference`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from mslite_tool.errors import UnsupportedError
from mslite_tool.importers.onnx.borrowed import borrow
from mslite_tool.importers.onnx.definitions import BY_DEFINITION, definition
from mslite_tool.importers.onnx.file import Attribute
from mslite_tool.importers.onnx.schema import MaybeType, constant_value, find_schema
from mslite_tool.importers.onnx.site import Site
from mslite_tool.importers.onnx.table import Translator, Unusual
from mslite_tool.importers.onnx.translators import TRANSLATORS

OLDEST_OPSET = 7

Inputs = Sequence[str | None]
Attributes = Mapping[str, Attribute]


def translate(site: Site, domain: str, inputs: Sequence[str], attributes: Attributes) -> None:
    """Emit the layer's nodes, bind its outputs, and note how they are stored."""
    results = _results(site, domain, [name or None for name in inputs], attributes)
    for output, result in zip(site.outputs, results, strict=False):
        if output:
            made, target = site.tensors[result], site.tensors[output]
            site.tensors[output] = replace(target, dtype=made.dtype or target.dtype, quant=made.quant)
    site.builder.bind(site.outputs, results)


def _results(site: Site, domain: str, inputs: Inputs, attributes: Attributes) -> list[str]:
    schema, translator = find_schema(domain, site.type, site.opset), TRANSLATORS.get((domain, site.type))
    input_types = [site.dtype(name) if name else None for name in inputs]
    if schema:
        schema.check(inputs, site.outputs, attributes)
        types = schema.result_types(input_types, len(site.outputs))
    elif translator:
        known: dict[int | None, MaybeType] = {} if translator.as_stored else dict(enumerate(input_types))
        types = [known.get(place) for place in translator.typed_like or [0] * len(site.outputs)]
    else:
        raise UnsupportedError(f"unknown operator in {f'domain {domain!r}' if domain else f'opset {site.opset}'}")
    try:
        if translator:
            results = _translated(site, translator, inputs, attributes)
        elif not domain and site.type in BY_DEFINITION:
            results = _expanded(site, [name and _plain(site, name) for name in inputs], attributes)
        else:
            raise Unusual
    except Unusual as unusual:
        if schema is None:
            raise UnsupportedError(str(unusual) or "this form of the operator is not implemented") from None
        if translator and not domain and site.opset < OLDEST_OPSET:
            raise UnsupportedError(f"opset {site.opset} is too old; onnx.version_converter can update it") from None
        results = borrow(site, domain, inputs, attributes)
    widened = not (translator and translator.as_stored)
    return [x and _typed(site, x, dtype, widened) for x, dtype in zip(results, types, strict=False)]


def _translated(site: Site, translator: Translator, inputs: Inputs, attributes: Attributes) -> list[str]:
    values = translator.keywords({name: each.value for name, each in attributes.items()})
    if misfit := translator.misfit(len(inputs), tuple(values)):
        raise Unusual(f"it does not fit the operator's signature: {misfit}")

    def prepared(x: str) -> str:
        quant = site.tensors[x].quant
        kept = translator.keeps_scale and quant.axis is None if quant else translator.as_stored
        return x if kept else _plain(site, x)

    result = translator.function(site, *(name and prepared(name) for name in inputs), **values)
    return [result] if isinstance(result, str) else list(result)


def _expanded(site: Site, inputs: Inputs, attributes: Attributes) -> list[str]:
    """The nodes of the operator's definition, all within this layer."""
    if (function := definition(site, inputs, attributes)) is None:
        raise Unusual
    names = dict(zip(function.graph.inputs, inputs, strict=False))
    for node in function.graph.nodes:
        given = node.attributes_given({**function.defaults, **attributes})
        if node.type == "Constant":
            results = [site.builder.constant(constant_value(node.outputs, given))]
        else:
            inner = replace(site, type=node.type, opset=function.opsets[""], outputs=node.outputs)
            results = _results(inner, "", [names.get(name) for name in node.inputs], given)
        names.update(zip(node.outputs, results, strict=False))
    return [names.get(name) or "" for name in function.graph.outputs]


def _is_half(dtype: MaybeType) -> bool:
    return dtype is not None and dtype.kind in "fV" and dtype.itemsize == 2


def _plain(site: Site, x: str) -> str:
    """Like ONNX Runtime on a CPU, a half-precision layer computes in float32 and rounds once."""
    if not _is_half(site.dtype(x)):
        return site.raw(x)
    if (value := site.value(x)) is not None and value.size == 1:  # the translator may want to read it
        return site.builder.constant(value, np.float32)
    return site.cast(x, np.float32)


def _typed(site: Site, result: str, dtype: MaybeType, widened: bool) -> str:
    """`result` as the type that the standard gives it, which later layers then know."""
    if dtype is not None and widened and _is_half(dtype):
        return site.cast(result, dtype)
    if dtype is not None:
        site.tensors[result] = replace(site.tensors[result], dtype=dtype)
    return result
