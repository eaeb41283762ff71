"""Write the choices into an ONNX model in QDQ form, or with dynamic quantisation."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from mslite_tool.errors import InputError
from mslite_tool.graph import Array, Format, Graph
from mslite_tool.ops import Role
from mslite_tool.quantisation.dynamic import DynamicProduct
from mslite_tool.quantisation.levels import Levels
from mslite_tool.quantisation.quantisers import Constant, Range, Weights
from mslite_tool.quantisation.simulation import Choices, Form, Setting, Simulation
from mslite_tool.writers.onnx import read_in_bodies, serialised

_CHANNELS_OPSET = 13  # DequantizeLinear has had an axis since


def check_can_write(graph: Graph) -> None:
    types = {layer.type for layer in graph.layers}
    if graph.format is not Format.ONNX or any(
        each.startswith(("QLinear", "QGemm", "MatMulNBits", "DynamicQuantizeM")) for each in types
    ):
        raise InputError(
            "--output writes ONNX models in QDQ form or with dynamic quantisation; for this one, use --recipe"
        )


def repaired_model(simulation: Simulation, choices: Choices) -> bytes:
    assert simulation.graph.path
    file = _File(onnx.load(simulation.graph.path))
    dynamic = {each.product: each for each in simulation.dynamic}
    for each, setting in choices.items():
        if isinstance(each, Range) and each.levels and setting is not Form.AS_IS:
            for name in each.tensors:
                file.set_range(name, setting, simulation.hidden.get(name))
    for each in simulation.weights:
        setting = choices.get(each, Form.AS_IS)
        if each.layer in dynamic:
            file.set_dynamic(dynamic[each.layer], each.constants[0], setting)
        else:
            file.set_weights(each, setting)
    return file.finished()


class _File:
    def __init__(self, model: Any) -> None:
        self._model, self._graph = model, model.graph
        self._nodes = list(model.graph.node)
        self._makers = {name: node for node in self._nodes for name in node.output}
        self._stored = {each.name: each for each in model.graph.initializer}
        self._retuned: set[str] = set()  # tensors whose scale has changed
        self._has_axis = any(not each.domain and each.version >= _CHANNELS_OPSET for each in model.opset_import)

    def set_range(self, name: str, setting: Setting, hidden: Levels | None) -> None:
        """`name` is a QuantizeLinear's result."""
        store = self._makers.get(name)
        loads = [node for node in self._nodes if name in node.input]
        if store is None or store.op_type != "QuantizeLinear" or any(x.op_type != "DequantizeLinear" for x in loads):
            raise InputError(f"{name!r} is not used in QDQ form, so the repair cannot be written; use --recipe")
        if isinstance(setting, Levels):
            dtype = self._value(store.input[2]).dtype if len(store.input) > 2 else np.dtype(np.uint8)
            zero = np.iinfo(dtype).min + round(-setting.low / setting.step)
            parameters = self._constant(np.float32(setting.step)), self._constant(np.array(zero, dtype))
            for node in (store, *loads):
                node.input[1:] = parameters
                self._retuned.add(node.output[0])
            return
        source = store.input[0]
        if hidden and source in self._makers and self._makers[source].op_type not in _NEVER_NEGATIVE:
            is_relu = (hidden.low, hidden.high) == (0, np.inf)
            bounds = [] if is_relu else [self._constant(np.float32(each)) for each in (hidden.low, hidden.high)]
            _become(store, "Clip" if bounds else "Relu", [source, *bounds])  # the range did its work
        else:
            _become(store, "Identity", [source])
        for node in loads:
            _become(node, "Identity", [name])

    def set_weights(self, weights: Weights, setting: Setting) -> None:
        node = self._makers.get(weights.layer.outputs[0])
        for constant in sorted(weights.constants, key=lambda each: each.role is Role.BIAS):
            load = self._load_of(node, constant) if node and constant.exact is not None else None
            if node is None or load is None or constant.exact is None:
                continue
            exact = _as_stored(constant)
            if setting is Form.FLOAT:
                _become(load, "Identity", [self._constant(exact)])
            elif setting is Form.PER_CHANNEL and constant.can_split:
                self._split(load, constant)
            elif constant.role is Role.BIAS and not self._retuned.isdisjoint(node.input[:2]):
                self._requantise_bias(load, node, exact)

    def set_dynamic(self, found: DynamicProduct, weights: Constant, setting: Setting) -> None:
        product, scaling = (self._makers[layer.outputs[0]] for layer in (found.product, found.scaling))
        is_conv = product.op_type == "ConvInteger"
        if setting is Form.FLOAT and weights.exact is not None:
            inputs = [found.quantiser.inputs[0], self._constant(weights.exact)]
            _become(scaling, "Conv" if is_conv else "MatMul", inputs, product.attribute)
        elif setting is Form.PER_CHANNEL and weights.can_split and weights.exact is not None:
            quant = weights.by_channel()
            scales = np.array(quant.scales, np.float32).reshape(-1, *[1] * (weights.exact.ndim - 2) * is_conv)
            # ONNX Runtime's ConvInteger takes unsigned weights and one zero point.
            dtype, zero = (np.uint8, 128) if is_conv else (np.int8, 0)
            raw = quant.encode(weights.exact, np.dtype(np.int8)).astype(np.int16) + zero
            product.input[1], product.input[3] = (
                self._constant(raw.astype(dtype)),
                self._constant(np.array(zero, dtype)),
            )
            both = next(self._makers[name] for name in scaling.input if found.scale in self._makers[name].input)
            both.input[list(both.input).index(found.scale)] = self._constant(scales)

    def finished(self) -> bytes:
        """Without the nodes that only pass a value on, and all that nothing reads."""
        graph, outputs = self._graph, {each.name for each in self._graph.output}
        captured = {name for node in self._nodes for name in read_in_bodies(node)}
        aliases: dict[str, str] = {}
        for node in self._nodes:
            node.input[:] = [aliases.get(name, name) for name in node.input]
            if node.op_type == "Identity" and node.output[0] not in outputs | captured:
                aliases[node.output[0]] = node.input[0]
        needed, kept = outputs | captured, []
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
        return serialised(self._model)

    def _load_of(self, node: Any, constant: Constant) -> Any:
        """The DequantizeLinear that gives the node this constant."""
        loads = (self._makers.get(name) for name in node.input)
        names = {constant.name, constant.stored.name}
        return next(
            (x for x in loads if x and x.op_type == "DequantizeLinear" and {x.input[0], x.output[0]} & names), None
        )

    def _split(self, load: Any, constant: Constant) -> None:
        if not self._has_axis:
            raise InputError(
                f"a scale for each channel needs opset {_CHANNELS_OPSET}; convert the models to it, or use --recipe"
            )
        quant = constant.by_channel()
        raw = quant.encode(_as_stored(constant), np.dtype(np.int8))
        parameters = np.array(quant.scales, np.float32), np.zeros(len(quant.scales), np.int8)
        _become(
            load,
            "DequantizeLinear",
            list(map(self._constant, (raw, *parameters))),
            [helper.make_attribute("axis", quant.axis)],
        )
        self._retuned.add(load.output[0])

    def _requantise_bias(self, load: Any, product: Any, exact: Array) -> None:
        """Runtimes fuse a product only if its bias counts in steps of its sums."""
        factors = [self._makers.get(name) for name in product.input[:2]]
        scales = [self._value(each.input[1]) for each in factors if each and each.op_type == "DequantizeLinear"]
        if (
            len(scales) < 2
            or np.abs(steps := np.rint(exact.ravel() / (scale := scales[0] * scales[1]))).max(initial=0) >= 2**31
        ):
            _become(load, "Identity", [self._constant(exact)])
            return
        parameters = (
            steps.astype(np.int32).reshape(exact.shape),
            scale.astype(np.float32),
            np.zeros(scale.shape, np.int32),
        )
        axis = [helper.make_attribute("axis", exact.ndim - 1)] * (scale.size > 1)
        _become(load, "DequantizeLinear", list(map(self._constant, parameters)), axis)

    def _value(self, name: str) -> Array:
        return numpy_helper.to_array(self._stored.get(name) or self._makers[name].attribute[0].t)

    def _constant(self, value: Any) -> str:
        name = f"repaired_{len(self._stored)}"
        while name in self._stored or name in self._makers:
            name += "_"
        self._graph.initializer.append(numpy_helper.from_array(np.asarray(value, order="C"), name))
        self._stored[name] = self._graph.initializer[-1]
        return name


_NEVER_NEGATIVE = ("Relu", "Sigmoid", "HardSigmoid", "Softmax")


def _as_stored(constant: Constant) -> Array:
    assert constant.exact is not None and constant.stored.shape is not None
    return constant.exact.reshape(constant.stored.data.shape) if constant.stored.data is not None else constant.exact


def _become(node: Any, op: str, inputs: list[str], attributes: Iterable[Any] = ()) -> None:
    attributes = list(attributes)
    node.op_type, node.domain, node.input[:] = op, "", inputs
    del node.attribute[:]
    node.attribute.extend(attributes)
