"""Graphs of many unrelated layers, so that one compilation tests them all."""

from dataclasses import dataclass

import numpy as np

from mslite_tool.graph import Format, Quant, Rounding, Tensor
from mslite_tool.importers.builder import GraphBuilder
from mslite_tool.ops import OPS
from mslite_tool.runtime.executor import Executor, Options


@dataclass(frozen=True)
class Storage:
    dtype: type
    rounding: Rounding | None = None


FLOAT = Storage(np.float32)
STORAGES = {
    "float32": FLOAT,
    "tflite-int8": Storage(np.int8, Rounding.TFLITE),
    "tflite-uint8": Storage(np.uint8, Rounding.TFLITE),
    "tflite-int16": Storage(np.int16, Rounding.TFLITE),
    "mslite-int8": Storage(np.int8, Rounding.MSLITE),
    "onnx-int8": Storage(np.int8, Rounding.ONNX),
    "onnx-uint8": Storage(np.uint8, Rounding.ONNX),
}


class Sheet:
    """Inputs, weights and results are stored as `storage` says, with random values and scales."""

    def __init__(self, storage=FLOAT, seed=0):
        self.storage, self.is_quantized = storage, storage.rounding is not None
        self.is_wide = storage.dtype is np.int16
        self.random = np.random.default_rng(seed)
        self.builder = GraphBuilder(Format.TFLITE)
        self.feeds, self.outputs = {}, []

    def quant(self, span=4.0, channels=1, axis=0, is_weight=False):
        if not self.is_quantized:
            return None
        middle = np.iinfo(self.storage.dtype).min + 128
        scales = span / 128 * self.random.uniform(0.5, 1.5, channels)
        if self.is_wide and not is_weight:
            return Quant.of(scales / 256, [0] * channels, self.storage.rounding, axis)
        middle *= not self.is_wide
        return Quant.of(scales, middle + self.random.integers(-30, 30, channels), self.storage.rounding, axis)

    def values(self, shape):
        if not self.is_quantized:
            return self.random.normal(0, 2, shape).astype(np.float32)
        bounds = np.iinfo(self.storage.dtype)
        return self.random.integers(bounds.min, bounds.max, shape, self.storage.dtype, endpoint=True)

    def feed(self, values, quant=None):
        name = self.builder.tensor("x", values.dtype, values.shape, quant)
        self.feeds[name] = values
        return name

    def x(self, *shape):
        return self.feed(self.values(shape), self.quant())

    def w(self, *shape, axis=None):
        """Beside 16-bit activations, matrices and what has a scale for each channel are in 8 bits."""
        quant = self.quant(
            0.3, 1 if axis is None else shape[axis], axis or 0, is_weight=len(shape) in (2, 3) or axis is not None
        )
        data = self.values(shape)
        if self.is_wide and (len(shape) in (2, 3) or axis is not None):
            data = (data >> 8).astype(np.int8)
        return self.builder.tensor("w", quant=quant, data=data)

    def bias(self, count):
        if self.is_wide:
            return self.random.integers(-(10**6), 10**6, count, self.random.choice([np.int32, np.int64]))
        return self.random.integers(-5000, 5000, count, np.int32) if self.is_quantized else self.values(count)

    def add(self, op, *inputs, results=1, like=None, name=None, **attrs):
        """Lists become constants. The result is stored like `like`, else with a scale of its own."""
        if like is None and not OPS[op].raw:
            like = Tensor("", np.dtype(self.storage.dtype), quant=self.quant())
        elif like is None:
            like = Tensor("") if op == "cast" else self.builder.tensors[inputs[0]]
        inputs = [np.array(x) if isinstance(x, list) else x for x in inputs]
        outputs = [self.builder.tensor(name or op, like.dtype, quant=like.quant) for _ in range(results)]
        with self.builder.layer(name or op, op, [x for x in inputs if isinstance(x, str)], outputs):
            self.builder.bind(outputs, self.builder.emit_many(op, results, *inputs, like=like, **attrs))
        self.outputs += outputs
        return outputs[0] if results == 1 else outputs

    def graph(self, outputs=None):
        return self.builder.finish("sheet", self.feeds, outputs or self.outputs)


def assert_matches_reference(got, graph, feeds):
    """Integers exactly, and floats to their last bit or two."""
    reference = Executor(graph, graph.layer_outputs, Options(fuse=False, kernels=False)).run(feeds)
    for name, wanted in reference.items():
        if wanted.size:
            assert got[name].shape == wanted.shape, name
            tolerance = {"rtol": 3e-7, "atol": 1e-12} if wanted.dtype.kind == "f" else {"rtol": 0}
            np.testing.assert_allclose(got[name], wanted, **tolerance, err_msg=name)
