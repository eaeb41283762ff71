"""Write the choices into an ONNX model in QDQ form, or with dynamic quantisation."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from mslite_tool.diagnosis.experiments.simulation import Choices, Form, Setting, Simulation
from mslite_tool.errors import UnsupportedError
from mslite_tool.graph import Array, Format, Graph
from mslite_tool.importers.onnx.weights import Weights as TensorReader
from mslite_tool.importers.onnx.weights import external_place
from mslite_tool.ops import Role
from mslite_tool.quantisation.constants import Constant
from mslite_tool.quantisation.dynamic import DynamicProduct, integer_lookups
from mslite_tool.quantisation.levels import Levels
from mslite_tool.quantisation.quantisers import Quantiser, Range, Weights
from mslite_tool.writers.onnx import LARGEST_FILE, WEIGHTS_ARE_NO_INPUTS, external_tensors, read_in_bodies, serialised

CHANNELS_OPSET = 13  # DequantizeLinear has had an axis since
_CLIP_INPUTS_OPSET = 11  # before it, Clip's bounds are attributes
_FUSED = ("QLinear", "QGemm", "QAttention", "MatMulNBits", "DynamicQuantizeM", "DynamicQuantizeLS", "MatMulIntegerTo")
_NEVER_NEGATIVE = ("Relu", "Sigmoid", "HardSigmoid", "Softmax")


def is_writable(graph: Graph) -> bool:
    return graph.format is Format.ONNX and not any(layer.type.startswith(_FUSED) for layer in graph.layers)


class OnnxFile:
    """The file of a simulation's model. `repaired` uses it up."""

    def __init__(self, simulation: Simulation) -> None:
        assert simulation.graph.path
        # Our own reader finds the external data, since onnx refuses the links that model caches are made of.
        self._simulation, self._model = simulation, onnx.load(simulation.graph.path, load_external_data=False)
        self._tensors = TensorReader(simulation.graph.path)
        self._graph = graph = self._model.graph
        self._nodes = list(graph.node)
        self._makers = {name: node for node in self._nodes for name in node.output}
        self._readers: dict[str, list[Any]] = {}
        for node in self._nodes:
            for name in node.input:
                self._readers.setdefault(name, []).append(node)
        self._stored = {each.name: each for each in graph.initializer}
        self._outputs = {each.name for each in graph.output}
        self._dynamic = {each.product: each for each in simulation.dynamic}
        self._lookups = integer_lookups(simulation.graph)
        self._opset = max((x.version for x in self._model.opset_import if x.domain in ("", "ai.onnx")), default=0)
        self.has_axis = self._opset >= CHANNELS_OPSET

    def check_size(self) -> None:
        """The repaired model is one file, which takes in all the external data."""
        if sum(external_place(each)[2] for each in external_tensors(self._model)) >= LARGEST_FILE:
            raise UnsupportedError("the repaired model would be over 2 GiB, too large for one ONNX file; use --recipe")

    def can_write(self, quantiser: Quantiser, setting: Setting) -> bool:
        """The model's inputs and outputs stay as they are, since its callers know their types and scales."""
        if isinstance(quantiser, Range):
            return quantiser.levels is None or all(map(self._is_pair, quantiser.tensors))
        if quantiser.layer in self._dynamic or quantiser.layer in self._lookups:
            return not quantiser.sharers
        if setting is Form.PER_CHANNEL and not self.has_axis:
            return False
        return all(self._load_of(quantiser, each) is not None for each in quantiser.constants)

    def repaired(self, choices: Choices) -> bytes:
        simulation = self._simulation
        for each, setting in choices.items():
            if isinstance(each, Range) and each.levels and setting is not Form.AS_IS:
                for name in each.tensors:
                    self._set_range(name, setting)
        for each in (each for each in simulation.weights if each in choices):
            if (setting := simulation.form(each, choices)) is Form.AS_IS:
                continue
            if each.layer in self._dynamic:
                self._set_dynamic(self._dynamic[each.layer], each.constants[0], setting)
            elif each.layer in self._lookups:
                self._set_lookup(each)
            else:
                self._set_weights(each, setting)
        return self._finished()

    def _is_pair(self, name: str) -> bool:
        store, loads = self._makers.get(name), self._readers.get(name, ())
        if store is None or store.op_type != "QuantizeLinear" or name in self._outputs:
            return False
        return all(each.op_type == "DequantizeLinear" for each in loads)

    def _load_of(self, weights: Weights, constant: Constant) -> Any:
        """The node that gives the layer the constant; None if the layer itself does more to it than a cast."""
        casts = {node.outputs[0]: node.inputs[0] for node in weights.layer.nodes if node.op == "cast"}
        return self._makers.get(casts.get(constant.name, constant.name))

    def _set_range(self, name: str, setting: Setting) -> None:
        """`name` is a QuantizeLinear's result."""
        store, loads, tensor = self._makers[name], self._readers.get(name, ()), self._simulation.graph.tensors[name]
        real = self._value(store.input[1]).dtype
        if isinstance(setting, Levels):
            assert tensor.quant and tensor.dtype is not None
            zero = tensor.quant.bounds(tensor.dtype)[0] + round(-setting.low / setting.step)
            dtype = self._value(store.input[2]).dtype if len(store.input) > 2 else tensor.dtype
            parameters = self._constant(setting.step, real), self._constant(zero, dtype)
            for node in (store, *loads):
                node.input[1:] = parameters
            return
        source, hidden = store.input[0], self._simulation.hidden.get(name)
        if hidden and source in self._makers and self._makers[source].op_type not in _NEVER_NEGATIVE:
            self._become_clamp(store, hidden, real)  # the range did its work
        else:
            _become(store, "Identity", [source])
        for node in loads:
            _become(node, "Identity", [name])

    def _become_clamp(self, node: Any, ends: Levels, dtype: np.dtype[Any]) -> None:
        source, bounds = node.input[0], {"min": float(ends.low), "max": float(ends.high)}
        if (ends.low, ends.high) == (0, np.inf):
            _become(node, "Relu", [source])
        elif self._opset < _CLIP_INPUTS_OPSET:
            _become(node, "Clip", [source], (helper.make_attribute(*each) for each in bounds.items()))
        else:
            _become(node, "Clip", [source, *(self._constant(each, dtype) for each in bounds.values())])

    def _set_weights(self, weights: Weights, setting: Setting) -> None:
        for constant in sorted(weights.constants, key=lambda each: each.role is Role.BIAS):
            if (load := self._load_of(weights, constant)) is None:
                continue
            values = constant.rounded if constant.exact is None else constant.exact
            if setting is Form.FLOAT:
                _become(load, "Identity", [self._constant(values, self._real_type(load))])
            elif setting is Form.PER_CHANNEL and constant.can_split:
                raw, scales, zero = self._by_channel(constant, self._dequantiser(load).input[2:])
                parameters = raw, scales.ravel().astype(self._real_type(load)), np.full(scales.size, zero, raw.dtype)
                self._become_load(load, parameters, constant.channel_axis)
            elif constant.role is Role.BIAS:
                self._requantise_bias(load, self._makers[weights.layer.outputs[0]], values)

    def _set_lookup(self, weights: Weights) -> None:
        lookup = self._makers[name := weights.layer.outputs[0]]
        (load,) = self._readers[name]
        lookup.input[0] = self._constant(weights.constants[0].exact, self._real_type(load))
        _become(load, "Identity", [name])

    def _set_dynamic(self, found: DynamicProduct, weights: Constant, setting: Setting) -> None:
        product, scaling = (self._makers[layer.outputs[0]] for layer in (found.product, found.scaling))
        is_conv = product.op_type == "ConvInteger"
        if setting is Form.FLOAT:
            inputs = [found.quantiser.inputs[0], self._constant(weights.exact)]
            _become(scaling, "Conv" if is_conv else "MatMul", inputs, product.attribute)
            return
        # One zero point for all the channels, since ONNX Runtime's ConvInteger takes no more.
        raw, scales, zero = self._by_channel(weights, product.input[3:])
        product.input[1], product.input[3] = self._constant(raw), self._constant(zero, raw.dtype)
        both = next(self._makers[name] for name in scaling.input if found.scale in self._makers[name].input)
        both.input[list(both.input).index(found.scale)] = self._constant(scales[..., 0] if is_conv else scales[0])

    def _by_channel(self, constant: Constant, zero_points: list[str]) -> tuple[Array, Array, int]:
        """The raw values in the type that they have now, their scales and their zero point."""
        (whole, scales), stored = constant.by_channel(), constant.stored
        assert stored.quant and stored.dtype is not None
        zero = (sum(stored.quant.bounds(stored.dtype)) + 1) // 2
        dtype = self._value(zero_points[0]).dtype if any(zero_points) else stored.dtype
        return (whole.astype(np.int32) + zero).astype(dtype), scales, zero

    def _requantise_bias(self, load: Any, product: Any, values: Array) -> None:
        """A runtime that fuses the product takes its bias to count in steps of the sums, whatever its own scale."""
        factors = [self._makers.get(name) for name in product.input[:2]]
        scales = [self._value(each.input[1]) for each in factors if each and each.op_type == "DequantizeLinear"]
        scale = np.asarray(scales[0] * scales[1]) if len(scales) == 2 else None
        fits = scale is not None and scale.ndim < 2 and scale.size in (1, values.shape[-1])
        if scale is None or not fits or not np.abs(steps := np.rint(values / scale)).max(initial=0) < 2**31:
            _become(load, "Identity", [self._constant(values, self._real_type(load))])
            return
        parameters = steps.astype(np.int32), scale, np.zeros(scale.shape, np.int32)
        self._become_load(load, parameters, values.ndim - 1 if scale.size > 1 else None)

    def _become_load(self, node: Any, parameters: Iterable[Array], axis: int | None) -> None:
        domain = self._dequantiser(node).domain  # the standard's knows 4 and 16 bits only in later opsets
        attributes = [] if axis is None else [helper.make_attribute("axis", axis)]
        _become(node, "DequantizeLinear", list(map(self._constant, parameters)), attributes)
        node.domain = domain

    def _dequantiser(self, node: Any) -> Any:
        """The node itself, or the one whose result it only moves."""
        while node.op_type != "DequantizeLinear":
            node = self._makers[node.input[0]]
        return node

    def _real_type(self, load: Any) -> np.dtype[Any]:
        return self._value(self._dequantiser(load).input[1]).dtype

    def _finished(self) -> bytes:
        """Without the nodes that only pass a value on, and all that nothing reads."""
        graph, captured = self._graph, {name for node in self._nodes for name in read_in_bodies(node)}
        named = {*self._outputs, *self._simulation.graph.outputs, *captured}
        aliases: dict[str, str] = {}
        for node in self._nodes:
            node.input[:] = [aliases.get(name, name) for name in node.input]
            if node.op_type == "Identity" and node.output[0] not in named:
                aliases[node.output[0]] = node.input[0]
        needed, kept = self._outputs | captured, []
        for node in reversed(self._nodes):
            if not needed.isdisjoint(node.output):
                kept.append(node)
                needed.update(node.input)
        weights = [each for each in graph.initializer if each.name in needed]
        inputs = [each for each in graph.input if each.name in needed or each.name not in self._stored]
        rebuilt = helper.make_graph(
            kept[::-1],
            graph.name,
            inputs,
            list(graph.output),
            weights,
            graph.doc_string,
            sparse_initializer=list(graph.sparse_initializer),
        )
        graph.CopyFrom(rebuilt)
        for tensor in list(external_tensors(self._model)):
            tensor.CopyFrom(numpy_helper.from_array(self._tensors.dense(tensor), tensor.name))
        return serialised(self._model)

    def _value(self, name: str) -> Array:
        """Exporters pass equal constants through Identity and Cast nodes."""
        if name in self._stored:
            return self._tensors.dense(self._stored[name])
        node = self._makers[name]
        if node.op_type == "Cast":
            return self._value(node.input[0]).astype(helper.tensor_dtype_to_np_dtype(node.attribute[0].i))
        return self._value(node.input[0]) if node.input else self._tensors.dense(node.attribute[0].t)

    def _constant(self, value: Any, dtype: Any = None) -> str:
        name = f"repaired_{len(self._stored)}"
        while name in self._stored or name in self._makers:
            name += "_"
        self._graph.initializer.append(numpy_helper.from_array(np.asarray(value, dtype, order="C"), name))
        self._stored[name] = stored = self._graph.initializer[-1]
        if self._model.ir_version < WEIGHTS_ARE_NO_INPUTS:
            self._graph.input.append(helper.make_tensor_value_info(name, stored.data_type, stored.dims))
        return name


def _become(node: Any, op: str, inputs: list[str], attributes: Iterable[Any] = ()) -> None:
    attributes = list(attributes)
    node.op_type, node.domain, node.input[:] = op, "", inputs
    del node.attribute[:]
    node.attribute.extend(attributes)
