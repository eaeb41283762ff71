"""Checks a node against the standard's definition of its operator, and derives its result types."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from mslite_tool.errors import ModelError
from mslite_tool.graph import Array
from mslite_tool.importers.onnx.file import Attribute
from mslite_tool.importers.onnx.library import proto
from mslite_tool.importers.onnx.standard import Formal, facts_of
from mslite_tool.importers.onnx.values import dtype_of
from mslite_tool.importers.unknown import unknown_attribute
from mslite_tool.ops.rules import require

MaybeType: TypeAlias = np.dtype[Any] | None
_CONSTANT_TYPES = {"float": np.float32, "int": np.int64, "string": object}
_ELEMENT_TYPES = {f"tensor({name.lower()})": code for name, code in proto.TensorProto.DataType.items()}


@dataclass(frozen=True)
class Parameter:
    name: str
    optional: bool
    variable: str | None  # parameters with the same variable have the same type
    only_type: MaybeType


@dataclass(frozen=True)
class Schema:
    inputs: tuple[Parameter, ...]
    outputs: tuple[Parameter, ...]
    input_counts: range
    output_counts: range
    attribute_kinds: Mapping[str, int]
    required: tuple[str, ...]

    def check(self, inputs: Sequence[str | None], outputs: Sequence[str], attributes: Mapping[str, Attribute]) -> None:
        if unknown := attributes.keys() - self.attribute_kinds.keys():
            raise unknown_attribute(min(unknown))
        require(len(inputs) in self.input_counts, f"it cannot have {len(inputs)} inputs")
        require(len(outputs) in self.output_counts, f"it cannot have {len(outputs)} outputs")
        for name, parameter in zip(inputs, _repeating(self.inputs), strict=False):
            require(name or parameter.optional, f"its input {parameter.name!r} is missing")
        for name in self.required:
            require(name in attributes, f"its attribute {name!r} is missing")
        for name, attribute in attributes.items():
            if attribute.kind != self.attribute_kinds[name]:
                given, wanted = map(
                    proto.AttributeProto.AttributeType.Name, (attribute.kind, self.attribute_kinds[name])
                )
                raise ValueError(f"its attribute {name!r} is {given}, not {wanted}")

    def result_types(self, input_types: Sequence[MaybeType], count: int) -> list[MaybeType]:
        """The types of `count` outputs, where those of the inputs settle them."""
        bound: dict[str | None, np.dtype[Any]] = {}
        for dtype, parameter in zip(input_types, _repeating(self.inputs), strict=False):
            if dtype is not None and parameter.variable and bound.setdefault(parameter.variable, dtype) != dtype:
                raise ValueError(f"its input {parameter.name!r} is {dtype}, not {bound[parameter.variable]}")
        return [
            bound.get(p.variable, p.only_type) for _, p in zip(range(count), _repeating(self.outputs), strict=False)
        ]


def _repeating(parameters: Sequence[Parameter]) -> Iterator[Parameter]:
    """The last parameter may be variadic."""
    yield from parameters
    while parameters:
        yield parameters[-1]


def _parameter(formal: Formal) -> Parameter:
    name, optional, variable, only = formal
    code = _ELEMENT_TYPES.get(only or "")
    return Parameter(name, optional, None if code else variable, dtype_of(code) if code else None)


@functools.lru_cache(maxsize=1024)
def find_schema(domain: str, kind: str, opset: int) -> Schema | None:
    if (facts := facts_of(domain, kind, opset)) is None:
        return None
    return Schema(
        tuple(map(_parameter, facts["inputs"])),
        tuple(map(_parameter, facts["outputs"])),
        range(facts["input_counts"][0], facts["input_counts"][1] + 1),
        range(facts["output_counts"][0], facts["output_counts"][1] + 1),
        facts["attributes"],
        tuple(facts["required"]),
    )


def constant_value(outputs: Sequence[str], attributes: Mapping[str, Attribute]) -> Array:
    """The value of a Constant node, which becomes a weight and not a layer."""
    if len(attributes) != 1 or not all(outputs):
        raise ModelError("it needs one value and one output")
    if schema := find_schema("", "Constant", 13):
        schema.check((), outputs, attributes)
    ((name, attribute),) = attributes.items()
    return np.asarray(attribute.value, _CONSTANT_TYPES.get(name.removeprefix("value_").removesuffix("s")))
