"""Models that are nothing but their inputs."""

import numpy as np

from mslite_tool.graph import Format, Graph, Quant, Rounding, Tensor
from mslite_tool.tensorio.feeds import FeedSpec
from mslite_tool.tensorio.samples import first_sample

QUANT = Quant((0.5,), (-3,), Rounding.TFLITE)


def tensor(shape, dtype=np.float32, name="x", quant=None):
    return Tensor(name, np.dtype(dtype), shape, quant)


def taking(*tensors, file_format=Format.ONNX):
    return Graph("g", file_format, tuple(t.name for t in tensors), (), (), {t.name: t for t in tensors})


def feed(wanted, *files, **spec):
    feeds = first_sample(taking(wanted), FeedSpec(files, **spec))
    return feeds.values["x"], "\n".join(feeds.notes)
