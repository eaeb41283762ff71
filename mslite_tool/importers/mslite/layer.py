"""Turns one node of the file into a layer."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass

from mslite_tool.errors import ModelError, UnsupportedError
from mslite_tool.importers.builder import GraphBuilder
from mslite_tool.importers.mslite.file import ModelFile, Operator
from mslite_tool.importers.mslite.ignored import without_effect
from mslite_tool.importers.mslite.schema import dtype_of
from mslite_tool.importers.mslite.site import Site
from mslite_tool.importers.mslite.tensors import Declared
from mslite_tool.importers.mslite.translators import TRANSLATORS
from mslite_tool.importers.mslite.translators.lists import constant_list
from mslite_tool.importers.site import FLOAT32


@dataclass(frozen=True)
class LayerWriter:
    """Adds layers to one graph."""

    file: ModelFile
    declared: Mapping[int, Declared]
    builder: GraphBuilder

    def names(self, indices: Iterable[int]) -> list[str]:
        return [self.declared[index].name for index in indices]

    def layer(self, operator: Operator, outputs: Iterable[str]) -> AbstractContextManager[None]:
        kind, given = operator.type, operator.attributes
        shown = {key: value for key, value in given.items() if value not in ((), "")}
        if kind == "Custom":  # plugins know it by its own type
            kind, shown = given["type"] or kind, dict(given["attr"])
        elif operator.quant_type != "QUANT_NONE":
            shown["quant_type"] = operator.quant_type
        return self.builder.layer(
            operator.name, kind, self.names(operator.inputs), outputs, shown, unknown=operator.unknown
        )

    def add(self, operator: Operator) -> None:
        outputs = self.names(operator.outputs)
        if operator.type == "DynamicQuant":
            outputs += [name for index in operator.outputs for name in self.declared[index].run_time_quant]
        with self.layer(operator, outputs):
            if operator.type not in TRANSLATORS:
                is_custom = operator.type == "Custom"
                raise UnsupportedError(
                    "a custom primitive, which needs a plugin" if is_custom else "this primitive is not supported"
                )
            if not outputs:
                raise ModelError("it has no outputs")
            tensors = [self.builder.tensors[name] for name in outputs]
            activations = [self.builder.tensors[name] for name in self.names(operator.inputs)]
            on_integers = any(tensor.quant and tensor.data is None for tensor in (*activations, *tensors))
            keeps_storage = on_integers or operator.type == "QuantDTypeCast"
            inputs = [self.operand(index, dequantize=not keeps_storage) for index in operator.inputs]
            site = Site(self.builder, self.file, operator, operator.options(), tensors)
            self.builder.bind(outputs, TRANSLATORS.translate(operator.type, site, inputs, site.options))
            site.options.require_read(without_effect(operator.type))

    def needs_decoding(self, index: int) -> bool:
        """Whether a constant's stored form differs from what layers compute on."""
        declared = self.declared[index]
        tensor = self.builder.tensors[declared.name]
        return tensor.data is not None and (declared.is_list or tensor.dtype == "float16")

    def operand(self, index: int, *, dequantize: bool) -> str:
        """A tensor as layers compute on it. The file's own tensor keeps its precision, for users to see."""
        declared, emit = self.declared[index], self.builder.emit
        tensor = self.builder.tensors[name := declared.name]
        if declared.is_list:
            return name if tensor.data is None else constant_list(self.builder, tensor.data)
        if tensor.data is not None:
            dtype_of(self.file.tensors[index].dataType)  # refuses strings
        if declared.run_time_quant:
            scale, zero_point = declared.run_time_quant
            return emit("mul", emit("sub", emit("cast", name, to=FLOAT32), zero_point), scale)
        if tensor.dtype == "float16":
            return emit("cast", name, to=FLOAT32)
        if tensor.quant and dequantize:
            weights = emit("convert", name)
            return weights if declared.mean_correction is None else emit("add", weights, declared.mean_correction)
        return name
