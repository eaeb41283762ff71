"""TFLite files with layers that some targets do not take."""

import numpy as np

from tests.importers.tflite import files as tfl
from tests.quantisation import tflite_twins as twins


def parted(*kinds):
    """A convolution before and after each of these one-input layers."""
    net = twins.Builder((1, 8, 8, 3))
    last = net.conv(net.x, 4, tfl.RELU)
    for kind in kinds:
        last = net.conv(net.add(kind, [last], last.shape), 4, tfl.RELU)
    return net


def tiled():
    """TFLite Micro lacks TILE in any type."""
    net = twins.Builder((1, 8, 8, 3))
    net.conv(net.add("TILE", [net.conv(net.x, 4), tfl.ints(1, 1, 1, 2)], (1, 8, 8, 8)), 4)
    return net


def save_float(path, net):
    path.write_bytes(tfl.packed(twins.float_model(net)))
    return path


def save_twins(folder, net, factor=1):
    """The int8 model, whose ranges are those of pictures times `factor`; the float one; and the flag for samples."""
    (model := folder / "int8.tflite").write_bytes(tfl.packed(twins.int8_model(net, twins.pictures(0) * factor)))
    np.save(folder / "x.npy", twins.pictures(1))
    return model, save_float(folder / "float.tflite", net), "--input", folder / "x.npy"
