"""MindSpore Lite's int8 kernels, bit for bit. docs/development.md says how to make the checksums again."""

import zlib

import pytest

from mslite_tool.importers import read_model
from mslite_tool.runtime.executor import Executor, Options
from tests.ops.quantized.mslite_layers import LAYERS


@pytest.mark.parametrize("layer", LAYERS.values(), ids=LAYERS)
@pytest.mark.parametrize("kernels", [False, True])
def test_layer(tmp_path, layer, kernels):
    executor = Executor(read_model(layer.write(tmp_path / "model.ms")), options=Options(kernels=kernels))
    assert zlib.crc32(executor.run(layer.feeds)["y"].tobytes()) == layer.checksum
