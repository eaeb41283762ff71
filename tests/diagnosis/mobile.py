"""A small MobileNet as a converter would write it for TFLite, its ONNX source, and LiteRT playing the device."""

from dataclasses import dataclass, field

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from tests.diagnosis.devices import Net
from tests.importers.tflite import files
from tests.importers.tflite.files import NONE, RELU6, VALID, Op, Tensor, constant, fed, ints, options

KERNELS = {
    "reference": OpResolverType.BUILTIN_REF,
    "ruy": OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
    "xnnpack": OpResolverType.AUTO,
}
_RANDOM = np.random.default_rng(3)
# Each convolution's filters, kernel size and channels in a filter. With one channel it is depthwise.
_CONVOLUTIONS = [(16, 3, 3), (16, 3, 1), (24, 1, 16), (24, 3, 1), (24, 1, 24), (24, 3, 1), (32, 1, 24)]
_WEIGHTS = [_RANDOM.normal(size=(n, c, k, k)) * (3 / c) ** 0.5 / k for n, k, c in _CONVOLUTIONS]
_BIASES = [_RANDOM.normal(size=n) * 0.3 for n, _, _ in _CONVOLUTIONS]
_DENSE = _RANDOM.normal(size=(40, 32)) / 6
IMAGE = (_RANDOM.random((1, 4, 4, 3)).repeat(4, 1).repeat(4, 2) * 6 - 3 + _RANDOM.random((1, 16, 16, 3))).astype("f")


def on_litert(content, x, kernels, layers=False):
    device = Interpreter(model_content=content, experimental_op_resolver_type=KERNELS[kernels], num_threads=1)
    device.allocate_tensors()
    device.set_tensor(device.get_input_details()[0]["index"], x)
    device.invoke()
    inner = (each for each in device.get_tensor_details() if each["name"].startswith("mobile/"))
    return {
        each["name"]: device.get_tensor(each["index"]) for each in (inner if layers else device.get_output_details())
    }


def source(softmax=False):
    """Its convolutions are `c0` to `c6`, their ReLU6s `r0` to `r6`, and it takes channels first."""
    layers, last = {}, "x"
    weights = {"zero": 0, "six": 6, "dense": _DENSE.T}
    for i, (w, b) in enumerate(zip(_WEIGHTS, _BIASES, strict=True)):
        layers[f"c{i}"] = "Conv", f"{last} w{i} b{i}", {"group": len(w) if w.shape[1] == 1 else 1}
        layers[last := f"r{i}"] = "Clip", f"c{i} zero six"
        weights |= {f"w{i}": w, f"b{i}": b}
    layers |= {"pool": ("GlobalAveragePool", last), "flat": ("Flatten", "pool"), "logits": ("MatMul", "flat dense")}
    return Net(layers | ({"y": ("Softmax", "logits")} if softmax else {}), weights, np.moveaxis(IMAGE, -1, 1).copy())


@dataclass
class Mobile:
    """`faults` has a function for some of the convolutions, by index, which changes its `Op`."""

    dtype: type = np.int8
    softmax: bool = False
    faults: dict = field(default_factory=dict)

    def __post_init__(self):
        self._reals = source(self.softmax).dump()
        x = self._tensor(IMAGE)
        self.x = np.rint(IMAGE / x.quant[0] + x.quant[1]).astype(self.dtype) if x.quant else IMAGE
        x, ops = fed(self.x, x.quant), []
        for i, (w, b) in enumerate(zip(_WEIGHTS, _BIASES, strict=True)):
            ops.append(self._convolution(x, w, b, x := self._tensor(self._reals[f"r{i}"])))
            self.faults.get(i, lambda op: None)(ops[-1])
        ops.append(Op("MEAN", [x, ints(1, 2)], [x := self._tensor(self._reals["flat"])], options("Reducer")))
        dense = [x, self._weights(_DENSE, None), None]
        ops.append(Op("FULLY_CONNECTED", dense, [x := self._tensor(self._reals["logits"])], options("FullyConnected")))
        if self.softmax:
            quant = {np.int8: (1 / 256, -128), np.int16: (1 / 32768, 0)}.get(self.dtype)
            ops.append(Op("SOFTMAX", [x], [Tensor(self.dtype, quant=quant)], options("Softmax", beta=1.0)))
        for op, name in zip(ops, [*(f"r{i}" for i in range(len(_WEIGHTS))), "flat", "logits", "y"], strict=False):
            shape = self._reals[name].shape
            op.outputs[0].shape, op.outputs[0].fields = (shape[0], *shape[2:], shape[1]), {"name": f"mobile/{name}"}
        self.ops = ops

    def save(self, path):
        path.write_bytes(self._content())
        return path

    def run(self, kernels="reference", x=None, layers=False, preserve=True):
        """The output, or with `layers` every operator's. Unless they are preserved, their memory is used again."""
        content = self._content([op.outputs[0] for op in self.ops] if layers and preserve else None)
        return on_litert(content, self.x if x is None else x, kernels, layers)

    def _content(self, outputs=None):
        return files.packed(files.model(files.Net(self.ops, outputs=outputs)))

    def _tensor(self, real):
        low, high = min(real.min(), 0), real.max()
        if self.dtype is np.int8:
            return Tensor(np.int8, quant=((high - low) / 255, round(-128 - 255 * low / (high - low))))
        return Tensor(self.dtype, quant=(max(high, -low) / 32767, 0) if self.dtype is np.int16 else None)

    def _weights(self, w, axis):
        if self.dtype is np.float32:
            return constant(w.astype(np.float32))
        scales = np.abs(w).max(tuple(each for each in range(w.ndim) if each != axis), keepdims=True) / 127
        return constant(np.rint(w / scales).astype(np.int8), (scales.ravel().astype(np.float32), 0, axis or 0))

    def _convolution(self, x, w, b, y):
        is_depthwise = w.shape[1] == 1
        w = self._weights(w.transpose(1, 2, 3, 0), 3) if is_depthwise else self._weights(np.moveaxis(w, 1, -1), 0)
        bias = constant(b.astype(np.float32))
        if w.quant:
            scales = w.quant[0] * np.float32(x.quant[0])
            bias = constant(np.rint(b / scales).astype(np.int32 if self.dtype is np.int8 else np.int64), (scales, 0))
        settings = {"padding": VALID, "strideW": 1, "strideH": 1, "fusedActivationFunction": RELU6}
        if is_depthwise:
            return Op("DEPTHWISE_CONV_2D", [x, w, bias], [y], options("DepthwiseConv2D", depthMultiplier=1, **settings))
        return Op("CONV_2D", [x, w, bias], [y], options("Conv2D", **settings))


def without_activation(op):
    op.options.fusedActivationFunction = NONE


def operand(place, change):
    def fault(op):
        op.inputs[place].value = np.ascontiguousarray(change(op.inputs[place].value), op.inputs[place].dtype)

    return fault


def multiplier(factor):
    def fault(op):
        for each in op.inputs[1:]:
            each.quant = (each.quant[0] * np.float32(factor), *each.quant[1:])

    return fault
