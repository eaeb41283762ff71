"""int8 layers as .ms files, with checksums of what MindSpore Lite 2.0.0 gives for them on x86."""

from dataclasses import dataclass, field

import numpy as np

from sample_models.scripts.ms_writer import MsWriter, quant_params

SHAPE = (1, 6, 5, 600)


@dataclass(frozen=True)
class Int8Layer:
    primitive: str
    inputs: list  # a scale and a zero point for each
    output: tuple
    checksum: int  # the CRC-32 of the output's bytes
    attributes: dict = field(default_factory=dict)
    constants: tuple = ()

    @property
    def feeds(self):
        return {f"x{index}": scrambled(index) for index in range(len(self.inputs))}

    def write(self, path):
        writer = MsWriter()
        inputs = [
            writer.input(name, SHAPE, np.int8, quantParams=quant_params(*quant))
            for name, quant in zip(self.feeds, self.inputs, strict=True)
        ]
        y = writer.tensor(np.int8, name="y", quantParams=quant_params(*self.output))
        constants = map(np.int32, self.constants)
        writer.node(self.primitive, *inputs, *constants, outputs=[y], quant_type="QUANT_ALL", **self.attributes)
        return writer.save(path)


def scrambled(which):
    """Not from a random generator, whose stream may change with NumPy's version."""
    counter = np.arange(np.prod(SHAPE)) + 50_000 * which
    return (counter**3 // 1009 % 256).astype(np.int8).reshape(SHAPE)


A, B, CENTRED = (0.0375, 21), (0.0291, -40), (0.0375, 0)
WINDOW = {"kernel_size": [2, 3], "strides": [1, 1], "pad_mode": "SAME", "format": "NHWC"}
RESIZE = {"method": "LINEAR", "new_height": 13, "new_width": 9, "format": "NHWC"}
MEAN = {"mode": "ReduceMean", "keep_dims": True}

LAYERS = {
    "add": Int8Layer("AddFusion", [A, B], (0.06137193, -7), 0x9B9062A5),
    "sub": Int8Layer("SubFusion", [A, B], (0.0613, -7), 0x489EF8E0),
    "mul": Int8Layer("MulFusion", [A, B], (0.0613, -7), 0x5669E439),
    "average pool": Int8Layer("AvgPoolFusion", [A], A, 0x6AC28120, WINDOW),
    "rescaled average pool": Int8Layer("AvgPoolFusion", [A], (0.0513, -7), 0x5F630E0E, WINDOW),
    "rescaled max pool": Int8Layer("MaxPoolFusion", [A], (0.0513, -7), 0x61C9D1C9, WINDOW),
    "softmax": Int8Layer("Softmax", [A], (1 / 256, -128), 0xCC80A703, {"axis": [-1]}),
    "hard swish": Int8Layer("Activation", [A], (0.0213, -90), 0x2A777676, {"activation_type": "HSWISH"}),
    "resize": Int8Layer("Resize", [A], A, 0xD6F18F2B, RESIZE),
    "resize without a zero point": Int8Layer("Resize", [CENTRED], CENTRED, 0x7B2609CB, RESIZE),
    "l2 norm": Int8Layer("L2NormalizeFusion", [A], (1 / 128, 0), 0x2EAFE3B3, {"axis": [3]}),
    "mean of the image": Int8Layer("ReduceFusion", [A], (0.0213, 9), 0x4CC6A5B6, MEAN, ([1, 2],)),
    "mean of an axis": Int8Layer("ReduceFusion", [A], (0.0313, 9), 0x91183D0F, MEAN, ([1],)),
}
