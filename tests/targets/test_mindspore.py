"""The expected answers are what MindSpore Lite 2.0.0 does with such files on x86."""

import numpy as np
import pytest

from mslite_tool import samples
from sample_models.scripts.ms_writer import MsWriter, quant_params

SHAPE, LARGER = (1, 4, 4, 2), (1, 8, 8, 2)
TILE = "TileFusion", np.int32([1, 2, 2, 1]), {}


def resize(mode):
    return "Resize", np.int32([8, 8]), {"method": "LINEAR", "coordinate_transform_mode": mode}


def save(path, dtype, layer):
    (primitive, operand, attributes), writer = layer, MsWriter()
    fields = {"quantParams": quant_params(0.1, inited=True)} if dtype == np.int8 else {}
    x, y = writer.input("x", SHAPE, dtype, **fields), writer.tensor(dtype, LARGER, name="y", **fields)
    writer.node(primitive, x, operand, outputs=[y], quant_type="QUANT_ALL" if fields else "QUANT_NONE", **attributes)
    return writer.save(path)


@pytest.mark.parametrize(
    ("dtype", "layer", "kinds"),
    [
        (np.float32, TILE, []),
        (np.int8, TILE, ["refused"]),
        (np.float32, resize("HALF_PIXEL"), []),
        (np.int8, resize("ASYMMETRIC"), []),
        (np.int8, resize("HALF_PIXEL"), ["wrong"]),
    ],
)
def test_kernels_and_their_faults_go_by_type(ask, cli, tmp_path, dtype, layer, kinds):
    done = ask(model := save(tmp_path / "m.ms", dtype, layer), "mindspore-lite")
    assert (done.code, done.found) == (len(kinds), [(kind, layer[0]) for kind in kinds])
    np.save(x := tmp_path / "x.npy", np.arange(32).reshape(SHAPE).astype(dtype))
    assert cli("calibration-diff", model, model, "--input", x, "--target", "mindspore-lite").code == len(kinds)


def test_the_sample_runs(ask):
    assert ask(samples.ONNX.model.with_suffix(".ms"), "mindspore-lite").found == []
