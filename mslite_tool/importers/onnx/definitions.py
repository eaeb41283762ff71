"""Operators that the standard defines in terms of others, and that are common enough to deserve kernels."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from mslite_tool.importers.onnx.borrowed import stand_in
from mslite_tool.importers.onnx.file import Attribute, Decoder, FileFunction
from mslite_tool.importers.onnx.library import proto
from mslite_tool.importers.onnx.site import Site
from mslite_tool.importers.onnx.weights import Weights

BY_DEFINITION = ("Attention", "MeanVarianceNormalization", "RotaryEmbedding", "SwiGLU")


def definition(site: Site, inputs: Sequence[str | None], attributes: Mapping[str, Attribute]) -> FileFunction | None:
    """The function that the layer stands for. It may depend on the inputs' types, so they must be known."""
    import onnx

    types = [proto.TypeProto() for _ in inputs]
    for name, kind in zip(inputs, types, strict=True):
        if name and (dtype := site.dtype(name)) is None:
            return None
        if name:
            kind.tensor_type.elem_type = onnx.helper.np_dtype_to_tensor_dtype(dtype)
    schema: Any = onnx.defs.get_schema(site.type, min(site.opset, onnx.defs.onnx_opset_version()))
    if schema.has_context_dependent_function:
        node = stand_in(site, "", inputs, attributes).SerializeToString()
        encoded = schema.get_context_dependent_function(node, [kind.SerializeToString() for kind in types])
        body = proto.FunctionProto.FromString(encoded)
    else:
        body = schema.function_body
    if not body.node:
        return None
    decoder = Decoder(Weights(Path()))
    defaults = decoder.attributes(each.default_value for each in schema.attributes.values() if each.default_value.type)
    return replace(decoder.function(body), defaults=defaults)
