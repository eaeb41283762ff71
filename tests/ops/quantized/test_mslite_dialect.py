"""MindSpore Lite's int8 kernels. Each checksum is of the output of its 2.0.0 x86 runtime for the same layer."""

import zlib

import numpy as np
import pytest

from mslite_tool.graph import Format, Quant, Rounding
from mslite_tool.importers.builder import GraphBuilder
from mslite_tool.runtime.executor import Executor, Options

SHAPE = (1, 6, 5, 600)
INPUTS = [(0.0375, 21), (0.0291, -40)]
WINDOW = {"kernel": (2, 3), "pads": "same", "channels_last": True}
RESIZE = {"axes": (1, 2), "mode": "linear", "coordinates": "asymmetric"}
MEAN = {"kind": "mean", "keep_dims": True}

# The op, its number of inputs, its constants, its attributes, the output's scale and zero point, the checksum.
LAYERS = {
    "add": ("add", 2, [], {}, (0.06137193, -7), 0x9B9062A5),
    "sub": ("sub", 2, [], {}, (0.0613, -7), 0x489EF8E0),
    "mul": ("mul", 2, [], {}, (0.0613, -7), 0x5669E439),
    "average pool": ("pool", 1, [], {"kind": "average", **WINDOW}, INPUTS[0], 0x6AC28120),
    "rescaled average pool": ("pool", 1, [], {"kind": "average", **WINDOW}, (0.0513, -7), 0x5F630E0E),
    "rescaled max pool": ("pool", 1, [], {"kind": "max", **WINDOW}, (0.0513, -7), 0x61C9D1C9),
    "softmax": ("softmax", 1, [], {}, (1 / 256, -128), 0xCC80A703),
    "hard swish": ("hard_swish", 1, [], {}, (0.0213, -90), 0x2A777676),
    "resize": ("resize", 1, [np.int32([13, 9])], RESIZE, INPUTS[0], 0xD6F18F2B),
    "resize without a zero point": ("resize", 1, [np.int32([13, 9])], RESIZE, (0.0375, 0), 0x7B2609CB),
    "l2 norm": ("l2_normalize", 1, [], {}, (1 / 128, 0), 0x2EAFE3B3),
    "mean of the image": ("reduce", 1, [np.int32([1, 2])], MEAN, (0.0213, 9), 0x4CC6A5B6),
    "mean of an axis": ("reduce", 1, [np.int32([1])], MEAN, (0.0313, 9), 0x91183D0F),
}


def scrambled(which):
    counter = np.arange(np.prod(SHAPE)) + 50_000 * which
    return (counter**3 // 1009 % 256).astype(np.int8).reshape(SHAPE)


@pytest.mark.parametrize("name", LAYERS)
@pytest.mark.parametrize("kernels", [False, True])
def test_layer(name, kernels):
    op, count, constants, attrs, y_quant, checksum = LAYERS[name]
    builder = GraphBuilder(Format.MSLITE)
    quants = [y_quant] if op == "resize" else INPUTS[:count]
    inputs = [builder.tensor("x", np.int8, SHAPE, Quant.of(*quant, Rounding.MSLITE)) for quant in quants]
    y = builder.tensor("y", np.int8, quant=Quant.of(*y_quant, Rounding.MSLITE))
    with builder.layer(op, op, inputs, [y]):
        builder.bind([y], [builder.emit(op, *inputs, *constants, **attrs)])
    executor = Executor(builder.finish("g", inputs, [y]), options=Options(kernels=kernels))
    assert zlib.crc32(executor.run({x: scrambled(i) for i, x in enumerate(inputs)})[y].tobytes()) == checksum
