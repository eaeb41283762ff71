"""Write a repair into a TFLite model."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from mslite_tool.diagnosis.experiments.simulation import Simulation
from mslite_tool.graph import Layer, Quant, Rounding, Tensor
from mslite_tool.ops import OPS, Role, Trait, has, multiplies
from mslite_tool.quantisation.constants import Constant
from mslite_tool.quantisation.levels import Levels, only_converts
from mslite_tool.quantisation.quantisers import Quantiser, Range, Weights, first_operand
from mslite_tool.quantisation.ties import joined_outputs
from mslite_tool.remedies.files.base import ModelFile, as_stored, is_stored_plainly
from mslite_tool.remedies.files.patch import Patch, whole_bias
from mslite_tool.remedies.steps import Kind
from mslite_tool.writers.tflite_editor import TfliteEditor

_FLOAT: np.dtype[Any] = np.dtype(np.float32)
_WIDE: np.dtype[Any] = np.dtype(np.int16)
_WEIGHTED = ("CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV", "FULLY_CONNECTED")  # these can go by channel
_UNIT_RESULTS = ("LOGISTIC", "TANH", "SOFTMAX")  # in 16 bits their scale is 2^-15
_IN_16_BITS = (
    *_WEIGHTED, *_UNIT_RESULTS, "ADD", "SUB", "MUL", "MEAN", "AVERAGE_POOL_2D", "MAX_POOL_2D", "RELU", "RELU6",
    "LEAKY_RELU", "RESHAPE", "SQUEEZE", "EXPAND_DIMS", "TRANSPOSE", "CONCATENATION", "PAD", "STRIDED_SLICE",
    "RESIZE_NEAREST_NEIGHBOR",
)  # fmt: skip


class TfliteFile(ModelFile):
    widens_layers = True

    def __init__(self, simulation: Simulation) -> None:
        self._joined = joined_outputs(simulation.model)
        super().__init__(simulation, self._joined)
        self._editor = TfliteEditor(self.graph)

    def can_rescale(self, tensor: str) -> bool:
        return tensor in self._editor.keys

    def can_replace(self, constant: Constant) -> bool:
        """Some hybrid layers, such as the recurrent ones, read their weights raw. Those are left alone."""
        stored = constant.stored
        is_hybrid = stored.quant is not None and constant.role is not Role.BIAS and np.all(constant.step() == 1)
        is_known = stored.name in self._editor.keys and len(self.graph.consumers.get(stored.name, ())) == len(
            constant.layers
        )
        return is_known and is_stored_plainly(constant) and not is_hybrid

    def can_split(self, weights: Weights) -> bool:
        return weights.layer.type in _WEIGHTED and bool(weights.matrix and weights.matrix.stored.dtype == np.int8)

    def can_retype(self, quantiser: Quantiser, kind: Kind) -> bool:
        if isinstance(quantiser, Range):
            is_inner = {*self.graph.inputs, *self.graph.outputs}.isdisjoint(quantiser.tensors)
            return is_inner and (kind is Kind.FLOAT or self.graph.tensors[quantiser.tensors[0]].dtype == np.int8)
        quant = quantiser.matrix and quantiser.matrix.stored.quant
        return kind is Kind.FLOAT or bool(quant and quant.bits)

    def can_widen(self, layer: Layer, kind: Kind) -> bool:
        tensors = [self.graph.tensors[name] for name in (*layer.inputs, *layer.outputs)]
        computes = any(has(node, Trait.MULTIPLIES) or has(node, Trait.ARITHMETIC) for node in layer.nodes)
        # The layer's range may do the work of an activation that the converter dropped.
        needs_range = computes and layer.nodes[-1].op != "clip" and layer.outputs[0] in self.simulation.hidden
        if needs_range or layer.bodies or any(x.op == "custom" or "time" in OPS[x.op].axes for x in layer.nodes):
            return False
        if kind is Kind.FLOAT or not any(each.quant and each.data is None for each in tensors):
            return True
        has_plain_constants = layer.type in _WEIGHTED or not any(x.quant and x.data is not None for x in tensors)
        has_weights = not multiplies(layer) or self.graph.is_constant(layer.inputs[1])
        return layer.type in _IN_16_BITS and has_plain_constants and has_weights and tensors[-1].dtype == np.int8

    def written(self, patch: Patch) -> bytes:
        new = patch.activations | {x.stored.name: as_stored(x, tensor) for x, tensor in patch.constants.items()}
        static = (x for x in patch.wide_layers if self.graph.tensors[x.outputs[0]].quant)  # others only get new weights
        types = dict.fromkeys(static, _WIDE) | dict.fromkeys(patch.float_layers, _FLOAT)
        if any(name in new for layer in self._joined for name in layer.inputs):  # its parts now have a scale each
            types |= {layer: _FLOAT for layer in self._joined if not only_converts(layer)}
        _Rewiring(self, self._editor, patch, new).run(types)
        return self._editor.finished(self.simulation.graph.outputs)


class _Rewiring:
    """Gives layers tensors of another type, with a conversion wherever two types meet."""

    def __init__(self, file: TfliteFile, editor: TfliteEditor, patch: Patch, new: dict[str, Tensor]) -> None:
        self._graph, self._editor, self._new = file.graph, editor, new
        self._wide = {
            x: patch.wide[y] for tie in file.ties for y in tie.tensors if y in patch.wide for x in tie.tensors
        }
        self._best: dict[str, tuple[int, np.dtype[Any]]] = {}  # where a retyped layer has put each result
        self._versions: dict[tuple[str, np.dtype[Any]], int] = {}

    def run(self, types: dict[Layer, np.dtype[Any]]) -> None:
        editor = self._editor
        for name, tensor in self._new.items():
            if tensor.quant or self._graph.tensors[name].quant is None:
                editor.set(name, tensor)
        for layer in self._graph.layers:
            if (dtype := types.get(layer)) is not None:
                self._retype(layer, dtype)
            elif layer.type == "DEQUANTIZE" and (best := self._best.get(self._origin(layer.inputs[0], _FLOAT))):
                editor.dequantise_from(layer, *best)
            else:
                editor.keep(layer)

    def _retype(self, layer: Layer, dtype: np.dtype[Any]) -> None:
        editor = self._editor
        inputs = {name: self._operand(layer, name, dtype) for name in layer.inputs}
        results = {name: editor.add(self._twin(name, dtype)) for name in layer.outputs if self._tensor(name).quant}
        editor.keep(layer, {name: key for name, key in (inputs | results).items() if key is not None})
        for name, key in results.items():
            self._best[name] = key, dtype
            editor.convert(key, editor.keys[name])

    def _operand(self, layer: Layer, name: str, dtype: np.dtype[Any]) -> int | None:
        """The key of the operand in type `dtype`; None if the operand stays as it is."""
        maker = self._graph.producers.get(name)
        if self._graph.is_constant(name):
            return self._constant(layer, maker.inputs[0] if maker and only_converts(maker) else name, dtype)
        if not self._tensor(name).quant:
            return None
        origin = self._origin(name, dtype)
        key, own = self._best.get(origin, (self._editor.keys[origin], self._tensor(origin).dtype))
        if own == dtype and (dtype == _FLOAT or origin == name):
            return key
        if (name, dtype) not in self._versions:
            self._editor.convert(
                key, self._versions.setdefault((name, dtype), self._editor.add(self._twin(name, dtype)))
            )
        return self._versions[name, dtype]

    def _constant(self, layer: Layer, name: str, dtype: np.dtype[Any]) -> int | None:
        tensor, source = self._tensor(name), first_operand(self._graph, layer)
        if tensor.data is None or not self._graph.tensors[name].quant:
            return None
        values = tensor.real(tensor.data).astype(_FLOAT)
        if dtype == _FLOAT:
            return self._editor.add(Tensor(f"{name}_float", _FLOAT, values.shape, None, values), like=name)
        weights = self._tensor(layer.inputs[1]).quant
        if name == layer.inputs[1] or not weights or not self._tensor(source).quant:
            return None
        scales = np.float32(Levels.of(self._twin(source, dtype)).step) * np.array(weights.scales, _FLOAT)
        bias = whole_bias(f"{name}_int64", values, Quant.of(scales, 0, Rounding.TFLITE), np.dtype(np.int64))
        return self._editor.add(bias, like=name)

    def _origin(self, name: str, dtype: np.dtype[Any]) -> str:
        """The tensor before any conversions, as far back as a single conversion to `dtype` is possible."""
        while (maker := self._graph.producers.get(name)) and only_converts(maker):
            if dtype == _WIDE and self._tensor(maker.inputs[0]).dtype == np.uint8:
                break
            name = maker.inputs[0]
        return name

    def _twin(self, name: str, dtype: np.dtype[Any]) -> Tensor:
        tensor = self._tensor(name)
        if dtype == _FLOAT:
            return replace(tensor, dtype=dtype, quant=None)
        maker, levels = self._graph.producers.get(name), self._wide.get(name) or Levels.of(tensor)
        step = 2.0**-15 if maker and maker.type in _UNIT_RESULTS else max(-levels.low, levels.high) / 2**15
        return replace(tensor, dtype=dtype, quant=Quant.of(step, 0, Rounding.TFLITE))

    def _tensor(self, name: str) -> Tensor:
        return replace(self._new.get(name, self._graph.tensors[name]), name=name)
