"""A repaired TFLite file runs on LiteRT's default and reference kernels, with the error that the report claims."""

import zipfile
from pathlib import Path

import numpy as np
import pytest

from mslite_tool.cli.opening import model_request
from mslite_tool.cli.options import ModelOptions
from mslite_tool.remedies.costs import Widened
from mslite_tool.remedies.files import file_of
from mslite_tool.remedies.steps import Kind
from mslite_tool.repairing.studies import comparisons_of, draw
from mslite_tool.runtime.work import Work
from mslite_tool.session import Request, Session
from tests.importers.tflite import files as tfl
from tests.quantisation import tflite_twins as twins
from tests.quantisation.models import channels_last, claimed, classifier

FILES = Path(__file__).with_name("files")
NAMES = {"model": "int8.tflite", "source": "float.tflite", "samples": "x.npy"}
SHOWN, UNSEEN = twins.pictures(1), twins.pictures(2, 64)
TYPES = tfl.schema.TensorType


def save(net, factor=1, has_float_ends=False):
    Path("float.tflite").write_bytes(tfl.packed(twins.float_model(net)))
    Path("int8.tflite").write_bytes(tfl.packed(twins.int8_model(net, twins.pictures(0) * factor, has_float_ends)))
    np.save("x.npy", SHOWN)


@pytest.mark.parametrize("has_float_ends", [False, True])
@pytest.mark.parametrize("factor", [255, 0.2])
def test_bad_ranges_come_back_with_their_ties(repair, factor, has_float_ends):
    save(twins.branching())
    sound = twins.error("int8.tflite", "float.tflite", UNSEEN)
    save(twins.branching(), factor, has_float_ends)
    result = repair("--max-float", "0%", "--output", "mended.tflite", **NAMES)
    assert (result.code, twins.types_of(Path("mended.tflite"))) == (0, twins.types_of(Path("int8.tflite")))
    for resolver in twins.RESOLVERS:  # the reference kernels refuse a pooling or a join whose scales differ
        assert twins.error("mended.tflite", "float.tflite", UNSEEN, resolver) < 1.3 * sound
    assert ("Input 'x' now has scale" in result.out) != has_float_ends
    assert result.report["runtime"]["error"]["after"] == pytest.approx(result.report["held_out"]["after"], rel=0.3)
    assert result.report["bytes"]["after"] == Path("mended.tflite").stat().st_size


@pytest.mark.parametrize("has_float_ends", [False, True])
@pytest.mark.parametrize("seed", range(12))
def test_any_layers_can_be_in_float_or_in_16_bits(here, seed, has_float_ends):
    save(twins.branching(), has_float_ends=has_float_ends)
    feeds = model_request(ModelOptions(Path("int8.tflite"), inputs=["x.npy"])).inputs
    session = Session(Request(Path("int8.tflite"), feeds, Path("float.tflite")))
    simulation = draw(comparisons_of(session, Work(1)), Work(1)).study.simulation
    file, random = file_of(simulation), np.random.default_rng(seed)
    layers = [each for each in simulation.model.layers if "QUANTIZE" not in each.type]
    kinds = {each: random.choice([None, Kind.FLOAT, Kind.WIDER]) for each in layers}
    chosen = {kind: frozenset(x for x in layers if kinds[x] == kind and file.can_widen(x, kind)) for kind in Kind}
    widened = Widened(float_layers=chosen[Kind.FLOAT], wide_layers=chosen[Kind.WIDER])
    Path("changed.tflite").write_bytes(file.written(file.patch(simulation, {}, widened)))
    found = [kind for name, kind in twins.types_of(Path("changed.tflite")) if "QUANTIZE" not in name]
    assert (found.count(TYPES.FLOAT32), found.count(TYPES.INT16)) == (len(chosen[Kind.FLOAT]), len(chosen[Kind.WIDER]))
    before = twins.error("int8.tflite", "float.tflite", UNSEEN)
    assert all(twins.error("changed.tflite", "float.tflite", UNSEEN, each) < 1.15 * before for each in twins.RESOLVERS)


def test_boxes_and_scores_get_a_scale_each(repair):
    save(twins.boxes_and_scores(), has_float_ends=True)
    assert repair("--max-float", "0%", "--output", "mended.tflite", **NAMES).code == 0
    before, after, right = (twins.results(f"{x}.tflite", UNSEEN)[..., 4:] for x in ("int8", "mended", "float"))
    assert np.abs(before - right).mean() > 20 * np.abs(after - right).mean()
    assert {kind for name, kind in twins.types_of(Path("mended.tflite")) if name == "CONV_2D"} == {TYPES.INT8}


def test_signatures_metadata_and_packed_files_stay(repair):
    save(net := twins.branching())
    made = twins.int8_model(net, twins.pictures(0) * 255)
    made.buffers.append(tfl.schema.BufferT(data=np.frombuffer(b"about it", np.uint8)))
    made.description, made.metadata = "mine", [tfl.schema.MetadataT(name="notes", buffer=len(made.buffers) - 1)]
    Path("int8.tflite").write_bytes(tfl.packed(made))
    with zipfile.ZipFile("int8.tflite", "a") as archive:
        archive.writestr("labels.txt", "cat\ndog")
    assert repair("--output", "mended.tflite", **NAMES).code == 0
    new = tfl.schema.ModelT.InitFromPackedBuf(Path("mended.tflite").read_bytes(), 0)
    assert (new.description, bytes(new.buffers[new.metadata[0].buffer].data)) == (b"mine", b"about it")
    assert tfl.Interpreter("mended.tflite").get_signature_list() == {
        "main": {"inputs": ["picture"], "outputs": ["result"]}
    }
    with zipfile.ZipFile("mended.tflite") as archive:
        assert archive.read("labels.txt") == b"cat\ndog"


@pytest.mark.parametrize("form", ["", "16x8_", "per_tensor_", "weight_only_", "partly_", "mixed_"])
@pytest.mark.parametrize("flags", [("--max-float", "0%", "--max-int16", "40%"), ()], ids=" ".join)
def test_each_form_that_ai_edge_quantizer_makes(repair, diff, form, flags):
    np.save("x.npy", xs := channels_last(classifier().samples))
    model, source = FILES / f"{form}quantised.tflite", FILES / "float.tflite"
    report = repair("--output", "mended.tflite", *flags, model=model, source=source, samples="x.npy").report
    after = twins.error("mended.tflite", source, xs)
    assert (after < 0.025, after) == (True, pytest.approx(claimed(report, "after"), rel=0.25))
    assert diff(model="mended.tflite", reference=source, samples="x.npy").code == 0


def dense_layers(weights, is_hybrid):
    last = tfl.fed(np.zeros((1, 64), np.float32))
    ops = []
    for w in weights:
        step = np.abs(w).max() / 127
        stored = tfl.constant(np.int8(np.rint(w / step)), (step, 0)) if is_hybrid else tfl.constant(np.float32(w))
        result = tfl.Tensor(np.float32, (1, len(w)))
        ops.append(tfl.Op("FULLY_CONNECTED", [last, stored, None], [last := result], tfl.options("FullyConnected")))
    return tfl.packed(tfl.model(tfl.Net(ops)))


def test_a_dynamic_range_model_is_repaired(repair):
    """One outlier makes the first layer's steps coarse."""
    random = np.random.default_rng(0)
    weights = [random.normal(size=(64, 64)) / 8 for _ in range(6)]
    weights[0][0, 0], weights[1][:, 0] = 40, 0
    Path("float.tflite").write_bytes(dense_layers(weights, False))
    Path("int8.tflite").write_bytes(dense_layers(weights, True))
    shown, unseen = random.normal(size=(2, 40, 1, 64)).astype("f")
    np.save("x.npy", shown)
    assert repair("--output", "mended.tflite", **NAMES).code == 0
    before, after = (twins.error(each, "float.tflite", unseen) for each in ("int8.tflite", "mended.tflite"))
    assert after < before / 3
