"""Integer TFLite models as C, against LiteRT's reference kernels."""

import re
from pathlib import Path

import numpy as np
import pytest

from mslite_tool import samples
from mslite_tool.codegen.project import write_project
from mslite_tool.graph import Quant, Rounding, Tensor
from mslite_tool.importers import read_model
from mslite_tool.tensorio.reading import read_tensors
from tests.codegen.sheet import STORAGES, Sheet, assert_matches_reference
from tests.codegen.test_operators import dumped
from tests.codegen.tools import succeed
from tests.importers.tflite.files import feeds_of, litert, model, packed
from tests.importers.tflite.test_recurrent import INTEGER_VARIANTS, integer_lstm

WIDE = Path(__file__).parents[1] / "quantisation/files/16x8_quantised.tflite"


def assert_like_litert(path, inputs, link, folder):
    graph = read_model(path)
    project = write_project(graph, dict(zip(graph.inputs, inputs, strict=True)), folder)
    succeed(link(folder), *project.inputs, "--dump", "dump.txt", cwd=folder)
    got = read_tensors(folder / "dump.txt")
    for name, wanted in zip(graph.outputs, litert(path.read_bytes(), inputs, True), strict=True):
        np.testing.assert_array_equal(got[name].astype(wanted.dtype), wanted)
    sources = (file for file in folder.rglob("*.[ch]") if file.parent.name != "harness")
    assert not [file.name for file in sources if re.search(r"\bdouble\b", file.read_text())]


@pytest.mark.parametrize("variant", INTEGER_VARIANTS)
def test_an_int8_lstm(variant, link, tmp_path):
    net = integer_lstm(np.random.default_rng(len(variant)), variant)
    (path := tmp_path / "model.tflite").write_bytes(packed(model(net)))
    assert_like_litert(path, feeds_of(net), link, tmp_path / "c")


@pytest.mark.parametrize("path", [samples.TFLITE.model, WIDE], ids=["int8", "16x8"])
def test_a_converted_model(path, link, tmp_path):
    graph, rng = read_model(path), np.random.default_rng(0)
    (x,) = map(graph.tensors.get, graph.inputs)
    real = rng.random([n if isinstance(n, int) else 1 for n in x.shape], np.float32)
    assert_like_litert(path, [x.quant.encode(real, x.dtype) if x.quant else real], link, tmp_path)


def test_a_dense_layer_settles_ties_as_double_precision_does(link, tmp_path):
    """A tenth is not exact, so whether five tenths are a half hangs on the product's 53rd bit."""
    s = Sheet(STORAGES["tflite-int16"])
    x = s.feed(np.arange(-3000, 3000, dtype=np.int16)[:, None], Quant.of(1, 0, Rounding.TFLITE))
    w = s.builder.tensor("w", quant=Quant.of(1, 0, Rounding.TFLITE), data=np.int8([[1], [3], [7]]))
    for scale in (2, 6, 10, 14, 98, 1e-30, 1e30):
        s.add("dense", x, w, like=Tensor("", np.dtype(np.int16), quant=Quant.of(scale, 0, Rounding.TFLITE)))
    assert_matches_reference(*dumped(s, link, tmp_path))
