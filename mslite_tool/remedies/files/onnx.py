"""Write a repair into an ONNX model: in QDQ form, with integer operators, dynamic or with quantised weights alone."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from onnx import TensorProto, helper

from mslite_tool.diagnosis.experiments.simulation import Simulation
from mslite_tool.graph import Array, Layer, Quant, Tensor
from mslite_tool.ops import Role
from mslite_tool.quantisation.constants import Constant
from mslite_tool.quantisation.dynamic import DynamicProduct, integer_lookups
from mslite_tool.quantisation.levels import Levels
from mslite_tool.quantisation.quantisers import Quantiser, Range, Weights, only_moves
from mslite_tool.remedies.files.base import ModelFile
from mslite_tool.remedies.files.patch import Patch, with_levels
from mslite_tool.remedies.steps import Kind
from mslite_tool.writers.flatbuffer import packed
from mslite_tool.writers.onnx_editor import OnnxEditor, become

_CHANNELS_OPSET = 13  # DequantizeLinear has an axis from this opset on.
_WIDE_OPSET = 21  # DequantizeLinear takes 16 bits from this opset on.
_CLIP_INPUTS_OPSET = 11  # before it, Clip's bounds are attributes
_MICROSOFT = "com.microsoft"
_NEVER_NEGATIVE = ("Relu", "Sigmoid", "HardSigmoid", "Softmax")
# An operand's scale and zero point follow it. Those of the result start at this input.
_RESULT_SCALES = {
    "QuantizeLinear": 1, "DequantizeLinear": 0, "QLinearConv": 6, "QLinearMatMul": 6, "QGemm": 7, "QLinearAdd": 6,
    "QLinearMul": 6, "QLinearSigmoid": 3, "QLinearLeakyRelu": 3, "QLinearGlobalAveragePool": 3,
    "QLinearAveragePool": 3, "QLinearSoftmax": 3, "QLinearConcat": 0, "QLinearWhere": 7,
}  # fmt: skip
_BIASES = {"QLinearConv": 8, "QGemm": 6, "QLinearMatMul": 0}  # the weights of these are input 3


class OnnxFile(ModelFile):
    def __init__(self, simulation: Simulation) -> None:
        super().__init__(simulation)
        self._editor = OnnxEditor(simulation.graph)
        self._has_axis = self._editor.opset >= _CHANNELS_OPSET
        self._layers = {layer.name: layer for layer in self.graph.layers}
        self._dynamic = {each.product: each for each in simulation.dynamic}
        self._lookups = integer_lookups(self.graph)

    def has_tied_bias(self, weights: Weights) -> bool:
        return weights.layer.type in _BIASES

    def can_rescale(self, tensor: str) -> bool:
        beside = [*filter(None, [self.graph.producers.get(tensor)]), *self.graph.consumers.get(tensor, ())]
        return bool(beside) and all(x.type in _RESULT_SCALES or only_moves(x) for x in beside)

    def can_replace(self, constant: Constant) -> bool:
        if (layer := self._layers.get(constant.layers[0])) is None:
            return False
        if layer in self._dynamic or layer in self._lookups:
            return len(constant.layers) == 1
        if layer.type in (*_BIASES, "MatMulNBits"):
            is_whole = constant.channel_axis is not None or (constant.role is Role.BIAS and layer.type in _BIASES)
            return is_whole and bool(constant.stored.quant) and layer.attributes.get("alpha", 1) == 1
        name = _as_given(layer, constant)
        return name in self._editor.makers if constant.stored.quant else name in layer.inputs

    def can_split(self, weights: Weights) -> bool:
        return self._has_axis or weights.layer in self._dynamic or weights.layer.type in _BIASES

    def can_retype(self, quantiser: Quantiser, kind: Kind) -> bool:
        """The model's inputs and outputs keep their types, and so do the operands of integer operators."""
        if isinstance(quantiser, Range):
            if quantiser.levels is None:
                return kind is Kind.FLOAT
            has_fine_scales = self._scale_type(self._editor.makers.get(quantiser.tensors[0])) == np.float32
            return all(map(self._is_pair, quantiser.tensors)) and (kind is Kind.FLOAT or has_fine_scales)
        layer = quantiser.layer
        is_narrow = all(x.stored.quant and (x.stored.quant.bits or 8) < 8 for x in filter(None, [quantiser.matrix]))
        if layer.type == "MatMulNBits":
            return is_narrow if kind is Kind.WIDER else not any(self._editor.makers[layer.outputs[0]].input[5:])
        if layer.type in _BIASES or (kind is Kind.WIDER and (layer in self._dynamic or layer in self._lookups)):
            return False
        return kind is Kind.FLOAT or self.graph.tensors[layer.outputs[0]].dtype != np.float16

    def check_size(self) -> None:
        self._editor.check_size()

    def written(self, patch: Patch) -> bytes:
        for name, tensor in patch.activations.items():
            self._set_scale(name, tensor)
        for name, levels in patch.wide.items():
            self._widen(name, levels)
        for constant, tensor in patch.constants.items():
            self._set_constant(self._layers[constant.layers[0]], constant, tensor)
        for name in sorted(patch.undone):
            self._undo(name)
        return self._editor.finished()

    def _is_pair(self, name: str) -> bool:
        store, loads = self._editor.makers.get(name), self._editor.readers.get(name, ())
        if store is None or store.op_type != "QuantizeLinear" or name in self.graph.outputs:
            return False
        return all(each.op_type == "DequantizeLinear" for each in loads)

    def _set_scale(self, name: str, tensor: Tensor) -> None:
        editor, maker = self._editor, self._editor.makers.get(name)
        readers = (each for each in editor.readers.get(name, ()) if each.op_type in _RESULT_SCALES)
        places = [(node, at + 1) for node in readers for at, each in enumerate(node.input) if each == name]
        places += [(maker, _RESULT_SCALES[maker.op_type])] if maker and maker.op_type in _RESULT_SCALES else []
        if places:
            parameters = self._parameters(tensor, editor.value(places[0][0].input[places[0][1]]).dtype)
            for node, at in places:
                _set_inputs(node, at, parameters)

    def _widen(self, name: str, levels: Levels) -> None:
        old = self.graph.tensors[name]
        assert old.quant and old.dtype is not None
        self._set_scale(name, with_levels(replace(old, dtype=np.dtype(f"{old.dtype.kind}2")), levels))
        for node in (self._editor.makers[name], *self._editor.readers.get(name, ())):
            del node.attribute[:]  # such as the type of the result
            self._allow_16_bits(node)

    def _allow_16_bits(self, node: Any) -> None:
        if self._editor.opset < _WIDE_OPSET:
            self._editor.move_to(node, _MICROSOFT)

    def _undo(self, name: str) -> None:
        """`name` is a QuantizeLinear's result."""
        makers, hidden = self._editor.makers, self.simulation.hidden.get(name)
        source = (store := makers[name]).input[0]
        if hidden and source in makers and makers[source].op_type not in _NEVER_NEGATIVE:
            # The range did the work of a dropped activation.
            self._become_clamp(store, hidden, self._scale_type(store))
            if len(self._editor.readers[source]) == 1 and source not in self.simulation.graph.outputs:
                # The quantiser gave the name of the clamp's result to its input, so give the name back.
                store.input[0] = makers[source].output[0] = self._editor.new_name(f"{source}_unclamped")
                store.output[0] = source
        else:
            become(store, "Identity", [source])
        for node in self._editor.readers.get(name, ()):
            become(node, "Identity", list(store.output))

    def _become_clamp(self, node: Any, ends: Levels, dtype: np.dtype[Any] | None) -> None:
        source, bounds = node.input[0], {"min": float(ends.low), "max": float(ends.high)}
        if (ends.low, ends.high) == (0, np.inf):
            become(node, "Relu", [source])
        elif self._editor.opset < _CLIP_INPUTS_OPSET:
            become(node, "Clip", [source], **bounds)
        else:
            become(node, "Clip", [source, *(self._editor.constant(each, dtype) for each in bounds.values())])

    def _set_constant(self, layer: Layer, constant: Constant, tensor: Tensor) -> None:
        editor, node, name = self._editor, self._editor.makers[layer.outputs[0]], _as_given(layer, constant)
        if layer in self._dynamic:
            self._set_dynamic(self._dynamic[layer], tensor)
        elif layer in self._lookups:
            self._set_lookup(node, tensor)
        elif layer.type == "MatMulNBits":
            self._set_blocks(node, tensor)
        elif layer.type in _BIASES and constant.role is Role.BIAS:
            node.input[_BIASES[layer.type]] = editor.constant(tensor.data)
        elif layer.type in _BIASES:
            _set_inputs(node, 3, [editor.constant(tensor.data), *self._parameters(tensor, np.dtype(np.float32))])
        else:  # the old constant stays, since exporters let layers share equal ones
            dtype = self.graph.tensors[name].dtype or np.float32
            new = (
                self._load(editor.makers[name], tensor)
                if constant.stored.quant
                else editor.constant(tensor.data, dtype)
            )
            for reader in (editor.makers[self._layers[each].outputs[0]] for each in constant.layers):
                reader.input[:] = [new if each == name else each for each in reader.input]

    def _load(self, old: Any, tensor: Tensor) -> str:
        """A constant like the one that `old` gives: a DequantizeLinear, or a node that moves the result of one."""
        while old.op_type != "DequantizeLinear":
            old = self._editor.makers[old.input[0]]
        editor, real, quant = self._editor, self._scale_type(old), tensor.quant
        if quant is None:
            return editor.constant(tensor.data, real)
        form: dict[str, Any] = {} if quant.axis is None else {"axis": quant.axis}
        form |= {"block_size": quant.block} if quant.block else {}
        inputs = [editor.constant(tensor.data, _integer_type(tensor)), *self._parameters(tensor, real)]
        needs_zeros, name = any(old.input[2:]) or any(quant.zero_points), editor.new_name(f"{inputs[0]}_real")
        # The standard's domain knows 4 and 16 bits only in later opsets.
        load = helper.make_node(old.op_type, inputs[: 2 + needs_zeros], [name], name, domain=old.domain, **form)
        editor.nodes.insert(0, load)
        if tensor.dtype == np.int16:
            self._allow_16_bits(load)
        return name

    def _set_lookup(self, lookup: Any, tensor: Tensor) -> None:
        (load,) = self._editor.readers[lookup.output[0]]
        lookup.input[0] = self._editor.constant(tensor.data, None if tensor.quant else self._scale_type(load))
        if tensor.quant:
            _set_inputs(load, 1, self._parameters(tensor, self._scale_type(load)))
        else:
            become(load, "Identity", [lookup.output[0]])

    def _set_dynamic(self, found: DynamicProduct, tensor: Tensor) -> None:
        editor, quant = self._editor, tensor.quant
        product, scaling = (editor.makers[layer.outputs[0]] for layer in (found.product, found.scaling))
        is_conv, weights = product.op_type == "ConvInteger", editor.constant(tensor.data)
        if quant is None:
            become(scaling, "Conv" if is_conv else "MatMul", [found.quantiser.inputs[0], weights])
            scaling.attribute.extend(product.attribute)
            return
        zeros = quant.zero_points if len(set(quant.zero_points)) > 1 else quant.zero_points[0]
        product.input[1], product.input[3] = weights, editor.constant(zeros, tensor.dtype)
        both = next(editor.makers[name] for name in scaling.input if found.scale in editor.makers[name].input)
        scales = quant.along(np.asarray(tensor.data).ndim)[0].astype(np.float32)
        scales = scales.ravel()[0] if quant.axis is None else scales[..., 0] if is_conv else scales[0]
        both.input[list(both.input).index(found.scale)] = editor.constant(scales)

    def _set_blocks(self, node: Any, tensor: Tensor) -> None:
        editor, quant, whole, real = self._editor, tensor.quant, np.asarray(tensor.data), self._scale_type(node, 2)
        if quant is None:
            become(node, "MatMul", [node.input[0], editor.constant(whole.T, real)])
            return
        bits, (scales, zeros) = quant.bits or 8, _shaped(quant, whole.shape)
        blocks = np.pad(whole, ((0, 0), (0, -whole.shape[1] % quant.block))).reshape(len(whole), -1, quant.block)
        _set_inputs(node, 1, [editor.constant(packed(blocks, bits)), editor.constant(scales, real)])
        if any(node.input[3:4]):
            node.input[3] = editor.constant(packed(zeros, bits))
        attributes = {each.name: helper.get_attribute_value(each) for each in node.attribute} | {"bits": bits}
        become(node, node.op_type, list(node.input), **attributes)
        node.domain = _MICROSOFT

    def _parameters(self, tensor: Tensor, real: np.dtype[Any] | None) -> list[str]:
        assert tensor.quant
        scales, zeros = _shaped(tensor.quant, np.asarray(tensor.data).shape)
        return [self._editor.constant(scales, real), self._editor.constant(zeros, _integer_type(tensor))]

    def _scale_type(self, node: Any, at: int = 1) -> np.dtype[Any] | None:
        is_known = node is not None and node.op_type in ("QuantizeLinear", "DequantizeLinear", "MatMulNBits")
        return self._editor.value(node.input[at]).dtype if is_known else None


def _as_given(layer: Layer, constant: Constant) -> str:
    """The name under which the layer gets the constant, if it does no more to it than a cast."""
    casts = {node.outputs[0]: node.inputs[0] for node in layer.nodes if node.op == "cast"}
    return casts.get(constant.name, constant.name)


def _set_inputs(node: Any, start: int, names: list[str]) -> None:
    node.input[:] = [*node.input[:start], *names, *node.input[start + len(names) :]]


def _shaped(quant: Quant, shape: tuple[int, ...]) -> tuple[Array, Array]:
    """The scales and the zero points, as ONNX lays them out."""
    extents = [] if quant.axis is None else [-1]
    if quant.block:
        extents = [-1 if axis == quant.axis else extent for axis, extent in enumerate(shape)]
    return np.reshape(quant.scales, extents), np.reshape(quant.zero_points, extents)


def _integer_type(tensor: Tensor) -> np.dtype[Any]:
    assert tensor.quant and tensor.dtype is not None
    name = f"{'U' * (tensor.dtype.kind == 'u')}INT{tensor.quant.bits or 8 * tensor.dtype.itemsize}"
    return helper.tensor_dtype_to_np_dtype(TensorProto.DataType.Value(name))
