"""Runs the standard operators that have no translator through `onnx.reference`."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from kernels_cy.allocation import TooLarge, arrays_of_at_most
from mslite_tool import limits
from mslite_tool.errors import UnsupportedError
from mslite_tool.graph import Value
from mslite_tool.importers.onnx.file import Attribute
from mslite_tool.importers.onnx.library import proto
from mslite_tool.importers.onnx.site import Site

_LOOP_COUNTS = {"max_skip_count", "max_gram_length"}  # attributes that onnx.reference counts up to, whatever the input


def borrow(site: Site, domain: str, inputs: Sequence[str | None], attributes: Mapping[str, Attribute]) -> list[str]:
    import onnx
    from onnx.reference import ReferenceEvaluator  # slow to import, and seldom needed

    for name in _LOOP_COUNTS & attributes.keys():
        limits.LOOP_TRIPS.check(attributes[name].value, f"its {name}")
    node = stand_in(site, domain, inputs, attributes)
    names, outputs = list(node.input), list(node.output)
    opsets = [
        onnx.helper.make_opsetid(*each) for each in {"": onnx.defs.onnx_opset_version(), domain: site.opset}.items()
    ]
    try:  # as a function, because a bare node would be taken to be of the newest opset
        evaluator = ReferenceEvaluator(onnx.helper.make_function("", "layer", names, outputs, [node], opsets))
    except Exception as error:  # it has no one class for "not implemented"
        raise UnsupportedError("it has no op here, and onnx.reference does not implement it") from error

    def run(*values: Value) -> list[Any]:
        feeds = {name: value for name, value in zip(names, values, strict=True) if name}
        try:
            with warnings.catch_warnings(action="ignore"), arrays_of_at_most(limits.TENSOR_BYTES.value):
                return list(evaluator.run(outputs, feeds, attributes={}))
        except TooLarge as refused:
            raise limits.TENSOR_BYTES.exceeded(refused.size, "an array in onnx.reference") from None

    op = "drawn" if "seed" in onnx.defs.get_schema(site.type, domain=domain).attributes else "borrowed"
    return site.emit_many(op, len(outputs), *(name and site.raw(name) for name in inputs), function=run)


def stand_in(
    site: Site, domain: str, inputs: Sequence[str | None], attributes: Mapping[str, Attribute]
) -> proto.NodeProto:
    """The layer as a node for the onnx package, with a distinct name for each input and output."""
    names = [f"input{index}" if name else "" for index, name in enumerate(inputs)]
    outputs = [f"output{index}" if name else "" for index, name in enumerate(site.outputs)]
    from onnx import helper

    node = helper.make_node(site.type, names, outputs, domain=domain)
    node.attribute.extend(_encoded(name, attribute) for name, attribute in attributes.items())
    return node


def _encoded(name: str, attribute: Attribute) -> proto.AttributeProto:
    import onnx

    if attribute.kind == proto.AttributeProto.GRAPH:
        raise UnsupportedError("its subgraphs are not supported")
    value = attribute.value
    value = onnx.numpy_helper.from_array(value) if isinstance(value, np.ndarray) else value
    return onnx.helper.make_attribute(name, value, attr_type=attribute.kind)
